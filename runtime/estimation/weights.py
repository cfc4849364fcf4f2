"""Weights on the effect that are fixed in advance."""

from typing import Any

import numpy as np

from ..errors import OptionError
from ..kernels.layout import CONSTANT, SPLINE, Weight
from ..kernels.weights import SPLINE_REACH

CONSTANT_WEIGHT = Weight(CONSTANT, 0.0, 1.0, np.zeros((1, 1)))

_PIECES = 4096
_NEGLIGIBLE = 25.0  # a fall in a log-weight


def tabulate(given: Any) -> tuple[Weight, bool]:
    """A SciPy distribution or a log-weight function as a spline that kernels can read, and whether it is integrable."""
    from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

    grid = np.linspace(-SPLINE_REACH, SPLINE_REACH, _PIECES + 1)
    try:
        quantile = getattr(given, "ppf", None) or getattr(given, "icdf", None)
        low, centre, high = map(float, quantile(np.array([0.16, 0.5, 0.84]))) if quantile else (-1.0, 0.0, 1.0)
        unit = (high - low) / 2
        with np.errstate(all="ignore"):
            function = getattr(given, "logpdf", given)
            values = np.broadcast_to(np.asarray(function(centre + unit * np.sinh(grid)), float), grid.shape).copy()
    except (TypeError, ValueError) as error:
        raise OptionError(
            "weight_function must be a name, a continuous SciPy distribution with its parameters, or a function "
            f"from an array of effects to their log-weights: {error}"
        ) from error
    # Far out, a log-density may underflow. That is harmless, but a weight that stops short is not smooth.
    top = np.max(values, initial=-np.inf, where=np.isfinite(values))
    kept = np.flatnonzero(np.isfinite(values) & (values > top - 1e6))
    cut = [end for end in kept[[0, -1]] if 0 < end < _PIECES] if kept.size else []
    if kept.size < 100 or (np.diff(kept) > 1).any() or (values[cut] > top - _NEGLIGIBLE).any():
        raise OptionError("weight_function must be positive and smooth for every real value of the effect.")
    first, last, step = kept[0], kept[-1], np.arange(_PIECES + 1)
    values[:first] = values[first] + (step[:first] - first) * (values[first + 1] - values[first])
    values[last:] = values[last] + (step[last:] - last) * (values[last] - values[last - 1])
    mass = values + np.abs(grid)  # for each step of the grid
    is_integrable = bool((mass[[0, -1]] < mass.max() - 8.0).all())
    return Weight(SPLINE, centre, unit, np.ascontiguousarray(CubicSpline(grid, values).c.T)), is_integrable
