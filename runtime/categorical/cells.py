"""What the kernels of a cumulative model call. They loop over cells: one for each row and category.

``point.counts`` is the number of categories, and cell t * counts + c is category c of row t. In ``point.spans`` the
predictors are followed by a cell's lower and upper cutpoints, which both span all the free ones.
"""

import numpy as np

from ..kernels.layout import RESPONSE, ROW_WEIGHT, Point
from ..simd.elementary import INF, exp, expm1, log, log1p
from ..simd.jit import inline, subroutine
from ..simd.lanes import Lanes, Mask, splat, where
from ..simd.tables import Table

# Columns of the work table. The first have a line for each row: up to three predictors, and then the two cutpoints
# round the observed category, at the parameters and at the plug-in. The others have a line for each cell.
OBSERVED_CUTS, WEIGHT, OBSERVED, CATEGORY, FIRST_SITE = 3, 7, 8, 9, 10

# From the first column of a site, which is the cells at one value of their arguments. The ratios come in pairs.
CHANCE, LOG_CHANCE, INFORMATION, RATIOS = 0, 1, 2, 3

UNLIKELY = 1e-100  # a chance below this is taken through its logarithm


@inline
def cutpoint(psi: np.ndarray, point: Point, category: int) -> float:
    """The one above a category."""
    if not 0 <= category < point.counts - 1:
        return -INF if category < 0 else INF
    return psi[point.spans[point.predictors, 0] + category - 1] if category else 0.0


@subroutine
def open_cells(rows: Table, m: int, point: Point, work: Table) -> None:
    """Fill the columns that do not depend on the effect."""
    for t in range(m):
        for c in range(point.counts):
            cell, is_observed = t * point.counts + c, rows[t, RESPONSE] == c
            work[cell, WEIGHT], work[cell, CATEGORY] = rows[t, ROW_WEIGHT], c
            work[cell, OBSERVED] = where(is_observed, 1.0, 0.0)
            for n in range(4):
                value = cutpoint(point.psi if n < 2 else point.plug_in, point, c - 1 + n % 2)
                work[t, OBSERVED_CUTS + n] = where(is_observed, value, work[t, OBSERVED_CUTS + n])


@inline
def observed_gaps(work: Table, t: int, slot: int, effect: Lanes) -> tuple[Lanes, Lanes]:
    """A row's predictor less each of the cutpoints round its category."""
    eta = work[t, slot] + effect
    return eta - work[t, OBSERVED_CUTS + 2 * slot], eta - work[t, OBSERVED_CUTS + 2 * slot + 1]


@inline
def between(lower_above: Lanes, lower_below: Lanes, upper_above: Lanes, upper_below: Lanes) -> Lanes:
    """The chance of lying between two cutpoints, as a difference in whichever tail is the smaller."""
    return where(lower_above < upper_below, lower_above - upper_above, upper_below - lower_below)


@inline
def log_between(
    lower: Lanes, upper: Lanes, at_lower: tuple[Lanes, ...], at_upper: tuple[Lanes, ...]
) -> tuple[Lanes, Mask, Lanes, Lanes]:
    """The same from the logs of those four: its log, whether the tails above were used, and each tail over it."""
    lower_above, lower_below = where(lower < INF, at_lower[0], 0.0), where(lower < INF, at_lower[1], -INF)
    upper_above, upper_below = where(upper > -INF, at_upper[0], -INF), where(upper > -INF, at_upper[1], 0.0)
    is_high = (lower < INF) & ((lower_above < upper_below) | (upper == -INF))
    larger = where(is_high, lower_above, upper_below)
    gap = where(is_high, upper_above, lower_below) - larger
    ratio, rest = exp(gap), -expm1(gap)
    shares = 1.0 / rest, ratio / rest
    value = larger + where(ratio < 0.5, log1p(-ratio), log(rest))
    return value, is_high, where(is_high, shares[0], shares[1]), where(is_high, shares[1], shares[0])


@inline
def _span(point: Point, a: int, category: int) -> tuple[int, int]:
    """The entries of psi that a channel of a cell depends on."""
    first, last = point.spans[a, 0], point.spans[a, 1]
    if not 0 <= a - point.predictors < 2:
        return first, last
    j = first + category - 2 + a - point.predictors
    return max(j, first), min(j + 1, last)


@subroutine
def add_cell_products(rows: Table, m: int, point: Point, a: int, b: int, work: Table, slot: int, into: Table) -> None:
    """Add the sum over cells of work[cell, slot] z_a z_b', where z is a channel's loadings."""
    merged = point.counts if max(a, b) < point.predictors else 1  # cells that share their loadings
    for t in range(m):
        for c in range(0, point.counts, merged):
            total, (top, bottom), (left, right) = splat(0.0), _span(point, a, c), _span(point, b, c)
            for cell in range(t * point.counts + c, t * point.counts + c + merged):
                total += work[cell, slot]
            for j in range(top, bottom):
                scaled = total * rows[t, point.first_covariate + j] if a < point.predictors else total
                for i in range(left, right):
                    into[j, i] += scaled * rows[t, point.first_covariate + i] if b < point.predictors else scaled
