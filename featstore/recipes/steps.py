"""A step as text, `name:key=value,key=value`, to an estimator and back."""

import re
from collections.abc import Callable, Iterator
from inspect import signature
from itertools import product
from typing import Any, TypeAlias

from sklearn.base import BaseEstimator, clone, is_regressor

from featstore import classify, generate, select
from featstore.core.errors import FeatstoreError, unknown
from featstore.read.motifs import motif_text
from featstore.recipes.matrices import PREPARE
from featstore.recipes.models import MODELS, NamedModel
from featstore.recipes.union import Union

Step: TypeAlias = str | BaseEstimator

FACTORIES: dict[str, dict[str, Callable[..., Any]]] = {
    "features": {
        "kgrams": generate.KGrams,
        "msg": generate.MSG,
        "pairs": generate.GappedPairs,
        "positions": generate.Positions,
        "pwm": generate.WeightMatrices,
        "profile": generate.SequenceProfile,
    },
    "prepare": PREPARE,
    "select": {
        "cfs": select.CFS,
        "infogain": select.InfoGain,
        "chi2": select.ChiSquared,
        "correlation": select.Correlation,
        "mrmr": select.MRMR,
        "forest": select.ForestImportance,
        "relieff": select.ReliefF,
        "ttest": select.ModeratedT,
    },
    "model": {"shrunken": classify.ShrunkenLogistic},
}
_NOUNS = {"features": "feature step", "prepare": "preparation step", "select": "selector", "model": "model"}
_WORDS = {"true": True, "false": False, "none": None}
_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_RANGE = r"\d+-\d+"
_ALTERNATIVES = re.compile(rf"(?<==)((?:(?:{_RANGE}|{_NUMBER})/)+(?:{_RANGE}|{_NUMBER}))(?=$|[,+])")


def _value(text: str) -> Any:
    if re.fullmatch(_RANGE, text):
        return tuple(map(int, text.split("-")))
    if re.fullmatch(_NUMBER, text):
        return int(text) if text.lstrip("-").isdigit() else float(text)
    return _WORDS.get(text.lower(), text)


def _text(value: Any) -> str:
    if isinstance(value, tuple) and len(value) == 2:
        return f"{value[0]}-{value[1]}"
    return str(value).lower() if isinstance(value, bool | None) else str(value)


def alternatives(text: str) -> list[str]:
    """One step for each of the values that slashes divide.

    >>> alternatives("infogain:n=10/50")
    ['infogain:n=10', 'infogain:n=50']
    """
    pieces = [piece.split("/") if at % 2 else [piece] for at, piece in enumerate(_ALTERNATIVES.split(text))]
    return ["".join(choice) for choice in product(*pieces)]


def summands(text: str) -> list[str]:
    """The steps of `a+b`. The plus in `1e+3` or in a file's name divides nothing."""
    return [part.strip() for part in re.split(r"\+(?=\s*[a-z]\w*\s*(?:$|[:+]))", text)]


def _check(estimator: Any, text: str) -> None:
    """Refuse a bad value now, and not in the first fold."""
    if hasattr(estimator, "_parameter_constraints"):
        try:
            estimator._validate_params()
        except ValueError as error:
            raise FeatstoreError(f"Cannot use {text!r}: {error}") from None


def _configured(estimator: Any, parameters: dict[str, Any], name: str, text: str) -> Any:
    known = estimator.get_params(deep=False)
    for key in parameters.keys() - known.keys():
        raise unknown(f"{name} parameter", key, known)
    _check(estimator.set_params(**parameters), text)
    return estimator


def _from_text(role: str, text: str, seed: int) -> Any:
    if len(alternatives(text)) > 1:
        raise FeatstoreError(f"{text!r} gives several values. Only evaluate compares them; give one here.")
    name, _, settings = (piece.strip() for piece in text.partition(":"))
    parameters = {}
    for setting in re.split(r",(?=\s*\w+\s*=)", settings) if settings else []:
        key, _, value = (piece.strip() for piece in setting.partition("="))
        if not value or key in parameters:
            raise FeatstoreError(
                f"Cannot read {setting!r} in {text!r}. Write name:key=value,key=value, with each key once."
            )
        parameters[key] = _value(value)
    if role == "model" and name in MODELS:
        model = NamedModel(name, parameters, seed)
        _configured(model.defaults(), parameters, name, text)
        return model
    if name not in FACTORIES[role]:
        raise unknown(_NOUNS[role], name, [*(MODELS if role == "model" else ["none"]), *FACTORIES[role]])
    estimator = FACTORIES[role][name]()
    if "random_state" in estimator.get_params(deep=False):
        estimator.set_params(random_state=seed)
    return _configured(estimator, parameters, name, text)


