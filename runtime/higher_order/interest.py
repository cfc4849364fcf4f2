"""The scalar that inference is about: one parameter, or a function of several."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..inference.restrictions import Quantities, expressions
from ..parameters import Parameters
from ..wording import listed

Target = str | Callable[[pd.Series], float]

_STEP = 0.01  # standard errors. The differences are of fourth order, so they err by about 1e-9.


@dataclass(frozen=True)
class Coordinate:
    """A parameter, on its working scale."""

    parameters: Parameters
    j: int

    @property
    def name(self) -> str:
        return self.parameters.names[self.j]

    @property
    def reach(self) -> float:
        """The distance from the estimate that stands for the end of the range."""
        return 18.0 if self.parameters.bounded[self.j] else math.inf

    def working(self, value: Any) -> float:
        return self.parameters.working_value(self.j, value)

    def declared(self, value: float) -> float:
        return float(self.parameters.supports[self.j].declared(value))

    def __call__(self, psi: np.ndarray) -> float:
        return float(psi[self.j])

    def derivatives(self, psi: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        gradient = np.zeros(psi.size)
        gradient[self.j] = 1.0
        return gradient, 0.0


class Function:
    """An expression, or a function of ``params``. It is differenced along uncorrelated directions."""

    reach = math.inf

    def __init__(self, quantity: Quantities, psi: np.ndarray, matrix: np.ndarray) -> None:
        self.quantity, (self.name,) = quantity, quantity.labels
        quantity.linearised(psi, np.sqrt(np.diag(matrix)))  # this refuses one that is constant or not finite
        steps = np.diag(_STEP * np.sqrt(np.diag(matrix)))
        beside = psi + np.cos(np.arange(psi.size)) @ steps  # in case a factor is exactly zero at the estimate
        self.used = np.flatnonzero([self(beside + step) != self(beside) for step in steps])
        factor = _STEP * np.linalg.cholesky(matrix[np.ix_(self.used, self.used)])
        self.steps, self.undo = factor.T @ np.eye(psi.size)[self.used], np.zeros((psi.size, self.used.size))
        self.undo[self.used] = np.linalg.inv(factor).T
        gradient, hessian = self.derivatives(psi)
        variance, bend = gradient @ matrix @ gradient, np.trace(hessian @ matrix @ hessian @ matrix)
        if not variance > 1e-12 * bend:
            raise OptionError(f"{self.name!r} has no slope at the estimates, so it has no standard error.")

    def working(self, value: Any) -> float:
        if not (isinstance(value, int | float | np.number) and math.isfinite(value)):
            raise OptionError(f"The value to test must be a finite number, not {value!r}.")
        return float(value)

    def declared(self, value: float) -> float:
        return float(value)

    def __call__(self, psi: np.ndarray) -> float:
        return float(self.quantity(psi)[0])

    def derivatives(self, psi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre, size = self(psi), self.used.size

        def along(step: np.ndarray) -> tuple[float, float]:
            far_back, back, on, far_on = (self(psi + times * step) - centre for times in (-2, -1, 1, 2))
            return (8 * (on - back) - (far_on - far_back)) / 12, (16 * (on + back) - (far_on + far_back)) / 12

        slopes, bends = np.reshape([along(step) for step in self.steps], (size, 2)).T
        hessian = np.diag(bends)
        for a, b in combinations(range(size), 2):
            hessian[a, b] = hessian[b, a] = (along(self.steps[a] + self.steps[b])[1] - bends[a] - bends[b]) / 2
        return self.undo @ slopes, self.undo @ hessian @ self.undo.T


Interest = Coordinate | Function


def interest_in(target: Target, parameters: Parameters, psi: np.ndarray, covariance: np.ndarray) -> Interest:
    if isinstance(target, str) and target in parameters.names:
        return Coordinate(parameters, parameters.position(target))
    quantity = expressions([target], parameters)
    if len(quantity.labels) > 1:
        raise OptionError(f"Give one parameter or expression at a time, not {listed(quantity.labels)}.")
    return Function(quantity, psi, covariance)
