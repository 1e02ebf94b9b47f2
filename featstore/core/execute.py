"""The one source of parallelism: a task mapped over blocks or folds, on threads or on a Dask cluster."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from featstore.core.errors import FeatstoreError
from featstore.core.progress import track

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Resources:
    threads: int
    memory: int  # bytes
    client: Any = None  # a `distributed.Client`
    scratch: Path | None = None  # where large intermediate results go; every worker sees it


_current: ContextVar[Resources | None] = ContextVar("resources", default=None)


def parse_size(size: int | str) -> int:
    """Bytes in a size such as `4GB` or `512 MiB`."""
    if isinstance(size, int):
        return size
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])(i?)b?", size.strip().lower())
    if not match:
        raise FeatstoreError(f"Cannot read the memory limit {size!r}. Write it like 4GB or 512MiB.")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1))


@cache
def _machine() -> Resources:
    """DuckDB's defaults follow cgroup and SLURM limits; joblib's count follows CPU affinity too."""
    import duckdb
    from joblib import cpu_count

    with duckdb.connect() as connection:
        [(threads, memory)] = connection.execute(
            "SELECT current_setting('threads'), current_setting('memory_limit')"
        ).fetchall()
    return Resources(min(threads, cpu_count()), parse_size(memory))


def resources() -> Resources:
    """What the calling code may use. Inside a task, that is one thread and its share of the memory."""
    return _current.get() or _machine()


@contextmanager
def _set(allowed: Resources) -> Iterator[None]:
    token = _current.set(allowed)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def using(
    threads: int | None = None,
    memory_limit: int | str | None = None,
    scheduler: Any = None,
    scratch: Path | None = None,
) -> Iterator[None]:
    """Limit the work in this block, or send it to a Dask `scheduler` (an address or a `Client`)."""
    if threads is not None and threads < 1:
        raise FeatstoreError(f"threads must be at least 1, not {threads}.")
    outer = resources()
    memory = parse_size(memory_limit) if memory_limit else outer.memory
    with ExitStack() as stack:
        client = outer.client
        if scheduler is not None:
            from featstore.core.cluster import connected

            client = stack.enter_context(connected(scheduler))
        with _set(Resources(threads or outer.threads, memory, client, scratch or outer.scratch)):
            yield


def _call(allowed: Resources, task: Callable[[T], R], item: T) -> R:
    with _set(allowed):
        return task(item)


def in_order(submit: Callable[[T], Any], items: Iterable[T], ahead: int) -> Iterator[Any]:
    """Results in the items' order, with a bounded number of them in memory."""
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _results(task: Callable[[T], R], items: Iterable[T], total: int | None) -> Iterator[R]:
    allowed = resources()
    share = replace(allowed, threads=1, memory=allowed.memory // allowed.threads, client=None)
    if allowed.client is not None:
        from featstore.core.cluster import results

        yield from results(allowed.client, partial(_call, share, task), items, total or 0, share.scratch)
    elif allowed.threads == 1 or total == 1:
        yield from map(task, items)
    else:
        with ThreadPoolExecutor(allowed.threads) as pool:
            yield from in_order(
                lambda item: pool.submit(_call, share, task, item), items, allowed.threads + 1
            )


def run(task: Callable[[T], R], items: Iterable[T], label: str | None = None) -> Iterator[R]:
    """Yield `task(item)` for each item, in order, under a progress bar if it has a `label`.

    On a cluster the task and its items are pickled, and a task may run twice. So a task returns its
    result and changes nothing shared. A `run` inside a task is a plain loop.
    """
    total = len(items) if isinstance(items, Sized) else None
    return track(_results(task, items, total), label, total)


def meanwhile(task: Callable[[], R]) -> Callable[[], R]:
    """Start `task` beside the caller's own work, if there is a second thread. The result waits for it."""
    if resources().threads == 1:
        return task
    pool = ThreadPoolExecutor(1)
    future = pool.submit(task)
    pool.shutdown(wait=False)
    return future.result


@contextmanager
def locally() -> Iterator[None]:
    """Keep the tasks in this block on this machine, for data that only this process holds."""
    with _set(replace(resources(), client=None)):
        yield
