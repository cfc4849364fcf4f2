"""What each stratum alone says of one coefficient: its own likelihood, with the other parameters at their estimates."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ..estimation.estimate import Estimate
from ..estimation.passes import Objective
from ..kernels.layout import LOGLIK, SCORE, STATUS
from ..matrices import inverse

_SPACING, _MOST_STEPS = 0.08, 250  # of u, where the coefficient is its estimate + a standard error * sinh(u)
_LEVEL = 1e-7  # a change in a log-likelihood below which it has levelled off


def stratum_estimates(estimate: Estimate, j: int, z: float) -> pd.DataFrame:
    """Each stratum's ``estimate``, which may be infinite, its likelihood-ratio limits and its ``weight``.

    They are NaN for a stratum that has no information. The weight is its share of the information at the estimate.
    """
    from scipy.interpolate import CubicHermiteSpline

    problem = estimate.problem.varying or estimate.problem
    curve = estimate.held if estimate.method == "conditional" else Objective(problem, "profile")
    se, fall = math.sqrt(abs(inverse(estimate.solution.information)[j, j])), z * z / 2
    (left, *_), (right, *_) = sides = [_walk(curve, estimate.psi, j, side * se, fall) for side in (-1.0, 1.0)]
    grid, heights, slopes = (np.concatenate([a[:0:-1], b]) for a, b in zip(*sides, strict=True))
    table = np.full((len(problem.sample.strata.labels), 4), np.nan)
    for number, height, slope in zip(problem.design.numbers, heights.T, slopes.T, strict=True):
        known = np.isfinite(height)
        if known.sum() > 2 and np.ptp(height[known]) > 100 * _LEVEL:
            spline = CubicHermiteSpline(grid[known] / se, height[known], slope[known] * se, extrapolate=False)
            table[number, :3] = estimate.psi[j] + se * _peak_and_limits(spline, fall)
            table[number, 3] = max((slope[left.size - 2] - slope[left.size]) / right[1], 0.0)
    table[:, 3] *= 1.0 if problem.sample.weights is None else problem.sample.weights
    table[:, 3] /= np.nansum(table[:, 3])
    return pd.DataFrame(table, problem.sample.strata.labels, ["estimate", "lower", "upper", "weight"])


def _walk(curve: Objective, psi: np.ndarray, j: int, unit: float, fall: float) -> list[np.ndarray]:
    """Shifts of the coefficient, and there each stratum's height and slope, until all have fallen or levelled off."""
    sample, design, near = curve.problem.sample, curve.problem.design, None
    steps, top, done = [], np.full(design.strata, -np.inf), np.zeros(design.strata, bool)
    for shift in unit * np.sinh(_SPACING * np.arange(_MOST_STEPS)):
        at = curve.one_pass(psi + shift * (np.arange(psi.size) == j), near)
        results, near = design.by_stratum(at.results), at if at.is_valid else near
        slope = results[:, SCORE + j] / (1.0 if sample.weights is None else sample.weights[design.numbers])
        done |= (results[:, STATUS] != 0) | ~np.isfinite(results[:, LOGLIK] + slope)
        steps.append((shift, height := np.where(done, np.nan, results[:, LOGLIK]), slope))
        top = np.fmax(top, height)
        if len(steps) > 2:
            done |= (height < top - fall) | (np.abs(slope * shift) + np.abs(height - steps[-2][1]) < _LEVEL)
        if done.all():
            break
    return list(map(np.array, zip(*steps, strict=True)))


def _peak_and_limits(spline: Any, fall: float) -> np.ndarray:
    turns = spline.derivative().roots()
    points = np.r_[spline.x[0], spline.x[-1], turns[np.isfinite(turns)]]
    heights = spline(points)
    best = int(np.argmax(heights > heights.max() - 100 * _LEVEL))
    peak = (-np.inf, np.inf)[best] if best < 2 else points[best]
    crossings = spline.solve(heights.max() - fall)
    return np.array(
        [peak, crossings[crossings < peak].max(initial=-np.inf), crossings[crossings > peak].min(initial=np.inf)]
    )
