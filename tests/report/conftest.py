import numpy as np
import polars as pl
import pytest

import featstore as fs


@pytest.fixture(scope="package")
def odd():
    """Classes whose names mean something to HTML, to TeX or to a Matplotlib legend, in sorted order."""
    return ["$a_b$", "<b>x</b>", "_腫瘍"]


@pytest.fixture(scope="package")
def store(tmp_path_factory, odd):
    store = fs.Store(tmp_path_factory.mktemp("report") / "store")
    rng = np.random.default_rng(0)

    y = np.arange(45) % 3
    values = rng.normal(8, 1, (45, 12)) + 4 * (np.arange(12) == y[:, None])
    values[0, 5] = np.nan
    names = ["</script><i>", "$\\frac$", '"><img src=x>', *(f"g{at}" for at in range(9))]
    genes = pl.DataFrame(values, names).with_columns(label=pl.Series(odd).gather(y))
    store.load("cells", genes)
    store.evaluate("cells", select=["infogain:n=6", "ttest:n=1"], model="logistic", cv=3)
    store.materialize("markers", "cells", select="infogain:n=6")

    letters = rng.choice(list("ACGT"), (80, 30))
    letters[:40, 9:16] = list("TGACTCA")
    letters[:20, 12] = "G"
    labels = ["bound"] * 40 + ["free"] * 40
    store.load("peaks", pl.DataFrame({"sequence": ["".join(row) for row in letters], "label": labels}))
    store.materialize("patterns", "peaks", "msg:k=7", "infogain:n=3")
    store.materialize("matrices", "peaks", "pwm:n=2")
    return store
