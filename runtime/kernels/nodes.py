"""Quadrature nodes for a one-dimensional integral with a known mode, and summation nodes for a count.

The rule is the trapezoid rule in u, with x = mode + scale sinh(u). It converges geometrically whether the tails are
Gaussian, exponential or algebraic, where Gauss-Hermite rules fail on the exponential tails of short strata.

Each lane has its own nodes, and idles once they are done. So no stratum's result depends on the others in its block.
"""

from typing import NamedTuple

from ..simd.elementary import INF, exp
from ..simd.jit import inline, subroutine
from ..simd.lanes import Lanes, any_lane, floor, largest, maximum, minimum, splat, where
from ..simd.normal import ndtr
from ..simd.special import asinh
from .layout import DIVERGENT, FINE, NO_MODE, UNRESOLVED

_LINEAR_RANGE = 3.0  # nodes are about evenly spaced within this many standard deviations
_FEWEST_NODES = 12
_MOST_NODES = 2048  # added by the last refinement


class Grid(NamedTuple):
    mode: Lanes
    scale: Lanes
    first: Lanes  # u at the first node of this round
    stride: Lanes  # in u, between the nodes of this round
    node: int
    nodes: int  # the most in this round; each round after the first visits the midpoints of all before it
    counts: Lanes  # each lane's own in this round, or minus those in its last if that is over
    rounds: Lanes  # that each lane has had after the first
    mass: Lanes  # the sum so far
    watched: Lanes  # the sum that the error is judged by, and that with a factor u
    moment: Lanes
    watched_gap: Lanes  # the same two with alternating signs: the gap between two rules of twice the spacing
    moment_gap: Lanes


@inline
def spread_grid(mode: Lanes, scale: Lanes, first: Lanes, span: Lanes, spacing: Lanes) -> Grid:
    counts = maximum(2.0 + floor(where(span < INF, span, 0.0) * (_LINEAR_RANGE / spacing)), _FEWEST_NODES)
    stride, zero = span / (counts - 1.0), splat(0.0)
    return Grid(mode, scale, first, stride, 0, int(largest(counts)), counts, zero, zero, zero, zero, zero, zero)


@subroutine
def place_grid(mode: Lanes, sd: Lanes, left: Lanes, right: Lanes, spacing: float, widest: float) -> Grid:
    """Nodes from mode - left to mode + right, at most ``spacing`` * min(sd, widest) apart near the mode."""
    limit = minimum(0.15 * (left + right), widest)  # a flat top says nothing of the width
    sd = where(sd < limit, sd, limit)
    scale = _LINEAR_RANGE * sd
    first = -asinh(left / scale)
    return spread_grid(mode, scale, first, asinh(right / scale) - first, splat(spacing))


@inline
def node_place(grid: Grid) -> Lanes:
    """u at the current node. An idle lane stays at its last."""
    return grid.first + maximum(minimum(grid.counts - 1.0, grid.node), 0.0) * grid.stride


@inline
def grid_node(grid: Grid) -> tuple[Lanes, Lanes]:
    """The current node, and dx/du there. In an idle lane that is zero."""
    up = exp(node_place(grid))
    down = 1.0 / up
    slope = where(grid.counts > grid.node, 0.5 * grid.scale * (up + down), 0.0)
    return grid.mode + 0.5 * grid.scale * (up - down), slope


@inline
def _gap(mass: Lanes, watched_gap: Lanes, moment_gap: Lanes) -> Lanes:
    """The relative error of a rule with twice the spacing. The rule in use has about the square of it.

    One gap alone passes through zero as the nodes slide along, so two out of phase are taken.
    """
    return maximum(abs(watched_gap), abs(moment_gap)) / mass


@inline
def next_node(grid: Grid, term: Lanes, witness: Lanes, tolerance: float) -> Grid:
    """Add the integrand times dx/du at the current node. The loop is over when ``node`` reaches ``nodes``.

    What is averaged under the integrand can be sharper than it is, so a ``witness`` of order one is watched with it.
    """
    first, stride, counts, rounds = grid.first, grid.stride, grid.counts, grid.rounds
    node, nodes, seen = grid.node + 1, grid.nodes, term * (1.0 + witness)
    weighted, is_refined = seen * (first + grid.node * stride), rounds > 0.0
    sign = where(is_refined, -1.0, -1.0 if grid.node % 2 else 1.0)
    mass, watched, moment = grid.mass + term, grid.watched + seen, grid.moment + weighted
    watched_gap, moment_gap = grid.watched_gap + sign * seen, grid.moment_gap + sign * weighted
    if node == nodes:
        again = (_gap(mass, watched_gap, moment_gap) > tolerance) & (counts > 0.0) & (counts < _MOST_NODES)
        if any_lane(again):
            first = where(again, first + where(is_refined, -0.25, 0.5) * stride, first)
            stride = where(again & is_refined, 0.5 * stride, stride)
            counts = where(again, where(is_refined, 2.0 * counts, counts - 1.0), -abs(counts))
            node, nodes, rounds = 0, int(largest(counts)), where(again, rounds + 1.0, rounds)
            watched_gap, moment_gap = where(again, watched, watched_gap), where(again, moment, moment_gap)
    sums = mass, watched, moment, watched_gap, moment_gap
    return Grid(grid.mode, grid.scale, first, stride, node, nodes, counts, rounds, *sums)


@inline
def integral(grid: Grid) -> Lanes:
    return grid.mass * grid.stride * where(grid.rounds > 0.0, 0.5, 1.0)


@inline
def mode_status(mode: Lanes) -> Lanes:
    return where(abs(mode) < INF, FINE, NO_MODE)


@inline
def grid_status(grid: Grid) -> Lanes:
    # Only a wide plateau with sharp edges exhausts the nodes, and its score is near zero on all but the edges.
    failure = where(abs(grid.counts) < _MOST_NODES, FINE, UNRESOLVED)
    resolved = where(_gap(grid.mass, grid.watched_gap, grid.moment_gap) > 0.05, failure, FINE)
    return where(abs(grid.mode) < INF, where(grid.stride < INF, resolved, DIVERGENT), NO_MODE)


@subroutine
def count_node(node: int, low: Lanes, high: Lanes) -> tuple[Lanes, Lanes]:
    """Term ``node`` of a sum over the counts from ``low`` to ``high`` and zero: the count and its weight.

    A short range is summed term by term. Over a long one the summand is smooth, so the sum equals an integral, and
    the steps grow smoothly from 1 to a twelfth of the distance covered. The weight is zero past the end.
    """
    if node == 0:
        return splat(0.0), splat(1.0)
    start, j = maximum(floor(low), 1.0), splat(node - 33.0)
    growth = where((high - start > 64.0) & (j > -28.0), exp(j / 12.0), 0.0)
    onset = ndtr(j / 4.0)
    count = start + (node - 1) + onset * growth
    weight = 1.0 + growth * (onset / 12.0 + exp(-j * j / 32.0) * 0.09973557010035817)  # the last is 1 / sqrt(32 pi)
    return minimum(count, floor(high) + 1.0), where(count <= high, weight, 0.0)
