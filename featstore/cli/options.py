"""Options that several commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from featstore.read import Options
from featstore.store import Store

Format = Annotated[Literal["table", "csv", "json"], Parameter(help="How to print the rows.")]


@Parameter(name="*", group=Group("Store", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Place:
    """
    Attributes
    ----------
    store
        The store's folder. By default FEATSTORE_STORE, else ./store.
    threads
        By default, the cores that this process may use.
    memory_limit
        Such as 4GB. By default, 80% of what the machine, container or batch job allows.
    scheduler
        The address of a Dask scheduler to run the work on.
    """

    store: Path | None = None
    threads: int | None = None
    memory_limit: str | None = None
    scheduler: str | None = None

    def open(self) -> Store:
        return Store(
            self.store, threads=self.threads, memory_limit=self.memory_limit, scheduler=self.scheduler
        )


@Parameter(name="*", group=Group("Steps, each written name or name:key=value,key=value", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class FeatureSteps:
    """
    Attributes
    ----------
    features
        For sequences: kgrams, msg, pairs, positions, pwm or profile. a+b unites two.
    prepare
        In order, any of mean, median, knn, zscore, minmax, log, lognorm, cpm, rank, variance, discretize.
    select
        cfs, infogain, chi2, correlation, mrmr, forest, relieff, ttest or none.
    """

    features: list[str] | None = None
    prepare: list[str] | None = None
    select: list[str] | None = None


@dataclass(frozen=True, kw_only=True)
class Steps(FeatureSteps):
    """
    Attributes
    ----------
    model
        tree, svm, logistic, knn, forest, boost, blend, kmeans, som or shrunken.
    """

    model: list[str] | None = None


Reading = Annotated[Options, Parameter(name="*", group=Group("Reading files", sort_key=2))]
HERE, NO_STEPS, AS_FOUND = Place(), Steps(), Options()


def given(options: Any) -> dict[str, Any]:
    """The options that were set."""
    return {key: value for key, value in asdict(options).items() if value != getattr(type(options)(), key)}


def folds(cv: str | None) -> int | str | None:
    return int(cv) if cv and cv.isdecimal() else cv
