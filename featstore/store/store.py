"""The store's Python interface. Each method imports what it needs, so that `ls` and `sql` start quickly."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featstore.core.errors import FeatstoreError
from featstore.core.execute import parse_size, using
from featstore.store import lineage
from featstore.store.catalogue import Catalogue, check_name
from featstore.store.manifest import Version

if TYPE_CHECKING:
    import duckdb
    import polars as pl

    from featstore.recipes.recipe import Choices
    from featstore.store.dataset import Dataset
    from featstore.store.item import Item
    from featstore.store.model import Model
    from featstore.store.table import Table
    from featstore.store.views import Session


class Store:
    """A folder of versioned datasets, feature tables, evaluations and models. The first write creates it.

    Args:
        path: The folder. By default `FEATSTORE_STORE`, else `./store`.
        threads: By default, the cores that this process may use.
        memory_limit: Such as "4GB". By default, 80% of what the machine, container or batch job allows.
        scheduler: A Dask scheduler's address, or a `distributed.Client`, to run the work on.
    """

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        *,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        scheduler: Any = None,
    ) -> None:
        self.path = Path(path or os.environ.get("FEATSTORE_STORE") or "store").expanduser().absolute()
        if self.path.is_file():
            raise FeatstoreError(f"A store is a folder, but {self.path} is a file.")
        if threads is not None and threads < 1:
            raise FeatstoreError(f"threads must be at least 1, not {threads}.")
        self.catalogue = Catalogue(self.path)
        self.threads, self.scheduler = threads, scheduler
        self.memory_limit = parse_size(memory_limit) if memory_limit else None

    def working(self) -> AbstractContextManager[None]:
        """Apply this store's limits and scheduler to the work in a block."""
        return using(self.threads, self.memory_limit, self.scheduler)

    # Making things

    def load(
        self,
        name: str,
        *sources: Any,
        sql: str | None = None,
        groups: str | None = None,
        append: bool = False,
        **options: Any,
    ) -> "Dataset":
        """Store files, data in memory, or the result of `sql`, as the next version of the dataset `name`.

        `groups` is a column or SQL expression whose equal values always share a fold. With `append`, the
        samples are added to the latest version's. `options` are those of `featstore.read.Options`.
        """
        from featstore.store.load import load

        check_name(name)
        with using(self.threads, self.memory_limit):
            return self._item(load(self, name, list(sources), sql, groups, append, options))

    def materialize(
        self,
        name: str,
        dataset: "str | Item",
        features: "Choices" = None,
        select: "Choices" = None,
        prepare: "Choices" = None,
        *,
        fit_on: str | None = None,
        seed: int = 0,
    ) -> "Table":
        """Fit the steps on `dataset`, or on its rows that meet `fit_on`, and store all rows' features."""
        from featstore.store.materialize import materialize

        check_name(name)
        steps = {"features": features, "prepare": prepare, "select": select}
        with self.working():
            return self._item(
                materialize(self._get(dataset, "dataset"), self._ref(dataset), name, steps, fit_on, seed)
            )

    def extend(self, name: str) -> "Table":
        """Give the table `name` the samples that were appended to its dataset, without refitting it."""
        from featstore.store.materialize import extend

        check_name(name)
        with self.working():
            return self._item(extend(self._get(name, "table")))

    def materialize_spec(self, path: str | PathLike[str], dry_run: bool = False) -> list[dict[str, Any]]:
        """Bring the store up to date with a TOML spec file. Returns a row for each of its entries."""
        from featstore.store.batch import bring_up_to_date

        return bring_up_to_date(self, Path(path), dry_run)

    def evaluate(
        self,
        source: "str | Item",
        features: "Choices" = None,
        select: "Choices" = None,
        model: "Choices" = None,
        prepare: "Choices" = None,
        *,
        cv: int | str | None = None,
        repeats: int = 1,
        seed: int = 0,
        groups: str | None = None,
        test: "str | Item | None" = None,
        positive: str | None = None,
        permutations: int = 0,
        tune: bool = False,
        near_copies: bool = True,
        name: str | None = None,
    ) -> Any:
        """Score every combination of the steps on shared folds, fitting all of them inside each fold.

        `source` is a dataset, or a table or model whose recipe is refitted. The result is stored as `name`,
        by default `SOURCE_evaluation`, and has `scores`, `folds`, `predictions`, `selections` and `notes`.
        """
        from featstore.store.evaluation import evaluate
        from featstore.store.source import Source

        start = Source(self._ref(source), self._get(source, "dataset", "table", "model"))
        steps = {"features": features, "prepare": prepare, "select": select, "model": model}
        name = name or f"{start.item.name[:89]}_evaluation"
        folds = {"cv": cv, "repeats": repeats, "seed": seed, "near_copies": near_copies}
        protocol = {**folds, "positive": positive, "permutations": permutations, "tune": tune}
        with self.working():
            return evaluate(start, name, steps, groups, None if test is None else self._ref(test), **protocol)

    def train(
        self,
        name: str,
        source: "str | Item",
        features: "Choices" = None,
        select: "Choices" = None,
        model: "Choices" = None,
        prepare: "Choices" = None,
        *,
        fit_on: str | None = None,
        seed: int = 0,
    ) -> "Model":
        """Fit and store a model. Of several alternatives, inner cross-validation picks one."""
        from featstore.store.model import train
        from featstore.store.source import Source

        check_name(name)
        start = Source(self._ref(source), self._get(source, "dataset", "table"))
        steps = {"features": features, "prepare": prepare, "select": select, "model": model}
        with self.working():
            return self._item(train(start, name, steps, fit_on, seed))

    # Using them

    def predict(self, model: "str | Item", *sources: Any, **options: Any) -> "pl.DataFrame":
        """Each new sample's class and probabilities. `sources` are as for `load`, or a dataset's name."""
        return self._get(model, "model").predict(*sources, **options)

    def transform(self, table: "str | Item", *sources: Any, **options: Any) -> "pl.DataFrame":
        """A stored table's features for new samples."""
        return self._get(table, "table").transform(*sources, **options)

    def matches(self, name: "str | Item", sequence: str) -> "pl.DataFrame":
        """Which of a table's or model's features match `sequence`, and where."""
        return self._get(name, "table", "model").matches(sequence)

    def export(self, name: "str | Item", path: str | PathLike[str], verbatim: bool = False) -> Path:
        """Write a dataset or table as Parquet, CSV, TSV, ARFF or DuckDB, by the suffix of `path`.

        In CSV and TSV, text that a spreadsheet would run as a formula gets a leading `'` unless `verbatim`.
        """
        from featstore.store.export import export

        export(self._get(name, "dataset", "table"), Path(path), verbatim)
        return Path(path)

    def session(self, query: str | None = None, **settings: Any) -> "Session":
        """A connection with the views that `query` needs, or with all of them."""
        from featstore.store.views import session_for

        return session_for(self.catalogue, self._limits() | settings, query)

    def _limits(self) -> dict[str, Any]:
        limits = {"threads": self.threads, "memory_limit": self.memory_limit and f"{self.memory_limit}B"}
        return {key: value for key, value in limits.items() if value}

    def sql(self, query: str, parameters: Any = None) -> "duckdb.DuckDBPyRelation":
        """A DuckDB relation: call `.pl()`, `.df()`, `.fetchall()` or `.to_arrow_table()` on it."""
        from featstore.store.views import reading_session

        return reading_session(self.catalogue, self._limits(), query, parameters).sql(query, parameters)

    def connect(self) -> "duckdb.DuckDBPyConnection":
        """A DuckDB connection that sees the store as it is now, and blocks no writer."""
        return self.session().connection

    # Looking after them

    def ls(self, all_versions: bool = False) -> list[dict[str, Any]]:
        """A row for the latest version of each name, or for every version."""
        versions = list(self.catalogue.versions())
        listed = versions if all_versions else {version.name: version for version in versions}.values()
        return [lineage.summary(self.catalogue, version) for version in listed]

    def show(self, name: "str | Item") -> dict[str, Any]:
        """What `name` was made from, and whether it is stale."""
        return lineage.provenance(self.catalogue, self.catalogue.get(self._ref(name)))

    def rm(self, name: "str | Item", cascade: bool = False) -> list[str]:
        """Remove `name@N`, or every version of `name`. With `cascade`, its dependants go too."""
        from featstore.store.commit import remove

        self.catalogue.locate(self._ref(name))
        return remove(self.catalogue, lambda: lineage.removable(self.catalogue, self._ref(name), cascade))

    def prune(self, name: str | None = None, keep: int = 1) -> list[str]:
        """Remove all but the last `keep` versions of `name`, or of every name, except those still in use."""
        from featstore.store.commit import remove

        self._require()
        return remove(self.catalogue, lambda: lineage.prunable(self.catalogue, name, keep))

    def verify(self) -> list[dict[str, str]]:
        """Check every checksum. Returns a row for each fault, so an empty list means a sound store."""
        from featstore.core.progress import track

        self._require()
        refs = self.catalogue.refs()
        return [
            {"name": ref, "problem": fault}
            for ref in track(refs, "Verifying", len(refs))
            for fault in lineage.damage(self.catalogue, ref)
        ]

    def _require(self) -> None:
        if not self.path.is_dir():
            raise FeatstoreError(f"There is no store at {self.path}. Name one with --store.")

    def _ref(self, name: "str | Item") -> str:
        if isinstance(name, str):
            return name
        if name.store.path.resolve() != self.path.resolve():
            raise FeatstoreError(
                f"{name.ref} belongs to the store {name.store.path}. Load its data here first."
            )
        return name.ref

    def _item(self, version: Version) -> Any:
        module = import_module(f"featstore.store.{version.kind}")
        return getattr(module, version.kind.title())(self, version)

    def _get(self, name: "str | Item", *kinds: str) -> Any:
        return self._item(self.catalogue.get(self._ref(name), *kinds))

    def __getitem__(self, name: str) -> Any:
        """The `Dataset`, `Table`, `Evaluation` or `Model` at `name` or `name@N`."""
        return self._get(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.catalogue.names())

    def __contains__(self, name: str) -> bool:
        return self.catalogue.holds(name)

    def __repr__(self) -> str:
        from featstore.core.terminal import aligned

        rows = self.ls()
        listing = aligned(list(rows[0]), [list(row.values()) for row in rows]) if rows else "(empty)"
        return f"Store({str(self.path)!r})\n{listing}"
