"""Exponentials and logarithms on ``Lanes``, and their stable compositions.

Functions of ``u`` and ``-u`` go through ``abs(u)``, so LLVM computes their common part once.
"""

import math

from .jit import inline
from .lanes import Lanes, exponent, maximum, minimum, polynomial, power_of_two, where

INF, NAN = math.inf, math.nan

_LOG2 = math.log(2.0)
_LOG2_HIGH = float.fromhex("0x1.62e42fee00000p-1")  # 32 bits, so its product with any exponent is exact
_LOG2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
_ROUND = 1.5 * 2.0**52  # adding this leaves no bits for a fraction
_SQRT2 = math.sqrt(2.0)
_EXPM1 = tuple(1.0 / math.factorial(k + 2) for k in range(12))  # first term left out: 4e-18 at |r| = log(2) / 2
_ATANH = tuple(2.0 / (2 * k + 3) for k in range(9))  # first term left out: 2e-17 at |s| = 3 - 2 sqrt(2)


@inline
def _reduced_expm1(x: Lanes) -> tuple[Lanes, Lanes]:
    """(2**k, e) with exp(x) = 2**k (1 + e)."""
    x = minimum(maximum(x, -709.0), 700.0)  # at the lower end 2**k becomes zero
    k = (x * (1.0 / _LOG2) + _ROUND) - _ROUND
    r = (x - k * _LOG2_HIGH) - k * _LOG2_LOW
    return power_of_two(k), r + r * r * polynomial(r, _EXPM1)


@inline
def exp(x: Lanes) -> Lanes:
    """exp(x), but zero below -708.7 and constant above 700: staying finite, it gives zero when multiplied by zero."""
    scale, excess = _reduced_expm1(x)
    return scale * (1.0 + excess)


@inline
def expm1(x: Lanes) -> Lanes:
    scale, excess = _reduced_expm1(x)
    return where(x < 40.0, scale * excess + (scale - 1.0), scale * (1.0 + excess))


@inline
def _log_ratio(s: Lanes) -> Lanes:
    """log((1 + s) / (1 - s)) for |s| <= 3 - 2 sqrt(2)."""
    square = s * s
    return 2.0 * s + s * square * polynomial(square, _ATANH)


@inline
def log(x: Lanes) -> Lanes:
    # Both ends of the range are moved inwards, so that 2**-k below is a normal number.
    shift = where(x < 1.0, 64.0, -64.0)
    scaled = x * where(x < 1.0, 2.0**64, 2.0**-64)
    k = exponent(scaled * _SQRT2)
    mantissa = scaled * power_of_two(-k)
    value = (k - shift) * _LOG2 + _log_ratio((mantissa - 1.0) / (mantissa + 1.0))
    return where(x > 0.0, where(x < INF, value, INF), where(x == 0.0, -INF, NAN))


@inline
def log1p(x: Lanes) -> Lanes:
    rounded = 1.0 + x
    lost = (x - (rounded - 1.0)) / rounded
    return log(rounded) + where(abs(lost) < 1.0, lost, 0.0)


@inline
def log1pexp(u: Lanes) -> Lanes:
    """log(1 + exp(u))."""
    small = exp(-abs(u))
    halve = small > _SQRT2 - 1.0
    s = where(halve, small - 1.0, small) / (small + where(halve, 3.0, 2.0))
    return maximum(u, 0.0) + (where(halve, _LOG2, 0.0) + _log_ratio(s))


@inline
def expit(u: Lanes) -> Lanes:
    """1 / (1 + exp(-u))."""
    small = exp(-abs(u))
    return where(u < 0.0, small, 1.0) * (1.0 / (1.0 + small))


@inline
def capped_exp(u: Lanes) -> Lanes:
    """exp(u) where exp(-exp(u)) is not yet zero, and finite beyond, so that their products are never NaN."""
    return minimum(exp(u), 1000.0)


@inline
def log_cloglog(u: Lanes) -> Lanes:
    """log(1 - exp(-exp(u)))."""
    rate = capped_exp(u)
    value = where(rate < _LOG2, log(-expm1(-rate)), log1p(-exp(-rate)))
    return where(u < -40.0, u, value)  # the next term, exp(u) / 2, is below rounding


@inline
def cloglog_slope(u: Lanes) -> Lanes:
    """The derivative of ``log_cloglog``."""
    rate = capped_exp(u)
    return where(u < -40.0, 1.0, -rate * exp(-rate) / expm1(-rate))


@inline
def guarded_inverse(x: Lanes) -> Lanes:
    """1 / x, or zero once x underflows. It inverts informations, whose numerators vanish with them."""
    return where(abs(x) < 1e-140, 0.0, 1.0 / x)  # the square of the result must stay finite


@inline
def unless_impossible(probability: Lanes, term: Lanes) -> Lanes:
    return where(probability == 0.0, 0.0, term)
