"""Named primitives with their own derivative rules. Each has a namesake in ``stratalik.runtime.kernels``.

Differentiating a stable formula need not give a stable one: SymPy's second derivative of log(1 + exp(x)) is 0 at
x = 40, where the truth is 4e-18. These rules keep every derivative a product of accurate factors.
"""

from collections.abc import Callable, Iterable
from typing import Any

import mpmath
import numpy as np
import sympy as sp


class Primitive(sp.Function):
    """A function with a ``definition`` in plain SymPy, which checks and printed derivations use."""

    definition: Callable[..., sp.Expr]
    slopes: Callable[..., tuple[sp.Expr, ...]]
    is_real = True
    is_item = False  # whether its namesake takes the other arguments and returns a tuple, which the first indexes

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return type(self).slopes(*self.args)[argindex - 1]

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        name, power = type(self).__name__.replace("_", r"\_"), f"^{{{exp}}}" if exp else ""
        return rf"\operatorname{{{name}}}{power}\left({', '.join(map(printer._print, self.args))}\right)"


def _unless_undefined(_: type, *arguments: sp.Expr) -> sp.Expr | None:
    """SymPy tries out values as it prints, and fails on a function of NaN that claims a sign."""
    return sp.nan if sp.nan in arguments else None


def _primitive(name: str, definition: Callable[..., Any], slopes: Callable[..., Any], **facts: bool) -> Any:
    members = {"definition": staticmethod(definition), "slopes": staticmethod(slopes), "__module__": __name__}
    return type(name, (Primitive,), members | facts | {"eval": classmethod(_unless_undefined)})


def _normal_cdf(u: sp.Expr) -> sp.Expr:
    return sp.erfc(-u / sp.sqrt(2)) / 2


def _mills(u: sp.Expr) -> sp.Expr:
    return sp.exp(-(u**2) / 2) / sp.sqrt(2 * sp.pi) / _normal_cdf(u)


log1p: Any = _primitive("log1p", lambda x: sp.log(1 + x), lambda x: (1 / (1 + x),))
log1pexp: Any = _primitive("log1pexp", lambda u: sp.log(1 + sp.exp(u)), lambda u: (expit(u),), is_positive=True)
expit: Any = _primitive("expit", lambda u: 1 / (1 + sp.exp(-u)), lambda u: (expit(u) * expit(-u),), is_positive=True)

ndtr: Any = _primitive("ndtr", _normal_cdf, lambda u: (ndtr(u) * mills(u),), is_positive=True)
log_ndtr: Any = _primitive("log_ndtr", lambda u: sp.log(_normal_cdf(u)), lambda u: (mills(u),), is_negative=True)
mills: Any = _primitive("mills", _mills, lambda u: (-mills(u) * mills_excess(u),))
mills_excess: Any = _primitive("mills_excess", lambda u: u + _mills(u), lambda u: (1 - mills(u) * mills_excess(u),))

log_cloglog: Any = _primitive(
    "log_cloglog", lambda u: sp.log(1 - sp.exp(-sp.exp(u))), lambda u: (cloglog_slope(u),), is_negative=True
)
cloglog_slope: Any = _primitive(
    "cloglog_slope",
    lambda u: sp.exp(u) / (sp.exp(sp.exp(u)) - 1),
    lambda u: (cloglog_slope(u) * (1 - capped_exp(u) - cloglog_slope(u)),),
)
capped_exp: Any = _primitive("capped_exp", lambda u: sp.exp(u), lambda u: (capped_exp(u),))

loggamma_step: Any = _primitive(
    "loggamma_step",
    lambda a, b: sp.loggamma(a + b) - sp.loggamma(a),
    lambda a, b: (polygamma_step(0, a, b), sp.polygamma(0, a + b)),
)
polygamma_step: Any = _primitive(
    "polygamma_step",
    lambda n, a, b: sp.polygamma(n, a + b) - sp.polygamma(n, a),
    lambda n, a, b: (sp.S.Zero, polygamma_step(n + 1, a, b), sp.polygamma(n + 1, a + b)),
)

asinh: Any = _primitive("asinh", lambda x: sp.asinh(x), lambda x: (1 / sp.sqrt(1 + x**2),))
cauchy_cdf: Any = _primitive(
    "cauchy_cdf", lambda u: sp.atan2(1, -u) / sp.pi, lambda u: (1 / (sp.pi * (1 + u**2)),), is_positive=True
)
log_log1pexp: Any = _primitive(
    "log_log1pexp", lambda u: sp.log(log1pexp.definition(u)), lambda u: (log_log1pexp_slope(u),)
)
log_log1pexp_slope: Any = _primitive(
    "log_log1pexp_slope",
    lambda u: expit.definition(u) / log1pexp.definition(u),
    lambda u: (log_log1pexp_slope(u) * (expit(-u) - log_log1pexp_slope(u)),),
)


class shape_derivative(sp.Function):
    """shape_derivative(n, side, a, u): what ``log_lower_gamma`` and ``log_upper_gamma`` stand for, by mpmath."""

    @staticmethod
    def _imp_(n: Any, side: Any, a: Any, u: Any) -> Any:
        if not isinstance(a + u, mpmath.mpf):
            return np.vectorize(lambda a, u: float(shape_derivative._imp_(n, side, mpmath.mpf(a), u)))(a, u)
        ends = (mpmath.exp(u), mpmath.inf) if side > 0 else (0, mpmath.exp(u))
        return mpmath.diff(lambda shape: mpmath.log(mpmath.gammainc(shape, *ends, regularized=True)), a, int(n))


