"""What a report says in sentences. All of it is plain text, which the template escapes."""

from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
import polars as pl

import featstore
from featstore.core.sequences import Sequences
from featstore.evaluate import confounders
from featstore.evaluate.copies import find_copies
from featstore.report.samples import TRAITS
from featstore.report.study import MOST_CLASSES, Scored, Study

_FEW, _BEYOND_CHANCE = 10, 2.5  # samples of a class, and standard errors
_MOST_COMPARED_FOR_COPIES = 250_000
_GRADES = (
    (0.96, "almost perfectly"),
    (0.85, "very well"),
    (0.65, "well"),
    (0.3, "moderately well"),
    (0, "only weakly"),
)
_STEPS = {
    "kgrams": "k-grams",
    "msg": "mutated subsequence generation",
    "pairs": "gapped pairs of letters",
    "positions": "the letter at each position",
    "pwm": "position weight matrices",
    "profile": "weight matrices and cross-fitted k-gram scores",
    "lognorm": "log transformation and size normalisation, where the values' scale called for them",
    "rank": "ranking within each sample",
    "cpm": "counts per million",
    "cfs": "correlation-based feature selection",
    "infogain": "information gain",
    "chi2": "the chi-squared statistic",
    "mrmr": "minimum redundancy, maximum relevance",
    "ttest": "moderated t statistic",
    "shrunken": "ridge logistic regression with its penalty chosen by inner cross-validation",
    "blend": "an average of several classifiers",
    "logistic": "logistic regression",
    "svm": "a support vector machine",
    "tree": "a decision tree",
    "knn": "nearest neighbours",
    "forest": "a random forest",
    "boost": "gradient boosting",
    "som": "a self-organising map",
}


def unit(study: Study) -> str:
    return "samples" if study.dataset.is_matrix else "sequences"


def verdict(study: Study, scored: Scored) -> str:
    """How well the classes separate: graded only if the score is clearly above chance."""
    classes, accuracy = scored.settings["classes"], scored.scores["balanced_accuracy"]
    sizes, chance = scored.predictions["label"].value_counts()["count"].to_numpy(), 1 / len(classes)
    subject = "Classes “{}” and “{}”".format(*classes) if len(classes) == 2 else f"The {len(classes)} classes"
    if study.dataset.details["background"] == "shuffle":
        subject = "Real against shuffled: the two"
    if (sizes >= _FEW).sum() < 2:
        return f"There are too few {unit(study)} to say how well the classes separate"
    error = np.sqrt((chance * (1 - chance) / sizes).sum()) / len(sizes)
    folds = 1 if scored.settings["pooled"] else scored.settings["folds"]
    error = max(error, (scored.scores["balanced_accuracy_sd"] or 0) / np.sqrt(folds))
    shuffles_did_as_well = scored.settings["permutations"] >= 19 and scored.scores["permutation_p"] > 0.05
    if accuracy < chance + _BEYOND_CHANCE * error or shuffles_did_as_well:
        return f"{subject} do not separate clearly better than chance"
    skill = (accuracy - chance) / (1 - chance)
    return f"{subject} separate {next(words for least, words in _GRADES if skill >= least)}"


def answer(study: Study, scored: Scored) -> str:
    scores, chance = scored.scores, 1 / len(scored.settings["classes"])
    text = (
        f"On {unit(study)} that it had not seen, the model was right {scores['balanced_accuracy']:.1%} of "
        f"the time, averaged over the classes. Guessing would be right {chance:.0%} of the time."
    )
    if study.dataset.details["background"] == "shuffle":
        text += " Any real sequence differs from its shuffle, so this is no measure of binding."
    if scores["permutation_p"] is not None:
        shuffles = scored.settings["permutations"]
        text += f" Against {shuffles:,} shuffles of the labels, p = {scores['permutation_p']:.2g}."
    return text


