"""What the three kinds of declaration share on the way from expressions to a module."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn

import sympy as sp

from ...runtime.errors import DeclarationError
from ..codegen.graph import Graph, Input
from ..codegen.ir import Level, Routine
from ..codegen.render import environment, reserved_names
from ..codegen.schedule import Outputs, Schedule
from ..kinds import Equation, Module
from ..names import Names
from ..roles import Parameter
from ..symbolic.density import constrain
from ..symbolic.functions import exact_numbers, has_open_pieces, uncompilable

_TEMPLATES = f"{__package__}.templates"


def fresh_names() -> Names:
    return Names(reserved_names(_TEMPLATES) | reserved_names())


def working_symbols(parameters: Iterable[Parameter], names: Names) -> dict[Parameter, sp.Symbol]:
    """For each parameter, the symbol without bounds that kernels take and differentiate in."""
    return {parameter: names.symbol(f"working_{parameter.name}") for parameter in parameters}


def restated(expression: sp.Expr, working: Mapping[Parameter, sp.Symbol], others: Mapping[Any, Any]) -> sp.Expr:
    values = {parameter: constrain(symbol, parameter.support) for parameter, symbol in working.items()}
    return expression.xreplace({**values, **exact_numbers(expression), **others})


def require_compilable(expression: sp.Expr, supported: tuple[type, ...], subject: str, offer: str) -> None:
    calls = expression.atoms(sp.Function, sp.Min, sp.Max, sp.Integral, sp.Sum, sp.Product)
    if unknown := uncompilable(calls, supported):
        raise DeclarationError(f"{subject} uses {', '.join(unknown)}, which stratalik cannot compile. {offer}")
    if has_open_pieces(expression):
        raise DeclarationError(f"{subject} has a Piecewise whose last condition is not True.")


def lowered(
    names: Names,
    inputs: Mapping[sp.Symbol, Input],
    outputs: Outputs,
    definitions: Mapping[sp.Expr, sp.Expr] | None = None,
) -> Routine:
    def no_expectation(graph: Graph, expression: sp.Expr) -> NoReturn:
        raise TypeError(f"{expression} is an expectation")

    return Schedule(Graph(inputs, definitions or {}, {}, sp.S.One, no_expectation), names.fork(), 0).routine(outputs)


def entrywise(
    names: Names, data: Sequence[sp.Symbol], theta: Iterable[sp.Symbol], values: Sequence[sp.Expr]
) -> Routine:
    """For the macro of the same name: ``values`` at each entry of a table with one row for each of ``data``."""
    inputs = {symbol: Input(f"given[{row}, entry]", Level.NODE) for row, symbol in enumerate(data)}
    inputs |= {symbol: Input(f"splat(theta[{j}])", Level.PARAMETER) for j, symbol in enumerate(theta)}
    return lowered(names, inputs, Outputs({str(row): value for row, value in enumerate(values)}))


def module(
    template: str, contents: Mapping[str, Any], docstring: str, imports: Iterable[str], inlines: tuple[str, ...] = ()
) -> Module:
    statements = ("composite.fitter import Fitter", "support import Support", *imports)
    return Module(
        f"Fit the {contents['name']} model with ``fit(formula, data, ...)``.\n\n{docstring}",
        tuple(f"from stratalik.runtime.{statement}" for statement in statements),
        environment(_TEMPLATES).get_template(template).render(contents),
        inlines,
    )


def slopes(name: str, latex: str, value: sp.Expr, symbols: Iterable[sp.Symbol]) -> tuple[Equation, ...]:
    return tuple(Equation.indexed(name, latex, [symbol], value.diff(symbol)) for symbol in symbols)
