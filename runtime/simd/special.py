"""Inverse trigonometric functions and the incomplete gamma function, on ``Lanes``."""

import math

import numpy as np

from .elementary import exp, expit, log, log1p, log1pexp
from .gamma import loggamma, polygamma
from .jit import inline, subroutine
from .lanes import Lanes, any_lane, minimum, polynomial, splat, sqrt, where

_ATAN = tuple((-1.0) ** k / (2 * k + 1) for k in range(12))  # first term left out: 1e-18 at tan(pi / 16)

# The trapezoid rule in v for an integral over s > 0, with s = exp(v - exp(-v)).
_V = np.arange(-29, 120) / 8
_DISTANCES = np.exp(_V - np.exp(-_V))
_WEIGHTS = _DISTANCES * (1.0 + np.exp(-_V)) / 8


@inline
def choose(gap: Lanes, above: Lanes, otherwise: Lanes) -> Lanes:
    return where(gap > 0.0, above, otherwise)


@inline
def asinh(x: Lanes) -> Lanes:
    size = minimum(abs(x), 1e150)
    value = log1p(size + size * size / (1.0 + sqrt(1.0 + size * size)))
    return where(x < 0.0, -value, value)


@inline
def cauchy_cdf(u: Lanes) -> Lanes:
    """1/2 + atan(u) / pi."""
    is_far = abs(u) > 1.0
    x = where(is_far, 1.0 / abs(u), abs(u))
    for _ in range(2):  # each halves the angle
        x = x / (1.0 + sqrt(1.0 + x * x))
    angle = x * polynomial(x * x, _ATAN) * (4.0 / math.pi)
    tail = where(is_far, angle, 0.5 - angle)
    return where(u < 0.0, tail, 1.0 - tail)


@inline
def log_log1pexp(u: Lanes) -> Lanes:
    return where(u < -37.0, u, log(log1pexp(u)))


@inline
def log_log1pexp_slope(u: Lanes) -> Lanes:
    return where(u < -37.0, 1.0, expit(u) / log1pexp(u))


@subroutine
def _log_gamma_tail(side: float, a: Lanes, u: Lanes) -> tuple[Lanes, ...]:
    """The log of the chance that a gamma variable of shape a is on one side of exp(u), and four derivatives in a.

    Then come its slope in u, and the slope of the log of that. The tail that leads away from the mode is
    integrated in the variable's log, and the other is its complement.
    """
    x = exp(u)
    heading = where(x > a + 1.0, 1.0, -1.0)
    scale = minimum(1.0 / (abs(a - x) + sqrt(x)), 1.0)
    mass = grown = m1 = m2 = m3 = m4 = splat(0.0)
    start = u - polygamma(0, a)
    for node in range(_DISTANCES.size):
        s = heading * scale * _DISTANCES[node]
        growth = where(abs(s) < 1e-4, s * (1.0 + s * (0.5 + s / 6.0)), exp(s) - 1.0)
        term, t = _WEIGHTS[node] * exp(a * s - x * growth), start + s
        mass, m1, m2, m3, m4 = (
            mass + term,
            m1 + term * t,
            m2 + term * t * t,
            m3 + term * t * t * t,
            m4 + term * t * t * t * t,
        )
        grown += term * growth
        if not any_lane(term > 1e-20 * mass):
            break
    height = a * u - x - loggamma(a) + log(scale * mass)
    is_direct, chance = heading == side, exp(height)
    share = where(is_direct, 1.0, -chance / (1.0 - chance))
    rate = -heading * share / (scale * mass)
    k2, k3, k4 = polygamma(1, a), polygamma(2, a), polygamma(3, a)
    m1, m2, m3, m4 = m1 / mass, m2 / mass, m3 / mass, m4 / mass
    r1, r2, r3 = share * m1, share * (m2 - k2), share * (m3 - 3.0 * k2 * m1 - k3)  # derivatives over the chance
    r4 = share * (m4 - 6.0 * k2 * m2 - 4.0 * k3 * m1 + 3.0 * k2 * k2 - k4)
    return (
        where(is_direct, height, log1p(-chance)),
        r1,
        r2 - r1 * r1,
        r3 - r1 * (3.0 * r2 - 2.0 * r1 * r1),
        r4 - 3.0 * r2 * r2 - r1 * (4.0 * r3 - r1 * (12.0 * r2 - 6.0 * r1 * r1)),
        rate,
        where(is_direct, x * grown / mass, a - x - rate),
    )


@inline
def log_lower_gamma(a: Lanes, u: Lanes) -> tuple[Lanes, ...]:
    return _log_gamma_tail(-1.0, a, u)


@inline
def log_upper_gamma(a: Lanes, u: Lanes) -> tuple[Lanes, ...]:
    return _log_gamma_tail(1.0, a, u)


@inline
def lower_gamma(a: Lanes, u: Lanes) -> Lanes:
    return exp(log_lower_gamma(a, u)[0])


@inline
def upper_gamma(a: Lanes, u: Lanes) -> Lanes:
    return exp(log_upper_gamma(a, u)[0])
