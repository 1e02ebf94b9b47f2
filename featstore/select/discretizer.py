"""MDL discretisation as a preparation step."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from featstore.core.matrix import Values, as_matrix
from featstore.core.moments import by_column
from featstore.select.base import Supervised
from featstore.select.mdl import bin_cells
from featstore.select.survey import filled, survey


class MDLDiscretizer(OneToOneFeatureMixin, TransformerMixin, Supervised):
    """Replace each value by the number of its bin, with cuts that Fayyad and Irani's rule accepts.

    The bin that holds zero is number 0 and those below it are negative, so sparse input stays sparse.
    A column with no cut becomes all zeros. A missing value counts as its column's training mean.

    Attributes
    ----------
    cuts_, starts_ : ndarray
        Column `j` has the cuts `cuts_[starts_[j]:starts_[j + 1]]`.
    means_ : ndarray of shape (n_features,)

    Examples
    --------
    >>> step = MDLDiscretizer().fit([[1], [2], [3], [7], [8], [9]], list("aaabbb"))
    >>> step.cuts_, step.transform([[4], [6]]).ravel()
    (array([5.]), array([0., 1.]))
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        columns = survey(*self._inputs(X, y), cut=True)
        n_cuts = columns.scattered(np.diff(columns.bins.starts))
        self.cuts_, self.means_ = columns.bins.cuts, columns.means
        self.starts_ = np.append(0, np.cumsum(n_cuts, dtype=np.int64))
        return self

    def transform(self, X: Any) -> Values:
        check_is_fitted(self)
        values = as_matrix(X).load()
        validate_data(self, X, reset=False, skip_check_array=True)
        cells = by_column(filled(values, self.means_))
        bins = bin_cells(cells, self.cuts_, self.starts_).astype(np.float64)
        if not sp.issparse(values):
            return bins.reshape(values.shape[::-1]).T
        out = sp.csc_array((bins, cells.rows, cells.starts.astype(values.indptr.dtype)), values.shape).tocsr()
        out.eliminate_zeros()
        return out
