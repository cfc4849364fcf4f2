"""Numerical checks of symbolic results, at a few fixed points."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import mpmath
import numpy as np
import sympy as sp
from sympy.codegen.numpy_nodes import logaddexp

from ...runtime.errors import DeclarationError
from ...runtime.support import Support
from .functions import log1pexp, plain

# Moderate values on a working scale, of both signs and in no pattern. Each symbol starts elsewhere in the list.
_VALUES = (0.37, -0.61, 0.83, -0.23, 0.12, 1.09, -0.44, 0.58, -0.92, 0.71, 0.26)
_RESPONSES = (0.3, -1.1, 1.9, -0.4, 0.8, -2.6)
_COUNTS = (1, 0, 3, 2, 0, 7)


def _point(
    n: int, attempt: int, unbounded: list[sp.Symbol], columns: dict[sp.Symbol, Support]
) -> dict[sp.Symbol, float]:
    stride, start = divmod(attempt, len(_VALUES))
    point = {s: _VALUES[(n + start + (3 + stride) * k) % len(_VALUES)] for k, s in enumerate([*unbounded, *columns])}
    for symbol, column in columns.items():
        whole = n % 2 if column.upper == 1 else min(n + 2, float(column.upper))
        point[symbol] = whole if column.integer else column.declared(point[symbol])
    return point


class Probes:
    def __init__(
        self,
        y: sp.Symbol,
        draw: sp.Symbol,
        support: Support,
        upper: sp.Expr,
        columns: dict[sp.Symbol, Support],
        unbounded: list[sp.Symbol],
        where: sp.Basic = sp.true,
        kinks: Sequence[sp.Expr] = (),
    ) -> None:
        self.y, self.draw, self.support, self.upper, self.kinks = y, draw, support, upper, kinks
        self.points: list[dict[sp.Symbol, float]] = []
        for n, (working, count) in enumerate(zip(_RESPONSES, _COUNTS, strict=True)):
            candidates = (_point(n, attempt, unbounded, columns) for attempt in range(len(_VALUES) ** 2))
            if (point := next((p for p in candidates if plain(where).subs(p) is sp.true), None)) is None:
                raise DeclarationError(f"No moderate values of the parameters meet the condition {where}.")
            point[y] = min(count, float(upper.subs(point))) if support.integer else support.declared(working)
            self.points.append(point | {draw: point[y] if support.integer else working})
        self.symbols = list(self.points[0])
        self.sign = cache(self._sign)

    def values(self, expression: sp.Expr, moves: Mapping[sp.Symbol, sp.Expr] | None = None) -> list[float]:
        """The expression at each point, in high precision; NaN where it is not a finite real number.

        ``moves`` puts some symbols elsewhere first.
        """
        function = sp.lambdify(self.symbols, plain(expression).xreplace({sp.zoo: sp.nan}), "mpmath")
        moved = moves and sp.lambdify(self.symbols, [plain(moves.get(s, s)) for s in self.symbols], "mpmath")
        values = []
        for point in self.points:
            try:
                with mpmath.workdps(40):
                    at = list(map(mpmath.mpf, point.values()))
                    value = complex(function(*(moved(*at) if moved else at)))
            except (ArithmeticError, ValueError, TypeError, NameError, MemoryError):
                value = complex(math.nan)
            values.append(value.real if value.imag == 0 and math.isfinite(value.real) else math.nan)
        return values

    def agree(self, first: sp.Expr, second: sp.Expr) -> bool:
        return bool(np.allclose(self.values(first), self.values(second), rtol=1e-12, atol=1e-12))

    def is_constant(self, expression: sp.Expr) -> bool:
        values = self.values(expression)
        return bool(np.allclose(values, values[0], rtol=1e-12, atol=1e-12))

    def _sign(self, expression: sp.Expr) -> int:
        if expression.is_positive or expression.is_negative:
            return 1 if expression.is_positive else -1
        if expression.is_Pow and expression.exp.is_even and not self.sign(expression.base):
            return 0
        signs = set(np.sign(self.values(expression)))
        return int(signs.pop()) if signs in ({1.0}, {-1.0}) else 0

    def on_arrays(self, *expressions: sp.Expr) -> Callable[..., list[np.ndarray]]:
        """The expressions as a function of every symbol, in double precision."""
        softened = [plain(e.replace(log1pexp, lambda u: logaddexp(0, u))) for e in expressions]
        return sp.lambdify(self.symbols, softened, ["scipy", "numpy"])

    def means(self, integrand: sp.Expr, log_density: sp.Expr, reach: float = math.inf) -> list[float]:
        """The integral or sum over ``draw`` of integrand * exp(log_density) at each point, on a dense grid.

        Draws beyond ``reach`` are left out.
        """
        function = self.on_arrays(integrand, log_density)
        means = []
        for point in self.points:
            nodes, weights = self.grid(point)
            with np.errstate(all="ignore"):
                values, logs = function(*(point | {self.draw: nodes}).values())
                terms = (abs(nodes) < reach) * weights * np.real(values) * np.exp(np.real(logs))
                decay = np.log(terms[-401] / terms[-1]) / 400 if self.support.integer and nodes[-1] > 1e6 else 0.0
            rest = terms[-1] / np.expm1(decay) if 0 < decay < 0.1 else 0.0  # of a count whose tail is a power
            means.append(float(rest + np.nansum(np.where(np.isinf(terms) & (abs(nodes) > 30), 0.0, terms))))
        return means

    def grid(self, point: Mapping[sp.Symbol, float], breaks: Sequence[float] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights over the draw, with none across a kink or one of the ``breaks``."""
        kinks = [complex(plain(kink).subs(point)) for kink in self.kinks]
        breaks = [*breaks, *(kink.real for kink in kinks if kink.imag == 0)]
        if self.support.integer or not breaks:
            return response_grid(self.support, float(self.upper.subs(point)))
        graded = np.arcsinh(breaks)[:, None] + np.outer([-0.1, 0.0, 0.1], 4.0 ** -np.arange(12)).ravel()  # for a cusp
        edges, (x, w) = (
            np.unique(np.r_[np.arange(-1200, 1201) / 20, graded.ravel()]),
            np.polynomial.legendre.leggauss(8),
        )
        u = (edges[:-1, None] + np.diff(edges)[:, None] * (x + 1) / 2).ravel()
        return np.sinh(u), np.cosh(u) * np.outer(np.diff(edges) / 2, w).ravel()


def response_grid(support: Support, upper: float) -> tuple[np.ndarray, np.ndarray]:
    """Dense nodes and weights over a count, or over a continuous response on its working scale."""
    if not support.integer:
        u = np.arange(-12_000, 12_001) / 200
        return np.sinh(u), np.cosh(u) / 200
    counts = np.arange(min(upper + 1, 4000.0))
    if upper < math.inf:
        return counts, np.ones_like(counts)
    tail = 3999.5 * np.exp((np.arange(2500) + 0.5) / 200)  # past the counts summed, an integral in log y
    return np.r_[counts, tail], np.r_[np.ones_like(counts), tail / 200]
