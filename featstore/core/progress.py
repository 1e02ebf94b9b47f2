"""Progress bars, on a terminal only and only for work that lasts."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TypeVar

T = TypeVar("T")
_PATIENCE = 0.5  # seconds before a bar appears
_drawing = threading.Lock()


def track(items: Iterable[T], label: str | None, total: int | None = None) -> Iterator[T]:
    """Yield `items` under a bar. Only the outermost labelled loop draws one."""
    remaining = iter(items)
    if not (label and sys.stderr.isatty() and _drawing.acquire(blocking=False)):
        yield from remaining
        return
    try:
        start = time.monotonic()
        for done, item in enumerate(remaining):
            if time.monotonic() - start < _PATIENCE:
                yield item
                continue
            from rich import progress
            from rich.console import Console
            from rich.markup import escape

            console = Console(stderr=True)
            yield from progress.track(
                chain([item], remaining), escape(label), total, done, console=console, transient=True
            )
    finally:
        _drawing.release()
