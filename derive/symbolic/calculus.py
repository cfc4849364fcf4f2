"""Differentiation of a stratum's quantities with respect to all the common parameters at once.

A quantity is built from row values, their totals, functions of the totals, and roots: effects that are defined by
setting a total to zero. Its gradient is a ``Vector``: a coefficient for each row and channel, to be multiplied by
that row's covariates and summed. The Jacobian of a vector is a matrix of row coefficients plus a few outer products.
None of this depends on the number of covariates, or on the model beyond its row values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import sympy as sp

from .density import Density
from .functions import Total, guarded_inverse

Vector = tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Root:
    """An effect that moves with the parameters so that the total of ``term`` stays zero."""

    name: str
    predictor: sp.Symbol  # the argument of the row values that it shifts
    term: sp.Expr


@dataclass(frozen=True)
class Jacobian:
    """The sum over rows of diagonal[a][b] z_a z_b', plus left right' for each pair."""

    diagonal: tuple[Vector, ...]
    pairs: tuple[tuple[Vector, Vector], ...]


@cache
def _derivative(expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    return expression.diff(variable)


class Stratum:
    """The named quantities of one computation, in the order of their definition."""

    def __init__(self, density: Density) -> None:
        self.density, self.names = density, density.names.fork()
        self.rows: dict[sp.Symbol, sp.Expr] = {}
        self.totals: dict[sp.Symbol, sp.Expr] = {}
        self.scalars: dict[sp.Symbol, sp.Expr] = {}
        self.roots: list[Root] = []  # a later one may depend on an earlier one

    @property
    def definitions(self) -> dict[sp.Symbol, sp.Expr]:
        return self.rows | {name: Total(term) for name, term in self.totals.items()} | self.scalars

    def _define(self, table: dict[sp.Symbol, sp.Expr], name: str, expression: sp.Expr) -> sp.Symbol:
        known = next((symbol for symbol, value in table.items() if value == expression), None)
        if known is None:
            table[known := self.names.symbol(name)] = expression
        return known

    def row(self, name: str, expression: sp.Expr) -> sp.Expr:
        """Name a function of one row's response and channels."""
        return expression if expression == 0 else self._define(self.rows, name, expression)

    def scalar(self, name: str, expression: sp.Expr) -> sp.Expr:
        """Name a function of totals and other scalars."""
        return expression if expression.is_Atom else self._define(self.scalars, name, expression)

    def total(self, expression: sp.Expr) -> sp.Expr:
        """The sum over rows of an expression in row values, whose coefficients may be scalars."""
        total = sp.S.Zero
        for term in sp.Add.make_args(sp.expand(expression)):
            coefficient, summand = term.as_independent(*self.rows, as_Add=False) if self.rows else (term, 1)
            if coefficient != 0 and all(summand != root.term for root in self.roots):
                label = "_".join(sorted(map(str, summand.free_symbols))) + ("" if summand.is_Symbol else "_product")
                total += coefficient * self._define(self.totals, f"sum_{label}", summand)
        return total

    def partial(self, expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
        """The derivative in one argument of the row values, with totals and scalars held."""
        return sp.Add(
            *(
                expression.diff(symbol) * self.row(f"{symbol}_{variable}", _derivative(self.rows[symbol], variable))
                for symbol in self._among(self.rows, expression)
            )
        )

    def gradient(self, quantity: sp.Expr | Root) -> Vector:
        """The total derivative of a scalar or a root, by the adjoint method."""
        lagrangian = sp.S.Zero if isinstance(quantity, Root) else self._row_sensitivity(quantity)
        for root in reversed(self.roots):
            pull = self.total(self.partial(lagrangian, root.predictor)) + int(root == quantity)
            inverse = self.scalar("inverse", guarded_inverse(self.total(self.partial(root.term, root.predictor))))
            lagrangian -= self.scalar(f"{root.name}_multiplier", pull * inverse) * root.term
        return tuple(self.partial(lagrangian, channel.symbol) for channel in self.density.channels)

    def _row_sensitivity(self, quantity: sp.Expr) -> sp.Expr:
        """A row expression whose total changes, to first order, as the quantity does."""
        adjoints = {symbol: quantity.diff(symbol) for symbol in quantity.free_symbols}
        for symbol, definition in reversed(list(self.scalars.items())):
            if symbol in adjoints:
                adjoint = self.scalar(f"by_{symbol}", adjoints.pop(symbol))
                for used in definition.free_symbols:
                    slope = definition.diff(used).xreplace({definition: symbol})
                    adjoints[used] = adjoints.get(used, 0) + adjoint * slope
        totals = [symbol for symbol in self.totals if symbol in adjoints]
        return sp.Add(*(self.scalar(f"by_{symbol}", adjoints[symbol]) * self.totals[symbol] for symbol in totals))

    def jacobian(self, vector: Vector) -> Jacobian:
        """The total derivative of a vector; row j of the result is the gradient of its entry j."""
        channels = [channel.symbol for channel in self.density.channels]
        diagonal = tuple(tuple(self.partial(entry, channel) for channel in channels) for entry in vector)
        pairs = [
            (tuple(self.partial(entry, root.predictor) for entry in vector), self.gradient(root)) for root in self.roots
        ]
        pairs += [
            (tuple(entry.diff(symbol) for entry in vector), self.gradient(symbol))
            for symbol in self._among(self.totals | self.scalars, sp.Tuple(*vector))
        ]
        return Jacobian(diagonal, tuple(pair for pair in pairs if all(any(e != 0 for e in side) for side in pair)))

    def tied(self) -> tuple["Stratum", Callable[[sp.Expr], sp.Expr]]:
        """This computation with the plug-in moving with the parameters, and a map that carries quantities there."""
        other = Stratum(self.density)

        @cache
        def image(symbol: sp.Symbol) -> sp.Expr:
            if symbol in self.rows:
                return other.row(symbol.name, self.density.tie(self.rows[symbol]))
            if symbol in self.totals:
                return other.total(carry(self.totals[symbol]))
            return other.scalar(symbol.name, carry(self.scalars[symbol]))

        def carry(expression: sp.Expr) -> sp.Expr:
            return expression.xreplace({s: image(s) for s in self._among(self.definitions, expression)})

        return other, carry

    @staticmethod
    def _among(table: dict[sp.Symbol, sp.Expr], expression: sp.Basic) -> list[sp.Symbol]:
        used = expression.free_symbols
        return [symbol for symbol in table if symbol in used]
