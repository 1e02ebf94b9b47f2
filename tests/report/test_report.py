import re
from collections import Counter

import numpy as np
import polars as pl
import pytest
from Bio import motifs
from numpy.testing import assert_allclose
from sklearn import metrics

import featstore as fs
from featstore import report
from featstore.report import study as studies
from featstore.report import words


def test_a_table_without_an_evaluation_is_scored_but_the_store_is_unchanged(store, tmp_path):
    before = sorted(store.path.rglob("*.*"))
    html = report.write_report(store, "patterns@1", tmp_path / "r.html").read_text("utf-8")
    assert sorted(store.path.rglob("*.*")) == before
    assert re.search("<h1>Classes “bound” and “free” separate (almost perfectly|very well)", html)
    for part in ("TGA[CG]TCA", "made for the report", "where they match", "featstore materialize patterns"):
        assert part in html


def test_an_unlabelled_dataset_says_why_it_has_no_score(tmp_path):
    store = fs.Store(tmp_path / "store")
    store.load("raw", ["ACGTACGT", "ACGTACGT", "GGGTTTAAACC"])
    html = report.write_report(store, "raw", tmp_path / "r.html").read_text("utf-8")
    for part in ("has no labels", "8 to 11", "1 identical to another"):
        assert part in html


def test_items_of_one_recipe_find_each_other(store):
    assert report.Study(store["cells_evaluation"]).holder.ref == "markers@1"
    assert report.Study(store["markers"]).scored.stored.ref == "cells_evaluation@1"
    second = report.Study(store.train("one", "cells", select="ttest:n=1", model="logistic"))
    assert second.scored.row == 2
    assert report.Study(store.train("other", "markers", model="tree")).scored.stored is None


def test_random_labels_get_no_claim_and_no_rising_curve(tmp_path):
    store, rng = fs.Store(tmp_path), np.random.default_rng(0)
    study = report.Study(store.load("noise", rng.normal(size=(80, 1000)), labels=np.arange(80) % 2))
    assert "do not separate" in words.verdict(study, study.scored)
    assert report.accuracy_by_size(study).axes[0].lines[0].get_ydata().max() < 0.68


def test_a_shuffled_background_and_a_tiny_study_are_headed_as_such(store, tmp_path):
    other = fs.Store(tmp_path)
    other.load("real", store["peaks"].to_xy()[0][:40].tolist(), background="shuffle")
    study = report.Study(other.materialize("kgrams", "real", "kgrams:k=4"))
    assert words.verdict(study, study.scored).startswith("Real against shuffled")
    study = report.Study(other.load("tiny", np.arange(12.0).reshape(6, 2), labels=list("aaabbb")))
    assert "too few" in words.verdict(study, study.scored)


def test_curves_and_counts_are_the_stored_predictions(store, odd):
    evaluation = store["cells_evaluation"]
    found = evaluation.predictions.filter(row=1)
    area = metrics.roc_auc_score(found["label"] == odd[0], found["scores"].list.first())
    assert metrics.auc(*report.roc(evaluation).axes[0].lines[0].get_data()) == pytest.approx(area)
    cells = [int(text.get_text().split()[0]) for text in report.confusion_matrix(evaluation).axes[0].texts]
    assert cells == metrics.confusion_matrix(found["label"], found["predicted"]).ravel().tolist()


@pytest.mark.parametrize("name", ["patterns", "matrices"])
def test_matches_lie_where_the_motif_was_planted(store, name):
    shares, edges, _ = report.logos(store[name]).axes[1].patches[0].get_data()
    assert shares.max() > 0.9
    assert edges[shares.argmax()] + 0.5 == pytest.approx(10, abs=0 if name == "patterns" else 4)


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_a_figure_saves(store, tmp_path, suffix, start):
    report.class_sizes(store["peaks"]).savefig(tmp_path / f"figure.{suffix}")
    assert (tmp_path / f"figure.{suffix}").read_bytes().startswith(start)


