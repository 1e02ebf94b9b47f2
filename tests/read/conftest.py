from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

from featstore.read import Options, Reading, read


@dataclass
class Loaded:
    """A whole reading. `loaded["id"]` is a column of its samples."""

    reading: Reading
    batches: list

    def __getitem__(self, column):
        return self.samples[column].to_pylist()

    @property
    def samples(self):
        return pa.concat_tables(batch.samples for batch in self.batches)

    @property
    def values(self):
        return np.concatenate(
            [b.values.toarray() if sp.issparse(b.values) else b.values for b in self.batches]
        )

    @property
    def genes(self):
        return self.reading.features["feature"].to_pylist()

    @property
    def summary(self):
        return "\n".join(self.reading.summary)


@pytest.fixture(scope="session")
def load():
    def load(*sources, known_features=None, ids=None, feature_names=None, **options):
        names = {"known_features": known_features, "ids": ids, "feature_names": feature_names}
        reading = read(list(sources), Options(**options), **names)
        return Loaded(reading, list(reading.batches))

    return load


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes, as they are, to a file."""

    def write(content, name="data.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def small_chunks(monkeypatch):
    """Makes a few lines span several blocks."""
    for module in "sources", "records", "fastq":
        monkeypatch.setattr(f"featstore.read.{module}.CHUNK", 200)
