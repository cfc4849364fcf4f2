"""Responses for every row of a sample, in order of time where there is a lag."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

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
    """One row for each path. A channel may have one too. Where the predictor is NaN, the response is kept.

    If a statistic is drawn too, each path has two rows: the responses and then that.
    """
    y, is_known = np.tile(sample.y, (paths, 1)), np.isfinite(np.atleast_2d(channels[0])[0])
    for rows in generations(sample):
        if (rows := rows[is_known[rows]]).size:
            columns, moved, _ = lagged_rows(sample, psi, channels, y, rows)
            y[:, rows] = Law(model, columns, moved).sample(rng).reshape(paths, -1)
    if not (np.abs(y) < (2.0**52 if model.response.integer else 1e150)).all():
        raise ConvergenceError(f"Responses drawn from the {model.name} model at these parameters grow without bound.")
    if (statistic := model.statistic) and not statistic.is_exact(sample.columns):
        columns, moved, _ = lagged_rows(sample, psi, channels, y)
        law = Law(statistic.law, {name: columns[name] for name in statistic.law.columns}, [moved[statistic.channel]])
        return np.stack(
            [y, np.where(is_known, law.sample(rng).reshape(paths, -1), sample.columns[statistic.column])], 1
        )
    return y if sample.censored is None else sample.censored.recorded(y)


def redrawn(model: CompiledModel, sample: Sample, path: np.ndarray) -> Sample:
    """The sample with one of those paths as its data."""
    if path.ndim == 1 or model.statistic is None:
        return sample.with_response(path)
    return replace(sample.with_response(path[0]), columns=sample.columns | {model.statistic.column: path[1]})


def with_statistic(model: CompiledModel, sample: Sample, path: np.ndarray, index: pd.Index) -> pd.DataFrame:
    """A path of two rows, under the names that the data have for them."""
    assert model.statistic is not None
    source = (sample.roles.columns or {})[model.statistic.column]
    return pd.DataFrame(path.T, index, [sample.response, source if isinstance(source, str) else model.statistic.column])
