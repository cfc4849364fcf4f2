"""Declared equations with safe names, parameters without bounds, and only functions that can be compiled."""

from dataclasses import dataclass

import numpy as np
import sympy as sp

from ...runtime.errors import DeclarationError
from ...runtime.support import REAL
from ..names import Names
from ..roles import assumptions
from ..symbolic.density import constrain
from ..symbolic.functions import exact_numbers, has_open_pieces, uncompilable
from ..symbolic.probe import Probes
from ..symbolic.stabilise import Stabiliser
from .declaration import Equations

_NUDGE = sp.Rational(1, 10**20)


@dataclass(frozen=True)
class Restated:
    data: tuple[sp.Symbol, ...]  # the response if there is a predictor, then the columns
    channels: tuple[sp.Symbol, ...]  # the predictor if there is one, then the parameters on their working scales
    equations: tuple[sp.Expr, ...]  # the residual if there is one, then the others


def restate(declared: Equations, names: Names) -> Restated:
    roles = [role for role in (declared.response, *declared.columns) if role is not None]
    data = {role: names.symbol(role.name, **assumptions(role.support)) for role in roles}
    unknowns = [role for role in (declared.predictor, *declared.parameters) if role is not None]
    channels = {role: names.symbol(role.name + "_working" * (role.support != REAL)) for role in unknowns}
    values = data | {role: constrain(symbol, role.support) for role, symbol in channels.items()}
    supports = {symbol: REAL if isinstance(role.support.upper, str) else role.support for role, symbol in data.items()}
    probes = Probes(sp.Dummy(), sp.Dummy(), REAL, sp.oo, supports, list(channels.values()))
    stabiliser, found = Stabiliser(lambda e: 1 if e.is_positive else -1 if e.is_negative else 0), []
    for given in (e for e in (declared.residual, *declared.equations) if e is not None):
        written = _by_pieces(given.xreplace(values | exact_numbers(given)))
        stable = stabiliser.expression(written)
        calls = stable.atoms(sp.Function, sp.Integral, sp.Sum, sp.Product, sp.Derivative)
        if unknown := uncompilable(calls):
            raise DeclarationError(
                f"The equations of {declared.name!r} use {', '.join(unknown)}, which stratalik cannot compile. It "
                "supports the functions of a density, and Abs, Min, Max and Piecewise."
            )
        if has_open_pieces(stable):
            raise DeclarationError(f"The last condition of a Piecewise in {declared.name!r} must be True.")
        if not np.allclose(probes.values(written), probes.values(stable), rtol=1e-12, atol=1e-12, equal_nan=True):
            raise DeclarationError(f"{given} could not be simplified correctly. Write it in another way.")
        if not _is_continuous(stable, set(channels.values()), probes):
            raise DeclarationError(
                f"{given} jumps as the parameters change, so its derivatives would give wrong standard errors. "
                "Smooth the jump, as with 1 / (1 + exp(-u / width)) in place of a step at u = 0."
            )
        found.append(stable)
    return Restated(tuple(data.values()), tuple(channels.values()), tuple(found))


def _by_pieces(expression: sp.Expr) -> sp.Expr:
    expression = expression.replace(sp.Abs, lambda u: sp.Piecewise((u, u >= 0), (-u, True)))
    return expression.replace(
        lambda e: isinstance(e, sp.Min | sp.Max | sp.sign | sp.Heaviside), lambda e: e.rewrite(sp.Piecewise, deep=False)
    )


def _is_continuous(expression: sp.Expr, channels: set[sp.Symbol], probes: Probes) -> bool:
    """Compare the two sides of each boundary that the parameters move. One that cannot be located fails."""
    for condition in expression.atoms(sp.core.relational.Relational):
        if not condition.free_symbols & channels:
            continue
        gap = condition.lhs - condition.rhs
        for symbol in sorted(gap.free_symbols, key=lambda s: (sp.count_ops(gap.diff(s)), s.name)):
            if roots := _roots(gap, symbol):
                break
        else:
            return False
        for root in roots:
            left, right = (probes.values(expression.subs(symbol, root + nudge)) for nudge in (-_NUDGE, _NUDGE))
            if (np.abs(np.subtract(left, right)) > 1e-8 * (1.0 + np.abs(left))).any():
                return False
    return True


def _roots(gap: sp.Expr, symbol: sp.Symbol) -> list[sp.Expr]:
    unknown = sp.Dummy(real=True)
    try:
        return sp.solve(gap.xreplace({symbol: unknown}), unknown, check=False)
    except NotImplementedError:
        return []
