"""What users are told."""

import logging
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

# Notices go to standard error: `info` shows on the command line, `warning` in Python too.
log = logging.getLogger("featstore")


class FeatstoreError(ValueError):
    """A refusal that the user can act on. The message names the cause and the way forward."""


def some(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted, for a message.

    >>> some("abc", 2)
    "'a', 'b' and 1 more"
    """
    names = list(values)
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def unknown(what: str, name: str, known: Iterable[str]) -> FeatstoreError:
    """The error for a name that is not among `known`, with the nearest spelling."""
    choices = list(known)
    close = get_close_matches(name, choices, n=1)
    guess = f" Did you mean {close[0]!r}?" if close else ""
    listing = f" Choose from {some(choices, 20)}." if choices else ""
    return FeatstoreError(f"There is no {what} {name!r}.{guess}{listing}")


def unreadable(path: Path, cause: object) -> FeatstoreError:
    """The error for a stored file that is gone or damaged."""
    if path.with_name("REMOVED").exists():
        return FeatstoreError(f"{path.parent.parent.name}@{path.parent.name} has been removed.")
    return FeatstoreError(
        f"{path} is damaged or missing: {str(cause).strip().rstrip('.')}. "
        "`featstore verify` lists all damage; restore the file from a backup, or make this version again."
    )
