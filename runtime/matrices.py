"""Small matrices whose rows may be in very different units."""

import numpy as np

from .remote import add, mapped


def _units(matrix: np.ndarray) -> np.ndarray:
    size = np.sqrt(np.maximum(np.abs(np.diag(matrix)), 1e-150))
    return np.outer(size, size)


def inverse(matrix: np.ndarray) -> np.ndarray:
    units = _units(matrix)
    return np.linalg.pinv(matrix / units, 1e-15) / units


def is_positive_definite(matrix: np.ndarray) -> bool:
    return bool(np.linalg.eigvalsh((matrix + matrix.T) / _units(matrix))[0] > 0)


def summed(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The rows of ``values``, added up within each group if there are groups."""
    return values if groups is None else np.stack([np.bincount(groups, column) for column in values.T], axis=1)


@mapped(add)
def outer_sum(values: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """The variance of a total whose rows, or groups of rows, are independent and have mean zero."""
    values = summed(values, groups)
    return values.T @ values


def sandwich(bread: np.ndarray, meat: np.ndarray) -> np.ndarray:
    """The covariance of the root of an equation with slope ``bread`` and variance ``meat``."""
    half = inverse(bread)
    matrix = half @ meat @ half.T
    return (matrix + matrix.T) / 2
