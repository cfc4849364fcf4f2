"""Functions of one row that the runtime evaluates on arrays, for whatever is not a pass over strata."""

import sympy as sp

from . import pivots, summaries
from .calculus import with_derivatives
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
