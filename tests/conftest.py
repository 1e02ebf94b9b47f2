from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import featstore as fs

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def bundled():
    return ROOT / "data"


@pytest.fixture(scope="session")
def public():
    """The folder of public data sets that are too large, or not licensed, to ship."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture
def store(tmp_path):
    return fs.Store(tmp_path / "store")


@pytest.fixture
def promoters(store, bundled):
    """The store, with the promoters loaded."""
    store.load("promoters", bundled / "promoters.fasta")
    return store


@pytest.fixture
def colon(store, bundled):
    """The store, with the colon matrix loaded."""
    store.load("colon", bundled / "colon.tsv", labels=bundled / "colon_labels.csv")
    return store
