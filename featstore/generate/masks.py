"""MSG's features as masks: features x positions, a bit for each allowed letter, and 0 as padding."""

import numpy as np
import scipy.sparse as sp

from featstore.generate.patterns import Patterns
from featstore.generate.scan import Scan

MOST_LETTERS = 62
_COMPLEMENTS = np.array([int(f"{mask:04b}"[::-1], 2) for mask in range(16)], np.uint8)


def of_codes(scan: Scan, codes: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Padded on the left, so that a column is one distance from the last letter."""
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


def oriented(scan: Scan, masks: np.ndarray) -> np.ndarray:
    """On both strands, each feature or its reverse complement, whichever comes first by name."""
    if not scan.both_strands:
        return masks
    spelled = patterns(scan, masks)
    flipped = (spelled.reverse() < spelled.forward()).to_numpy()
    return np.where(flipped[:, None], _COMPLEMENTS[masks[:, ::-1]], masks)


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
        codes <<= (allowed > 0) * scan.bits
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


def membership(features: np.ndarray, kgrams: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """Features x k-grams, leaving out the k-grams numbered -1."""
    known = kgrams >= 0
    cells = features[known].astype(np.int32), kgrams[known].astype(np.int32)
    return sp.csr_array((np.ones(len(cells[0]), np.bool_), cells), shape)
