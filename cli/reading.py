"""Read a data file."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class ReadOptions:
    pass


def read_table(path: str, options: ReadOptions) -> pd.DataFrame:
    return pd.read_csv(path)
