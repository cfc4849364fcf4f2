"""The distribution function of a response: the declared one, or one that its density's form gives.

Whichever it is, it is used only after a numerical check.
"""

from collections.abc import Iterator

import numpy as np
import sympy as sp

from ...runtime.errors import DeclarationError
from .density import Density, require_known_functions, unconstrain
from .functions import lower_gamma, ndtr, plain, upper_gamma
from .pivots import tail_probability
from .structure import free_of_the_row


def log_tails(density: Density) -> tuple[sp.Expr, sp.Expr]:
    """The logs of the chances that a draw is at most y, and that it is above y."""
    name, declared = density.model.name, density.written_cdf
    for cdf in _candidates(density) if declared is None else [declared]:
        tails = tuple(density.stabiliser.log_density(chance, False) for chance in (cdf, 1 - cdf))
        if _is_distribution(density, *tails):
            require_known_functions(density, sp.Tuple(*tails).atoms(sp.Function))
            return tails
    raise DeclarationError(
        f"Censoring and truncation need the distribution function of {name!r}. Declare it with cdf=."
        if declared is None
        else f"The declared cdf of {name!r} is not the distribution function of its density."
    )


def _candidates(density: Density) -> Iterator[sp.Expr]:
    y, draw, probes = density.y, density.draw, density.probes
    if density.support.integer:
        log_rate = (density.log_density + sp.loggamma(y + 1)).diff(y)
        yield from [] if log_rate.has(y) else [upper_gamma(y + 1, log_rate)]
        return
    drawn, slope = unconstrain(y, density.support), density.draw_log_density.diff(draw)
    if (bend := slope.diff(draw)) != 0 and not bend.has(draw):  # normal
        yield ndtr(sp.expand_mul(drawn + slope.subs(draw, 0) / bend) * sp.sqrt(sp.powsimp(-bend)))
    elif (
        bend != 0 and (power := free_of_the_row(density, (bend.diff(draw) / bend).xreplace({draw: drawn}))) is not None
    ):
        x = sp.powsimp(sp.factor_terms(-bend / power**2))  # a power of y, or of exp(y), has a gamma law
        shape, x = sp.simplify(slope / power + x), x.xreplace({draw: drawn})
        tails = (
            (1 - sp.exp(-x), sp.exp(-x))
            if shape == 1
            else (lower_gamma(shape, sp.log(x)), upper_gamma(shape, sp.log(x)))
        )
        yield tails[probes.sign(power) < 0]
    if (tail := tail_probability(density)) is not None:
        yield tail if probes.sign(tail.diff(y)) > 0 else 1 - tail
    elif not density.model.is_log and density.written.is_rational_function(y):
        free = sp.Dummy(real=True)
        for centre in sorted({density.eta, sp.S.Zero}, key=str):
            if not (shifted := density.written.subs(y, free + centre)).has(density.eta):
                integral = sp.integrate(shifted, free)
                yield (integral - sp.limit(integral, free, -sp.oo)).subs(free, y - centre)


def _is_distribution(density: Density, below: sp.Expr, above: sp.Expr) -> bool:
    y, probes, cdf = density.y, density.probes, sp.exp(below)
    if density.support.integer:
        step = cdf - sp.Piecewise((plain(cdf).subs(y, y - 1), y > 0), (0, True))
    else:
        step = cdf.diff(y)
        lowest = density.response_at(sp.Integer(-60) if density.support.lower > -np.inf else density.eta - 10**4)
        if any(height > -5.0 for height in probes.values(below, {y: lowest})):
            return False
    return probes.agree(step, sp.exp(density.log_density)) and probes.agree(cdf + sp.exp(above), sp.S.One)
