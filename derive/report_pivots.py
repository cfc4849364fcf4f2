"""The part of a model's derivation that r* rests on, for people to read."""

from collections.abc import Callable

import sympy as sp

from .derivation import Derivation
from .kinds import Equation, Section
from .symbolic.density import Channel
from .symbolic.pivots import directions, sample_slope

_SOURCES = {
    "declared": "The pivot z is declared.",
    "location-scale": "The pivot z is the standardised response.",
    "distribution function": "The pivot z is a tail of the distribution function.",
    "numerical": "The pivot z is the distribution function F. Where it appears below, it is found by quadrature.",
}


def sections(derivation: Derivation, shown: Callable[[sp.Expr], sp.Expr]) -> list[Section]:
    """``shown`` writes an expression in the declared symbols."""
    density, y = derivation.density, derivation.density.model.response
    if density.lag:
        return []
    found = directions(derivation.expectations)
    if found.source == "covariance":
        remark = (
            f"{y} is discrete, and its mean does not carry every parameter. So phi is the covariance of the "
            "log-likelihood with the score at the estimate, by summation, as in Skovgaard's version of r*."
        )
        return [Section("Canonical parameter", remark)]
    channels = {a: c for a, c in enumerate(density.channels) if c.declared in density.model.expression.free_symbols}

    def speed(a: int, channel: Channel) -> sp.Expr:
        if a not in found.speeds:
            return -sp.Symbol(f"F_{channel.declared}") / sp.Symbol("f")
        return sp.powsimp(shown(found.speeds[a] / channel.value.diff(channel.symbol)))

    speeds = [Equation.indexed("V", "V", [channel.declared], speed(a, channel)) for a, channel in channels.items()]
    if found.source == "mean":
        remark = f"{y} is discrete, so V is the derivative of its mean, at the estimate."
        first = Equation("mean", r"\mathrm{mean}", shown(derivation.expectations.response_mean))
    else:
        remark = f"{_SOURCES[found.source]} V is how {y} moves when z is held, at the data and the estimate."
        if found.stretches is not None:
            remark += " This is a location-scale model, so it has an exact conditional distribution."
        first = Equation("z", "z", sp.Symbol("F") if found.pivot is None else sp.powsimp(shown(found.pivot)))
    slope = shown(sample_slope(density))
    slopes = [
        Equation.indexed("s", "s", [channel.declared], slope.diff(channel.declared)) for channel in channels.values()
    ]
    return [
        Section("Sample-space directions", remark, (first, *speeds)),
        Section(
            "Canonical parameter",
            f"s is the slope of l in {y}, less any term free of the parameters. phi[a] is the sum of V[a] s over the "
            "rows, and its Jacobian is the sum of V[a] s[b]. For a coefficient, its covariate is a further factor.",
            (Equation("s", "s", sp.factor_terms(slope)), *slopes),
        ),
    ]
