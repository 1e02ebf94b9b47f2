import io
import time

import pytest

import featstore as fs
from featstore.core import progress
from featstore.core.execute import parse_size, resources, run


def test_results_keep_the_order_of_the_items():
    with fs.using(threads=3):
        assert list(run(lambda n: time.sleep(0.01 * (5 - n)) or n, range(5))) == [0, 1, 2, 3, 4]


def test_a_task_gets_one_thread_and_its_share_of_the_memory():
    with fs.using(threads=2, memory_limit="4GB"):
        shares = set(run(lambda _: (resources().threads, resources().memory), range(4)))
    assert shares == {(1, 2_000_000_000)}


def test_sizes():
    assert [parse_size(size) for size in ("4GB", "4g", "1.5 KiB", 7)] == [4 * 10**9, 4 * 10**9, 1536, 7]
    with pytest.raises(fs.FeatstoreError, match="like 4GB"):
        parse_size("lots")


@pytest.mark.parametrize("terminal", [True, False])
def test_a_bar_is_drawn_on_a_terminal_only(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    assert list(progress.track(range(3), "Counting [at]", 3)) == [0, 1, 2]
    assert ("Counting [at]" in screen.getvalue()) == terminal
