import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import featstore as fs
from featstore.core.sequences import as_sequences
from featstore.evaluate import confounders, positive_class, repeated_subjects, sequence_traits


@pytest.fixture
def samples():
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    return pl.DataFrame(
        {
            "id": [f"s{at}" for at in range(60)],
            "label": np.array(["a", "b"])[y],
            "sex": rng.choice(["f", "m"], 60),
            "age": rng.integers(30, 60, 60).astype(str),
            "title": [f"sample {at}" for at in range(60)],
            "empty": pl.Series([None] * 60, dtype=pl.String),
            "site": np.where(rng.random(60) < 0.85, y, 1 - y).astype(bool),
            "run": np.where(y, 2, rng.choice([1, 3], 60)),
            "depth": (rng.normal(size=60) + 1.5 * y).round(1),
            "donor": rng.integers(8, size=60),
            "culture": [f"c{at // 2}" for at in range(60)],
        }
    )


def test_batches_and_gradients_are_found_and_agree_with_scipy(samples):
    found = {name: rest for name, *rest in confounders(samples).rows()}
    assert set(found) == {"run", "site", "depth"}
    depth, second = samples["depth"].to_numpy(), samples["label"].to_numpy() == "b"
    expected = [2 * roc_auc_score(second, depth) - 1, stats.kruskal(depth[second], depth[~second]).pvalue]
    assert found["depth"] == pytest.approx(expected)
    table = stats.contingency.crosstab(samples["site"], second).count
    assert found["site"][1] == pytest.approx(stats.chi2_contingency(table, correction=False).pvalue)


def test_a_batch_that_equals_the_label_is_found_in_a_tiny_study():
    tiny = pl.DataFrame({"label": list("aaabbb"), "day": list("mmmttt"), "lane": list("121212")})
    assert confounders(tiny)["annotation", "strength"].rows() == [("day", 1)]


def test_subjects_are_told_from_ages_and_batches(samples):
    assert repeated_subjects(samples) == ["donor", "culture"]


def test_traits():
    assert sequence_traits(as_sequences(["GCAT", "ggN", "N"])).rows() == [(4, 0.5), (3, 1), (1, None)]
    assert sequence_traits(as_sequences(["MKVLWEEP"])).columns == ["length"]


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        ("x y y", "y", "y"),
        ("0 1 1", None, "1"),
        ("bound unbound unbound", None, "bound"),
        ("normal tumour tumour", None, "normal"),
        ("bound unbound", None, "bound"),
        ("case control", None, "case"),
        ("non-promoter promoter", None, "promoter"),
        ("x y z", "x", None),
    ],
)
def test_the_positive_class(labels, given, expected):
    assert positive_class(labels.split(), given) == expected


def test_an_unknown_positive_class_is_refused():
    with pytest.raises(fs.FeatstoreError, match="no class 'Tumor'"):
        positive_class(["tumor", "normal"], "Tumor")
