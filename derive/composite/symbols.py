"""The symbols and functions that only models of dependent data use."""

from typing import Any, Self

import sympy as sp

from ..roles import Parameter, Role
from ..symbolic.functions import ndtr


class Distance(Role):
    """The Euclidean distance between two sites, or the lag between two times."""

    def __new__(cls, name: str, support: Any = "positive") -> Self:
        return super().__new__(cls, name, support)


class Separation(Role):
    """The distance between two sites along one axis. It stands inside ``OverAxes``."""

    def __new__(cls, name: str, support: Any = "positive") -> Self:
        return super().__new__(cls, name, support)


class AxisParameter(Parameter):
    """A parameter with one value for each coordinate of the data. It stands inside ``OverAxes``."""


class OverAxes(sp.Function):
    """The sum of a term over the coordinates of the data, however many they are."""

    nargs = 1


class Neighbours(sp.Function):
    """In a ``Conditional``, the sum over a site's neighbours of the response, of the predictor, or of 1."""

    nargs = 1


class bivariate_normal_cdf(sp.Function):
    """``bivariate_normal_cdf(a, b, r)`` is P(U < a, V < b) for standard normal U and V with correlation r."""

    nargs = 3
    is_positive = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        a, b, r = self.args
        spread = sp.sqrt(1 - r**2)
        if argindex == 3:
            return _normal_density(a) * _normal_density((b - r * a) / spread) / spread
        own, other = (a, b) if argindex == 1 else (b, a)
        return _normal_density(own) * ndtr((other - r * own) / spread)


def _normal_density(u: sp.Expr) -> sp.Expr:
    return sp.exp(-(u**2) / 2) / sp.sqrt(2 * sp.pi)
