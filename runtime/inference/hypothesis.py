"""The result of testing one parameter."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from scipy.special import stdtr, stdtrit

from ..errors import OptionError


def two_sided(z: float, df: float = math.inf) -> float:
    """The p-value of a standard normal statistic, or of a t statistic."""
    return math.erfc(abs(z) / math.sqrt(2.0)) if df == math.inf else float(2.0 * stdtr(df, -abs(z)))


def lower_tail(z: float, df: float = math.inf) -> float:
    return math.erfc(-z / math.sqrt(2.0)) / 2 if df == math.inf else float(stdtr(df, z))


def critical_value(alpha: float, df: float = math.inf) -> float:
    if not (isinstance(alpha, float) and 0.0 < alpha < 1.0):
        raise OptionError(f"alpha must be strictly between 0 and 1, as 0.05 is for a 95% interval, not {alpha!r}.")
    return -NormalDist().inv_cdf(alpha / 2) if df == math.inf else float(-stdtrit(df, alpha / 2))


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
    df: float = math.inf  # finite if the statistics are referred to a t distribution
    r_df: float = math.inf

    @property
    def wald_pvalue(self) -> float:
        """That of the Wald statistic, ``wald``."""
        return two_sided(self.wald, self.df)

    @property
    def r_pvalue(self) -> float:
        """That of ``r``, the signed root of the likelihood-ratio statistic."""
        return two_sided(self.r, self.r_df)

    def __repr__(self) -> str:
        return (
            f"Test of {self.name} = {self.value:g} (estimate {self.estimate:.4g})\n"
            f"  Wald              z = {self.wald:8.4f}   p = {self.wald_pvalue:.4g}\n"
            f"  likelihood ratio  r = {self.r:8.4f}   p = {self.r_pvalue:.4g}"
        )
