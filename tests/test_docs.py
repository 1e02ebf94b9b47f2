"""Every `python` and `sh` block in the manual runs, page by page, in a folder that holds only `data/`."""

import doctest
import pkgutil
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import featstore
from featstore.cli import main
from featstore.cli.commands import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands(script):
    """Whole commands: a line goes on while a quote or a here-document is open, or after a backslash."""
    return re.findall(
        r"""^(?:.*<<'END'\n(?s:.*?)\nEND|(?:\\\n|'[^']*'|"(?:\\.|[^"\\])*"|[^\n'"])+)$""",
        script,
        re.MULTILINE,
    )


def shell(command):
    """Plain featstore commands run in this process, which saves importing scikit-learn for each."""
    words = list(shlex.shlex(command.replace("\\\n", ""), posix=True, punctuation_chars=True))
    if words[:1] == ["featstore"] and not {"|", ">", "<"} & set(words):
        return main(shlex.split(command.replace("\\\n", ""), comments=True)[1:])
    program = f'featstore() {{ {shlex.quote(sys.executable)} -m featstore "$@"; }}'
    return subprocess.run(["bash", "-eo", "pipefail", "-c", f"{program}\n{command}"]).returncode


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FEATSTORE_STORE", raising=False)
    namespace = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            for command in commands(code):
                assert shell(command) == 0, command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_command_and_public_name_is_documented():
    reference = (ROOT / "docs/command-line.md").read_text() + (ROOT / "docs/python.md").read_text()
    assert [name for name in app if name[0] != "-" and f"`featstore {name}" not in reference] == []
    assert [name for name in featstore.__all__ if not re.search(rf"[`.]{name}\b", reference)] == []


def test_docstring_examples():
    names = [found.name for found in pkgutil.walk_packages(featstore.__path__, "featstore.")]
    results = [doctest.testmod(import_module(name)) for name in names if not name.endswith("__main__")]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 10
