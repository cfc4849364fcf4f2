"""Nodes for an integral whose integrand is smooth only between known points: limits of censoring, or kinks.

Each piece takes a Gauss-Legendre rule in the u of ``nodes``, with as many nodes as its width needs in that lane.
"""

from typing import NamedTuple

import numpy as np

from ..simd.elementary import INF, exp
from ..simd.jit import inline, subroutine
from ..simd.lanes import Lanes, floor, largest, maximum, minimum, splat, where
from ..simd.special import asinh
from ..simd.tables import looked_up

_LONGEST_RULE = 32
_FEWEST = 3  # nodes in a piece, however short

# Row n has the rule with n nodes on (0, 1): the nodes, and after _LONGEST_RULE places their weights.
_RULES = np.zeros((_LONGEST_RULE + 1, 2 * _LONGEST_RULE))
for _n in range(1, _LONGEST_RULE + 1):
    _x, _w = np.polynomial.legendre.leggauss(_n)
    _RULES[_n, :_n], _RULES[_n, _LONGEST_RULE : _LONGEST_RULE + _n] = (_x + 1) / 2, _w / 2


class Piece(NamedTuple):
    centre: Lanes
    scale: Lanes
    first: Lanes  # u at the lower end
    width: Lanes  # of each panel, in u
    order: Lanes  # nodes in a panel
    counts: Lanes  # in them all
    nodes: int  # the most of those


@subroutine
def place_piece(centre: Lanes, scale: Lanes, low: Lanes, high: Lanes, density: float) -> Piece:
    """Nodes from low to high, about ``density`` for each unit of u. A lane where they are not in order has no width."""
    first = asinh((low - centre) / scale)
    span = maximum(asinh((high - centre) / scale) - first, 0.0)
    counts = where((span > 0.0) & (span < INF), floor(span * density) + (_FEWEST + 1), 0.0)
    panels = maximum(-floor(counts * (-1.0 / _LONGEST_RULE)), 1.0)
    order = -floor(-counts / panels)
    return Piece(centre, scale, first, span / panels, order, order * panels, int(largest(order * panels)))


@inline
def piece_node(piece: Piece, node: int) -> tuple[Lanes, Lanes]:
    """A node and its weight. A lane that has had all its own stays at the last, with no weight."""
    number = maximum(minimum(piece.counts - 1.0, node), 0.0)
    panel = floor((number + 0.5) * (1.0 / maximum(piece.order, 1.0)))
    entry = number + (2 * _LONGEST_RULE - panel) * piece.order
    up = exp(piece.first + (panel + looked_up(_RULES, entry)) * piece.width)
    down, half = 1.0 / up, 0.5 * piece.scale
    weight = where(piece.counts > node, looked_up(_RULES, entry + _LONGEST_RULE), 0.0)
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
    piece = place_piece(mode, piece_scale(sd, left, right), mode, mode, 0.0)
    return Walk(mode, piece, 0, 0, mode - left, mode + right, splat(0.0))


@inline
def walk_to(walk: Walk, end: Lanes, spacing: float) -> Walk:
    piece = place_piece(walk.mode, walk.piece.scale, walk.end, end, 5.0 / spacing)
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
