"""The groups that a sandwich sums over: one way or two, of which the first holds whole strata."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError, OptionError
from ..remote import in_a_piece, pooled
from .strata import Strata, identify


@dataclass(frozen=True)
class Way:
    name: str
    codes: np.ndarray  # for each row
    split: np.ndarray  # the strata whose rows are not all in one cluster


def cluster_columns(cluster: Any, present: Any = ()) -> dict[str, list[str]]:
    """For each way of clustering, its columns. As after the bar, a^b makes one id of two, unless it is ``present``."""
    names = [] if cluster is None else list(cluster) if isinstance(cluster, list | tuple) else [cluster]
    if len(names) > 2 or (cluster is not None and not names) or not all(isinstance(name, str) for name in names):
        raise OptionError(f"cluster must be the name of a column, or a list of two names, not {cluster!r:.80}.")
    return {name: [name] if name in present else [part.strip() for part in name.split("^")] for name in names}


def ways(columns: dict[str, list[str]], frame: pd.DataFrame, strata: Strata) -> list[Way]:
    found = []
    for name, parts in columns.items():
        # A hash is the same in every piece of the data, and two clusters share one too seldom to check.
        ids = frame[parts]
        codes = pd.util.hash_pandas_object(ids, index=False).to_numpy() if in_a_piece() else identify(ids)[0]
        found.append(Way(name, codes, np.flatnonzero(strata.any(codes != strata.first(codes)[strata.codes]))))
    found.sort(key=lambda way: len(columns) > 1 and pooled(way.split.size) > 0)
    if found and (first := found[0]).split.size:
        advice = "One of the two must hold whole strata."
        advice = advice if len(found) > 1 else f"To cluster both ways, give {[strata.name, first.name]}."
        raise DataError(
            f"Each stratum must lie in one cluster, but {first.name!r} varies within {strata.describe(first.split)}. "
            + advice
        )
    return found
