"""Timing beside a peer: each side runs in its own process, warm, with its peak memory."""

import argparse
import multiprocessing
import re
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# Builds its input, then returns the work to time. It must pickle: a module's function, or a partial of one.
Job = Callable[[], Callable[[], Any]]


@dataclass(frozen=True)
class Timing:
    seconds: float  # the best run
    first: float  # the first run, with whatever it imports and compiles
    peak_mb: float
    result: Any  # what the work returned, to check that both sides agree; keep it small
    stopped: bool = False  # `seconds` is only a lower bound

    def __str__(self) -> str:
        return (
            f"over {self.seconds:.0f} s" if self.stopped else f"{self.seconds:.3g} s, {self.peak_mb:.0f} MB"
        )


def peak_mb() -> float:
    """This process's peak resident memory. Linux's `ru_maxrss` would count the parent's as well."""
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _child(job: Job, runs: int, budget: float, pipe: Any) -> None:
    work = job()
    pipe.send("ready")
    times: list[float] = []
    while len(times) < runs and sum(times) < budget:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    pipe.send(Timing(min(times), times[0], peak_mb(), result))


def measure(job: Job, runs: int = 4, budget: float = 8, limit: float | None = None) -> Timing:
    """The best of `runs` runs, or of as many as start within `budget` seconds. Stop after `limit`."""
    context = multiprocessing.get_context("spawn")
    receive, send = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(job, runs, budget, send))
    child.start()
    send.close()
    receive.recv()
    if limit is not None and not receive.poll(limit):
        child.kill()
        timing = Timing(limit, limit, float("nan"), None, stopped=True)
    else:
        timing = receive.recv()
    child.join()
    return timing


def row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def compare(name: str, ours: Timing, peer_name: str, peer: Timing, target: float) -> None:
    ratio = peer.seconds / ours.seconds
    verdict = "met" if ratio >= target else "**missed**"
    bound = "over " if peer.stopped else ""
    row(name, ours, f"{peer_name}: {peer}", f"{bound}{ratio:,.1f}x", f"{target:g}x, {verdict}")


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, help="the folder of public data sets; see docs/benchmarks.md")
    parser.add_argument("--only", default="", help="run only the jobs whose name contains this")
    return parser.parse_args()


def planted(
    n: int, length: int, letters: str = "ACGT", motif: str = "TGA[CG]TCA", seed: int = 0
) -> tuple[list[str], np.ndarray]:
    """Random sequences in two classes. Each of class 1 holds a match of `motif` at a random place."""
    rng = np.random.default_rng(seed)
    text = np.frombuffer(letters.encode(), np.uint8)[
        rng.integers(len(letters), size=(n, length), dtype=np.uint8)
    ]
    y = rng.permutation(n) % 2
    choices = [part.strip("[]") for part in re.findall(r"\[\w+\]|\w", motif)]
    rows = np.flatnonzero(y)
    starts = rng.integers(length - len(choices) + 1, size=len(rows))
    for offset, choice in enumerate(choices):
        text[rows, starts + offset] = rng.choice(np.frombuffer(choice.encode(), np.uint8), len(rows))
    return text.view(f"S{length}").ravel().astype(str).tolist(), y
