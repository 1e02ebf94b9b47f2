"""A block of weight matrices that are tuned together, by gradient descent, to predict the class.

A matrix contributes its best match's score, above a threshold, times a weight for each class. Only that
best window takes a gradient, so a step costs little more than the scan.
"""

from functools import partial

import numpy as np
import pyarrow as pa
from scipy.special import softmax
from sklearn.base import BaseEstimator

from featstore.core import alphabets
from featstore.core.execute import run
from featstore.core.folds import Split
from featstore.core.sequences import Sequences
from featstore.generate.discovery import consensus
from featstore.generate.sites import Coded, Sites, best_sites, letter_sums

# `matrices`: matrices x columns x letters. `bonus`: regions x matrices. `floor`: matrices.
# `weights`: matrices x classes. `bias`: classes.
Parameters = dict[str, np.ndarray]

_MATRICES, _BATCH = 64, 64
_EPOCHS, _LEAST_STEPS = 6, 300
_RATES = {"matrices": 0.04, "bonus": 0.02, "floor": 0.04, "weights": 0.006, "bias": 0.006}
_DECAY = 0.004  # in a step at the full rate
_DROPOUT = 0.2


def _matched(sequences: Coded, model: Parameters, both_strands: bool) -> tuple[Sites, np.ndarray]:
    sites = best_sites(sequences, model["matrices"], both_strands, bonus=model["bonus"])
    return sites, np.maximum(sites.scores - model["floor"], 0)


def _logits(strengths: np.ndarray, model: Parameters) -> np.ndarray:
    return np.einsum("im,mc->ic", strengths, model["weights"]) + model["bias"]  # BLAS rounds by thread count.


def _gradients(
    sequences: Coded, targets: np.ndarray, model: Parameters, both_strands: bool, used: np.ndarray
) -> Parameters:
    """Of the summed cross-entropy, with each matrix's strength in each sequence multiplied by `used`."""
    sites, strengths = _matched(sequences, model, both_strands)
    strengths *= used
    errors = softmax(_logits(strengths, model), axis=1) - targets
    blame = np.einsum("ic,mc->im", errors, model["weights"]) * used * (strengths > 0)
    letters = letter_sums(sequences, sites, blame)
    regions, count = model["bonus"].shape
    region = sites.starts.clip(0) * regions // (sequences.stops - sequences.starts).clip(1)[:, None]
    bonus = np.bincount((region * count + np.arange(count)).ravel(), blame.ravel(), regions * count)
    return {
        "matrices": letters - np.einsum("mjx->mj", letters)[..., None] / sequences.size,
        "bonus": bonus.reshape(regions, count),
        "floor": -blame.sum(axis=0),
        "weights": np.einsum("im,ic->mc", strengths, errors),
        "bias": errors.sum(axis=0),
    }


def _initial(
    sequences: Coded, targets: np.ndarray, block: "TunedBlock", rng: np.random.Generator
) -> Parameters:
    """Small random matrices, each with its floor where half of these sequences pass it."""
    matrices = rng.normal(0, 0.1, (_MATRICES, block.width, sequences.size))
    matrices -= matrices.mean(axis=2, keepdims=True)
    model = {
        "matrices": matrices,
        "bonus": np.zeros((block.regions, _MATRICES)),
        "floor": np.median(best_sites(sequences, matrices, block.both_strands).scores.clip(0), axis=0),
        "weights": rng.normal(0, 0.01, (_MATRICES, targets.shape[1])),
        "bias": np.log(targets.mean(axis=0) + 1e-3),
    }
    return {name: values.astype(np.float32) for name, values in model.items()}


def _trained(block: "TunedBlock", sequences: Coded, targets: np.ndarray, job: tuple) -> Parameters:
    """Adam with weight decay, at a rate that warms up and then falls to zero."""
    rows, rng = job[0], np.random.default_rng(job[1])
    model = _initial(sequences[rng.choice(rows, _BATCH)], targets[rows], block, rng)
    means, squares = ({name: np.zeros_like(values) for name, values in model.items()} for _ in range(2))
    steps = max(_LEAST_STEPS, _EPOCHS * len(rows) // _BATCH)
    order = np.concatenate([rng.permutation(rows) for _ in range(steps * _BATCH // len(rows) + 1)])
    for step, batch in enumerate(order[: steps * _BATCH].reshape(steps, _BATCH), 1):
        used = (rng.random((_BATCH, _MATRICES), np.float32) > _DROPOUT) / np.float32(1 - _DROPOUT)
        gradients = _gradients(sequences[batch], targets[batch], model, block.both_strands, used)
        pace = min(1, step / 20) * (1 - step / steps)
        for name, gradient in gradients.items():
            means[name] += 0.1 * (gradient - means[name])
            squares[name] += 0.01 * (gradient**2 - squares[name])
            spread = np.sqrt(squares[name] / (1 - 0.99**step)) + 1e-6
            model[name] -= pace * _RATES[name] * means[name] / spread
            if name not in ("floor", "bias"):
                model[name] *= 1 - pace * _DECAY
    return model


class TunedBlock(BaseEstimator):
    """Scores a sequence by the mean of the models that `cross_fit` made, one for each fold.

    With several `regions`, each matrix also learns in which parts of a sequence its matches count.
    """

    def __init__(self, alphabet: str, width: int, both_strands: bool, regions: int) -> None:
        self.alphabet = alphabet
        self.width = width
        self.both_strands = both_strands
        self.regions = regions

    def cross_fit(self, data: Sequences, members: np.ndarray, splits: list[Split], seed: int) -> np.ndarray:
        """Out-of-fold scores for each column of `members`, which is sequences x classes, true or false."""
        coded = Coded.of(data.to_arrow(), alphabets.named(self.alphabet))
        targets = np.hstack([~members, members] if members.shape[1] == 1 else [members]).astype(np.float32)
        jobs = [(train, [seed, fold]) for fold, (train, _) in enumerate(splits)]
        self.models_ = list(run(partial(_trained, self, coded, targets), jobs))
        scores = np.zeros(members.shape, np.float32)
        for model, (_, test) in zip(self.models_, splits, strict=True):
            scores[test] = self._scores(coded[test], model)
        return scores

    def transform(self, array: pa.LargeStringArray) -> np.ndarray:
        coded = Coded.of(array, alphabets.named(self.alphabet))
        return np.mean([self._scores(coded, model) for model in self.models_], axis=0)

    def heaviest(self, output: int, most: int) -> tuple[list[str], list[float]]:
        """The consensus of the matrices whose perfect match moves the score most, and by how much."""
        letters, found = alphabets.named(self.alphabet).letters, {}
        for model in self.models_:
            perfect = model["matrices"].max(axis=2).sum(axis=1) + model["bonus"].max(axis=0) - model["floor"]
            effects = perfect.clip(0) * _contrasts(model["weights"])[:, output] / len(self.models_)
            for m in np.argsort(-np.abs(effects))[:most]:
                shares = softmax(model["matrices"][m] / model["matrices"][m].std(), axis=1)
                found[consensus(shares, letters).strip(".")] = float(effects[m])
        found.pop("", None)
        names = sorted(found, key=lambda name: -abs(found[name]))[:most]
        return names, [found[name] for name in names]

    def _scores(self, sequences: Coded, model: Parameters) -> np.ndarray:
        return _contrasts(_logits(_matched(sequences, model, self.both_strands)[1], model))


def _contrasts(logits: np.ndarray) -> np.ndarray:
    """Each class against the mean; of two classes, only the second."""
    centred = logits - logits.mean(axis=1, keepdims=True)
    return centred[:, 1:] if logits.shape[1] == 2 else centred
