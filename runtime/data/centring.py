"""Remove from packed covariates and offsets what a stratum's effects absorb.

That changes no likelihood, and makes the effects nearly orthogonal to the coefficients.
"""

import numpy as np

from ..kernels.layout import ROW_WEIGHT, TOTAL_WEIGHT, Shard
from ..simd.jit import inline, kernel
from ..simd.lanes import Lanes, splat, sqrt, where
from ..simd.tables import Table, table


@inline
def _size(rows: Table, m: int) -> Lanes:
    size = splat(0.0)
    for t in range(m):
        size += rows[t, ROW_WEIGHT]
    return size


@inline
def _product(rows: Table, m: int, a: int, b: int) -> Lanes:
    total = splat(0.0)
    for t in range(m):
        total += rows[t, ROW_WEIGHT] * rows[t, a] * rows[t, b]
    return total


@inline
def _remove_mean(rows: Table, m: int, column: int, size: Lanes) -> Lanes:
    origin, excess = rows[0, column], splat(0.0)  # measured from the first row, a constant centres exactly
    for t in range(m):
        excess += rows[t, ROW_WEIGHT] * (rows[t, column] - origin)
    excess /= size
    for t in range(m):
        rows[t, column] = (rows[t, column] - origin) - excess
    return origin + excess


@kernel
def centre(shard: Shard, has_effect: bool, offset: int, first_covariate: int, product_array: np.ndarray) -> None:
    """Centre the offset and the covariates. Sum the cross-product of the latter, and the squares removed."""
    products, count = table(product_array, 0), product_array.shape[1]
    for block in range(shard.starts.size - 1):
        rows, m = table(shard.rows, shard.starts[block]), shard.starts[block + 1] - shard.starts[block]
        weight, size = table(shard.weights, block)[0, TOTAL_WEIGHT], _size(rows, m)
        for j in range(-1 if offset >= 0 else 0, count):
            column = first_covariate + j if j >= 0 else offset
            mean = _remove_mean(rows, m, column, size) if has_effect else splat(0.0)
            if j >= 0:
                products[count, j] += weight * size * mean * mean
            for i in range(j + 1):
                products[j, i] += weight * _product(rows, m, column, first_covariate + i)
                products[i, j] = products[j, i]


@kernel
def detrend(shard: Shard, first_slope: int, slopes: int, first_covariate: int, product_array: np.ndarray) -> None:
    """Make the slopes' columns orthonormal within strata, and project them out of all the later columns."""
    products, count = table(product_array, 0), product_array.shape[1]
    for block in range(shard.starts.size - 1):
        rows, m = table(shard.rows, shard.starts[block]), shard.starts[block + 1] - shard.starts[block]
        size = _size(rows, m)
        for slope in range(first_slope, first_slope + slopes):
            _remove_mean(rows, m, slope, size)
        before = _product(rows, m, first_slope + slopes - 1, first_slope + slopes - 1)
        for slope in range(first_slope, first_slope + slopes):
            square = _product(rows, m, slope, slope)
            is_left = square > (1e-20 * before if slope > first_slope else splat(0.0))
            scale = where(is_left, sqrt(size / square), 0.0)
            for t in range(m):
                rows[t, slope] *= scale
            for column in range(slope + 1, first_covariate + count):
                coefficient = _product(rows, m, slope, column) / size
                for t in range(m):
                    rows[t, column] -= coefficient * rows[t, slope]
                if column >= first_covariate:
                    products[count, column - first_covariate] += size * coefficient * coefficient
