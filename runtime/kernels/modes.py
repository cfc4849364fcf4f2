"""A stratum's likelihood may have several modes, if its rows' are not log-concave: a Cauchy's has one at each outlier.

The search climbs from the effect that suits each row best. Nodes then crowd round the two highest modes.
"""

from typing import NamedTuple

from ..simd.elementary import INF, NAN, exp
from ..simd.jit import inline, subroutine
from ..simd.lanes import Lanes, maximum, minimum, splat, sqrt, where
from ..simd.special import asinh
from .nodes import Grid, node_place, spread_grid

MOST_CLIMBS = 16  # a longer stratum has starts from so many of its rows

_APART = 4.0  # standard deviations; a nearer mode is within the evenly spaced nodes


class Peaks(NamedTuple):
    best: Lanes
    height: Lanes
    second: Lanes
    second_height: Lanes
    low: Lanes  # the outermost of those that may matter
    high: Lanes


@inline
def no_peaks() -> Peaks:
    return Peaks(splat(NAN), splat(-INF), splat(NAN), splat(-INF), splat(INF), splat(-INF))


@subroutine
def add_peak(peaks: Peaks, mode: Lanes, height: Lanes, curvature: Lanes) -> Peaks:
    is_best, matters = height > peaks.height, height > peaks.height - 25.0
    is_new = (mode - peaks.best) * (mode - peaks.best) * abs(curvature) > _APART * _APART
    is_second = is_new & (is_best | (height > peaks.second_height))
    is_alone = height > peaks.height + 25.0
    return Peaks(
        where(is_best, mode, peaks.best),
        where(is_best, height, peaks.height),
        where(is_second, where(is_best, peaks.best, mode), peaks.second),
        where(is_second, minimum(height, peaks.height), peaks.second_height),
        where(is_alone, mode, where(matters, minimum(peaks.low, mode), peaks.low)),
        where(is_alone, mode, where(matters, maximum(peaks.high, mode), peaks.high)),
    )


@subroutine
def pair_grid(grid: Grid, peaks: Peaks, left: Lanes, right: Lanes, spacing: float, drop: float) -> tuple[Grid, Lanes]:
    """A grid whose u is the mean of those about the two modes, and half the way from the first to the second."""
    mode, scale, margin = grid.mode, grid.scale, minimum(left, right)
    left, right = maximum(left, mode - peaks.low + margin), maximum(right, peaks.high - mode + margin)
    is_paired = peaks.second_height > peaks.height - 0.5 * drop
    way = where(is_paired, peaks.second - mode, 0.0)
    first = -0.5 * (asinh(left / scale) + asinh((left + way) / scale))
    span = 0.5 * (asinh(right / scale) + asinh((right - way) / scale)) - first
    return spread_grid(
        mode, scale, first, span, where(is_paired, 0.5 * spacing, spacing)
    ), 0.5 * way  # near a mode, u is half as fast


@inline
def paired_node(grid: Grid, half: Lanes) -> tuple[Lanes, Lanes]:
    """The current node, and dx/du there."""
    up = exp(node_place(grid))
    sinh, cosh = 0.5 * (up - 1.0 / up), 0.5 * (up + 1.0 / up)
    tanh, width = sinh / cosh, grid.scale * cosh
    radius = sqrt(width * width + half * half)
    slope = radius / (cosh * cosh) + tanh * tanh * width * width / radius
    return grid.mode + half + tanh * radius, where(grid.counts > grid.node, slope, 0.0)
