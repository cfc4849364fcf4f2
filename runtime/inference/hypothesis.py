"""The result of testing one parameter."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from ..errors import OptionError


def two_sided(z: float) -> float:
    """The p-value of a standard normal statistic."""
    return math.erfc(abs(z) / math.sqrt(2.0))


def critical_value(alpha: float) -> float:
    if not (isinstance(alpha, float) and 0.0 < alpha < 1.0):
        raise OptionError(f"alpha must be strictly between 0 and 1, as 0.05 is for a 95% interval, not {alpha!r}.")
    return -NormalDist().inv_cdf(alpha / 2)


@dataclass(frozen=True)
class ParameterTest:
    """Statistics for the hypothesis that a parameter equals ``value``, signed as estimate - value.

    Each is standard normal under the hypothesis, and the p-values are two-sided.
    """

    name: str
    value: float
    estimate: float
    wald: float
    r: float  # the signed root of the likelihood-ratio statistic

    @property
    def wald_pvalue(self) -> float:
        return two_sided(self.wald)

    @property
    def r_pvalue(self) -> float:
        return two_sided(self.r)

    def __repr__(self) -> str:
        return (
            f"Test of {self.name} = {self.value:g} (estimate {self.estimate:.4g})\n"
            f"  Wald              z = {self.wald:8.4f}   p = {self.wald_pvalue:.4g}\n"
            f"  likelihood ratio  r = {self.r:8.4f}   p = {self.r_pvalue:.4g}"
        )
