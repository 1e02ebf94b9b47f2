import json
from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.svm import LinearSVC

import featstore as fs
from featstore.core.matrix import HeldMatrix
from featstore.core.tiles import spill
from featstore.evaluate import evaluate
from featstore.evaluate.protocol import cross_validation
from featstore.recipes import grid

PLAIN = grid("matrix", select="none", model="logistic")


def table(labels, **annotations):
    return pl.DataFrame({"id": [f"s{at:03}" for at in range(len(labels))], "label": labels, **annotations})


def study(sizes=(30, 30), shift=1.0, seed=0, **annotations):
    rng, y = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(y), 20))
    X[:, :3] += shift * y[:, None]
    return X, table(np.array(list("abc"))[y], **annotations)


def random_dna(n, seed=0):
    return ["".join(row) for row in np.random.default_rng(seed).choice(list("ACGT"), (n, 60))]


def noted(result, words):
    return any(words in note for note in result.notes)


@pytest.fixture(scope="module")
def compared():
    X, samples = study()
    recipes = grid("matrix", prepare="zscore", select=["correlation:n=2/8", "cfs"], model=["svm", "tree"])
    return X, samples, recipes, evaluate(X, samples, recipes, cv=4, repeats=2)


def test_a_grid_equals_scikit_learn_looping_over_the_pipelines(compared):
    X, samples, recipes, result = compared
    for row, at in enumerate(result.settings["order"], 1):
        assert result.scores["select", "model"].row(row - 1) == tuple(recipes[at].labels.values())[2:]
        own = result.predictions.filter(row=row, repeat=2).sort("id")
        arguments = recipes[at].pipeline(), X, samples["label"].to_numpy()
        folds = PredefinedSplit(own["fold"])
        assert np.allclose(
            own["scores"].to_list(), cross_val_predict(*arguments, cv=folds, method="predict_proba")
        )
        expected = cross_val_score(*arguments, cv=folds, scoring="roc_auc")
        assert np.allclose(result.folds.filter(row=row, repeat=2)["auc"], expected)


def test_scores_summarise_the_folds(compared):
    result = compared[-1]
    best, last = (result.folds.filter(row=row)["balanced_accuracy"] for row in (1, 6))
    first, *_, final = result.scores.rows(named=True)
    assert result.scores["balanced_accuracy"].round(9).is_sorted(descending=True)
    assert (first["balanced_accuracy"], first["balanced_accuracy_sd"]) == pytest.approx(
        (best.mean(), best.std())
    )
    t = (best - last).mean() / np.sqrt((best - last).var() * (1 / 8 + 1 / 3))
    assert (first["p_value"], final["p_value"]) == (None, pytest.approx(2 * stats.t.sf(t, 7)))
    assert first["baseline"] == 0.5 and noted(result, "best of 6 rows is itself optimistic")
    assert json.loads(json.dumps(result.settings))["protocol"] == "2 x stratified 4-fold cross-validation"


def test_selections_are_counted_over_folds(compared):
    X, samples, _, result = compared
    row = result.scores.filter(select="correlation:n=2")["row"][0]
    counts = Counter()
    for _, fold in result.predictions.filter(row=row).group_by("repeat", "fold"):
        train = ~np.isin(samples["id"], fold["id"])
        correlations = np.corrcoef(X[train].T, samples["label"].to_numpy()[train] == "a")[-1, :-1]
        counts.update(f"x{column}" for column in np.argsort(-np.abs(correlations))[:2])
    found = result.selections.filter(row=row)
    assert dict(found["feature", "folds"].rows()) == counts and found["frequency"].sum() == 2


def test_threads_and_laziness_change_nothing(compared):
    X, samples, recipes, result = compared
    with fs.using(threads=3, memory_limit="40KB"):
        again = evaluate(spill(np.split(X, 3), None), samples, recipes, cv=4, repeats=2)
    assert again.predictions.drop("scores").equals(result.predictions.drop("scores"))


