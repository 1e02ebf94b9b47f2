"""One-sided tests of whether a class is higher than the rest."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, gammaln, polygamma, stdtr

from featstore.core.compiled import kernel
from featstore.core.moments import Moments, ratio

_FEWEST_TO_POOL = 50  # columns
_MOST_PRIOR_DF = 100.0


def _trend(level: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A line through the means of up to 30 equally filled bins of `level`."""
    edges = np.quantile(level, np.linspace(0, 1, min(30, len(level) // 50) + 1)[1:-1])
    bins = np.searchsorted(edges, level)
    sizes = np.bincount(bins)
    x, y = (np.bincount(bins, terms)[sizes > 0] / sizes[sizes > 0] for terms in (level, values))
    return np.interp(at, x, y)


def moderated(found: Moments) -> tuple[np.ndarray, np.ndarray, float]:
    """Each column's variance within classes, the variance typical of its level, and the weight of that.

    This is the empirical Bayes of limma-trend (Smyth 2004). With three samples a class, many genes seem
    steady by luck; all genes together tell how steady a gene can really be. The weight is in degrees of
    freedom, so it fades as samples grow.
    """
    df = degrees(found)
    variance = ratio(found.within, df)
    usable = variance > 0
    if usable.sum() < _FEWEST_TO_POOL:
        return variance, variance, 0.0
    half, which = np.unique(df[usable] / 2, return_inverse=True)
    unbiased = np.log(variance[usable]) - (digamma(half) - np.log(half))[which]
    level = found.overall_mean
    trend = _trend(level[usable], unbiased, level)
    excess = np.var(unbiased - trend[usable], ddof=1) - polygamma(1, half)[which].mean()
    excess = max(excess, polygamma(1, _MOST_PRIOR_DF / 2))
    prior = brentq(lambda x: polygamma(1, x) - excess, 1e-4, _MOST_PRIOR_DF)
    return variance, np.exp(trend + digamma(prior) - np.log(prior)), 2 * prior


def degrees(found: Moments) -> np.ndarray:
    """Each column's degrees of freedom within classes."""
    return np.maximum(found.count - 1, 0).sum(axis=1)


def contrast(found: Moments, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For one class a column: its mean, and that of all other samples."""
    own = np.arange(found.mean.shape[1]) == chosen[:, None]
    others = found.count * ~own
    return (found.mean * own).sum(axis=1), (found.mean * ratio(others, others.sum(axis=1)[:, None])).sum(
        axis=1
    )


def t_test(found: Moments, chosen: np.ndarray) -> np.ndarray:
    """The larger p-value of Student's and Welch's tests with moderated variances; NaN if there is none.

    Between classes of unequal size each test has its own false positives: Student's where the small class
    is the noisier, Welch's where it happens to be all zeros.
    """
    variance, typical, prior = moderated(found)
    df = degrees(found)
    borrowed = ratio(np.full_like(df, prior), prior + df)
    own = np.arange(found.mean.shape[1]) == chosen[:, None]
    n_own, n = (found.count * own).sum(axis=1), found.count.sum(axis=1)
    weights = np.where(own, ratio(1.0 * own, found.count), ratio(found.count, ((n - n_own) ** 2)[:, None]))
    high, rest = contrast(found, chosen)
    each = np.where(found.count > 1, found.variance, variance[:, None])
    terms = weights * ((borrowed * typical)[:, None] + (1 - borrowed)[:, None] * each)
    welch = terms.sum(axis=1)
    welch_df = ratio(welch**2, (terms**2 / np.maximum(found.count - 1, 1)).sum(axis=1))
    student = weights.sum(axis=1) * (borrowed * typical + (1 - borrowed) * variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        p = np.maximum(
            stdtr(prior + df, (rest - high) / np.sqrt(student)),
            stdtr(prior + welch_df, (rest - high) / np.sqrt(welch)),
        )
    # With no spread at all, the evidence is that of drawing just these samples by chance.
    exact = np.exp(gammaln(n_own + 1) + gammaln(n - n_own + 1) - gammaln(n + 1))
    p = np.where(student > 0, p, np.where(found.between > 0, exact, 1.0))
    return np.where((df > 0) & (n_own > 0) & (n > n_own), p, np.nan)


@kernel
def _upper_tail(
    hits: np.ndarray, ones: np.ndarray, size: np.ndarray, n: np.ndarray, log_factorial: np.ndarray
) -> np.ndarray:
    out = np.empty(len(hits))
    for i in range(len(hits)):
        a, b, c = hits[i], size[i] - hits[i], ones[i] - hits[i]
        d = n[i] - a - b - c
        margins = log_factorial[a + b] + log_factorial[c + d] + log_factorial[a + c] + log_factorial[b + d]
        cells = log_factorial[a] + log_factorial[b] + log_factorial[c] + log_factorial[d]
        term = total = np.exp(margins - cells - log_factorial[n[i]])
        while term > total * 1e-13:
            a, d = a + 1, d + 1
            term *= b * c / (a * d)
            total += term
            b, c = b - 1, c - 1
        out[i] = total
    return out


def fisher_test(hits: np.ndarray, ones: np.ndarray, size: np.ndarray, n: np.ndarray) -> np.ndarray:
    """The chance that a class of `size` among `n` samples has at least `hits` of the `ones`.

    `hits` is no less than expected, so the terms fall and few are summed.
    """
    tables = (np.array(np.broadcast_to(part, len(hits)), np.int64) for part in (hits, ones, size, n))
    return _upper_tail(*tables, gammaln(np.arange(np.max(n, initial=0) + 1) + 1))