def test_a_draw_keeps_the_rare_class(tmp_path, monkeypatch):
    monkeypatch.setattr(studies, "_MOST_DRAWN", 100)
    table = pl.DataFrame({"a": np.arange(1000.0), "b": 1.5, "label": ["rare"] * 20 + ["common"] * 980})
    drawn = report.Study(fs.Store(tmp_path).load("many", table)).drawn
    assert ((drawn.y == "rare").sum(), len(drawn.y)) == (20, 100)
    assert_allclose(drawn.X.load()[:, 0], drawn.rows)


@pytest.mark.parametrize("name", ["patterns", "matrices"])
def test_biopython_reads_the_same_matrices(store, tmp_path, name):
    expected = store[name].generator.motifs()
    path = report.write_motifs(store, name, tmp_path / "m.meme")
    written = [line.split() for line in path.read_text().splitlines() if line[:1].isdigit()]
    with path.open() as file:
        record = motifs.parse(file, "minimal")
    assert {motif.name for motif in record} == set(expected)
    assert sum(record.background.values()) == pytest.approx(1, abs=1e-4)
    assert_allclose(np.array(written, float), np.vstack([expected[m.name] for m in record]), atol=1e-5)
    for motif in record:
        counts = np.array([motif.counts[letter] for letter in "ACGT"]).T
        assert_allclose(counts, expected[motif.name] * motif.num_occurrences, atol=0.501)
        if name == "patterns":
            assert_allclose(counts / counts.sum(axis=1, keepdims=True), expected[motif.name])


@pytest.mark.parametrize("features", ["msg:k=3", "kgrams:k=3,value=count,both_strands=true", "pwm:n=2"])
def test_a_motif_states_how_many_sequences_have_it(store, tmp_path, features):
    other, (sequences, labels) = fs.Store(tmp_path), store["peaks"].to_xy()
    other.load("peaks", list(sequences), labels=labels)
    generator = other.materialize("found", "peaks", features, "infogain:n=2").generator
    having = Counter(name for one in sequences for name in set(generator.matches(one)["feature"]))
    text = report.write_motifs(other, "found", tmp_path / "m.meme").read_text()
    stated = {name: int(sites) for name, sites in re.findall(r"MOTIF (.+)\n.*nsites= (\d+)", text)}
    assert stated and stated == {name: having[name] for name in stated}


@pytest.mark.parametrize(("features", "kind"), [("profile", "motif"), ("profile:matrices=0", "pattern")])
def test_block_scores_give_way_to_what_can_be_read(store, tmp_path, features, kind):
    other, (sequences, labels) = fs.Store(tmp_path), store["peaks"].to_xy()
    other.load("peaks", list(sequences), labels=labels)
    table = other.materialize("found", "peaks", features)
    best = report.leading(table).row(0, named=True)
    assert best["enriched"] == "bound"
    assert "TCA" in best[kind] if kind == "motif" else best[kind].partition("@")[0] in "TGACTCA"
    if kind == "motif":
        having = [best[kind] in table.matches(one)["feature"] for one in sequences]
        assert best["in_that_class"] == f"{np.mean(having[:40]):.0%}"
        assert best["in_the_rest"] == f"{np.mean(having[40:]):.0%}"
    other.evaluate("found", model="logistic", cv=2)
    html = report.write_report(other, "found", tmp_path / "r.html").read_text("utf-8")
    assert re.search(rf"The leading {kind}s</h3>\s*<ul.*\s*<li[^>]*><b>{re.escape(best[kind])}<", html)
    assert "Stability" not in html and "How many features" not in html


def test_refusals_name_their_cause(store, tmp_path):
    with pytest.raises(fs.FeatstoreError, match="holds a matrix"):
        report.write_motifs(store, "markers", tmp_path / "m.meme")
    with pytest.raises(fs.FeatstoreError, match="holds sequences"):
        report.heat_map(store["patterns"])
    with pytest.raises(fs.FeatstoreError, match="folder that exists"):
        report.write_report(store, "cells", tmp_path / "no" / "r.html")
    with pytest.raises(fs.FeatstoreError, match="is HTML"):
        report.write_report(store, "cells", tmp_path / "r.pdf")
    assert not list(tmp_path.iterdir())
