"""The command line: arguments in, rows out."""

import gc
import logging
import os
import sys

from featstore.core.errors import FeatstoreError, log
from featstore.core.terminal import printable


class _Notices(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, record.getMessage().split("\n")))


def program() -> int:
    """`main`, in a process of its own. Searching the imported modules for cycles would take a second."""
    gc.set_threshold(20_000)
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> int:
    """Exits with 0 on success, 1 if the work fails, 2 for a faulty command or spec file, 130 on Ctrl-C."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Notices())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return _dispatch(arguments)
    except KeyboardInterrupt:
        log.error("Interrupted. What was unfinished is not stored.")
        return 130
    except BrokenPipeError:  # As in `featstore sql ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (FeatstoreError, OSError) as error:
        log.error("featstore: %s", error)
        return getattr(error, "exit_code", 1)
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


def _dispatch(arguments: list[str] | None) -> int:
    from cyclopts import CycloptsError

    from featstore.cli.commands import app

    try:
        return app(arguments, print_error=False, exit_on_error=False, result_action="return_value") or 0
    except CycloptsError as error:
        log.error("featstore: %s", error)
        return 2
