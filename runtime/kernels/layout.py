"""The arguments of every generated kernel: a shard of strata, a point in parameter space and room to work.

Strata are packed eight to a block, one in each lane. A shorter stratum is padded with rows of weight zero.
"""

from typing import NamedTuple

import numpy as np

from ..simd.jit import inline
from ..simd.lanes import Lanes
from ..simd.tables import Table, table

# Columns of ``Shard.rows``. The declared columns follow the response. With a lagged response, a column then marks the
# rows whose lag is given, not drawn. Last come the slopes' columns, an offset for each predictor if any has one, and
# the covariates.
ROW_WEIGHT, RESPONSE = 0, 1

# Columns of ``Shard.weights``: the weight of all the strata that a lane stands for, and of each. Padding has none.
TOTAL_WEIGHT, OWN_WEIGHT = 0, 1

# Columns of ``Space.results``; one for each entry of the score follows.
MODE, STATUS, LOGLIK, SCORE = 0, 1, 2, 3

# Values of the STATUS column.
FINE, NO_MODE, DIVERGENT, UNRESOLVED = 0.0, 1.0, 2.0, 3.0

# Kinds of weight on the effect.
CONSTANT, SPLINE, MIXTURE = 0, 1, 2

# Columns of ``Membership.traits``.
LEVERAGE, GROUP = 0, 1


class Shard(NamedTuple):
    starts: np.ndarray  # (blocks + 1,): where each block begins in ``rows``
    rows: np.ndarray  # (rows, columns, LANES)
    weights: np.ndarray  # (blocks, 2, LANES)


class Weight(NamedTuple):
    """A weight function of z = (effect - centre) / unit."""

    kind: int
    centre: float
    unit: float
    values: np.ndarray  # a spline's (pieces, 4) coefficients, or a mixture's (groups, components) proportions


class Point(NamedTuple):
    psi: np.ndarray  # coefficients, then any outputs, then common parameters on their working scale
    plug_in: np.ndarray  # likewise
    moved: bool  # whether the two differ
    spans: np.ndarray  # (channels, 2): the range of psi that each channel owns
    predictors: int  # how many channels, at the front, have covariates
    first_covariate: int  # the column of ``Shard.rows`` that psi[0] multiplies
    first_offset: int  # likewise, or -1 if there is none
    lag: int  # which covariate is the lagged response, if one is
    follows_lag: float  # 1 if a counterfactual keeps the lag it is given, and 0 if it sets the lag
    counts: int  # how many values of the response a conditional likelihood sums over
    weight: Weight
    spacing: float  # between the central nodes, in standard deviations
    drop: float  # how far the log-integrand has fallen at the outer nodes
    tolerance: float  # the gap between two interleaved rules above which nodes are added
    censoring: np.ndarray  # (limits, 2): the right limits that a row may have, on the draw's scale, and their chances


class Membership(NamedTuple):
    """What fitting a mixture weight needs. A share is one component's density over the mixture's."""

    traits: np.ndarray  # (blocks, 2, LANES)
    running: np.ndarray  # (2 + 2 len(psi), components, LANES): the node's shares, then sums over a block's nodes
    shares: np.ndarray  # (blocks, components, LANES): their posterior means
    crossed: np.ndarray  # (groups * 2 len(psi), components, LANES): their covariances with the score and the tilt


class Space(NamedTuple):
    guesses: np.ndarray  # (blocks, 1 or more, LANES): where each search for a mode starts
    work: np.ndarray  # (longest block, slots, LANES): row values kept between loops
    vectors: np.ndarray  # (vectors, len(psi), LANES): two running means, then the vectors of one node
    moments: np.ndarray  # (len(psi), len(psi), LANES): one block's derivative of the score, unnormalised
    totals: np.ndarray  # (len(psi) + 1, len(psi) + 1, LANES): information, bordered by score and log-likelihood
    results: np.ndarray  # (blocks, SCORE + len(psi), LANES)
    membership: Membership


@inline
def open_block(shard: Shard, space: Space, block: int) -> tuple[Table, int, Lanes]:
    """A block's rows, their number and the guess at its modes."""
    start = shard.starts[block]
    return table(shard.rows, start), shard.starts[block + 1] - start, table(space.guesses, block)[0, 0]