def test_a_solver_with_a_process_wide_seed_is_repeatable():
    recipes = grid("matrix", select="none", model=LinearSVC(dual=True, tol=0.1))
    with fs.using(threads=4):
        first, second = (evaluate(*study((300, 300)), recipes).predictions for _ in "ab")
    assert first.equals(second)


def test_shared_steps_are_fitted_once_a_fold(monkeypatch):
    fitted = []
    for kind in fs.RankNormalizer, fs.MRMR:
        monkeypatch.setattr(
            kind, "fit", lambda self, X, y, fit=kind.fit: fitted.append(self) or fit(self, X, y)
        )
    evaluate(*study(), grid("matrix", prepare="rank", select="mrmr:n=2/5", model=["svm", "knn"]), cv=3)
    assert sorted(map(repr, fitted)) == ["MRMR(n=5)"] * 3 + ["RankNormalizer()"] * 3


def test_leave_one_out_is_pooled():
    result = evaluate(*study((12, 11)), PLAIN, cv="loo", positive="a")
    found, own = result.scores.row(0, named=True), result.predictions
    assert result.settings["folds"] == 23 and result.folds["auc"].null_count() == 23
    assert found["mcc"] == pytest.approx(metrics.matthews_corrcoef(own["label"], own["predicted"]))
    expected = metrics.average_precision_score(own["label"] == "a", own["scores"].list.first())
    assert found["average_precision"] == pytest.approx(expected)
    binomial = np.sqrt(found["accuracy"] * (1 - found["accuracy"]) / 23)
    assert binomial / 2 < found["accuracy_sd"] < binomial * 2


def test_a_tiny_study_gets_fewer_folds_and_a_warning():
    result = evaluate(*study((3, 3), shift=9), grid("matrix"), cv=10)
    assert result.settings["folds"] == 3
    assert noted(result, "3 + 3 samples this score means little") and noted(result, "3 folds, not 10")


def test_a_class_of_one_and_unlabelled_samples_do_not_stop_the_rest():
    X, samples = study((20, 20, 2), shift=5)
    result = evaluate(X, samples.with_columns(samples["label"].scatter(41, None)), PLAIN)
    assert result.scores["balanced_accuracy"][0] == pytest.approx(2 / 3)
    assert noted(result, "Class 'c' is one sample") and noted(result, "1 samples have no label")


def test_an_empty_selection_gives_the_largest_class_quietly(caplog):
    result = evaluate(np.ones((30, 4)), study((20, 10))[1], grid("matrix", select="cfs"), cv=5)
    assert result.scores["accuracy", "baseline", "mcc", "auc"].row(0) == pytest.approx((2 / 3, 2 / 3, 0, 0.5))
    assert noted(result, "kept no feature in 5 of 5 folds") and not caplog.records


def test_groups_remove_what_repeated_subjects_give_away():
    rng, patient = np.random.default_rng(0), np.arange(160) // 4
    X = rng.normal(size=(40, 30))[patient] + rng.normal(0, 0.1, (160, 30))
    samples = table(
        np.array(["a", "b"])[patient % 2], patient=patient, batch=np.array(["x", "y"])[patient % 2]
    )
    recipes = grid("matrix", select="none", model="knn:n_neighbors=1")
    leaky, grouped = evaluate(X, samples, recipes), evaluate(X, samples, recipes, groups=patient)
    assert leaky.scores["accuracy"][0] == 1 and noted(leaky, "--groups patient")
    assert grouped.scores["accuracy"][0] < 0.7 and not noted(grouped, "patient")
    assert noted(grouped, "'batch' tracks the label")
    assert evaluate(X, samples, recipes, groups=patient, cv="loo").settings["folds"] == 40


def test_inner_tuning_is_given_the_groups(monkeypatch):
    given, fit = [], fs.BestOf.fit
    monkeypatch.setattr(
        fs.BestOf, "fit", lambda self, X, y, groups=None: given.append(groups) or fit(self, X, y, groups)
    )
    evaluate(
        *study(),
        grid("matrix", select="none", model=fs.BestOf(["svm"], cv=2)),
        cv=2,
        groups=np.arange(60) // 3,
    )
    assert [set(np.unique(groups, return_counts=True)[1]) for groups in given] == [{3}, {3}]


