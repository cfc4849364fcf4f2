"""What a row tells of its law: its variance and its sufficient statistics."""

import math
from collections import defaultdict

import numpy as np
import sympy as sp

from .density import Density
from .expectation import Expectations
from .functions import Expectation
from .stabilise import exponential
from .structure import Structure


def row_functions(expectations: Expectations, structure: Structure) -> dict[str, dict[str, sp.Expr]]:
    if structure.is_limited:
        return {}
    variance, statistics = response_variance(expectations), sufficient_statistics(expectations.density)
    functions = {"variance": variance is not None and {"value": variance}, "statistics": statistics}
    return {name: outputs for name, outputs in functions.items() if outputs}


def response_variance(expectations: Expectations) -> sp.Expr | None:
    """None if it is infinite for some parameters."""
    density, family, mean = expectations.density, expectations.family, expectations.response_mean
    if mean is None:
        return None
    if density.outcomes:
        return sp.Mul(*map(exponential, density.outcomes))
    if family is not None and family.statistic_slope == 1:
        return family.mean.diff(density.eta) / family.slope
    response = density.response_at(density.draw)
    limits = (25.0 if response.has(sp.exp) else 1e7, math.inf)
    near, far = (density.probes.means(response**2, density.draw_log_density, limit) for limit in limits)
    if not np.allclose(near, far, rtol=1e-3, atol=0):
        return None
    centre = sp.S.Zero if mean.has(Expectation) else mean  # one quadrature cannot run inside another
    return density.expected((response - centre) ** 2) - (mean - centre) ** 2


def sufficient_statistics(density: Density) -> dict[str, sp.Expr]:
    """Each T, if the log-density is sum T(y) c(channels) + carrier(y) + terms free of y; otherwise nothing.

    A name says how c depends on the predictor, which decides what sums over rows are sufficient: "constant" needs the
    sum of T, "linear" its products with the covariates, and "general" its sum at each value of the covariates.
    """
    y, channels = density.y, [channel.symbol for channel in density.channels]
    log_density = y * (density.outcomes[1] - density.outcomes[0]) if density.outcomes else density.log_density
    coefficients: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    carrier = sp.S.Zero
    for term in sp.Add.make_args(_expanded(log_density, y)):
        statistic, coefficient = term.as_independent(*channels, as_Add=False)
        if coefficient.has(y):
            return {}
        if not term.has(*channels):
            carrier += term if term.has(y) else 0
        elif term.has(y):
            number, statistic = statistic.as_independent(y, *density.columns, as_Add=False)
            coefficients[statistic] += number * coefficient
    found: dict[str, sp.Expr] = {}
    for statistic in sorted(coefficients, key=sp.default_sort_key):
        slope = coefficients[statistic].diff(density.eta)
        is_linear = slope != 0 and np.allclose(density.probes.values(slope.diff(density.eta)), 0.0, atol=1e-25)
        found[f"{'constant' if slope == 0 else 'linear' if is_linear else 'general'} {len(found)}"] = statistic
    return found | {"carrier": carrier}


def _expanded(expression: sp.Expr, y: sp.Symbol) -> sp.Expr:
    """Multiply out whatever holds y, leaving the arguments of other functions as they are."""
    calls = (call for call in expression.atoms(sp.Function) if not (isinstance(call, sp.exp) and call.has(y)))
    opaque = {call: sp.Dummy(f"f{k}") for k, call in enumerate(sorted(calls, key=sp.default_sort_key))}
    expanded = sp.expand(expression.xreplace(opaque), log=False)
    return sp.Add(*map(sp.factor_terms, sp.Add.make_args(expanded))).xreplace({d: c for c, d in opaque.items()})
