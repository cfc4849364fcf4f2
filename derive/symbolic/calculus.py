"""Differentiation of a stratum's quantities with respect to all the common parameters at once.

A quantity is built from row values, their totals, functions of the totals, and roots: effects that are defined by
setting a total to zero. Its gradient is a ``Vector``: a coefficient for each row and channel, to be multiplied by
that row's covariates and summed. The Jacobian of a vector is a matrix of row coefficients plus a few outer products.
A carry is a value that each row hands to the next, as a Markov chain needs; where one depends on the parameters, the
Jacobian is built a column at a time from tangents. None of this depends on the number of covariates, or on the model
beyond its row values.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import sympy as sp

from ..roles import Parameter
from .density import Channel, Density
from .functions import Carried, Total, guarded_inverse

Vector = tuple[sp.Expr, ...]

LAG_CHANNEL = Channel(Parameter("lag"), *sp.symbols("lag_coefficient lag_coefficient0", real=True))
RESTART = sp.Symbol("restart", real=True)  # 1 in a row that does not follow on from the one before


@dataclass(frozen=True)
class Carry:
    update: sp.Expr  # the next row's value, from this row's values and carries
    reset: sp.Expr | None  # the value in a row that restarts; None to run on through it


@dataclass(frozen=True)
class Root:
    """An effect that moves with the parameters so that the total of ``term`` stays zero."""

    name: str
    predictor: sp.Symbol  # the argument of the row values that it shifts
    term: sp.Expr


@dataclass(frozen=True)
class Jacobian:
    """The sum over rows of diagonal[a][b] z_a z_b', plus left right' for each pair; or its column for one tangent."""

    diagonal: tuple[Vector, ...] = ()
    pairs: tuple[tuple[Vector, Vector], ...] = ()
    column: Vector = ()


def with_derivatives(value: sp.Expr, symbols: list[sp.Symbol], second: bool = True) -> dict[str, sp.Expr]:
    """A row's value, then its derivatives "d0", "d1", ... and "d0,0", "d0,1", ... by the numbers of the channels."""
    first = [value.diff(symbol) for symbol in symbols]
    pairs = combinations_with_replacement(range(len(symbols)), 2) if second else ()
    slopes = {f"d{a}": slope for a, slope in enumerate(first)}
    return {"value": value} | slopes | {f"d{a},{b}": first[a].diff(symbols[b]) for a, b in pairs}


