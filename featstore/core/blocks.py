"""A block: consecutive samples (or columns) that a task reads when it needs them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Block(Generic[T]):
    start: int
    stop: int
    read: Callable[[], T]

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def span(self) -> slice:
        return slice(self.start, self.stop)


def held(start: int, stop: int, value: T) -> Block[T]:
    """A block that is already in memory."""
    return Block(start, stop, lambda: value)
