"""Nodes for an integral whose integrand is smooth only between known points: limits of censoring, or kinks.

Each piece is cut into as many panels as its width needs in that lane, with a Gauss-Legendre rule in the u of ``nodes``.
"""

from typing import NamedTuple

import numpy as np

from ..simd.elementary import INF, exp
from ..simd.jit import inline, subroutine
from ..simd.lanes import Lanes, floor, largest, maximum, minimum, splat, where
from ..simd.special import asinh

_WIDEST = 1.1  # panel, in u
_HIGHEST_ORDER = 10  # the error is then about 1e-8
_FINEST = 0.45  # the ``Point.spacing`` that asks for it

# Row n has the rule with n nodes on (0, 1): the nodes, and then their weights.
_RULES = np.zeros((_HIGHEST_ORDER + 1, 2, _HIGHEST_ORDER))
for _n in range(1, _HIGHEST_ORDER + 1):
    _x, _w = np.polynomial.legendre.leggauss(_n)
    _RULES[_n, :, :_n] = (_x + 1) / 2, _w / 2


class Piece(NamedTuple):
    centre: Lanes
    scale: Lanes
    first: Lanes  # u at the lower end
    width: Lanes  # of each panel, in u
    panels: Lanes
    order: int  # nodes in a panel
    nodes: int  # in the lane with the most panels


@inline
def rule_order(spacing: float) -> int:
    return min(max(int(_HIGHEST_ORDER * (_FINEST / spacing) ** 3.2 + 0.5), 3), _HIGHEST_ORDER)


@subroutine
def place_piece(centre: Lanes, scale: Lanes, low: Lanes, high: Lanes, order: int) -> Piece:
    """Nodes from low to high. A lane where those are not in order has none."""
    inverse = 1.0 / scale
    first = asinh((low - centre) * inverse)
    span = asinh((high - centre) * inverse) - first
    panels = where((span > 0.0) & (span < INF), floor(span * (1.0 / _WIDEST)) + 1.0, 0.0)
    return Piece(centre, scale, first, span / maximum(panels, 1.0), panels, order, order * int(largest(panels)))


@inline
def piece_node(piece: Piece, node: int) -> tuple[Lanes, Lanes]:
    """A node and its weight. A lane that has had all its own repeats its last panel, with no weight."""
    panel, place = node // piece.order, node % piece.order
    start = maximum(minimum(piece.panels - 1.0, panel), 0.0)
    up = exp(piece.first + (start + _RULES[piece.order, 0, place]) * piece.width)
    down, half = 1.0 / up, 0.5 * piece.scale
    weight = where(piece.panels > panel, _RULES[piece.order, 1, place], 0.0)
    return piece.centre + half * (up - down), half * (up + down) * piece.width * weight


@inline
def sooner(end: Lanes, kink: Lanes, after: Lanes) -> Lanes:
    """The end of a piece, brought forward to a kink that lies within it."""
    return where(kink > after, minimum(end, kink), end)


@inline
def reach_from(limit: Lanes, mode: Lanes, sd: Lanes, left: Lanes, right: Lanes) -> tuple[Lanes, ...]:
    """The same for the tail past a limit. It falls faster than the whole, and matters however little it holds."""
    side = where(limit > mode, right, left)
    shrink = side / (side + abs(limit - mode))
    return limit, shrink * sd, shrink * left, shrink * right


@inline
def piece_scale(sd: Lanes, left: Lanes, right: Lanes) -> Lanes:
    """The scale of u, from a standard deviation and the reach on each side. At a kink the first says nothing."""
    limit = minimum(0.06 * (left + right), 0.3 * minimum(left, right))
    return 3.0 * where(sd < limit, sd, limit)


class Walk(NamedTuple):
    """An integral over an effect, taken from kink to kink."""

    mode: Lanes
    piece: Piece
    node: int
    nodes: int  # in this piece; none once the walk is over
    end: Lanes  # of this piece
    top: Lanes  # of them all
    mass: Lanes


@inline
def start_walk(mode: Lanes, sd: Lanes, left: Lanes, right: Lanes) -> Walk:
    piece = place_piece(mode, piece_scale(sd, left, right), mode, mode, _HIGHEST_ORDER)
    return Walk(mode, piece, 0, 0, mode - left, mode + right, splat(0.0))


@inline
def walk_to(walk: Walk, end: Lanes) -> Walk:
    piece = place_piece(walk.mode, walk.piece.scale, walk.end, end, _HIGHEST_ORDER)
    return Walk(walk.mode, piece, 0, piece.nodes, end, walk.top, walk.mass)


@inline
def walk_node(walk: Walk) -> tuple[Lanes, Lanes]:
    return piece_node(walk.piece, walk.node)


@inline
def walk_on(walk: Walk, term: Lanes) -> Walk:
    return Walk(walk.mode, walk.piece, walk.node + 1, walk.nodes, walk.end, walk.top, walk.mass + term)


@inline
def chance_above(limits: np.ndarray, draw: Lanes) -> Lanes:
    """The chance that a row's limit of censoring is above a draw. Each row of ``limits`` is a value and its chance."""
    total = splat(0.0)
    for place in range(len(limits)):
        total += where(draw < limits[place, 0], limits[place, 1], 0.0)
    return total


@inline
def next_limit(limits: np.ndarray, after: Lanes, end: Lanes) -> Lanes:
    for place in range(len(limits)):
        end = sooner(end, splat(limits[place, 0]), after)
    return end
