"""Densities that are smooth only in pieces: where the pieces meet, and how well they join."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from ...runtime.errors import DeclarationError
from ...runtime.support import Support
from .functions import choose, plain

if TYPE_CHECKING:
    from .density import Density

_NUDGE = sp.Rational(1, 10**30)


def with_choices(expression: sp.Expr, discrete: set[sp.Symbol], y: sp.Symbol, support: Support) -> sp.Expr:
    """Write Abs, Max, Min, sign, and any Piecewise on more than the ``discrete`` symbols, through ``choose``."""

    def decided(condition: sp.Basic, met: sp.Expr, unmet: sp.Expr) -> sp.Expr:
        if condition.free_symbols <= discrete:
            return sp.Piecewise((met, condition), (unmet, True))
        if isinstance(condition, sp.And | sp.Or):
            first, rest = condition.args[0], decided(condition.func(*condition.args[1:]), met, unmet)
            return decided(first, rest, unmet) if isinstance(condition, sp.And) else decided(first, met, rest)
        if isinstance(condition, sp.Eq | sp.Ne):  # a continuous quantity is at one point with probability zero
            return unmet if isinstance(condition, sp.Eq) else met
        if not condition.is_Relational:
            return decided(sp.to_nnf(condition), met, unmet)
        gap = condition.gts - condition.lts
        if gap.free_symbols == {y} and len(signs := _signs(gap, y, support)) == 1:
            return met if signs.pop() else unmet
        return choose(gap, met, unmet) if isinstance(condition, sp.Gt | sp.Lt) else choose(-gap, unmet, met)

    def pieces(*branches: sp.Basic) -> sp.Expr:
        if all(branch.cond.free_symbols <= discrete for branch in branches):
            return sp.Piecewise(*branches)
        if branches[-1].cond is not sp.true and sp.Or(*(branch.cond for branch in branches)).simplify() is not sp.true:
            raise DeclarationError("The last condition of a Piecewise must be True.")
        result = branches[-1].expr
        for branch in reversed(branches[:-1]):
            result = decided(branch.cond, branch.expr, result)
        return result

    rules: dict[type, Callable[..., sp.Expr]] = {
        sp.Abs: lambda u: choose(u, u, -u),
        sp.sign: lambda u: choose(u, 1, -1),
        sp.Heaviside: lambda u, *_: choose(u, 1, 0),
        sp.Max: lambda a, *rest: choose(a - (b := rules[sp.Max](*rest) if rest else a), a, b),
        sp.Min: lambda a, *rest: choose(a - (b := rules[sp.Min](*rest) if rest else a), b, a),
        sp.Piecewise: pieces,
    }
    # A condition is read before the functions in it are rewritten, since SymPy would try to simplify it.
    for function in (sp.Piecewise, sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min):
        expression = expression.replace(function, rules[function])
    return expression


def _signs(gap: sp.Expr, y: sp.Symbol, support: Support) -> set[bool]:
    with np.errstate(all="ignore"):
        values = np.arange(10_000.0) if support.integer else support.declared(np.sinh(np.linspace(-4, 4, 2001)))
        values = np.r_[values, [] if support.lower > -math.inf else [-1e100], [1e100] * (support.upper == math.inf)]
        gaps = sp.lambdify(y, plain(gap), ["scipy", "numpy"])(values)
    return {True, False} if (gaps == 0).any() and support.integer else set((gaps[np.isfinite(gaps)] > 0).tolist())


def gaps(expression: sp.Expr) -> list[sp.Expr]:
    """The expressions whose zeros are the joins, with each choice inside them taken both ways."""
    found = {variant for choice in expression.atoms(choose) for variant in _variants(choice.args[0])}
    return sorted(found, key=sp.default_sort_key)


def _variants(gap: sp.Expr) -> Iterator[sp.Expr]:
    if not (inner := sorted(gap.atoms(choose), key=sp.default_sort_key)):
        yield gap
    for sides in product((1, 2), repeat=len(inner)) if inner else ():
        yield from _variants(gap.xreplace({c: c.args[side] for c, side in zip(inner, sides, strict=True)}))


@cache
def joins(expression: sp.Expr, variable: sp.Symbol) -> tuple[sp.Expr, ...]:
    """The values of a variable at which pieces may meet."""
    found, free = set(), sp.Dummy(real=True)
    for gap in (gap for gap in gaps(expression) if gap.has(variable)):
        try:
            roots = sp.solve(plain(gap).xreplace({variable: free}), free, check=False, simplify=False)
        except NotImplementedError:
            raise DeclarationError(
                f"The pieces of the density meet where {gap} is 0. That must be solvable for {variable}."
            ) from None
        found |= {sp.expand_mul(root) for root in roots if not root.has(sp.I)}
    return tuple(sorted(found, key=sp.default_sort_key))


def roughness(density: "Density") -> str | None:
    """How the log-density depends on the channels: "bent" if only its curvature jumps, "kinked" if its slope does."""
    ell, symbols, found = density.log_density, [channel.symbol for channel in density.channels], None
    for symbol in symbols:
        for join in joins(ell, symbol):
            if not _is_continuous(density, ell, symbol, join):
                raise DeclarationError(
                    f"The density of {density.model.name!r} jumps as a parameter or the predictor moves, so its "
                    "likelihood has no derivatives. Make the pieces meet, or take the cut as a Column."
                )
            found = (found or "bent") if _is_continuous(density, ell.diff(symbol), symbol, join) else "kinked"
    return found


def _is_continuous(density: "Density", expression: sp.Expr, symbol: sp.Symbol, join: sp.Expr) -> bool:
    above, below = (density.probes.values(expression, {symbol: join + nudge}) for nudge in (_NUDGE, -_NUDGE))
    return not (np.abs(np.subtract(above, below)) > 1e-5).any()
