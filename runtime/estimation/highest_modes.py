"""A variance that has an estimate of its own has two modes where its row is an outlier. This finds the higher."""

import numpy as np

from ..rows import log_likelihood
from ..simd.tables import allocate
from .problem import Problem

_POINTS, _AT_ONCE = 48, 200_000  # of the grid in each stratum, and rows evaluated together


@np.errstate(all="ignore")
def highest_modes(problem: Problem, psi: np.ndarray) -> list[np.ndarray]:
    """``Frame.effects`` for each shard, from a grid between the estimate and the square of the residual."""
    model, sample, statistic = problem.model, problem.sample, problem.model.statistic
    assert statistic is not None
    channels, size = sample.channels(psi, 1, sample.y.size), sample.y.size
    own = sample.means(sample.columns[statistic.column])
    reach = np.log1p(sample.means((model.response.working(sample.y) - channels[0]) ** 2) / own)
    grid = np.log(own) - 1.5 + np.linspace(0.0, 1.0, _POINTS)[:, None] * (reach + 2.0)
    heights: list[np.ndarray] = []
    for lines in np.array_split(grid, min(1 + _POINTS * size // _AT_ONCE, _POINTS)):
        copies = [np.tile(values, len(lines)) if np.ndim(values) else values for values in channels]
        copies[statistic.channel] = lines[:, sample.strata.codes].ravel()
        columns = {name: np.tile(values, len(lines)) for name, values in sample.columns.items()}
        found = log_likelihood(model, columns, copies, np.tile(sample.y, len(lines)))["value"]
        heights += map(sample.totals, found.reshape(-1, size))
    best = np.take_along_axis(grid, np.argmax(np.nan_to_num(heights, nan=-np.inf), axis=0)[None], 0)[0]
    tables = [allocate(len(part.strata), 1) for part in problem.design.parts]
    for table, part in zip(tables, problem.design.parts, strict=True):
        table[:, 0] = best[np.where(part.strata < 0, part.strata[:, :1], part.strata)]
    return tables
