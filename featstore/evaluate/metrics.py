"""Scores from class numbers. scikit-learn's give the same, but check their input at a millisecond a call."""

import numpy as np
from scipy.special import stdtr

METRICS = ("accuracy", "balanced_accuracy", "mcc", "auc", "average_precision")


def _ranking(positive: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """ROC AUC and average precision. Equal scores pass a threshold together."""
    hits, misses = np.sort(scores[positive]), np.sort(scores[~positive])
    if not (len(hits) and len(misses)):
        return np.nan, np.nan
    below = misses.searchsorted(hits)
    auc = (below + misses.searchsorted(hits, "right")).sum() / (2 * len(hits) * len(misses))
    found = len(hits) - hits.searchsorted(hits)
    return auc, (found / (found + len(misses) - below)).mean()


def measure(truth: np.ndarray, predicted: np.ndarray, scores: np.ndarray, positive: int | None) -> np.ndarray:
    """The `METRICS`, with NaN where one class alone leaves them undefined.

    With no `positive` class, AUC and average precision are means over each class against the rest.
    """
    n, classes = scores.shape
    table = np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes) / n
    actual, called, right = table.sum(axis=1), table.sum(axis=0), table.diagonal()
    present = np.flatnonzero(actual)
    mcc = np.nan if len(present) < 2 else 0.0
    if len(present) > 1 and np.count_nonzero(called) > 1:
        mcc = (right.sum() - actual @ called) / np.sqrt((1 - actual @ actual) * (1 - called @ called))
    ranked = [_ranking(truth == one, scores[:, one]) for one in (present if positive is None else [positive])]
    balanced = (right[present] / actual[present]).mean()
    return np.array([(truth == predicted).mean(), balanced, mcc, *np.mean(ranked, axis=0)])


def corrected_t_test(differences: np.ndarray, test_to_train: float) -> float:
    """The two-sided p-value of Nadeau and Bengio's paired test, given one difference for each fold.

    Folds share training samples, so the variance is widened by `test_to_train`, the ratio of the two
    sizes. A ratio of 0 gives the plain paired t-test.
    """
    mean = abs(differences.mean())
    if len(differences) < 2:
        return np.nan
    if mean < 1e-12:
        return 1.0
    error = np.sqrt(differences.var(ddof=1) * (1 / len(differences) + test_to_train))
    if error < 1e-12:  # The same difference every time: all that is known is its sign.
        return 2.0 ** (1 - len(differences))
    return float(2 * stdtr(len(differences) - 1, -mean / error))
