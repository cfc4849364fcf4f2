"""The density of a ``sympy.stats`` random variable, in a ``Response`` of its name."""

from typing import Any

import sympy as sp

from ..runtime.errors import DeclarationError
from .roles import Response, SupportLike


def density_of(variable: Any) -> sp.Expr:
    from sympy import stats  # it takes a second to import

    law = stats.density(variable)
    if not isinstance(law, stats.crv.SingleContinuousDistribution | stats.drv.SingleDiscreteDistribution):
        raise DeclarationError(
            f"{variable} is not a continuous variable or a count with no upper limit, so write out its density."
        )
    return law.pdf(Response(variable.name, _support(variable.name, law.set)))


def _support(name: str, values: sp.Set) -> SupportLike:
    if values in (sp.S.Naturals0, sp.S.Reals):
        return "real" if values == sp.S.Reals else "count"
    if isinstance(values, sp.Interval) and not values.free_symbols:
        return values.inf, values.sup
    raise DeclarationError(
        f"{name} takes the values {values}. A response needs a fixed interval, or the whole numbers from 0 up."
    )
