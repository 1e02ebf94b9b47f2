"""Each gene's rank within its sample."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from featstore.core.compiled import kernel
from featstore.core.matrix import Matrix, Values
from featstore.core.scale import mapped
from featstore.core.summary import summarise
from featstore.prepare.base import BlockwiseStep


@kernel
def _rank(values: np.ndarray, order: np.ndarray, starts: np.ndarray, width: int, zero_rank: float) -> None:
    """Replace each row's stored values by their ranks. `order` sorts each row, with NaN last."""
    for row in range(len(starts) - 1):
        own, by_size = values[starts[row] : starts[row + 1]], order[starts[row] : starts[row + 1]]
        unstored, known = width - len(own), len(own)
        while known > 0 and np.isnan(own[by_size[known - 1]]):
            known -= 1
        first = 0
        while first < known:
            value, stop = own[by_size[first]], first + 1
            while stop < known and own[by_size[stop]] == value:
                stop += 1
            below = first + (unstored if value > 0 else 0)
            # The lowest value is a detection floor, and how many genes lie on it follows the depth.
            rank = (below + (stop - first + 1) / 2) / (known + unstored) if below else 0.0
            for i in range(first, stop):
                own[by_size[i]] = rank - zero_rank if value != 0 else 0.0
            first = stop


class RankNormalizer(BlockwiseStep):
    """Replace each value by its rank in its sample, as a fraction of the genes measured there.

    Ties share their mean rank, except that a sample's lowest value and its zeros always get 0: their mean
    rank would follow sequencing depth. Genes that are constant in the training samples take no part and
    get 0. With negative values, ranks are shifted by their share of the training data, so that 0 is still
    in its place.

    >>> RankNormalizer().fit_transform([[0, 5, 90, 7, 0], [1, 0, 2, 3, 0]]).tolist()
    [[0.0, 0.5, 1.0, 0.75, 0.0], [0.5, 0.0, 0.75, 1.0, 0.0]]
    """

    ignores_scale = True

    def _learn(self, X: Matrix) -> None:
        seen = summarise(X)
        self.varies_ = seen.deviation > 0
        self.zero_rank_ = float(seen.negative[self.varies_].sum() / max(seen.count[self.varies_].sum(), 1))

    def _apply(self, X: Values) -> Values:
        out = mapped(X, lambda values, _, at: np.where(self.varies_[at], values, 0))
        if sp.issparse(out):
            out.eliminate_zeros()
            self._rank_rows(out.data, out.indptr.astype(np.int64))
        else:
            ranked = np.ascontiguousarray(out[:, self.varies_])
            self._rank_rows(ranked.ravel(), np.arange(len(out) + 1) * ranked.shape[1])
            out[:, self.varies_] = ranked
        return out

    def _rank_rows(self, values: np.ndarray, starts: np.ndarray) -> None:
        # NumPy's vectorised sort is several times quicker than Numba's, even a row at a time.
        order = np.concatenate([values[start:stop].argsort() for start, stop in pairwise(starts.tolist())])
        _rank(values, order, starts, int(self.varies_.sum()), self.zero_rank_)
