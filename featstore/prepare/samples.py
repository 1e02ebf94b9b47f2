"""Logarithms and depth: steps that put samples on one scale. Zeros stay zero and NaN stays NaN."""

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags

from featstore.core.errors import FeatstoreError
from featstore.core.matrix import Matrix, Values
from featstore.core.moments import ratio
from featstore.core.scale import Scale, find_scale, log_level, mapped, totals
from featstore.core.summary import summarise
from featstore.prepare.base import BlockwiseStep


class Log(BlockwiseStep):
    """log2(1 + x). A negative value, as background correction leaves, becomes -log2(1 - x).

    >>> Log().fit_transform([[0, 1, 7, -3]]).round(6).tolist()
    [[0.0, 1.0, 3.0, -2.0]]
    """

    def _apply(self, X: Values) -> Values:
        return mapped(X, lambda values, *_: np.copysign(np.log1p(np.abs(values)) / np.log(2), values))


class CountsPerMillion(BlockwiseStep):
    """Scale each sample so that its values add up to a million. An empty sample stays empty.

    >>> CountsPerMillion().fit_transform([[1, 3], [0, 0]]).tolist()
    [[250000.0, 750000.0], [0.0, 0.0]]
    """

    ignores_depth = True

    def _learn(self, X: Matrix) -> None:
        for block in X.row_blocks():
            self._refuse_negative(block.read())

    def _apply(self, X: Values) -> Values:
        self._refuse_negative(X)
        factors = ratio(np.array(1e6), totals(X))
        return mapped(X, lambda values, rows, _: values * factors[rows])

    @staticmethod
    def _refuse_negative(X: Values) -> None:
        if ((X.data if sp.issparse(X) else X) < 0).any():
            raise FeatstoreError(
                "Negative values in data passed to cpm, which needs counts. "
                "For intensities or logarithms, prepare with lognorm or rank."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class LogNormalizer(BlockwiseStep):
    """Bring counts or intensities to a logarithmic scale, free of each sample's depth or brightness.

    The output is log2(1 + x / (size * offset)). Values that are logarithms already, standardised or 0/1
    pass unchanged. Which they are, the offset, and the reference for sizes all come from the training
    samples. A gene that is constant in them becomes 0, since only the sizes would make it vary.

    Attributes
    ----------
    kind_ : str
        `counts`, `linear`, `log2`, `log1p` or `plain`.
    offset_ : float
    reference_ : array of genes
        The mean training sample, over the genes that set a sample's size.
    """

    @property
    def ignores_depth(self) -> bool:
        """Whether a multiple of a sample gives the same output. Until it is fitted, it may."""
        return not hasattr(self, "reference_") or bool(self.reference_.any())

    def _learn(self, X: Matrix) -> None:
        seen = summarise(X)
        scale = find_scale(seen)
        self.kind_, self.offset_ = scale.kind, scale.offset
        self.reference_, self.by_totals_ = scale.reference, scale.by_totals
        self.varies_ = seen.deviation > 0

    def _apply(self, X: Values) -> Values:
        scale = Scale(self.kind_, self.offset_, self.reference_, self.by_totals_)
        if not scale.needs_log:
            return mapped(X, lambda values, *_: values.copy())
        units = scale.sizes(X) * scale.offset
        return mapped(X, lambda values, rows, at: log_level(values / units[rows]) * self.varies_[at])
