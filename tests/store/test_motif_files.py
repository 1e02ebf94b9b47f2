import numpy as np
import pytest
import sklearn

import featstore as fs

GATA = ">MA1 GATA\nA [0 9 0 9]\nC [0 0 0 0]\nG [9 0 0 0]\nT [0 0 9 0]\n"


@pytest.mark.parametrize("step", ["pwm:file=m.jaspar", "kgrams:k=1+pwm:file=m.jaspar", None])
def test_a_recipe_keeps_its_motifs_whatever_becomes_of_the_file(promoters, tmp_path, monkeypatch, step):
    monkeypatch.chdir(tmp_path)
    file = tmp_path / "m.jaspar"
    file.write_text(GATA)
    table = promoters.materialize("t", "promoters", step or fs.WeightMatrices(file=file))
    before = promoters.evaluate("t", cv=3).scores
    assert "[0 9" not in before["features"][0]
    assert not promoters.show("t")["stale"]

    file.write_text(GATA + GATA.replace("MA1", "MA2"))
    assert promoters.show("t")["stale_because"] == [f"{file} has changed"]
    assert promoters.evaluate("t", cv=3).scores.equals(before)
    file.unlink()
    assert promoters.evaluate("t", cv=3).scores["n_features"][0] == len(table.features)


def test_exported_motifs_are_not_scored_on_the_labels_that_shaped_them(promoters, tmp_path):
    grown = promoters.materialize("grown", "promoters", "pwm:both_strands=false")
    step = f"pwm:file={fs.write_motifs(promoters, 'grown', tmp_path / 'm.meme')}"
    with pytest.raises(fs.FeatstoreError, match="learnt from the labels of promoters"):
        promoters.evaluate("promoters", step)
    again = promoters.materialize("again", "promoters", step)
    assert again.features["q_value"].is_null().all()
    np.testing.assert_allclose(again.to_numpy()[:, 0], grown.to_numpy()[:, 0], atol=0.01)  # on one strand
    assert "would be inflated" in fs.write_report(promoters, "again", tmp_path / "r.html").read_text()

    promoters.load("other", ["TATAATGC", "GGTATAAT", "CCGCGGCC", "GCGCCGCG"], labels=["promoter"] * 4)
    assert len(promoters.evaluate("promoters", step, test="other").predictions) == 4


def test_scikit_learns_output_setting_changes_nothing(promoters):
    steps = "kgrams:k=2+pwm:n=1", "infogain:n=3", "zscore"
    expected = promoters.materialize("t", "promoters", *steps).to_numpy()
    with sklearn.config_context(transform_output="pandas"):
        assert np.array_equal(promoters.materialize("t", "promoters", *steps).to_numpy(), expected)
        assert fs.MSG(k=2).fit_transform(["ACGT", "GGCC"], [0, 1]).shape[0] == 2
