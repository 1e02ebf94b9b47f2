"""Numba kernels: serial and free of the GIL, so that the executor's threads run them side by side."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile on first call, and cache on disk. Use as `@kernel` or `@kernel(inline="always")`."""
    if function is None:
        return partial(kernel, **options)
    try:
        return numba.njit(nogil=True, cache=True, **options)(function)
    except RuntimeError:  # No folder is writable, as in a read-only container.
        return numba.njit(nogil=True, **options)(function)
