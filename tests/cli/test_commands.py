import csv
import io
import json
import shlex
import subprocess
import sys

import pytest

from featstore.cli import main


@pytest.fixture
def cli(store, capsys, monkeypatch, tmp_path):
    """Run a command in this process. Returns its standard output, or its message if it `fails`."""
    monkeypatch.setenv("FEATSTORE_STORE", str(store.path))
    monkeypatch.chdir(tmp_path)

    def call(*words, fails=0):
        code, (out, err) = main([str(word) for word in words]), capsys.readouterr()
        assert code == fails, err
        return err if fails else out

    return call


def test_the_main_job(cli, bundled):
    assert cli("load", "promoters", bundled / "promoters.fasta") == ""
    cli("materialize", "motifs", "--from", "promoters", "--features", "msg:k=1-4", "--select", "cfs")
    best = json.loads(cli("sql", "FROM meta.features ORDER BY gini LIMIT 1", "--format", "json"))
    assert (best[0]["feature"], best[0]["category"]) == ("T[AT]TA", "promoter")

    rows = json.loads(
        cli("evaluate", "motifs", "--model", "svm", "--model", "tree", "--cv", "3", "--format", "json")
    )
    assert {row["model"] for row in rows} == {"svm", "tree"}
    assert rows[0].keys() >= {"features", "select", "model", "accuracy", "balanced_accuracy", "mcc", "auc"}
    assert rows[0]["positive"] == "promoter" and 0.7 < rows[0]["accuracy"] <= 1

    cli("train", "finder", "--from", "motifs")
    predicted = list(
        csv.DictReader(io.StringIO(cli("predict", "finder", bundled / "promoters.fasta", "--format", "csv")))
    )
    assert len(predicted) == 106 and predicted[0].keys() == {
        "id",
        "predicted",
        "p_promoter",
        "p_non-promoter",
    }
    assert "T[AT]TA" in cli("matches", "finder", "GGTATAAT")
    assert "motifs@1" in cli("show", "finder")
    assert cli("verify") == ""


def test_a_recorded_command_makes_the_same_thing_again(cli, colon):
    colon.materialize(
        "genes", "colon", prepare=["log", "zscore"], select="infogain:n=7", fit_on="id < 'S50'", seed=2
    )
    first = colon.evaluate("genes", model=["knn", "tree"], cv=3, repeats=2, positive="tumour")
    for line in first.commands():
        cli(*shlex.split(line)[1:])
    assert colon.catalogue.numbers("genes_evaluation") == [1, 2]
    assert colon.show("genes_evaluation")["sha256"] == first.show()["sha256"]


def test_run_stores_everything_and_writes_a_report(cli, store, bundled, tmp_path):
    printed = cli("run", bundled / "colon.tsv", "--labels", bundled / "colon_labels.csv", "--cv", "3")
    assert list(store) == ["colon", "colon_evaluation", "colon_features", "colon_model"]
    assert store["colon_features"].features["feature"][0] in printed
    assert (tmp_path / "colon.html").stat().st_size > 10_000


def test_run_gives_clean_rows_and_keeps_the_positive_class(cli, store, bundled):
    files = bundled / "colon.tsv", "--labels", bundled / "colon_labels.csv"
    assert "Did you mean 'tumour'" in cli("run", *files, "--positive", "tumor", fails=1)
    [row] = json.loads(cli("run", *files, "--positive", "tumour", "--cv", "2", "--format", "json"))
    [later] = csv.DictReader(io.StringIO(cli("evaluate", "colon_model", "--cv", "2", "--format", "csv")))
    assert row["positive"] == later["positive"] == store.show("colon_model")["positive"] == "tumour"
    assert "--positive tumour" in store.show("colon")["command"]


def test_run_without_labels_tells_how_to_get_some(cli, store, tmp_path):
    (tmp_path / "peaks.fa").write_text(">a tissue=x\nACGT\n>b tissue=x\nGGCA\n>c tissue=y\nGGCC\n")
    told = cli("run", "peaks.fa", fails=1).splitlines()[-1]
    assert "'tissue' with --label-column" in told and "--background shuffle" in told
    assert "name comes first" in cli("load", "peaks.fa", fails=1)
    assert list(store) == []


def test_run_with_one_class_stores_nothing(cli, store, tmp_path):
    (tmp_path / "peaks.fa").write_text(">a\nACGT\n>b\nGGCA\n")
    assert "--background" in cli("run", "bound=peaks.fa", fails=1)
    assert list(store) == []


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["load", "x", "absent.fa"], 1, "absent.fa"),
        (["load", "x"], 1, "Give the files"),
        (["lod"], 2, "load"),
        (["ls", "--format", "xml"], 2, "xml"),
        (["sql", "SELEC 1"], 1, "syntax error"),
        (["sql", "SELECT error('late') FROM range(3)"], 1, "late"),
        (["show", "absent"], 1, "no store"),
        (["materialize", "t"], 1, "--from"),
        (["materialize", "--spec", "absent.toml"], 2, "absent.toml"),
        (["ls", "--memory-limit", "lots"], 1, "4GB"),
    ],
)
def test_a_mistake_is_one_message(cli, words, code, message):
    told = cli(*words, fails=code)
    assert message in told and told.startswith("featstore: ") and "Traceback" not in told


def test_text_stays_text(cli):
    query = "SELECT '[bold]A[AT]' AS a, chr(27) || '[2J' AS b, '=1+1' AS c, 'NaN'::DOUBLE AS d, -1 AS e"
    assert cli("sql", query).splitlines()[2].split() == ["[bold]A[AT]", r"\x1b[2J", "=1+1", "nan", "-1"]
    assert cli("sql", query, "--format", "csv").splitlines()[1].endswith(",'=1+1,nan,-1")
    assert json.loads(cli("sql", query, "--format", "json"))[0]["d"] is None


@pytest.mark.parametrize(
    "words", [["--help"], ["ls"], ["sql", "SELECT count(*) FROM promoters, meta.datasets"]]
)
def test_quick_commands_import_no_heavy_library(promoters, words):
    heavy = "{'sklearn', 'numba', 'polars', 'pyarrow', 'pydantic', 'numpy', 'pandas', 'distributed'}"
    script = f"import sys, featstore.cli; exit(featstore.cli.main() or {heavy} & set(sys.modules) or 0)"
    done = subprocess.run(
        [sys.executable, "-c", script, *words], cwd=promoters.path.parent, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
