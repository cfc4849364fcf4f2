"""The arguments of every generated kernel: a shard of strata, a point in parameter space and room to work.

Strata are packed eight to a block, one in each lane. A shorter stratum is padded with rows of weight zero.
"""

from typing import NamedTuple

import numpy as np

from ..simd.jit import inline
from ..simd.lanes import Lanes
from ..simd.tables import Table, table

# Columns of ``Shard.rows``. The declared columns follow the response; then come an offset for each predictor and
# the covariates.
ROW_WEIGHT, RESPONSE = 0, 1

# Columns of ``Space.results``; one for each entry of the score follows.
MODE, STATUS, LOGLIK, SCORE = 0, 1, 2, 3

# Values of the STATUS column.
FINE, NO_MODE, DIVERGENT, UNRESOLVED = 0.0, 1.0, 2.0, 3.0


class Shard(NamedTuple):
    starts: np.ndarray  # (blocks + 1,): where each block begins in ``rows``
    rows: np.ndarray  # (rows, columns, LANES)
    weights: np.ndarray  # (blocks, 1, LANES): each stratum's weight, zero in a lane that only pads


class Point(NamedTuple):
    psi: np.ndarray  # coefficients, then common parameters on their working scale
    plug_in: np.ndarray  # likewise
    moved: bool  # whether the two differ
    spans: np.ndarray  # channel a owns psi[spans[a]:spans[a + 1]]; predictors come first
    covariates: int  # how many entries of psi are coefficients
    first_covariate: int  # the column of ``Shard.rows`` that psi[0] multiplies
    spacing: float  # between the central nodes, in standard deviations
    drop: float  # how far the log-integrand has fallen at the outer nodes
    tolerance: float  # the gap between two interleaved rules above which nodes are added


class Space(NamedTuple):
    guesses: np.ndarray  # (blocks, 1, LANES): where each search for a mode starts
    work: np.ndarray  # (longest block, slots, LANES): row values kept between loops
    vectors: np.ndarray  # (vectors, len(psi), LANES): two running means, then the vectors of one node
    moments: np.ndarray  # (len(psi), len(psi), LANES): one block's derivative of the score, unnormalised
    totals: np.ndarray  # (len(psi) + 1, len(psi) + 1, LANES): information, bordered by score and log-likelihood
    results: np.ndarray  # (blocks, SCORE + len(psi), LANES)


@inline
def open_block(shard: Shard, space: Space, block: int) -> tuple[Table, int, Lanes]:
    """A block's rows, their number and the guess at its modes."""
    start = shard.starts[block]
    return table(shard.rows, start), shard.starts[block + 1] - start, table(space.guesses, block)[0, 0]
