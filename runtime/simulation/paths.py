"""Responses for every row of a sample, in order of time where there is a lag."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiled import CompiledModel
from ..data.sample import Sample
from ..errors import ConvergenceError, OptionError
from ..inference.sampling import Law
from ..rows import Values


def generator(seed: Any) -> np.random.Generator:
    """A whole number gives another stream than NumPy's own for it, which may have drawn the user's covariates."""
    try:
        return np.random.default_rng([int(seed), 1] if isinstance(seed, int | np.integer) else seed)
    except (TypeError, ValueError) as error:
        raise OptionError(f"seed must be None, a whole number from 0 up or a NumPy Generator, not {seed!r}.") from error


def generations(sample: Sample) -> list[np.ndarray]:
    """The rows in groups, each of which follows on from the groups before."""
    if sample.lag is None:
        return [np.arange(sample.y.size)]
    previous = sample.lag.previous
    following = np.full(previous.size, -1)
    following[previous[previous >= 0]] = np.flatnonzero(previous >= 0)
    groups = [np.flatnonzero(previous < 0)]
    while (rows := following[groups[-1]]).max() >= 0:
        groups.append(rows[rows >= 0])
    return groups


def lagged_rows(
    sample: Sample, psi: np.ndarray, channels: Sequence[Values], y: np.ndarray, rows: np.ndarray | slice = slice(None)
) -> tuple[dict[str, np.ndarray], list[Values], np.ndarray]:
    """The columns and channels of some rows, once for each path in ``y`` and with that path's lags; and the lags."""
    shape = y[:, rows].shape

    def spread(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values[..., rows], shape).ravel()

    columns = {name: spread(values) for name, values in sample.columns.items()}
    moved = [spread(values) if isinstance(values, np.ndarray) else values for values in channels]
    if (lag := sample.lag) is None:
        return columns, moved, np.empty(0)
    given = (sample.columns["(lag)"] if lag.position is None else sample.covariates[lag.name])[rows]
    lags = np.where(lag.previous[rows] < 0, given, y[:, lag.previous[rows]])
    if lag.position is None:
        columns["(lag)"] = lags.ravel()
    else:
        moved[0] = moved[0] + psi[lag.position] * (lags - given).ravel()
    return columns, moved, lags


def draw_paths(
    model: CompiledModel,
    sample: Sample,
    psi: np.ndarray,
    channels: Sequence[Values],
    rng: np.random.Generator,
    paths: int = 1,
) -> np.ndarray:
    """One row for each path. A channel may have one too. Where the predictor is NaN, the response is kept."""
    y, is_known = np.tile(sample.y, (paths, 1)), np.isfinite(np.atleast_2d(channels[0])[0])
    for rows in generations(sample):
        if (rows := rows[is_known[rows]]).size:
            columns, moved, _ = lagged_rows(sample, psi, channels, y, rows)
            y[:, rows] = Law(model, columns, moved).sample(rng).reshape(paths, -1)
    if not (np.abs(y) < (2.0**52 if model.response.integer else 1e150)).all():
        raise ConvergenceError(f"Responses drawn from the {model.name} model at these parameters grow without bound.")
    return y if sample.censored is None else sample.censored.recorded(y)
