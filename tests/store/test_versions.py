import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import featstore as fs
from featstore.core import sequences


def files(store):
    return {path: path.read_bytes() for path in store.path.rglob("*") if path.is_file()}


def test_a_table_is_stale_once_its_dataset_has_other_content(store):
    store.load("d", ["ACGT", "GGCC"])
    store.materialize("t", "d", "kgrams:k=1")
    store.materialize("pinned", "d@1", "kgrams:k=1")
    assert store.load("d", ["ACGT", "GGCC"]).ref == "d@2"
    assert not store.show("t")["stale"]
    store.load("d", ["ACGT", "GGCA"])
    assert store.show("t")["stale_because"] == ["made from d@1, which differs from d@3"]
    assert not store.show("pinned")["stale"]


def test_show_tells_the_lineage_and_notices_an_edited_file(store, tmp_path):
    (fasta := tmp_path / "a.fa").write_text(">a\nACGT\n")
    store.load("d", fasta)
    facts = store.materialize("t", "d", "kgrams:k=1", seed=3).show()
    assert facts["inputs"] == [f"d@1 sha256:{store.show('d')['sha256']}"]
    assert (facts["seed"], facts["featstore"]) == (3, fs.__version__)
    assert facts["command"] == "featstore materialize t --from d --features kgrams:k=1 --select none --seed 3"
    fasta.write_text(">a\nACGA\n")
    assert store.show("t")["stale_because"] == [f"{fasta} has changed"]


def test_the_same_inputs_give_the_same_bytes_on_any_number_of_threads(tmp_path, bundled):
    hashes = set()
    for threads in (1, 3):
        store = fs.Store(tmp_path / str(threads), threads=threads)
        store.load("d", bundled / "splice.csv")
        hashes.add(store.materialize("t", "d", "msg:k=1-3", "cfs").show()["sha256"])
    assert len(hashes) == 1


def test_one_block_and_many_give_the_same_table(tmp_path, bundled, monkeypatch):
    whole = fs.Store(tmp_path / "one").load("d", bundled / "splice.csv")
    monkeypatch.setattr(sequences, "BLOCK_SEQUENCES", 500)
    split = fs.Store(tmp_path / "many", memory_limit="100kB").load("d", bundled / "splice.csv")
    assert (len(whole.details["parts"]), len(split.details["parts"])) == (1, 7)
    one, many = (dataset.store.materialize("t", "d", "msg:k=1-4", "cfs") for dataset in (whole, split))
    assert one.to_polars().equals(many.to_polars())
    assert one.features.equals(many.features)


def test_rm_spares_what_is_in_use_and_never_reuses_a_number(promoters, bundled):
    table = promoters.materialize("t", "promoters", "kgrams:k=1")
    with pytest.raises(fs.FeatstoreError, match="used by 't@1'"):
        promoters.rm("promoters")
    assert promoters.rm("promoters", cascade=True) == ["promoters@1", "t@1"]
    assert promoters.ls() == []
    assert promoters.load("promoters", bundled / "promoters.fasta").version == 2
    for read in (table.to_polars, lambda: promoters["promoters@1"], lambda: promoters.sql("FROM t")):
        with pytest.raises(fs.FeatstoreError, match="has been removed"):
            read()