def _from_estimator(role: str, step: Any, seed: int) -> Any:
    needed = "predict" if role == "model" else "transform"
    if isinstance(step, type) or not (hasattr(step, "get_params") and hasattr(step, needed)):
        raise FeatstoreError(
            f"A {_NOUNS[role]} is a step name, or an instance of a scikit-learn estimator with a "
            f"`{needed}` method, not {step!r}."
        )
    if is_regressor(step):
        raise FeatstoreError(f"{type(step).__name__} is a regressor. Labels are classes: use a classifier.")
    estimator = clone(step)
    _check(estimator, label(step))
    unseeded = [
        key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
    ]
    return as_typed(estimator.set_params(**dict.fromkeys(unseeded, seed)), label(step))


def motif_readers(step: Any) -> list[Any]:
    """The `WeightMatrices` with a file, among a feature step and its parts."""
    if isinstance(step, Union):
        return [reader for _, part in step.parts for reader in motif_readers(part)]
    inner = [] if step is None else [step, *step.get_params().values()]
    return [one for one in inner if isinstance(one, generate.WeightMatrices) and one.file is not None]


def _with_motifs(estimator: Any) -> Any:
    """A recipe holds its motifs, so that refitting it gives the same features whatever became of the file."""
    for reader in motif_readers(estimator):
        reader.set_params(file=str(reader.file), text=reader.text or motif_text(reader.file))
    return estimator


def parse(role: str, step: Step | None, seed: int = 0) -> Any:
    """An unfitted estimator, or None for `none`. `role` is features, prepare, select or model."""
    if step is None:
        return None
    if not isinstance(step, str):
        return _with_motifs(_from_estimator(role, step, seed))
    texts = summands(step)
    if texts == ["none"] and role != "model":
        return None
    if len(texts) == 1:
        return as_typed(_with_motifs(_from_text(role, texts[0], seed)), texts[0])
    if role != "features":
        raise FeatstoreError(f"Cannot use {step!r} as one {_NOUNS[role]}. To compare steps, give each alone.")
    if len(set(texts)) < len(texts) or "none" in texts:
        raise FeatstoreError(f"Cannot use {step!r}: name each feature step once, and leave out 'none'.")
    names = [text.partition(":")[0] for text in texts]
    return Union(
        [
            (name if names.count(name) == 1 else f"{name}{at + 1}", parse(role, text, seed))
            for at, (name, text) in enumerate(zip(names, texts, strict=True))
        ]
    )


def as_typed(estimator: Any, text: str) -> Any:
    """Have `label` give the user's own spelling, until the estimator is cloned."""
    estimator._typed = text
    return estimator


def changed(estimator: Any, defaults: dict[str, Any] | None = None) -> dict[str, Any]:
    """The constructor's arguments that differ from these defaults, or from its own."""
    if defaults is None:
        defaults = {key: one.default for key, one in signature(type(estimator)).parameters.items()}
    return {
        key: value
        for key, value in estimator.get_params(deep=False).items()
        if key not in defaults or repr(value) != repr(defaults[key])
    }


def _spellings(estimator: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each step name, with the parameters, that gives this estimator."""
    if isinstance(estimator, NamedModel):
        yield estimator.name, estimator.parameters or {}
    for factories in FACTORIES.values():
        for name, factory in factories.items():
            if type(plain := factory()) is type(estimator):
                yield name, changed(estimator, plain.get_params(deep=False))


def label(estimator: Any) -> str:
    """The step as a user would type it, on the command line if it has a name there, else in Python."""
    if estimator is None:
        return "none"
    if hasattr(estimator, "_typed"):
        return estimator._typed
    if isinstance(estimator, Union):
        return "+".join(label(part) for _, part in estimator.parts)
    spelling = min(_spellings(estimator), key=lambda one: len(one[1]), default=None)
    if spelling is None:
        return re.sub(r"<function (\S+) at \w+>", r"\1", " ".join(repr(estimator).split()))
    name, parameters = spelling
    settings = ",".join(f"{key}={_text(value)}" for key, value in parameters.items() if key != "text")
    return f"{name}:{settings}" if settings else name
