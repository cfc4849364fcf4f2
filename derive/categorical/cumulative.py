"""A cumulative model as a binary one at each cutpoint, and its rows as cells that the usual programs sum over.

A cell is one row and one category. It depends on the predictor, the two cutpoints round the category and any other
parameters, so those are its channels, however many categories there are. Every derivative of a cell is a polynomial in
its chance and in the ratios to that chance of the derivatives of ``above``, the chance of exceeding a cutpoint.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np
import sympy as sp

from ...runtime.errors import DeclarationError
from ..declaration import Model
from ..names import Names
from ..roles import Parameter, Predictor, Response
from ..symbolic.calculus import Stratum
from ..symbolic.density import Channel, Density, restate
from ..symbolic.expectation import Expectations, Moments
from ..symbolic.functions import choose, plain, unless_impossible
from ..symbolic.likelihoods import Likelihoods
from ..symbolic.paths import Independent
from ..symbolic.program import Program
from ..symbolic.projection import projection_programs
from ..symbolic.stabilise import exponential
from ..symbolic.structure import Structure, analyse
from .declaration import Categorical

Orders = tuple[int, ...]  # a derivative, as the channels of the binary model that it is taken in

# What a kernel's tables say of a cell: flags, the information of its whole row, and one over the categories.
OBSERVED, CHOSEN, LOWEST, HIGHEST, ROW_INFORMATION, CELL_SHARE = FLAGS = sp.symbols(
    "is_observed is_chosen is_lowest is_highest row_information cell_share", real=True
)


@dataclass(frozen=True)
class Link:
    """The binary model of exceeding a cutpoint at zero."""

    density: Density
    structure: Structure

    def orders(self, highest: int) -> list[Orders]:
        """The derivatives up to that order. No program takes more than two in the parameters."""
        channels = range(len(self.density.channels))
        every = (orders for n in range(1, highest + 1) for orders in combinations_with_replacement(channels, n))
        return [orders for orders in every if len(orders) - orders.count(0) <= 2]

    def ratio(self, outcome: int, orders: Orders) -> sp.Expr:
        """A derivative of an outcome's chance, over that chance."""
        ratio = sp.S.One
        for symbol in (self.density.channels[a].symbol for a in orders):
            ratio = ratio.diff(symbol) + ratio * self.density.outcomes[outcome].diff(symbol)
        return ratio

    def chances(self, highest: int) -> list[sp.Expr]:
        """Above, below, and the derivatives of the first."""
        below, above = map(exponential, self.density.outcomes)
        return [above, below, *(unless_impossible(above, above * self.ratio(1, o)) for o in self.orders(highest))]

    def logs(self, highest: int) -> list[sp.Expr]:
        """The logs of above and below, and then the same derivatives over the one and over the other."""
        ratios = [sign * self.ratio(y, orders) for y, sign in ((1, 1), (0, -1)) for orders in self.orders(highest)]
        return [*self.density.outcomes[::-1], *ratios]


def link_of(model: Categorical, names: Names) -> Link:
    y, eta, (cut, *others) = model.response, model.predictor, (*model.vectors, None)
    if not (y.ordered and isinstance(cut, Parameter) and others == [None] and not model.scalar.has(y)):
        raise DeclarationError(
            f"The cdf of {model.name!r} needs Categories with ordered=True, used only to index one Vector of "
            "cutpoints, as in cut[y] - eta."
        )
    exceeds, below = Response(y.name, "binary"), model.scalar.subs(cut, 0)
    point = {symbol: sp.Rational(n + 2, 7) for n, symbol in enumerate((cut, eta))}
    point |= {parameter: parameter.support.declared(0.3) for parameter in model.parameters}
    if not abs((model.scalar - below.subs(eta, eta - cut)).evalf(30, subs=point)) < 1e-12:
        raise DeclarationError(
            f"The cdf of {model.name!r} must be a function of {cut}[{y}] - {eta}, so that a stratum's effect moves "
            "every cutpoint alike."
        )
    density = restate(Model(model.name, density=below ** (1 - exceeds) * (1 - below) ** exceeds), names)
    if any(outcome.has(sp.Piecewise, choose) for outcome in density.outcomes):
        raise DeclarationError(f"The cdf of {model.name!r} must be one smooth formula, with no pieces.")
    structure = analyse(density, Expectations(density))
    if density.probes.sign(density.outcomes[1].diff(density.eta)) != 1 or len(structure.certain_ends) != 2:
        raise DeclarationError(f"The cdf of {model.name!r} must rise from 0 to 1 with {cut}[{y}] - {eta}.")
    return Link(density, replace(structure, has_several_modes=_has_heavy_tails(density)))