@cache
def _derivative(expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    return expression.diff(variable)


class Stratum:
    """The named quantities of one computation, in the order of their definition."""

    def __init__(self, density: Density, channels: tuple[Channel, ...] = ()) -> None:
        self.density, self.names, self.channels = density, density.names.fork(), channels or density.channels
        self.seeds = [self.names.symbol(f"d_{channel.symbol}") for channel in self.channels]  # one column's loadings
        self.carries: dict[sp.Symbol, Carry] = {}
        self._gaps: dict[sp.Expr, sp.Expr] = {}
        self._derived: dict[tuple[sp.Symbol, sp.Symbol | None], sp.Expr] = {}
        self.rows: dict[sp.Symbol, sp.Expr] = {}
        self.totals: dict[sp.Symbol, sp.Expr] = {}
        self.scalars: dict[sp.Symbol, sp.Expr] = {}
        self.roots: list[Root] = []  # a later one may depend on an earlier one

    @property
    def definitions(self) -> dict[sp.Symbol, sp.Expr]:
        carried = {
            name: Carried(name)
            if carry.reset is None
            else sp.Piecewise((carry.reset, sp.Eq(RESTART, 1)), (Carried(name), True))
            for name, carry in self.carries.items()
        }
        return self.rows | carried | {name: Total(term) for name, term in self.totals.items()} | self.scalars

    def _define(self, table: dict[sp.Symbol, sp.Expr], name: str, expression: sp.Expr) -> sp.Symbol:
        known = next((symbol for symbol, value in table.items() if value == expression), None)
        if known is None:
            table[known := self.names.symbol(name)] = expression
        return known

    def row(self, name: str, expression: sp.Expr, gap: sp.Expr | None = None) -> sp.Expr:
        """Name a function of one row's response and channels.

        Give ``gap`` if the lag's coefficient enters it only through predictor + gap * coefficient. Its derivatives in
        the two then share their work.
        """
        symbol = expression if expression == 0 else self._define(self.rows, name, expression)
        if gap is not None and LAG_CHANNEL in self.channels:
            self._gaps[symbol] = gap
        return symbol

    def scalar(self, name: str, expression: sp.Expr) -> sp.Expr:
        """Name a function of totals and other scalars."""
        return expression if expression.is_Atom else self._define(self.scalars, name, expression)

    def total(self, expression: sp.Expr, name: str | None = None) -> sp.Expr:
        """The sum over rows of an expression in row values.

        Unless it is named, it is split into terms whose totals can be shared, and its coefficients may be scalars.
        """
        if name is not None:
            return expression if expression == 0 else self._define(self.totals, name, expression)
        total = sp.S.Zero
        for term in sp.Add.make_args(sp.expand(expression)):
            coefficient, summand = term.as_independent(*self.rows, *self.carries, as_Add=False)
            if coefficient != 0 and all(summand != root.term for root in self.roots):
                label = "_".join(sorted(map(str, summand.free_symbols))) + ("" if summand.is_Symbol else "_product")
                total += coefficient * self._define(self.totals, f"sum_{label}", summand)
        return total

    def partial(self, expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
        """The derivative when one argument of the row values shifts in every row, with totals and scalars held."""
        symbols = self._among(self.rows | self.carries, expression)
        return sp.Add(*(expression.diff(symbol) * self._derivative(symbol, variable) for symbol in symbols))

    def tangent(self, expression: sp.Expr) -> sp.Expr:
        """The total derivative when each channel moves by its seed, and the roots follow."""
        symbols = self._among(self.definitions, expression)
        return sp.Add(*(expression.diff(symbol) * self._derivative(symbol, None) for symbol in symbols))

    def _derivative(self, symbol: sp.Symbol, variable: sp.Symbol | None) -> sp.Expr:
        """The partial derivative of a named quantity, or with no variable its tangent."""
        if (symbol, variable) in self._derived:
            return self._derived[symbol, variable]
        name = f"d_{symbol}" if variable is None else f"{symbol}_{variable}"
        derive = self.tangent if variable is None else lambda expression: self.partial(expression, variable)
        if symbol in self.carries:
            if not self._moves(symbol, [c.symbol for c in self.channels] if variable is None else [variable]):
                return sp.S.Zero
            carry = self.carries[symbol]
            result = self._derived[symbol, variable] = self.names.symbol(name)  # first, since its update uses it
            self.carries[result] = carry
            self.carries[result] = Carry(derive(carry.update), None if carry.reset is None else derive(carry.reset))
        elif symbol in self.totals:
            result = self.total(derive(self.totals[symbol]), name)
        elif symbol in self.scalars:
            result = self.scalar(name, derive(self.scalars[symbol]))
        elif variable is None:
            result = self._seeded(symbol) + sp.Add(
                *(self._root_tangent(root) * self.partial(symbol, root.predictor) for root in self.roots)
            )
            result = sp.collect(result, self.partial(symbol, self.density.eta)) if symbol in self._gaps else result
        elif variable == LAG_CHANNEL.symbol and symbol in self._gaps:
            result = self.row("lag_gap", self._gaps[symbol]) * self.partial(symbol, self.density.eta)
        else:
            result = self.row(name, _derivative(self.rows[symbol], variable), self._gaps.get(symbol))
        self._derived[symbol, variable] = result
        return result

    def _seeded(self, expression: sp.Expr) -> sp.Expr:
        pairs = zip(self.seeds, self.channels, strict=True)
        return sp.Add(*(seed * self.partial(expression, channel.symbol) for seed, channel in pairs))

    def _inverse_slope(self, root: Root) -> sp.Expr:
        return self.scalar("inverse", guarded_inverse(self.total(self.partial(root.term, root.predictor))))

    def _root_tangent(self, root: Root) -> sp.Expr:
        """How a root moves, if it depends on no other."""
        pull = self.total(self._seeded(root.term), f"{root.name}_pull")
        return self.scalar(f"d_{root.name}", -pull * self._inverse_slope(root))

    def _moves(self, carry: sp.Symbol, variables: list[sp.Symbol]) -> bool:
        """Whether a carry depends on any of the variables."""
        pending, seen = [carry], set()
        while pending:
            seen.add(symbol := pending.pop())
            if symbol in self.carries:
                pending += self.carries[symbol].update.free_symbols - seen
        return any(self.rows[symbol].has(*variables) for symbol in seen & self.rows.keys())

    def gradient(self, quantity: sp.Expr | Root) -> Vector:
        """The total derivative of a scalar or a root, by the adjoint method."""
        lagrangian = sp.S.Zero if isinstance(quantity, Root) else self._row_sensitivity(quantity)
        for root in reversed(self.roots):
            pull = self.total(self.partial(lagrangian, root.predictor)) + int(root == quantity)
            lagrangian -= self.scalar(f"{root.name}_multiplier", pull * self._inverse_slope(root)) * root.term
        return tuple(self.partial(lagrangian, channel.symbol) for channel in self.channels)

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
        channels = [channel.symbol for channel in self.channels]
        if any(self._moves(carry, channels) for carry in self.carries):
            return Jacobian(column=tuple(map(self.tangent, vector)))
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
        other = Stratum(self.density, self.channels)
        images: dict[sp.Symbol, sp.Symbol] = {}
        ties = {channel.plug_in: channel.symbol for channel in self.channels}

        def image(symbol: sp.Symbol) -> sp.Expr:
            if symbol in self.carries:
                if symbol not in images:
                    images[symbol], old = other.names.symbol(symbol.name), self.carries[symbol]
                    other.carries[images[symbol]] = Carry(
                        convert(old.update), None if old.reset is None else convert(old.reset)
                    )
                return images[symbol]
            if symbol in self.rows:
                return other.row(symbol.name, self.rows[symbol].xreplace(ties), self._gaps.get(symbol))
            if symbol in self.totals:
                return other.total(convert(self.totals[symbol]))
            return other.scalar(symbol.name, convert(self.scalars[symbol]))

        def convert(expression: sp.Expr) -> sp.Expr:
            return expression.xreplace({s: image(s) for s in self._among(self.definitions, expression)})

        return other, convert

    @staticmethod
    def _among(table: Iterable[sp.Symbol], expression: sp.Basic) -> list[sp.Symbol]:
        used = expression.free_symbols
        return [symbol for symbol in table if symbol in used]
