import shutil

import pytest

import featstore as fs

SPEC = """
[models.finder]
from = "motifs"

[tables.motifs]
from = "short"
features = "kgrams:k=2"
extend = true

[datasets.short]
sql = "SELECT id, label, sequence[:40] AS sequence FROM promoters"

[datasets.promoters]
files = "promoters.fasta"
"""


@pytest.fixture
def spec(tmp_path, bundled):
    shutil.copy(bundled / "promoters.fasta", tmp_path)
    (path := tmp_path / "features.toml").write_text(SPEC)
    return path


def due(store, spec, dry_run=False):
    return [row["name"] for row in store.materialize_spec(spec, dry_run) if row["action"] != "current"]


def test_only_what_is_out_of_date_is_made_in_order(store, spec):
    everything = ["promoters", "short", "motifs", "finder"]
    assert due(store, spec, dry_run=True) == everything
    assert not store.path.exists()
    assert due(store, spec) == everything
    assert due(store, spec) == []
    spec.write_text(SPEC.replace("k=2", "k=3"))
    assert due(store, spec) == ["motifs", "finder"]
    with spec.with_name("promoters.fasta").open("a") as file:
        file.write(">new label=promoter\nACGTTATA\n")
    assert due(store, spec) == everything
    assert len(store["motifs"]) == 107


def test_an_interrupted_run_resumes(store, spec, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fs.Store, "train", interrupt)
        store.materialize_spec(spec)
    assert due(store, spec) == ["finder"]


def test_appended_samples_stay_and_a_table_can_extend_to_them(store, spec):
    spec.write_text(SPEC.replace('from = "short"', 'from = "promoters"'))
    due(store, spec)
    store.load("promoters", ["ACGTTATA"], labels=["promoter"], append=True)
    assert sorted(due(store, spec)) == ["finder", "motifs", "short"]
    assert (len(store["motifs"]), store.show("motifs")["fitted_samples"]) == (107, 106)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("features =", "feature =", "tables.motifs.feature: .* Did you mean 'features'"),
        ("kgrams:k=2", "kgram", "tables.motifs.features: .* Did you mean 'kgrams'"),
        ("kgrams:k=2", "kgrams:k=0", "tables.motifs.features: "),
        ("extend = true", "seed = 'x'", "tables.motifs.seed: Expected `int`"),
        ("extend = true", "fit_on = 'a = = 1'", "tables.motifs.fit_on: "),
        ('from = "motifs"', 'from = "motif"', "models.finder.from: .* Did you mean 'motifs'"),
        ('from = "motifs"', "", "models.finder.from: This key is required"),
        ('from = "short"', 'from = "finder"', "depend on each other"),
        ("promoters.fasta", "gone.fasta", "datasets.promoters.files: .*gone.fasta"),
        ("[models.", "[model.", "Did you mean 'models'"),
        ("[models.finder]", "[models.short]", "has that name already"),
        ("[models.finder]", "[models.finder", "line 2"),
    ],
)
def test_a_fault_names_its_key_before_any_work(store, spec, old, new, message):
    spec.write_text(SPEC.replace(old, new))
    with pytest.raises(fs.FeatstoreError, match=message):
        store.materialize_spec(spec)
    assert not store.path.exists()


def test_a_column_named_like_a_later_entry_is_no_dependency(store, spec):
    spec.write_text(SPEC.replace("models.finder", "models.label"))
    assert due(store, spec) == ["promoters", "short", "motifs", "label"]
    assert due(store, spec) == []


def test_a_file_that_a_query_reads_is_watched(store, spec):
    spec.write_text("[datasets.d]\nsql = \"FROM 'reads.csv'\"")
    for letters in ("ACGT", "ACGA"):
        spec.with_name("reads.csv").write_text(f"id,sequence,length\na,{letters},4\n")
        assert "d" not in store or store.show("d")["stale"]
        assert (due(store, spec), due(store, spec)) == (["d"], [])
