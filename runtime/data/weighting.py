"""Frequency weights, which belong to rows, and sampling weights, which belong to strata."""

import numpy as np
import pandas as pd

from ..errors import DataError
from ..remote import pooled
from ..wording import quoted
from .frames import numbers
from .strata import Strata


def weight_values(frame: pd.DataFrame, name: str, whole: bool) -> np.ndarray:
    values = numbers(frame[name], frame.index, name, "weight")
    if (wrong := (values < 0) | (whole & (values != np.floor(values)))).any():
        row = int(np.argmax(wrong))
        rule = "a whole number from 0 up, since it counts repeats of a row" if whole else "0 or more"
        raise DataError(f"The weight {name!r} must be {rule}, but row {quoted(frame.index[row])} is {values[row]:g}.")
    return values


def stratum_weights(frame: pd.DataFrame, name: str, strata: Strata) -> np.ndarray:
    """Sampling weights, scaled to a mean of one."""
    values = weight_values(frame, name, whole=False)
    weights = strata.first(values)
    if (split := np.flatnonzero(strata.any(np.abs(values - weights[strata.codes]) > 1e-12 * values))).size:
        raise DataError(
            f"A sampling weight belongs to a whole stratum, but {name!r} varies within {strata.describe(split)}."
        )
    return weights / np.divide(*pooled((weights.sum(), weights.size)))