def test_near_copies_cannot_be_memorised():
    X = [sequence[cut:] for sequence in random_dna(60) for cut in (0, 0, 3, 9)]
    samples = table(np.array(["a", "b"]).repeat(120))
    result = evaluate(X, samples, grid("sequences", "kgrams:k=5"), cv=4)
    assert result.scores["accuracy"][0] < 0.7 and result.settings["groups"] == 60


def test_copies_in_groups_too_large_to_join_are_left_out_of_training():
    X, chromosome = random_dna(120), np.arange(120) // 30
    X[30], X[60], X[90] = X[0], X[0][1:], X[0]
    protocol = cross_validation(
        fs.core.sequences.as_sequences(X), table(["a", "b"] * 60), chromosome, 4, 1, 0
    )
    for train, test in protocol.splits[0]:
        assert len(train) == 87 and len(set(chromosome[test])) == 1 and not {0, 30, 60, 90} & set(train)


def test_length_and_imbalance_are_noted():
    X = [sequence if at < 12 else sequence[:40] for at, sequence in enumerate(random_dna(100))]
    result = evaluate(X, table(["a"] * 12 + ["b"] * 88), grid("sequences", "kgrams:k=2"), cv=2)
    assert noted(result, "Sequence length tracks the label") and noted(result, "unbalanced")
    assert not noted(result, "GC content")


def test_a_fixed_test_set_is_matched_by_name():
    (X, samples), (new, tested), names = study(), study(seed=1), np.array([f"g{at}" for at in range(20)])
    test = HeldMatrix(np.column_stack([new, new[:, 0]])[:, ::-1], np.append(names, "extra")[::-1]), tested
    result = evaluate(HeldMatrix(X, names), samples, PLAIN, test=test)
    expected = PLAIN[0].pipeline().fit(X, samples["label"]).predict(new)
    assert result.predictions["predicted"].to_list() == list(expected)
    with pytest.raises(fs.FeatstoreError, match="lacks the features 'g0'"):
        evaluate(HeldMatrix(X, names), samples, PLAIN, test=(HeldMatrix(new[:, 1:], names[1:]), tested))


def test_overlap_with_a_fixed_test_set_is_reported():
    X, new = random_dna(20), random_dna(10, seed=1)
    new[:3] = X[0], X[1].lower(), X[2][:40] + new[2]
    recipes = grid("sequences", "kgrams:k=2/3")
    result = evaluate(X, table(["a", "b"] * 10), recipes, test=(new, table(["a", "b"] * 5)), permutations=1)
    assert result.settings["overlap"] == {"identical": 2, "near": 1} and noted(
        result, "identical to a training sample: 2; near-copies of one: 1"
    )
    assert 0 < result.scores["p_value"][1] <= 1


def test_permutations_tell_signal_from_none():
    def p_value(shift):
        return evaluate(*study(shift=shift), PLAIN, cv=2, permutations=19).scores["permutation_p"][0]

    assert p_value(3) == 0.05 and p_value(0) > 0.1


