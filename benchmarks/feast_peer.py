"""Feast's side of the training-table benchmark. storage.py runs it in Feast's own environment."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.data_format import ParquetFormat
from feast.types import Float64
from harness import peak_mb

folder = Path(sys.argv[1])
values = np.load(folder / "values.npy")
names = [f"x{at}" for at in range(values.shape[1])]
keys = pd.DataFrame({"id": np.arange(len(values)), "event_timestamp": pd.Timestamp("2020-01-01", tz="UTC")})
pd.concat([keys, pd.DataFrame(values, columns=names)], axis=1).to_parquet(folder / "wide.parquet")

config = RepoConfig(
    project="benchmark",
    provider="local",
    registry=str(folder / "registry.db"),
    offline_store={"type": "duckdb"},
    online_store={"type": "sqlite", "path": str(folder / "online.db")},
    entity_key_serialization_version=3,
)
store, sample = FeatureStore(config=config), Entity(name="id", value_type=ValueType.INT64)
source = FileSource(
    path=str(folder / "wide.parquet"), file_format=ParquetFormat(), timestamp_field="event_timestamp"
)
schema = [Field(name=name, dtype=Float64) for name in names]
store.apply([sample, FeatureView(name="wide", entities=[sample], schema=schema, source=source)])

times = []
for _ in range(3):
    start = time.perf_counter()
    table = store.get_historical_features(keys, [f"wide:{name}" for name in names]).to_arrow()
    times.append(time.perf_counter() - start)
peak = peak_mb()
assert np.array_equal(table.to_pandas().sort_values("id")[names], values)
print(json.dumps({"seconds": min(times), "first": times[0], "peak_mb": peak, "result": None}))
