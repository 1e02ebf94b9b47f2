import polars as pl
import pytest


@pytest.fixture(scope="session")
def promoters(bundled):
    lines = (bundled / "promoters.fasta").read_text().splitlines()
    return lines[1::2], pl.Series([line.split("label=")[1] for line in lines[::2]]).to_numpy()


@pytest.fixture(scope="session")
def splice(bundled):
    table = pl.read_csv(bundled / "splice.csv")
    return table["sequence"], table["label"]
