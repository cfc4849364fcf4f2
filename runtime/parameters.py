"""The common parameters of a fit, and the two scales they live on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .errors import OptionError
from .support import REAL, Support
from .wording import listed, suggestion


@dataclass(frozen=True)
class Parameters:
    """Coefficients, then declared parameters. Users see the declared scale; kernels use one without bounds."""

    names: tuple[str, ...]
    supports: tuple[Support, ...]
    coefficients: int
    further: int = 0  # how many of the last coefficients are those of further predictors

    @classmethod
    def of(cls, covariates: list[str], declared: Mapping[str, Support], further: int = 0) -> "Parameters":
        supports = (REAL,) * len(covariates) + tuple(declared.values())
        return cls((*covariates, *declared), supports, len(covariates), further)

    @property
    def leading(self) -> int:
        """How many coefficients the main predictor has."""
        return self.coefficients - self.further

    @property
    def is_further(self) -> np.ndarray:
        return np.isin(np.arange(len(self.names)), range(self.leading, self.coefficients))

    @property
    def bounded(self) -> np.ndarray:
        return np.array([support != REAL for support in self.supports], bool)

    def among(self, size: int) -> np.ndarray:
        """Where they lie in a longer vector, which has other entries after the coefficients."""
        return np.r_[: self.coefficients, size - len(self.names) + self.coefficients : size]

    def extended(self, psi: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """Such a vector."""
        return np.insert(psi, self.coefficients, extra)

    def admissible(self, psi: np.ndarray, held: int) -> np.ndarray:
        """A point near ``psi``, and equal to it in one entry, that keeps any order among the parameters."""
        return psi

    def position(self, name: str) -> int:
        if name not in self.names:
            raise OptionError(f"The fit has no parameter {name!r}. {suggestion(name, self.names, 'parameters')}")
        return self.names.index(name)

    def declared(self, psi: np.ndarray) -> np.ndarray:
        return np.array([support.declared(value) for support, value in zip(self.supports, psi, strict=True)])

    def describe(self, psi: np.ndarray) -> str:
        """A point, for a message."""
        return ", ".join(f"{name} = {value:.4g}" for name, value in zip(self.names, self.declared(psi), strict=True))

    def slopes(self, psi: np.ndarray) -> np.ndarray:
        return np.array([s.slope(s.declared(value)) for s, value in zip(self.supports, psi, strict=True)])

    def working_value(self, j: int, value: Any) -> float:
        support = self.supports[j]
        if not (isinstance(value, int | float | np.number) and support.contains(np.asarray(value, float), {})):
            raise OptionError(f"{self.names[j]!r} must be {support.describe()}, not {value!r}.")
        return support.working(float(value))

    def working(self, values: Any, argument: str) -> np.ndarray:
        """A point given by name, or in order, on the declared scale."""
        if isinstance(values, Mapping | pd.Series):
            given = dict(values)
            for name in given:
                self.position(name)
            if lacking := [name for name in self.names if name not in given]:
                raise OptionError(f"{argument} has no value for {listed(lacking)}.")
            values = [given[name] for name in self.names]
        values = np.atleast_1d(np.asarray(values, object))
        if values.shape != (len(self.names),):
            raise OptionError(f"{argument} needs one value for each of {listed(self.names)}.")
        return np.array([self.working_value(j, value) for j, value in enumerate(values)])