def _duplicates(study: Study) -> str:
    if len(study.dataset) > _MOST_COMPARED_FOR_COPIES:
        return f"Not counted past {_MOST_COMPARED_FOR_COPIES:,} samples"
    copies, rows = find_copies(study.dataset.data), np.arange(len(study.dataset))
    labels = study.dataset.labels
    same, near = (copies.identical != rows).sum(), (copies.near != rows).sum()
    clashing = (labels != labels[copies.identical]).sum()
    found = [
        f"{same:,} identical to another" + f" ({clashing:,} with a different label)" * bool(clashing)
    ] * bool(same)
    found += [f"{near - same:,} sharing a long stretch with another"] * bool(near - same)
    return "; ".join(found) or "None found"


def facts(study: Study) -> Iterator[tuple[str, str]]:
    """The data, as headings and values."""
    dataset, traits = study.dataset, study.traits
    classes, unlabelled = len(dataset.details["classes"]), int((dataset.labels == "").sum())
    text = f"{len(dataset):,}" + f" in {classes:,} class{'es' * (classes > 1)}" * bool(classes)
    text += f"; {unlabelled:,} have no label" * bool(unlabelled)
    yield unit(study).title(), text + f". Figures show the {MOST_CLASSES} largest." * (classes > MOST_CLASSES)
    if isinstance(dataset.data, Sequences):
        low, median, high = np.percentile(traits["length"], [0, 50, 100])
        letters = {"dna": "nucleotides", "protein": "amino acids"}.get(dataset.details["alphabet"], "letters")
        span = f"{low:,.0f} to {high:,.0f} {letters}, median {median:,.0f}"
        yield "Length", f"All {low:,.0f} {letters}" if low == high else span
    else:
        missing = traits["missing"].to_numpy()
        yield "Genes or other features", f"{dataset.details['features']:,}"
        yield (
            "Missing values",
            f"{missing.mean() * 100:.2g}%, in {np.count_nonzero(missing):,} samples"
            if missing.any()
            else "None",
        )
    yield "Duplicates", _duplicates(study)
    if classes > 1:
        named = traits.rename(TRAITS, strict=False).with_columns(dataset.samples["label"])
        found = pl.concat([confounders(named), confounders(dataset.samples)]).sort(
            "strength", descending=True
        )
        listed = "; ".join(f"{name} (strength {strength:.2f} of 1)" for name, strength, _ in found.rows())
        yield "Also differs by class", listed or "No annotation or overall property of the samples"


def _step(text: str) -> str:
    words = _STEPS.get(text.partition(":")[0])
    return f"{words} ({text})" if words and "+" not in text else text


def methods(study: Study, scored: Scored | None) -> str:
    """A paragraph to adapt for a paper."""
    dataset, made = study.dataset, study.holder
    sentences = [f"The dataset {dataset.ref} holds {len(dataset):,} {unit(study)}."]
    steps = scored.scores if scored else made.details["steps"] if made else {}
    openings = {
        "features": "Features were made with",
        "prepare": "Values were prepared by",
        "select": "Features were selected by",
        "model": "The classifier was",
    }
    sentences += [
        f"{words} {_step(steps[role])}."
        for role, words in openings.items()
        if steps.get(role, "none") != "none"
    ]
    if scored:
        settings = scored.settings
        sentences.append(
            f"The protocol was: {settings['protocol']}. Every step was fitted on training samples only."
        )
        if settings["positive"] is not None:
            sentences.append(f"The positive class is {settings['positive']}.")
        sentences.append(f"Each spread is the {settings['spread']}.")
    if scored or made:
        sentences.append(
            f"The seed was {(scored.settings if scored else study.item.details).get('seed', 0)}."
        )
    source = (scored and scored.stored) or made or dataset
    libraries = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "NumPy", "SciPy", "DuckDB"))
    sentences.append(
        f"The results come from featstore {source.stored.manifest['featstore']}, and this report from "
        f"featstore {featstore.__version__} with {libraries}."
    )
    return " ".join(sentences)


def commands(study: Study, scored: Scored | None) -> list[str]:
    items = (study.holder, scored and scored.stored, study.item)
    lines = dict.fromkeys(line for item in items if item for line in item.commands())
    return [*lines, f"featstore report {study.item.name}"]
