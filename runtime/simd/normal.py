"""The standard normal distribution function and the derivatives of its logarithm, on ``Lanes``.

All come from one rational function of z = |u|, the excess of the hazard over z, which keeps them accurate in both
tails. ``tools/fit_normal_tail.py`` prints its coefficients; its relative error is 3e-17.
"""

import math

from .elementary import exp, log
from .jit import inline
from .lanes import Lanes, minimum, polynomial, where

_NUMERATOR = (
    0.7978845608028654,
    1.146950825266628,
    0.8324545942464344,
    0.3936986347860025,
    0.1329513911221295,
    0.03331450824369025,
    0.006260837433740575,
    0.0008723354088993718,
    8.662415210727453e-05,
    5.58559539024809e-06,
    1.8072140966831397e-07,
)
_DENOMINATOR = (
    1.0,
    1.892919260624984,
    1.768798756513634,
    1.064355088000173,
    0.4553282614749794,
    0.1449609105169012,
    0.03502566550806478,
    0.006433001409220318,
    0.0008835065996823185,
    8.69855949265999e-05,
    5.58559539024811e-06,
    1.8072140966831397e-07,
)
_PEAK = 1.0 / math.sqrt(2.0 * math.pi)


@inline
def _parts(u: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """At z = |u|: the hazard less z, the hazard, the density and the upper tail."""
    z = abs(u)
    capped = minimum(z, 1e25)  # keeps z**11 finite
    excess = polynomial(capped, _NUMERATOR) / polynomial(capped, _DENOMINATOR)
    hazard, density = z + excess, _PEAK * exp(-0.5 * z * z)
    return excess, hazard, density, density * (1.0 / hazard)


@inline
def ndtr(u: Lanes) -> Lanes:
    """The distribution function."""
    tail = _parts(u)[3]
    return where(u < 0.0, tail, 1.0 - tail)


@inline
def log_ndtr(u: Lanes) -> Lanes:
    _, hazard, _, tail = _parts(u)
    rounded = 1.0 - tail
    lost = (1.0 - rounded) - tail
    return log(where(u < 0.0, _PEAK * (1.0 / hazard), rounded)) + where(u < 0.0, -0.5 * u * u, lost)


@inline
def mills(u: Lanes) -> Lanes:
    """The inverse Mills ratio, density over distribution function: the derivative of ``log_ndtr``."""
    _, hazard, density, tail = _parts(u)
    return where(u < 0.0, hazard, density / (1.0 - tail))


@inline
def mills_excess(u: Lanes) -> Lanes:
    """u + mills(u), without the cancellation at large negative u."""
    excess, _, density, tail = _parts(u)
    return where(u < 0.0, excess, u + density / (1.0 - tail))
