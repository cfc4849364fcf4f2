"""An effect that is orthogonal to the common parameters, from the equations of Cox and Reid (1987).

Let w and v be a row's expected information in the predictor, and between it and a parameter. For every choice of
covariates, xi = sum of F(eta, parameters) over the rows is orthogonal exactly if F has slopes mu w in the predictor and
mu v in each parameter, for some factor mu of the parameters alone. Those slopes have an F where the logarithm of mu
has the slope (dv/deta - dw/dparameter) / w, so that must be free of the row.
"""

from dataclasses import dataclass

import sympy as sp

from .expectation import Expectations
from .functions import Expectation, plain
from .structure import Structure, free_of_the_row


@dataclass(frozen=True)
class Orthogonal:
    kind: str  # location, index, mixed or solved
    slopes: tuple[sp.Expr, ...]  # of F in each channel. The total of the first is the weight on the effect.

    @property
    def weight(self) -> sp.Expr:
        return self.slopes[0]


def orthogonal_effect(expectations: Expectations, structure: Structure) -> Orthogonal | None:
    """None if the equations have no solution for several parameters, or have one that is not in closed form."""
    density = expectations.density
    if not density.is_single_index or (density.lag and structure.invariant_weight is None):
        return None
    w, *crosses = information = expectations.information
    if (weight := structure.invariant_weight) is not None:
        return Orthogonal("location", (weight, *(weight * v / w for v in crosses)))
    if not crosses:
        return Orthogonal("index", information)
    family = expectations.family
    canonical = structure.canonical_slope if family is None else free_of_the_row(density, family.slope)
    if canonical is not None:  # F is then the mean of the sufficient statistic
        return Orthogonal("mixed", tuple(density.probes.sign(canonical) * entry / canonical for entry in information))
    if sp.Tuple(*information).has(Expectation):
        return None
    log_factor = sp.S.Zero
    for channel, v in zip(density.channels[1:], crosses, strict=True):
        rate = free_of_the_row(density, (v.diff(density.eta) - w.diff(channel.symbol)) / w)
        if rate is None:
            return None
        log_factor += sp.integrate(sp.simplify(rate - log_factor.diff(channel.symbol)), channel.symbol, risch=False)
    if log_factor.has(sp.Integral, sp.Piecewise, sp.I, *density.row_constants):
        return None
    factor = density.stabiliser.expression(sp.exp(plain(log_factor)))
    return Orthogonal("solved", tuple(sp.powsimp(factor * entry) for entry in information))
