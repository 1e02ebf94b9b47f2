"""Dask as the executor. Imported only when a scheduler is named, so nothing else touches the network."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from featstore.core.errors import FeatstoreError, log

try:
    import distributed
    from distributed.client import ClosedClientError
    from distributed.comm import CommClosedError
except ImportError:
    raise FeatstoreError('A scheduler needs Dask. In the clone, run: pip install ".[cluster]"') from None

_CONNECT_SECONDS = 10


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


def _on_worker(task: Callable[[Any], Any], shared: Path | None, item: Any) -> Any:
    # The scratch folder's name is new, so a stale copy of the store at the same path does not pass.
    if shared is not None and not os.access(shared, os.W_OK):
        raise FeatstoreError(
            f"The worker at {distributed.get_worker().address} cannot see or write {shared}. "
            "Put the store on a file system that every worker mounts at the same path."
        )
    return task(item)


@contextmanager
def submitter(
    client: distributed.Client, task: Callable[[Any], Any], shared: Path | None
) -> Iterator[tuple[Callable[[Any], Any], int]]:
    """A function that submits one item, and the cluster's number of threads."""

    def submit(item: Any) -> Any:
        # Inside a partial, Dask does not search the item for keys of its own.
        return client.submit(partial(_on_worker, task, shared, item), pure=False)

    try:
        if client.status != "running":
            raise ClosedClientError
        if not client.nthreads():
            log.warning("The cluster has no worker yet. Waiting for one.")
            client.wait_for_workers(1)
        yield submit, sum(client.nthreads().values())
    except distributed.KilledWorker as error:
        raise FeatstoreError(f"One task ended several workers; give them more memory. {error}") from None
    except (CancelledError, ClosedClientError, CommClosedError, ConnectionError):
        raise FeatstoreError("The connection to the Dask scheduler was lost. Nothing was stored.") from None
