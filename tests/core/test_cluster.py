"""A real scheduler and two worker processes, on loopback."""

import os
import signal
from functools import partial

import dask
import pytest
from distributed import Client, LocalCluster

import featstore as fs
from featstore.core import sequences
from featstore.core.execute import run
from featstore.store import materialize


def cluster(**options):
    return LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        threads_per_worker=1,
        silence_logs=100,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        **options,
    )


@pytest.fixture(scope="module")
def client():
    with cluster(n_workers=2) as running, Client(running, set_as_default=False) as client:
        yield client


def results(store, bundled):
    store.load("splice", bundled / "splice.csv")
    store.load("colon", bundled / "colon.tsv", labels=bundled / "colon_labels.csv")
    motifs = store.materialize("motifs", "splice", "msg:k=1-3", "cfs")
    genes = store.materialize("genes", "colon", select="mrmr:n=5")
    scores = store.evaluate("splice", "kgrams:k=2", model=["tree", "logistic"], cv=3)
    predictions = store.train("m", "motifs").predict(bundled / "splice.csv")
    return [item.show()["sha256"] for item in (motifs, genes, scores)], predictions.rows()


def test_a_cluster_gives_the_same_bytes(client, tmp_path, bundled, monkeypatch):
    monkeypatch.setattr(sequences, "BLOCK_SEQUENCES", 1100)
    remote = fs.Store(tmp_path / "remote", scheduler=client.scheduler.address)
    assert results(remote, bundled) == results(fs.Store(tmp_path / "local"), bundled)
    done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(done) == 2 and all(done.values())


def test_a_worker_that_cannot_see_the_store_is_named(client, tmp_path):
    with (
        fs.using(scheduler=client, scratch=tmp_path / "unmounted"),
        pytest.raises(fs.FeatstoreError, match="cannot see"),
    ):
        list(run(abs, [1]))


def test_a_worker_killed_in_mid_run_changes_nothing(client, promoters, tmp_path, monkeypatch):
    def write_then_die(marker, *arguments):
        written = materialize._write_part(*arguments)  # On the worker, this is still the real one.
        if not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return written

    expected = promoters.materialize("t", "promoters", "kgrams:k=2").show()["sha256"]
    monkeypatch.setattr(materialize, "_write_part", partial(write_then_die, tmp_path / "died"))
    remote = fs.Store(promoters.path, scheduler=client)
    assert remote.materialize("t", "promoters", "kgrams:k=2").show()["sha256"] == expected
    assert (tmp_path / "died").exists()
    assert remote.verify() == []


def test_a_lost_scheduler_gives_a_clear_error_and_an_unchanged_store(promoters):
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "1s"})
    with impatient, cluster(n_workers=1, processes=False, protocol="tcp") as running:
        client = Client(running.scheduler_address, set_as_default=False, timeout=1)
        running.sync(running.scheduler.close)
        with pytest.raises(fs.FeatstoreError, match="scheduler was lost"):
            fs.Store(promoters.path, scheduler=client).materialize("t", "promoters", "kgrams:k=2")
    assert list(promoters) == ["promoters"]
    assert list((promoters.path / "work").iterdir()) == []
