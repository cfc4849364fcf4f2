"""Every vector primitive against mpmath."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from stratalik.runtime.kernels import count_node, splat, table
from stratalik.runtime.simd import elementary, gamma, normal, special
from stratalik.runtime.simd.lanes import LANES
from stratalik.runtime.simd.tables import allocate

RNG = np.random.default_rng(0)
SMALL = 10.0 ** RNG.uniform(-300, 0, 40)
POSITIVE = np.r_[10.0 ** RNG.uniform(-12, 15, 120), RNG.uniform(0, 30, 120)]


def between(low, high):
    return np.r_[RNG.uniform(low, high, 150), RNG.uniform(-3, 3, 150), SMALL, -SMALL, 0.0]


@cache
def vectorised(function, arity=1):
    """A function on arrays. With an arity of 3 it takes an order first."""
    if arity == 1:
        call = njit(lambda n, a, b: function(a))
    elif arity == 2:
        call = njit(lambda n, a, b: function(a, b))
    else:
        call = function

    @njit
    def loop(order, array):
        values = table(array, 0)
        for t in range(array.shape[0]):
            values[t, 0] = call(order, values[t, 0], values[t, 1])

    def apply(a, b=0.0, order=0):
        a, b = np.broadcast_arrays(np.atleast_1d(a), b)
        array = allocate(-(-a.size // LANES), 2)
        array[:, 0].flat[: a.size], array[:, 1].flat[: a.size] = a, b
        loop(order, array)
        return array[:, 0].ravel()[: a.size]

    return apply


def exact(function, *arrays):
    with mp.workdps(80):
        return np.array([float(function(*map(mp.mpf, values))) for values in zip(*arrays, strict=True)])


def mills(u):
    return mp.npdf(u) / mp.ncdf(u)


def log_cloglog(u):
    return mp.log(-mp.expm1(-mp.exp(u))) if u < 0 else mp.log1p(-mp.exp(-mp.exp(u)))


# A tolerance above a few units of rounding is the function's own condition number: u**2 for a normal tail.
CASES = {
    elementary.exp: (mp.exp, between(-708, 700), 4e-16),
    elementary.expm1: (mp.expm1, between(-700, 700), 6e-16),
    elementary.log: (mp.log, np.r_[POSITIVE, SMALL, 1 / SMALL, 5e-324, 1.7e308, 1 + RNG.normal(0, 1e-6, 20)], 5e-16),
    elementary.log1p: (mp.log1p, np.r_[POSITIVE, SMALL, -SMALL, RNG.uniform(-1, 0, 50)], 6e-16),
    elementary.log1pexp: (lambda u: mp.log1p(mp.exp(u)), between(-700, 900), 8e-16),
    elementary.expit: (lambda u: 1 / (1 + mp.exp(-u)), between(-700, 900), 8e-16),
    elementary.log_cloglog: (log_cloglog, between(-900, 6), 1e-13),
    elementary.cloglog_slope: (lambda u: mp.exp(u) / mp.expm1(mp.exp(u)), between(-900, 6), 1e-13),
    special.asinh: (mp.asinh, np.r_[between(-1e6, 1e6), 1e120], 6e-16),
    special.cauchy_cdf: (lambda u: mp.atan2(1, -u) / mp.pi, np.r_[between(-300, 300), -1e40], 2e-15),
    special.log_log1pexp: (lambda u: mp.log(mp.log1p(mp.exp(u))), np.r_[-900, -38, -36, -5, 3, 900.0], 2e-15),
    normal.ndtr: (mp.ncdf, between(-37, 40), 2e-13),
    normal.log_ndtr: (lambda u: mp.log(mp.ncdf(u)) if u < 0 else mp.log1p(-mp.ncdf(-u)), between(-300, 37), 2e-13),
    normal.mills: (mills, np.r_[between(-300, 37), -1e9], 2e-13),
    normal.mills_excess: (lambda u: u + mills(u), np.r_[between(-300, 300), -1e9], 2e-15),
}


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_matches_mpmath(function):
    reference, points, tolerance = CASES[function]
    assert_allclose(vectorised(function)(points), exact(reference, points), rtol=tolerance, atol=0)


@pytest.mark.parametrize("order", range(6))
def test_incomplete_gamma(order):
    """The logs of both tails, four derivatives in the shape, and the slope in log x."""
    shapes = np.array([0.03, 0.03, 0.03, 0.7, 0.7, 1.0, 2.5, 2.5, 40.0, 40.0, 40.0, 900.0])
    logs = np.log([1e-9, 0.8, 1.2, 1e-3, 60.0, 1.9, 3.4, 3.6, 2.0, 39.0, 300.0, 950.0])
    for side, tail in enumerate((_lower_tail, _upper_tail)):

        def reference(a, u, side=side):
            def curve(a, u):
                return mp.log(mp.gammainc(a, *((mp.exp(u), mp.inf) if side else (0, mp.exp(u))), regularized=True))

            return mp.diff(curve, (a, u), (order, 0) if order < 5 else (0, 1), h=mp.mpf(10) ** -12)

        assert_allclose(vectorised(tail, 3)(shapes, logs, order), exact(reference, shapes, logs), rtol=1e-8, atol=1e-14)


@njit
def _lower_tail(order, a, u):
    return special.log_lower_gamma(a, u)[order]


@njit
def _upper_tail(order, a, u):
    return special.log_upper_gamma(a, u)[order]


def test_loggamma():
    # Its zeros at 1 and 2 allow only an absolute error there.
    assert_allclose(vectorised(gamma.loggamma)(POSITIVE), exact(mp.loggamma, POSITIVE), rtol=1e-15, atol=6e-15)


@pytest.mark.parametrize("order", range(gamma.HIGHEST_ORDER + 1))
def test_polygamma(order):
    actual = vectorised(_polygamma, 3)(POSITIVE, order=order)
    expected = exact(lambda x: mp.polygamma(order, x), POSITIVE)
    assert_allclose(actual, expected, rtol=2e-14, atol=1e-15 if order == 0 else 0)


@njit
def _polygamma(order, x, _):
    return gamma.polygamma(order, x)


@pytest.mark.parametrize("order", [-1, 0, 1, 2, 3])
def test_differences_keep_their_digits_at_huge_arguments(order):
    counts = np.floor(10.0 ** RNG.uniform(0, 4, POSITIVE.size))
    if order < 0:
        actual, function = vectorised(gamma.loggamma_step, 2)(POSITIVE, counts), mp.loggamma
    else:
        actual = vectorised(gamma.polygamma_step, 3)(POSITIVE, counts, order)
        function = lambda x: mp.polygamma(order, x)  # noqa: E731
    expected = exact(lambda a, b: function(a + b) - function(a), POSITIVE, counts)
    assert_allclose(actual, expected, rtol=1e-13, atol=1e-14 if order < 0 else 0)


def test_special_values():
    inf, nan = np.inf, np.nan
    assert_allclose(vectorised(elementary.exp)([-inf, -800, 800, inf, nan]), [0, 0, np.exp(700), np.exp(700), nan])
    assert_array_equal(vectorised(elementary.log)([-1, 0, 1, inf, nan]), [nan, -inf, 0, inf, nan])
    assert_array_equal(vectorised(elementary.log1p)([-2, -1, inf, nan]), [nan, -inf, inf, nan])
    assert_array_equal(vectorised(normal.ndtr)([-inf, inf, nan]), [0, 1, nan])
    assert_array_equal(vectorised(elementary.log_cloglog)([-inf, 1e5, nan]), [-inf, 0, nan])


@settings(derandomize=True, deadline=None)
@given(st.floats(-700, 700))
def test_identities(u):
    for cdf in map(vectorised, (elementary.expit, normal.ndtr)):
        assert cdf([u, -u]).sum() == pytest.approx(1.0, abs=5e-16)
    assert vectorised(elementary.log)(vectorised(elementary.exp)(u))[0] == pytest.approx(u, rel=4e-16, abs=3e-16)


@njit
def _count_nodes(low, high, array):
    nodes = table(array, 0)
    for node in range(array.shape[0]):
        nodes[node, 0], nodes[node, 1] = count_node(node, splat(low), splat(high))


@pytest.mark.parametrize(("size", "mean"), [(0.3, 2), (1, 40), (1e3, 50), (1e3, 400), (0.5, 1e6), (1e9, 1e6)])
def test_count_nodes_sum_a_negative_binomial(size, mean):
    from scipy import stats

    law, array = stats.nbinom(size, size / (size + mean)), allocate(400, 2)
    _count_nodes(law.ppf(1e-16), law.isf(1e-15), array)
    y, weight = array[array[:, 1, 0] > 0, :, 0].T
    p = mp.mpf(size) / (size + mean)
    mass = weight * exact(lambda k: mp.binomial(k + size - 1, k) * p**size * (1 - p) ** k, y)
    assert_allclose([mass.sum(), mass @ y], [1, mean], rtol=1e-8)
