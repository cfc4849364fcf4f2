"""Functions of one row that the runtime evaluates on arrays, for whatever is not a pass over strata."""

from itertools import combinations_with_replacement

import sympy as sp

from . import pivots, summaries
from .expectation import Expectations
from .gaussian import precision
from .structure import Structure


def row_functions(expectations: Expectations, structure: Structure) -> dict[str, dict[str, sp.Expr]]:
    """For each function, its outputs: expressions in the columns, the channels, their plug-ins and the response."""
    density, mean = expectations.density, expectations.response_mean
    symbols = [channel.symbol for channel in density.channels]
    functions = {"log_density": with_derivatives(density.log_density, symbols)}
    if mean is not None:
        functions["mean"] = with_derivatives(mean, symbols)
    if len(symbols) > 1 and not density.model.effects and (weight := precision(density)) is not None:
        functions["precision"] = with_derivatives(weight, symbols)
    return functions | summaries.row_functions(expectations, structure) | pivots.row_functions(expectations, structure)


def with_derivatives(value: sp.Expr, symbols: list[sp.Symbol]) -> dict[str, sp.Expr]:
    """The value, then its derivatives "d0", "d1", ... and "d0,0", "d0,1", ... by the numbers of the channels."""
    first = [value.diff(symbol) for symbol in symbols]
    pairs = combinations_with_replacement(range(len(symbols)), 2)
    second = {f"d{a},{b}": first[a].diff(symbols[b]) for a, b in pairs}
    return {"value": value} | {f"d{a}": slope for a, slope in enumerate(first)} | second