def test_prune_keeps_the_latest_and_what_is_used(store):
    for letters in ("AA", "CC", "GG", "TT"):
        store.load("d", [letters])
    store.materialize("t", "d@1", "kgrams:k=1")
    store.materialize("t", "d@2", "kgrams:k=1")
    assert store.prune() == ["d@1", "d@3", "t@1"]
    assert store.catalogue.refs() == ["d@2", "d@4", "t@2"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s: s.load("../x", ["ACGT"]), "cannot be a name"),
        (lambda s: s.load("Peaks", ["ACGT"]), "'peaks'"),
        (lambda s: s.load("promoters@1", ["ACGT"]), "never change"),
        (lambda s: s.load("x", ["ACGT"], lables=["a"]), "Did you mean 'labels'"),
        (lambda s: s.load("x", ["ACGT"], groups="patient"), "The columns are 'id'"),
        (lambda s: s.materialize("promoters", "promoters", "kgrams"), "already a stored dataset"),
        (lambda s: s.materialize("t", "promotor", "kgrams"), "Did you mean 'promoters'"),
        (lambda s: s.materialize("t", "promoters", "mgs"), "Did you mean 'msg'"),
        (lambda s: s.materialize("t", "promoters", ["msg", "kgrams"]), r"a\+b"),
        (lambda s: s.materialize("t", "promoters", "msg", fit_on="label = 'promoter'"), "only one class"),
        (lambda s: s.materialize("t", "promoters", "msg", fit_on="false"), "No sample"),
        (lambda s: s.predict("promoters", ["ACGT"]), "needs a model"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(promoters, mistake, message):
    before = files(promoters)
    with pytest.raises(fs.FeatstoreError, match=message):
        mistake(promoters)
    assert files(promoters) == before


def test_verify_names_each_damaged_file_and_the_rest_stays_readable(promoters):
    for name in ("flipped", "cut", "edited", "newer", "sound"):
        promoters.materialize(name, "promoters", "kgrams:k=2")
    folder = promoters.path / "objects"
    data = bytearray((flipped := folder / "flipped/1/values-000000.parquet").read_bytes())
    data[60] ^= 1
    flipped.write_bytes(data)
    (folder / "cut/1/samples-000000.parquet").write_bytes(b"PAR1")
    for name, change in {"edited": {"kind": "model"}, "newer": {"format": 2}}.items():
        manifest = folder / name / "1/manifest.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))

    faults = {row["name"]: row["problem"] for row in promoters.verify()}
    assert faults.keys() == {"flipped@1", "cut@1", "edited@1", "newer@1"}
    assert str(flipped) in faults["flipped@1"]
    for name, cause in {"cut": "damaged", "edited": "damaged", "newer": "Upgrade featstore"}.items():
        with pytest.raises(fs.FeatstoreError, match=cause):
            promoters.sql(f"FROM {name}")
    with pytest.raises(fs.FeatstoreError, match="damaged"):
        promoters["flipped"].to_numpy()
    assert promoters.sql("SELECT count(*) AS cut FROM sound").fetchall() == [(106,)]
    assert promoters.sql("SELECT count(*) FROM meta.features WHERE name = 'sound'").fetchall() == [(16,)]
    assert promoters.rm("edited") == ["edited@1"]


def test_a_store_of_format_1_opens_whole(tmp_path):
    store = fs.Store(shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "store"))
    assert store.verify() == []
    assert list(store) == ["cells", "classifier", "finder", "genes", "motifs", "motifs_evaluation", "reads"]
    assert store.sql('SELECT label, count(*) FROM motifs WHERE "AC[CT]A" GROUP BY ALL').fetchall() == [
        ("yes", 8)
    ]
    assert store.sql("SELECT value FROM long.cells WHERE id = 's1' AND feature = 'up'").fetchall() == [
        (1.25,)
    ]
    assert store.predict("finder", ["GGACCAGG", "GGCGCGGG"])["predicted"].to_list() == ["yes", "no"]
    new = np.array([[9.5, 5.0, 1.5]])
    assert store.predict("classifier", new, feature_names=["up", "flat", "down"])["predicted"][0] == "treated"
    assert store.transform("motifs", ["ACTA"])["AC[CT]A"].to_list() == [True]
    assert len(store["motifs_evaluation"].predictions) == 16
    with pytest.raises(fs.FeatstoreError, match="has been removed"):
        store["reads@1"]


def test_new_groups_make_what_was_learnt_stale(store):
    store.load("d", ["ACGT", "GGCC"])
    store.materialize("t", "d", "kgrams:k=1")
    store.load("d", ["ACGT", "GGCC"], groups="sequence[1]")
    assert store.show("t")["stale"]


def test_an_item_of_another_store_is_not_taken_for_its_namesake(promoters, tmp_path):
    other = fs.Store(tmp_path / "other").load("promoters", ["ACGT"])
    with pytest.raises(fs.FeatstoreError, match="belongs to the store"):
        promoters.rm(other)


def test_rm_frees_a_full_disk(promoters, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    promoters.materialize("t", "promoters", "kgrams:k=1")
    monkeypatch.setattr(Path, "write_text", full)
    assert promoters.rm("promoters", cascade=True) == ["promoters@1", "t@1"]
    assert promoters.ls() == []
    assert not any(files(promoters).values())