def _gamma_tail(name: str, side: int, integral: Any) -> tuple[Any, Any]:
    """A regularised incomplete gamma function of (a, u = log x), and a function of (n, a, u) for its logarithm.

    Up to 4, n is the order of a derivative in a. Then come the slope in u, and the slope of the log of that.
    """

    def definition(a: sp.Expr, u: sp.Expr) -> sp.Expr:
        return integral(a, sp.exp(u)) / sp.gamma(a)

    def log_definition(n: sp.Expr, a: sp.Expr, u: sp.Expr) -> sp.Expr:
        rate = -side * sp.exp(a * u - sp.exp(u)) / integral(a, sp.exp(u))
        closed = {0: sp.log(definition(a, u)), _RATE: rate, _RATE + 1: a - sp.exp(u) - rate}
        return closed[n] if n in closed else shape_derivative(n, side, a, u)

    def log_slopes(n: sp.Expr, a: sp.Expr, u: sp.Expr) -> tuple[sp.Expr, ...]:
        rate, excess = logarithm(_RATE, a, u), logarithm(_RATE + 1, a, u)
        if n >= _RATE:
            in_shape = rate * (u - sp.polygamma(0, a) - logarithm(1, a, u))
            return (0, in_shape, rate * excess) if n == _RATE else (0, 1 - in_shape, -sp.exp(u) - rate * excess)
        shape = sp.Dummy(positive=True)
        return 0, logarithm(n + 1, a, u), logarithm(_RATE, shape, u).diff(shape, n).xreplace({shape: a})

    def slopes(a: sp.Expr, u: sp.Expr) -> list[sp.Expr]:
        return [tail(a, u) * slope for slope in log_slopes(0, a, u)[1:]]

    logarithm = _primitive(f"log_{name}", log_definition, log_slopes, is_item=True)
    return (tail := _primitive(name, definition, slopes, is_positive=True)), logarithm


_RATE = 5
lower_gamma, log_lower_gamma = _gamma_tail("lower_gamma", -1, sp.lowergamma)
upper_gamma, log_upper_gamma = _gamma_tail("upper_gamma", 1, sp.uppergamma)


class guarded_inverse(Primitive):
    """1 / x, or zero where x is."""

    definition = staticmethod(lambda x: 1 / x)
    slopes = staticmethod(lambda x: (-(guarded_inverse(x) ** 2),))

    @classmethod
    def eval(cls, x: sp.Expr) -> sp.Expr | None:
        return x if x == 0 else None


class unless_impossible(Primitive):
    """unless_impossible(p, term): a term with the factor p, which is zero when p is, even if its others overflow."""

    definition = staticmethod(lambda probability, term: term)

    def _eval_derivative(self, variable: sp.Symbol) -> sp.Expr:
        probability, term = self.args
        slope = term.diff(variable)
        return slope if slope == 0 else unless_impossible(probability, slope)


class choose(Primitive):
    """choose(gap, a, b): a where the gap is positive, and otherwise b. Its derivatives are those of each side."""

    definition = staticmethod(lambda gap, a, b: sp.Piecewise((a, sp.Gt(gap, 0, evaluate=False)), (b, True)))

    @classmethod
    def eval(cls, gap: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr | None:
        if a == b or (gap.is_number and gap > 0):
            return a
        return b if gap.is_number else None

    def _eval_derivative(self, variable: sp.Symbol) -> sp.Expr:
        gap, a, b = self.args
        return choose(gap, a.diff(variable), b.diff(variable))


class Total(sp.Function):
    """The sum of a row's value over the stratum."""


class Carried(sp.Function):
    """The value that the previous row left for a carry; zero at the first row."""


class Expectation(sp.Function):
    """Expectation(h, log_density, *law): the mean of h over a draw of the response, left to generated quadrature.

    ``law`` holds the arguments that the log-density was given. For one component of a mixture, its number follows.
    """

    @classmethod
    def eval(cls, integrand: sp.Expr, *_: sp.Expr) -> sp.Expr | None:
        return sp.S.Zero if integrand == 0 else None

    def _eval_derivative(self, variable: sp.Symbol) -> sp.Expr:
        integrand, log_density, *law = self.args
        return self.func(integrand.diff(variable) + integrand * log_density.diff(variable), log_density, *law)


class Between(Expectation):
    """The part of an expectation that comes from draws which are neither censored nor truncated."""


class Beyond(Expectation):
    """The part from draws that are censored on the right. The draw is the limit, and the density that of passing it."""


def plain(expression: sp.Expr) -> sp.Expr:
    """The same expression with every primitive written out."""
    return expression.replace(lambda e: isinstance(e, Primitive), lambda e: type(e).definition(*e.args))


COMPILABLE = (Primitive, sp.exp, sp.log, sp.loggamma, sp.polygamma, sp.Piecewise)


def uncompilable(calls: Iterable[sp.Expr], supported: tuple[type, ...] = COMPILABLE) -> list[str]:
    """The names of the functions among these calls that a kernel cannot evaluate."""
    return sorted({call.func.__name__ for call in calls if not (isinstance(call, supported) or call.is_number)})


def has_open_pieces(expression: sp.Expr) -> bool:
    """Whether the last condition of any Piecewise is other than True."""
    return any(pieces.args[-1].cond is not sp.true for pieces in expression.atoms(sp.Piecewise))


def exact_numbers(expression: sp.Basic) -> dict[sp.Expr, sp.Expr]:
    """Each float as the fraction that was typed, so that terms can cancel."""
    return {number: sp.Rational(repr(float(number))) for number in expression.atoms(sp.Float)}
