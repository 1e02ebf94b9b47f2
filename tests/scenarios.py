"""What the child processes of tests/store/test_durability.py do."""

import os
import resource
import shutil
import time

import numpy as np

import featstore as fs


def sequences(seed, n=300):
    letters = np.random.default_rng(seed).choice(list("ACGT"), (n, 50))
    return ["".join(row) for row in letters]


def load(store, name, seed, **options):
    ids = [f"{seed}-{at}" for at in range(300)]
    return store.load(name, sequences(seed), ids=ids, labels=["a", "b"] * 150, **options)


def prepare(path):
    store = fs.Store(path)
    for seed in range(3):
        load(store, "d", seed)
        store.materialize("t", "d", "kgrams:k=3")


CHANGES = {
    "load": lambda store: load(store, "d", 9),
    "append": lambda store: load(store, "d", 9, append=True),
    "materialize": lambda store: store.materialize("t", "d", "kgrams:k=4"),
    "rm": lambda store: store.rm("d", cascade=True),
}


def change(what, original, path, pipe, largest_file=None):
    """Rehearse on a copy, so that a signal lands in the change itself and not in an import."""
    for attempt in ("cold", "warm"):
        rehearsal = fs.Store(shutil.copytree(original, f"{path}-{attempt}"))
        start = time.perf_counter()
        CHANGES[what](rehearsal)
    pipe.send(time.perf_counter() - start)
    if largest_file is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    try:
        CHANGES[what](fs.Store(path))
    except (KeyboardInterrupt, OSError):
        os._exit(3)
    os._exit(0)


def write_often(path, writer):
    store = fs.Store(path)
    for turn in range(3):
        seed = 100 + 10 * writer + turn
        load(store, "same", seed)
        load(store, "d", seed, append=True)
        store.materialize(f"own{writer}", "same", "kgrams:k=2")


def read_often(path, done):
    store = fs.Store(path)
    while not done.wait(0.05):
        for row in store.ls():
            counted = store.sql(f'SELECT count(*) FROM "{row["name"]}@{row["version"]}"').fetchall()
            assert counted == [(row["samples"],)]
