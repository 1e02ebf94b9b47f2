"""Random sequences whose classes differ only by a planted motif."""

import re

import numpy as np


def mirrored(sequence):
    return sequence.translate(str.maketrans("ACGT", "TGCA"))[::-1]


def with_motifs(motifs, n, lengths=(40, 40), letters="ACGT", at=None, flip=False, seed=0):
    """A class for each motif, or for None. `at` fixes its start, from the end if negative."""
    rng, sequences, y = np.random.default_rng(seed), [], np.arange(n) % len(motifs)
    for label in y:
        text = rng.choice(list(letters), rng.integers(*lengths, endpoint=True)).tolist()
        site = [rng.choice(list(part.strip("[]"))) for part in re.findall(r"\[\w+\]|\w", motifs[label] or "")]
        start = rng.integers(len(text) - len(site) + 1) if at is None else at % len(text)
        text[start : start + len(site)] = site
        sequences.append(mirrored("".join(text)) if flip and rng.random() < 0.5 else "".join(text))
    return sequences, y
