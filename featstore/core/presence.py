"""Present-or-absent features that have been counted but not built.

A generator's unselected output is large. Selectors choose from its class counts, ask for the bits of the
few columns that still matter, and only the chosen columns ever become a matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from featstore.core.blocks import Block
from featstore.core.matrix import Values


@dataclass(frozen=True)
class Presence:
    n_samples: int
    counts: np.ndarray
    """Features x classes, in `numpy.unique` order: the samples of that class that have the feature."""
    bits: Callable[[np.ndarray], list[Block[np.ndarray]]]
    """Build the given columns, as blocks of samples that are cheap to read again.

    A block reads as a `uint64` array of columns x words, one bit a sample, with unused bits zero. The
    order of its samples is the same for every column and otherwise arbitrary.
    """
    take: Callable[[np.ndarray], Values]
    """The given columns as a sparse matrix, with the samples in their own order."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_samples, len(self.counts)

    def __len__(self) -> int:
        return self.n_samples

    def load(self) -> Values:
        return self.take(np.arange(len(self.counts)))
