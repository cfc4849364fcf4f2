"""The log-gamma function, its derivatives and their differences, on ``Lanes`` of positive numbers.

Each is its asymptotic series at x + 10, brought back by the recurrence. The leading term is kept apart from the
small remainder, so that a difference such as loggamma(a + b) - loggamma(a) keeps its digits when a is huge.
"""

import math

import numpy as np

from .elementary import log, log1p
from .jit import inline, subroutine
from .lanes import Lanes, polynomial, splat

HIGHEST_ORDER = 6

_SHIFT = 10.0
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798, -174611 / 330)
_STIRLING = tuple(b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI[:8], 1))
_SERIES = np.array(
    [
        [b * math.factorial(2 * k + n - 1) / math.factorial(2 * k) for k, b in enumerate(_BERNOULLI, 1)]
        for n in range(HIGHEST_ORDER + 1)
    ]
)
_FACTORIAL = np.array([float(math.factorial(n)) for n in range(HIGHEST_ORDER + 1)])
_CONSTANT = 0.5 * math.log(2.0 * math.pi) - _SHIFT


@inline
def _power(x: Lanes, n: int) -> Lanes:
    result = splat(1.0)
    for _ in range(n):
        result *= x
    return result


@subroutine
def _loggamma_rest(x: Lanes) -> Lanes:
    inverse = 1.0 / (x + _SHIFT)
    product = x * inverse
    for k in range(1, int(_SHIFT)):
        product *= (x + k) * inverse
    return inverse * polynomial(inverse * inverse, _STIRLING) - log(product)


@inline
def _polygamma_rest(n: int, x: Lanes) -> Lanes:
    """The order-n polygamma without its leading term, and without the sign (-1)**(n + 1)."""
    inverse = 1.0 / (x + _SHIFT)
    series = splat(0.0)
    for k in range(len(_BERNOULLI) - 1, -1, -1):
        series = (series + _SERIES[n, k]) * (inverse * inverse)
    recurrence = 0.5 * _power(inverse, n + 1)
    for k in range(int(_SHIFT) - 1, -1, -1):
        recurrence += _power(1.0 / (x + k), n + 1)
    return series * _power(inverse, n) + _FACTORIAL[n] * recurrence


@inline
def loggamma(x: Lanes) -> Lanes:
    return (x - 0.5) * log(x + _SHIFT) - x + _CONSTANT + _loggamma_rest(x)


@inline
def loggamma_step(a: Lanes, b: Lanes) -> Lanes:
    """loggamma(a + b) - loggamma(a)."""
    leading = (a - 0.5) * log1p(b / (a + _SHIFT)) + b * (log(a + b + _SHIFT) - 1.0)
    return leading + (_loggamma_rest(a + b) - _loggamma_rest(a))


@inline
def polygamma(n: int, x: Lanes) -> Lanes:
    """The derivative of order n + 1 of ``loggamma``."""
    leading = -log(x + _SHIFT) if n == 0 else _FACTORIAL[n - 1] * _power(1.0 / (x + _SHIFT), n)
    return (1.0 if n % 2 else -1.0) * (leading + _polygamma_rest(n, x))


@inline
def polygamma_step(n: int, a: Lanes, b: Lanes) -> Lanes:
    """polygamma(n, a + b) - polygamma(n, a)."""
    near, far = 1.0 / (a + _SHIFT), 1.0 / (a + b + _SHIFT)
    if n == 0:
        leading = -log1p(b * near)
    else:  # far**n - near**n, with the factor far - near taken out
        cofactor = splat(0.0)
        for k in range(n):
            cofactor += _power(near, k) * _power(far, n - 1 - k)
        leading = -_FACTORIAL[n - 1] * b * near * far * cofactor
    return (1.0 if n % 2 else -1.0) * (leading + (_polygamma_rest(n, a + b) - _polygamma_rest(n, a)))