def _has_heavy_tails(density: Density) -> bool:
    """Whether the latent log-density is somewhere convex, so that a stratum's likelihood can have several modes."""
    above, grid = density.outcomes[1], np.sinh(np.linspace(-3.4, 3.4, 200))
    curve = sp.lambdify(density.probes.symbols, plain(above + sp.log(above.diff(density.eta))), ["scipy", "numpy"])
    for point in density.probes.points:
        with np.errstate(all="ignore"):
            heights = np.real(curve(*(point | {density.eta: grid}).values()))
            kept = heights > np.max(heights, where=np.isfinite(heights), initial=-np.inf) - 12.0
            if (np.diff(np.diff(heights[kept]) / np.diff(grid[kept])) > 1e-3).any():
                return True
    return False


class OfCell(sp.Function):
    """A function of a cell's predictor, its lower and upper cutpoints, and the other parameters."""

    is_real = True


class Chance(OfCell):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self * _slope("both", (), argindex, self.args)


class LogChance(OfCell):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return _slope("both", (), argindex, self.args)


class Ratio(OfCell):
    """A derivative of ``above`` at the "lower" or the "upper" cutpoint, or of their difference, over the chance."""

    side: ClassVar[str]
    orders: ClassVar[Orders]

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return _slope(self.side, self.orders, argindex, self.args) - self * _slope("both", (), argindex, self.args)


@cache
def ratio(side: str, orders: Orders) -> Any:
    name = f"{side}_{'_'.join(map(str, orders))}"
    return type(name, (Ratio,), {"side": side, "orders": orders, "__module__": __name__})


def _slope(side: str, orders: Orders, argindex: int, arguments: tuple[sp.Expr, ...]) -> sp.Expr:
    """The derivative of a ratio's numerator in an argument, counted from 1, over the chance."""
    if argindex not in (2, 3):
        return ratio(side, tuple(sorted((*orders, max(argindex - 3, 0)))))(*arguments)
    moved = "lower" if argindex == 2 else "upper"
    sign = {moved: -1, "both": -1 if moved == "lower" else 1}.get(side, 0)
    return sign * ratio(moved, (0, *orders))(*arguments)


class _CellDensity:
    """The binary model's density, with the cutpoints among its channels."""

    further = ()

    def __init__(self, binary: Density) -> None:
        cutpoints = [
            Channel(Predictor(name), binary.names.symbol(name), binary.names.symbol(f"{name}0"))
            for name in ("lower_cut", "upper_cut")
        ]
        self.binary, self.channels = binary, (binary.channels[0], *cutpoints, *binary.channels[1:])
        self.arguments = [channel.symbol for channel in self.channels]
        self.weighted = OBSERVED * LogChance(*self.arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.binary, name)

    def at_plug_in(self, expression: sp.Expr) -> sp.Expr:
        return expression.xreplace({channel.symbol: channel.plug_in for channel in self.channels})


class _CellExpectations:
    """Each is one cell's term of a row's expectation."""

    def __init__(self, density: _CellDensity) -> None:
        chance, arguments = Chance(*density.arguments), density.arguments
        scores, second = [LogChance(*arguments).diff(a) for a in arguments], ratio("both", (0, 0))(*arguments)
        self.density, self.response_mean = density, CHOSEN * chance
        self.zse_term = density.at_plug_in(chance) * scores[0]
        with_score, with_second = (tuple(chance * score * other for score in scores) for other in (scores[0], second))
        self.moments = Moments(with_score, with_second, chance * second**2)

    def log_chance_at(self, end: str) -> sp.Expr:
        return (LOWEST if end == "lower" else HIGHEST) * sp.log(
            Chance(*self.density.arguments) + sp.Rational(1, 10**300)
        )


class _CellStratum(Stratum):
    def row(self, name: str, expression: sp.Expr, gap: sp.Expr | None = None) -> sp.Expr:
        """Half the terms that the product rule leaves cancel."""
        return super().row(name, sp.factor_terms(sp.expand_mul(expression)), gap)


class Cells(Independent):
    def stratum(self, predictors: tuple[Channel, ...] = (), outputs: tuple[Channel, ...] = ()) -> Stratum:
        first, *others = self.density.channels
        return _CellStratum(self.density, (first, *predictors, *others, *outputs))

    def squared(self, information: sp.Expr) -> sp.Expr:
        """Over a row's cells this sums to the square, and so does its derivative, which is all that is taken."""
        return ROW_INFORMATION * (2 * information - CELL_SHARE * ROW_INFORMATION)


def cells_of(link: Link) -> Cells:
    expectations: Any = _CellExpectations(_CellDensity(link.density))
    return Cells(expectations)


def programs(link: Link, cells: Cells) -> list[Program]:
    likelihoods = Likelihoods(cells, link.structure)
    return [
        likelihoods.ordinary(),
        *likelihoods.profile(),
        *likelihoods.integrated(),
        *likelihoods.modified(),
        *projection_programs(cells, link.structure.certain_ends),
    ]
