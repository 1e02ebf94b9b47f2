"""What the preparation steps share."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from featstore.core.matrix import Matrix, Values, as_matrix


class BlockwiseStep(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):
    """A step that fits a block at a time, and transforms each sample without regard to the others."""

    ignores_scale = False
    """Whether values and their logarithms give the same output."""

    def _learn(self, X: Matrix) -> None:
        """Set the fitted attributes, if the step has any."""

    @abstractmethod
    def _apply(self, X: Values) -> Values:
        """A changed copy of dense or CSR values."""

    def fit(self, X: Any, y: Any = None) -> Self:
        self._learn(self._checked(X, reset=True))
        return self

    def transform(self, X: Any) -> Values:
        check_is_fitted(self)
        values = self._checked(X, reset=False).load()
        return self._apply(sp.csr_array(values) if sp.issparse(values) else values)

    def _checked(self, X: Any, reset: bool) -> Matrix:
        matrix = as_matrix(X)
        # scikit-learn reads a table's names and a matrix's width, and must not load a lazy one.
        described = np.empty((0, matrix.shape[1])) if isinstance(X, Matrix) else X
        validate_data(self, described, reset=reset, skip_check_array=True)
        return matrix

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
