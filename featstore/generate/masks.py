"""MSG's features as masks: features x positions, a bit for each allowed letter, right-aligned."""

import numpy as np
import scipy.sparse as sp

from featstore.generate.patterns import Patterns, symbol
from featstore.generate.scan import Scan
from featstore.generate.vocabulary import Vocabulary

MOST_LETTERS = 62
_COMPLEMENTS = np.array([int(f"{mask:04b}"[::-1], 2) for mask in range(16)], np.uint8)


def of_codes(scan: Scan, codes: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    width = scan.lengths.max()
    masks = np.zeros((len(codes), width), np.min_scalar_type((1 << len(scan.groups)) - 1))
    for back in range(width):
        masks[:, -1 - back] = (lengths > back) << (codes >> scan.bits * back & ((1 << scan.bits) - 1))
    return masks


def patterns(scan: Scan, masks: np.ndarray) -> Patterns:
    distinct = np.arange(1 << len(scan.groups)) if masks.dtype == np.uint8 else np.unique(masks)
    sets = [
        "".join(group for i, group in enumerate(scan.groups) if mask >> i & 1) for mask in distinct.tolist()
    ]
    return Patterns(masks if masks.dtype == np.uint8 else distinct.searchsorted(masks), sets)


def _ranks(scan: Scan, masks: np.ndarray) -> np.ndarray:
    """Rows that sort as the features do: by length, then by name."""
    spelled = patterns(scan, masks)
    ranks = np.argsort(np.argsort([symbol(letters) for letters in spelled.sets]))
    return ranks.astype(np.min_scalar_type(len(ranks) - 1))[spelled.cells]


def oriented(scan: Scan, masks: np.ndarray) -> np.ndarray:
    """On both strands, each feature or its reverse complement, whichever comes first by name."""
    if not scan.both_strands:
        return masks
    width = masks.shape[1]
    mirror = (-1 - np.arange(width) - np.count_nonzero(masks, axis=1)[:, None]) % width
    reverse = _COMPLEMENTS[np.take_along_axis(masks, mirror, axis=1)]
    first, second = (_ranks(scan, strand).view(f"S{width}") for strand in (masks, reverse))
    return np.where(second < first, reverse, masks)


def in_order(scan: Scan, masks: np.ndarray) -> np.ndarray:
    """The rows of the distinct features, by length and then by name."""
    order = np.lexsort(_ranks(scan, masks).T[::-1])
    rows = masks.take(order, 0).view(f"V{masks.itemsize * masks.shape[1]}").ravel()
    return order[np.r_[True, rows[1:] != rows[:-1]][: len(order)]]


def variants(scan: Scan, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every letter in turn at each position that has only one. Returns the masks, and that position."""
    rows, positions = (part.repeat(len(scan.groups)) for part in np.nonzero(np.bitwise_count(masks) == 1))
    varied = masks[rows]
    varied[np.arange(len(rows)), positions] = 1 << np.arange(len(rows)) % len(scan.groups)
    return varied, positions


def spelled_out(scan: Scan, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every k-gram that each feature allows, as (feature, key)."""
    features, codes = np.arange(len(masks)), np.zeros(len(masks), np.int64)
    for column in masks.T:
        allowed = column[features]
        codes <<= scan.bits
        others = allowed & (allowed - 1)  # all but the first letter
        several = np.flatnonzero(others)
        rows, letters = np.nonzero(
            others[several, None] >> np.arange(len(scan.groups), dtype=masks.dtype) & 1
        )
        first = np.bitwise_count((allowed ^ others) - (allowed > 0))
        features = np.concatenate([features, features[several[rows]]])
        codes = np.concatenate([codes | first, codes[several[rows]] | letters])
    shapes = np.count_nonzero(masks, axis=1) - scan.lengths[0]
    return features, scan.keys(shapes[features], codes)


def membership(vocabulary: Vocabulary, features: np.ndarray, keys: np.ndarray, size: int) -> sp.csr_array:
    """`size` features x the vocabulary's k-grams. Overwrites `keys`."""
    known = vocabulary.find(keys) >= 0
    cells = features[known].astype(np.int32), keys[known].astype(np.int32)
    return sp.csr_array((np.ones(len(cells[0]), np.bool_), cells), (size, len(vocabulary)))
