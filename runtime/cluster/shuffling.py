"""Bring together the rows that share a key."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from .workers import Workers


def regrouped(workers: Workers, tables: Sequence[Any], blank: pd.DataFrame, keys: list[str], count: int) -> list[Any]:
    """Futures for ``count`` tables, from futures or delayed tables that have the columns and types of ``blank``."""
    import dask.dataframe as dd

    with workers.working():
        whole = dd.from_delayed(list(tables), blank, verify_meta=False)
        # Plain tasks need no disk, are redone like any others after a loss, and log nothing.
        return workers.client.compute(whole.shuffle(keys, npartitions=count, shuffle_method="tasks").to_delayed())
