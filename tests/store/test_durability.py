"""Real processes, killed or crowded. FEATSTORE_KILLS=100 runs the long form."""

import contextlib
import multiprocessing
import os
import random
import shutil
import signal
import time

import pytest
import scenarios

import featstore as fs
from featstore.store.commit import workspace

KILLS = int(os.environ.get("FEATSTORE_KILLS", "8"))
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload([f"featstore.store.{name}" for name in ("materialize", "append", "saving")])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    scenarios.prepare(path := tmp_path_factory.mktemp("durable") / "store")
    return path


def state(path):
    store = fs.Store(path)
    assert store.verify() == []
    return {ref: store[ref].to_polars().rows() for ref in store.catalogue.refs()}


def started(what, original, path, **options):
    """A process that is just beginning the change, and how long that will take."""
    shutil.copytree(original, path)
    receive, send = processes.Pipe(duplex=False)
    child = processes.Process(target=scenarios.change, args=(what, original, path, send), kwargs=options)
    child.start()
    send.close()
    return child, receive.recv()


@pytest.mark.parametrize(
    ("trial", "stop"),
    [*((trial, signal.SIGKILL) for trial in range(KILLS)), *((trial, signal.SIGINT) for trial in range(4))],
)
def test_a_stopped_writer_leaves_the_old_state_or_the_new(original, tmp_path, trial, stop):
    what, path = list(scenarios.CHANGES)[trial % 4], tmp_path / "store"
    child, seconds = started(what, original, path)
    time.sleep(random.Random(trial).uniform(0, seconds))
    if child.is_alive():
        with contextlib.suppress(ProcessLookupError):
            os.kill(child.pid, stop)
    child.join()
    assert state(path) in (state(original), state(f"{path}-warm"))

    fs.Store(path).load("next", ["ACGT"])
    assert list((path / "work").iterdir()) == []


@pytest.mark.parametrize("what", scenarios.CHANGES)
def test_a_refused_write_leaves_the_old_state(original, tmp_path, what):
    child, _ = started(what, original, tmp_path / "store", largest_file=20)
    child.join()
    assert child.exitcode == 3
    assert state(tmp_path / "store") == state(original)
    assert list((tmp_path / "store/work").iterdir()) == []


def test_clearing_leftovers_spares_a_live_writer(store):
    with workspace(store.catalogue) as live:
        (live / "part").touch()
        (dead := live.with_name("0" * 32)).mkdir()
        (strangers := live.with_name("3f")).mkdir()  # Nextflow has a work/ too.
        store.load("d", ["ACGT"])
        assert (live / "part").exists() and strangers.exists()
        assert not dead.exists()


def test_four_writers_and_four_readers(original, tmp_path):
    path, done = shutil.copytree(original, tmp_path / "store"), processes.Event()
    writers = [processes.Process(target=scenarios.write_often, args=(path, writer)) for writer in range(4)]
    readers = [processes.Process(target=scenarios.read_often, args=(path, done)) for _ in range(4)]
    for child in readers + writers:
        child.start()
    for child in writers:
        child.join()
    done.set()
    for child in readers:
        child.join()

    assert [child.exitcode for child in writers + readers] == [0] * 8
    store = fs.Store(path)
    assert len({store.show(f"same@{number}")["sha256"] for number in range(1, 13)}) == 12
    assert len(store["d"]) == 300 * 13
    assert all(store.catalogue.numbers(f"own{writer}") == [1, 2, 3] for writer in range(4))
    assert store.verify() == []
