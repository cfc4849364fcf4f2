"""The weight on a stratum's effect, evaluated at the nodes, and the sums that fitting it needs.

The fitted weight mixes thirteen fixed densities of z: ten normals that tile the range where a row is informative, one
broad normal on each side, and a Student t, which keeps an outlying stratum from being dragged towards the centre.
"""

import math

import numpy as np

from ..simd.elementary import INF, exp, log
from ..simd.jit import inline, kernel, subroutine
from ..simd.lanes import LANES, Lanes, maximum, minimum, splat, where
from ..simd.tables import Table, table
from .layout import CONSTANT, GROUP, LEVERAGE, MIXTURE, ROW_WEIGHT, TOTAL_WEIGHT, Shard, Space, Weight

COMPONENTS = 13
SPLINE_REACH = 12.0  # a spline covers asinh(z) from minus this to this

_TILES, _FIRST_MEAN, _TILE_GAP, _TILE_SD = 10, -2.7, 0.6, 0.4
_SIDE_MEAN, _SIDE_SD = 4.0, 1.2
_TAIL_SCALE = 5.0  # the t has density proportional to (1 + (z / 5)**2)**-3
_ROOT_2PI = math.sqrt(2.0 * math.pi)


@subroutine
def _spline(weight: Weight, space: Space, effect: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """A cubic spline in asinh(z), continued as a line, and two derivatives in the effect."""
    cells, view, pieces = space.membership.running[0], table(space.membership.running, 0), len(weight.values)
    view[0, 0], width = (effect - weight.centre) / weight.unit, 2.0 * SPLINE_REACH / pieces
    for lane in range(LANES):
        z = cells[0, lane]
        at = (math.asinh(z) + SPLINE_REACH) / width
        piece = int(min(at, pieces - 1.0)) if at > 0.0 else 0
        x, beyond = min(max(at - piece, 0.0), 1.0) * width, (at - min(max(at, 0.0), pieces)) * width
        c3, c2, c1, c0 = weight.values[piece]
        slope, speed = c1 + x * (2.0 * c2 + 3.0 * c3 * x), 1.0 / math.sqrt(1.0 + z * z)
        cells[0, lane] = c0 + x * (c1 + x * (c2 + x * c3)) + beyond * slope
        cells[1, lane] = slope * speed / weight.unit
        cells[2, lane] = (2.0 * c2 + 6.0 * c3 * x - slope * z * speed) * (speed / weight.unit) ** 2
    return view[0, 0], view[0, 1], view[0, 2]


@inline
def envelope(weight: Weight, space: Space, effect: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The log-weight that nodes are placed under, and two derivatives. A mixture's is its t, which has one mode."""
    if weight.kind == CONSTANT:
        return splat(0.0), splat(0.0), splat(0.0)
    if weight.kind != MIXTURE:
        return _spline(weight, space, effect)
    rate = 1.0 / (_TAIL_SCALE * weight.unit)
    x = (effect - weight.centre) * rate
    inverse = 1.0 / (1.0 + x * x)
    return 3.0 * log(inverse), -6.0 * rate * x * inverse, -6.0 * rate * rate * inverse * (2.0 * inverse - 1.0)


@inline
def finest_scale(weight: Weight) -> float:
    """The largest standard deviation that nodes may be spaced by and still resolve the weight."""
    return 0.6 * weight.unit if weight.kind == MIXTURE else INF


@inline
def farthest_node(weight: Weight) -> float:
    """How far from the mode nodes may go. A mixture has next to no mass beyond, and a user's density may overflow."""
    return 15.0 * weight.unit if weight.kind == MIXTURE else INF


@inline
def log_weight_at(weight: Weight, space: Space, block: int, effect: Lanes) -> Lanes:
    return _mixture(weight, space, block, effect) if weight.kind == MIXTURE else envelope(weight, space, effect)[0]


@subroutine
def _mixture(weight: Weight, space: Space, block: int, effect: Lanes) -> Lanes:
    """The mixture's log-density. Each component's share of it is left in the first row of ``running``."""
    running, group = table(space.membership.running, 0), table(space.membership.traits, block)[0, GROUP]
    z = (effect - weight.centre) * (1.0 / weight.unit)
    # Each tile is the last one times a ratio, which itself shrinks by a constant, so two exponentials serve ten.
    x = (minimum(maximum(z, -10.0), 10.0) - _FIRST_MEAN) * (1.0 / _TILE_SD)
    gap = _TILE_GAP / _TILE_SD
    density, ratio = exp(-0.5 * x * x) * (1.0 / (_TILE_SD * _ROOT_2PI)), exp(gap * (x - 0.5 * gap))
    for c in range(_TILES):
        running[0, c] = density
        density, ratio = density * ratio, ratio * math.exp(-gap * gap)
    for c in range(2):
        x = (z + (2 * c - 1) * _SIDE_MEAN) * (1.0 / _SIDE_SD)
        running[0, _TILES + c] = exp(-0.5 * x * x) * (1.0 / (_SIDE_SD * _ROOT_2PI))
    inverse = 1.0 / (1.0 + z * z * (1.0 / _TAIL_SCALE**2))
    running[0, COMPONENTS - 1] = inverse * inverse * inverse * (8.0 / (3.0 * math.pi * _TAIL_SCALE))
    total = splat(0.0)
    for c in range(COMPONENTS):
        total += where(group == 0.0, weight.values[0, c], weight.values[-1, c]) * running[0, c]
    inverse = 1.0 / total
    for c in range(COMPONENTS):
        running[0, c] *= inverse
    return log(total * (1.0 / weight.unit))


@inline
def add_shares(weight: Weight, space: Space, mass: Lanes, vectors: Table, score: int, tilt: int) -> None:
    """Add a node's shares, alone and times the score and the tilt."""
    if weight.kind == MIXTURE:
        running, k = table(space.membership.running, 0), space.moments.shape[0]
        for c in range(COMPONENTS):
            running[1, c] += mass * running[0, c]
        for j in range(k):
            with_score, with_tilt = mass * vectors[score, j], mass * vectors[tilt, j]
            for c in range(COMPONENTS):
                share = running[0, c]
                running[2 + j, c] += with_score * share
                running[2 + k + j, c] += with_tilt * share


@subroutine
def close_shares(weight: Weight, shard: Shard, space: Space, block: int, mass: Lanes) -> None:
    """Turn those sums into means and covariances. The covariances with the tilt are weighted by leverage."""
    if weight.kind != MIXTURE:
        return
    membership, vectors, k, inverse = space.membership, table(space.vectors, 0), space.moments.shape[0], 1.0 / mass
    running, shares, crossed = table(membership.running, 0), table(membership.shares, 0), table(membership.crossed, 0)
    traits, stratum_weight = table(membership.traits, block), table(shard.weights, block)[0, TOTAL_WEIGHT]
    for c in range(COMPONENTS):
        shares[block, c], running[1, c] = running[1, c] * inverse, 0.0
        for j in range(2 * k):
            factor = inverse * (stratum_weight if j < k else traits[0, LEVERAGE])
            mean = vectors[0, j] if j < k else vectors[1, j - k]
            covariance, running[2 + j, c] = factor * (running[2 + j, c] - mean * shares[block, c]), 0.0
            for group in range(len(weight.values)):
                crossed[2 * k * group + j, c] += where(traits[0, GROUP] == group, covariance, 0.0)


@kernel
def mixture_sums(
    share_array: np.ndarray, trait_array: np.ndarray, group: int, proportions: np.ndarray, sum_array: np.ndarray
) -> None:
    """For one group: the sum of leverage * log(shares . proportions), bordering its gradient and lower information."""
    shares, traits, sums = table(share_array, 0), table(trait_array, 0), table(sum_array, 0)
    for block in range(share_array.shape[0]):
        leverage, total = where(traits[block, GROUP] == group, traits[block, LEVERAGE], 0.0), splat(0.0)
        for c in range(COMPONENTS):
            total += proportions[c] * shares[block, c]
        inverse = 1.0 / total
        sums[COMPONENTS, COMPONENTS] += leverage * log(total)
        for c in range(COMPONENTS):
            slope = leverage * inverse * shares[block, c]
            sums[COMPONENTS, c] += slope
            for d in range(c + 1):
                sums[c, d] += slope * inverse * shares[block, d]


@kernel
def log_weights(weight: Weight, space: Space, effect_array: np.ndarray) -> None:
    """Replace each block's effects with their log-weights."""
    effects = table(effect_array, 0)
    for block in range(len(effect_array)):
        effects[block, 0] = log_weight_at(weight, space, block, effects[block, 0])


@kernel
def add_leverages(shard: Shard, first_covariate: int, inverse: np.ndarray, trait_array: np.ndarray) -> None:
    """Add each stratum's sum over rows of x' inverse x to its leverage."""
    traits = table(trait_array, 0)
    for block in range(len(trait_array)):
        rows, total = table(shard.rows, shard.starts[block]), splat(0.0)
        for t in range(shard.starts[block + 1] - shard.starts[block]):
            for j in range(len(inverse)):
                image = 0.5 * inverse[j, j] * rows[t, first_covariate + j]
                for i in range(j):
                    image += inverse[j, i] * rows[t, first_covariate + i]
                total += 2.0 * rows[t, ROW_WEIGHT] * image * rows[t, first_covariate + j]
        traits[block, LEVERAGE] += total
