"""A recipe: the steps from data to a prediction, and the defaults for those that are not named."""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self, TypeAlias

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from featstore.core.errors import FeatstoreError
from featstore.recipes.calls import is_ours
from featstore.recipes.matrices import default_matrix_recipe
from featstore.recipes.models import ModelInput
from featstore.recipes.saving import decode, encode
from featstore.recipes.sequences import default_sequence_recipe
from featstore.recipes.steps import Step, alternatives, as_typed, label, parse, summands
from featstore.recipes.union import cross_fits

Choices: TypeAlias = Step | list[Step] | tuple[Step, ...] | None


@dataclass(frozen=True)
class Recipe:
    """Unfitted estimators, in the order in which they run. None leaves a step out."""

    features: Any = None
    prepare: tuple[Any, ...] = ()
    select: Any = None
    model: Any = None

    @property
    def labels(self) -> dict[str, str]:
        return {
            "features": label(self.features),
            "prepare": "+".join(map(label, self.prepare)) or "none",
            "select": label(self.select),
            "model": label(self.model),
        }

    def __str__(self) -> str:
        return " > ".join(text for text in self.labels.values() if text != "none")

    def model_input(self) -> ModelInput:
        """What the model needs done to its input. A scale that the user has set is left alone."""
        takes = get_tags(self.model).input_tags
        scaled = any(type(step).__name__.endswith(("Scaler", "Discretizer")) for step in self.prepare)
        own = isinstance(self.model, Pipeline)
        imputes = own and any("Imputer" in type(step).__name__ for _, step in self.model.steps)
        return ModelInput(
            impute=not imputes and (takes.sparse or not takes.allow_nan),  # Trees take NaN only if dense.
            scale=not (scaled or own or takes.positive_only),
            sparse=takes.sparse,
        )

    def pipeline(self) -> Pipeline:
        """The same steps as a new scikit-learn pipeline, which gives the same results."""
        steps = [
            ("features", self.features),
            *((f"prepare{at + 1}", step) for at, step in enumerate(self.prepare)),
            ("select", self.select),
            ("input", None if self.model is None else self.model_input()),
            ("model", self.model),
        ]
        used = [(name, clone(step)) for name, step in steps if step is not None]
        return Pipeline(used or [("features", "passthrough")])

    def to_json(self) -> dict[str, Any]:
        def saved(step: Any) -> Any:
            return None if step is None else {"text": label(step), **encode(step)}

        return {
            "features": saved(self.features),
            "prepare": [saved(step) for step in self.prepare],
            "select": saved(self.select),
            "model": saved(self.model),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        def built(step: Any) -> Any:
            return None if step is None else as_typed(decode(step), step["text"])

        prepare = tuple(map(built, saved["prepare"]))
        return cls(built(saved["features"]), prepare, built(saved["select"]), built(saved["model"]))


def _listed(choices: Choices) -> list[Any]:
    return [] if choices is None else list(choices) if isinstance(choices, list | tuple) else [choices]


def _parsed(role: str, choices: Choices, seed: int) -> list[Any]:
    """Each distinct alternative, as an estimator or None."""
    steps = [
        one for step in _listed(choices) for one in (alternatives(step) if isinstance(step, str) else [step])
    ]
    return [parse(role, step, seed) for at, step in enumerate(steps) if step not in steps[:at]]


def _chain(prepare: Choices, seed: int) -> tuple[Any, ...]:
    steps = [
        one for step in _listed(prepare) for one in (summands(step) if isinstance(step, str) else [step])
    ]
    parsed = (parse("prepare", step, seed) for step in steps)
    return tuple(step for step in parsed if step is not None)


def _for_sequences(features: Choices, model: Choices, seed: int) -> list[tuple[Any, Any]]:
    default_features, default_model = default_sequence_recipe()
    generators = _parsed("features", _listed(features) or default_features, seed)
    if any(generator is None for generator in generators):
        raise FeatstoreError("Sequences need a feature step, such as --features kgrams, not 'none'.")
    models = _parsed("model", model, seed)
    return [
        (generator, one)
        for generator in generators
        for one in models or [parse("model", default_model if cross_fits(generator) else "logistic", seed)]
    ]


def grid(
    kind: str,
    features: Choices = None,
    prepare: Choices = None,
    select: Choices = None,
    model: Choices = None,
    seed: int = 0,
) -> list[Recipe]:
    """Every combination of the alternatives, for data of this `kind`: `sequences` or `matrix`.

    `prepare` is one chain, not alternatives. Naming only a model keeps the default recipe's other steps.
    """
    if kind == "sequences":
        pairs = _for_sequences(features, model, seed)
    else:
        default_prepare, default_select, default_model = default_matrix_recipe()
        generators = _parsed("features", features, seed)
        for generator in filter(is_ours, generators):
            raise FeatstoreError(
                f"{label(generator)!r} makes features from sequences, but this is a matrix. "
                "Leave out --features, and use --prepare and --select."
            )
        if not (generators or _listed(prepare) or _listed(select)):
            prepare, select = default_prepare, default_select
        pairs = list(product(generators or [None], _parsed("model", _listed(model) or default_model, seed)))
    chain, selectors = _chain(prepare, seed), _parsed("select", select, seed) or [None]
    return [Recipe(generator, chain, selector, one) for generator, one in pairs for selector in selectors]