def test_permutations_respect_groups():
    groups = np.append(np.arange(20) // 2, np.arange(20) % 10 + 10)  # ten of one class, then ten pairs
    X, samples = study((20, 20))[0], table(["a", "a", "b", "b"] * 5 + ["a"] * 10 + ["b"] * 10)
    protocol = cross_validation(HeldMatrix(X), samples, groups, 2, 1, 0)
    before, after = protocol.truth, protocol.permuted(np.random.default_rng(0)).truth
    assert (after[:20:2] == after[1:20:2]).all() and (after[20:30] != after[30:]).all()
    assert (after != before)[:20].any() and (after != before)[20:].any() and after.sum() == 20


def test_a_tuned_grid_is_one_row_that_equals_best_of_in_each_fold():
    X, samples = study()
    recipes = grid("matrix", select="correlation:n=1/3/20", model="knn")
    result = evaluate(X, samples, recipes, cv=3, tune=True)
    own = result.predictions.sort("id")
    expected = cross_val_predict(
        fs.BestOf(recipes), X, samples["label"].to_numpy(), cv=PredefinedSplit(own["fold"])
    )
    assert own["predicted"].to_list() == list(expected)
    assert result.scores["select"].item().startswith("best of correlation:n=1 | ")
    assert noted(result, "inner cross-validation chose") and not noted(result, "optimistic")


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ((9,), {}, "only label is 'a'"),
        ((9, 1), {}, "Class 'b' is one sample"),
        ((4, 4), {"groups": np.arange(8) // 4}, "lies in one group"),
        ((4, 4), {"groups": np.arange(3)}, "3 group values"),
        ((4, 4), {"cv": 1}, "at least 2"),
        ((4, 4), {"cv": "all"}, "'loo'"),
        ((4, 4), {"repeats": 0}, "repeats must"),
        ((4, 4), {"cv": "loo", "repeats": 2}, "no --repeats"),
        ((3000, 3000), {"cv": "loo"}, "the limit is 5,000"),
        ((4, 4), {"cv": 2, "test": study()}, "no --cv"),
        ((4, 4), {"test": study((2, 2, 2))}, "has the class 'c'"),
        ((4, 4), {"test": (["ACGT"], table(["a"]))}, "same kind"),
    ],
)
def test_what_cannot_be_scored_is_refused(sizes, options, message):
    with pytest.raises(fs.FeatstoreError, match=message):
        evaluate(*study(sizes), PLAIN, **options)


@pytest.fixture(scope="module")
def promoters(bundled):
    lines = (bundled / "promoters.fasta").read_text().splitlines()
    return lines[1::2], [header.split("label=")[1] for header in lines[::2]]


def accuracies(X, labels, features, **options):
    recipes = grid("sequences", features, select="cfs", model="logistic")
    return dict(evaluate(X, table(labels), recipes, cv=5, **options).scores["features", "accuracy"].rows())


@pytest.mark.parametrize(("near_copies", "least"), [(False, 0.91), (True, 0.8)])
def test_msg_beats_kgrams_on_the_promoters(promoters, near_copies, least):
    """Most non-promoters overlap one another, so keeping near-copies in one fold lowers the score."""
    found = accuracies(*promoters, ["msg:k=1-5", "kgrams:k=1-5"], repeats=3, near_copies=near_copies)
    assert found["msg:k=1-5"] >= least and found["msg:k=1-5"] > found["kgrams:k=1-5"]


def test_msg_is_at_chance_on_shuffled_labels(promoters):
    shuffled = np.random.default_rng(0).permutation(promoters[1])
    assert accuracies(promoters[0], shuffled, "msg:k=1-5", repeats=2)["msg:k=1-5"] == pytest.approx(
        0.5, abs=0.12
    )


def test_leave_one_out_on_a_small_study_of_noise_is_at_chance():
    def auc(seed):
        X = np.random.default_rng(seed).normal(8, 1, (8, 300))
        return evaluate(X, table(["a", "b"] * 4), grid("matrix"), cv="loo").scores["auc"][0]

    assert 0.3 < np.mean([auc(seed) for seed in range(12)]) < 0.7


def test_subjects_are_seen_in_ids_but_not_in_another_name_for_the_label():
    X, labels = np.random.default_rng(0).normal(size=(36, 5)), ["a", "b", "c"] * 12
    samples = table(labels).with_columns(
        id=pl.Series([f"m{at % 12}_{at // 12}" for at in range(36)]), patient_kind=pl.col("label") + "!"
    )
    result = evaluate(X, samples, PLAIN, cv=3)
    assert noted(result, "The start of the ids looks like repeated subjects")
    assert not noted(result, "--groups patient_kind")


def test_boosting_takes_a_gene_with_no_value():
    X = np.random.default_rng(0).normal(size=(24, 3))
    X[:, 0], X[::2, 1] = np.nan, 9
    recipes = grid("matrix", select="none", model="boost")
    assert evaluate(X, table(["a", "b"] * 12), recipes, cv=3).scores["accuracy"][0] == 1
