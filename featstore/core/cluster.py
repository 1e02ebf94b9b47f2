"""Dask as the executor. Imported only when a scheduler is named, so nothing else touches the network."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from featstore.core.errors import FeatstoreError, log
from featstore.core.execute import in_order

try:
    import distributed
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError
except ImportError:
    raise FeatstoreError('A scheduler needs Dask. In the clone, run: pip install ".[cluster]"') from None

_CONNECT_SECONDS = 10
_BATCH_SECONDS = 0.6


@contextmanager
def connected(scheduler: "str | distributed.Client") -> Iterator[distributed.Client]:
    """A client for an address. One that the user gave stays open."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FeatstoreError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        yield client


def _on_worker(task: Callable[[Any], Any], shared: Path | None, items: list[Any]) -> tuple[list[Any], float]:
    """The items' results, and the seconds that they took."""
    # The scratch folder's name is new, so a stale copy of the store at the same path does not pass.
    if shared is not None and not os.access(shared, os.W_OK):
        raise FeatstoreError(
            f"The worker at {distributed.get_worker().address} cannot see or write {shared}. "
            "Put the store on a file system that every worker mounts at the same path."
        )
    start = time.perf_counter()
    return list(map(task, items)), time.perf_counter() - start


def results(
    client: distributed.Client,
    task: Callable[[Any], Any],
    items: Iterable[Any],
    total: int,
    shared: Path | None,
) -> Iterator[Any]:
    """In order. A message costs the client milliseconds, so quick items travel together."""
    remaining, size = iter(items), 1

    def batches(slots: int) -> Iterator[list[Any]]:
        left = total
        # The last batches are small, so that the workers finish together.
        while batch := list(islice(remaining, max(1, min(size, left // (2 * slots))))):
            left -= len(batch)
            yield batch

    def submit(batch: list[Any]) -> Any:
        # Inside a partial, Dask does not search the items for keys of its own.
        return client.submit(partial(_on_worker, task, shared, batch), pure=False)

    try:
        if client.status != "running":
            raise ClosedClientError
        if not client.nthreads():
            log.warning("The cluster has no worker yet. Waiting for one.")
            client.wait_for_workers(1)
        slots = sum(client.nthreads().values())
        for found, seconds in in_order(submit, batches(slots), 3 * slots):
            size = int(_BATCH_SECONDS * len(found) / max(seconds, 1e-6))
            yield from found
    except distributed.KilledWorker as error:
        raise FeatstoreError(f"One task ended several workers; give them more memory. {error}") from None
    except (CancelledError, ClosedClientError, CommClosedError, ConnectionError):
        raise FeatstoreError("The connection to the Dask scheduler was lost. Nothing was stored.") from None
