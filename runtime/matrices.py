"""Small matrices whose rows may be in very different units."""

import numpy as np


def _units(matrix: np.ndarray) -> np.ndarray:
    size = np.sqrt(np.maximum(np.abs(np.diag(matrix)), 1e-150))
    return np.outer(size, size)


def inverse(matrix: np.ndarray) -> np.ndarray:
    units = _units(matrix)
    return np.linalg.pinv(matrix / units, 1e-15) / units


def is_positive_definite(matrix: np.ndarray) -> bool:
    return bool(np.linalg.eigvalsh((matrix + matrix.T) / _units(matrix))[0] > 0)
