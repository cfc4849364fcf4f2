"""Rewrite a log-density, as its author wrote it, into a form that stays accurate in the tails.

Logarithms are pushed inwards until they meet a sum, and each sum is matched to a primitive. The caller checks the
result numerically against the original.
"""

from collections.abc import Callable
from functools import cache, reduce

import sympy as sp

from .functions import (
    asinh,
    cauchy_cdf,
    choose,
    expit,
    log1p,
    log1pexp,
    log_cloglog,
    log_log1pexp,
    log_lower_gamma,
    log_ndtr,
    log_upper_gamma,
    loggamma_step,
    lower_gamma,
    ndtr,
    upper_gamma,
)

_HYPERBOLIC = (sp.sinh, sp.cosh, sp.tanh, sp.sech, sp.coth, sp.csch)
_TAILS = (expit, ndtr, cauchy_cdf, lower_gamma, upper_gamma)
_LARGEST_TO_REFLECT = 120  # operations; a log-density is smaller, and a larger expression would take seconds


class Stabiliser:
    """The rewriting rules. ``sign`` gives 1 or -1 for an expression of constant sign, and otherwise 0."""

    def __init__(self, sign: Callable[[sp.Expr], int]) -> None:
        self.sign = sign

    def log_density(self, expression: sp.Expr, is_log: bool) -> sp.Expr:
        expression = _standard_functions(expression)
        return _cancel(self.log(expression) if not is_log else self.value(expression))

    def expression(self, expression: sp.Expr) -> sp.Expr:
        return self.value(_standard_functions(expression))

    def value(self, e: sp.Expr) -> sp.Expr:
        """A stable form of ``e``."""
        if isinstance(e, sp.log):
            return self.log(e.args[0])
        if isinstance(e, sp.Piecewise):
            return sp.Piecewise(*((self.value(branch), condition) for branch, condition in e.args))
        if not e.args or e.is_number:
            return e
        if isinstance(e, sp.gamma) or (e.is_Pow and not e.exp.is_Rational and self.sign(e.base) > 0):
            return sp.exp(self.log(e))
        if (e.is_Pow or e.is_Mul) and any(map(_is_exponential_divisor, sp.Mul.make_args(e))):
            signed, positive = sp.sift(sp.Mul.make_args(e), lambda f: f.is_number or not f.is_positive, binary=True)
            if any(map(_is_exponential_divisor, positive)):
                return sp.Mul(*map(self.value, signed)) * exponential(self.log(sp.Mul(*positive)))
        return _complement(e.func(*map(self.value, e.args)))

    def log(self, e: sp.Expr) -> sp.Expr:
        """A stable form of log(e), for positive ``e``."""
        if isinstance(e, sp.exp):
            return self.value(e.args[0])
        if isinstance(e, sp.gamma):
            return sp.loggamma(self.value(e.args[0]))
        if isinstance(e, ndtr):
            return log_ndtr(self.value(e.args[0]))
        if isinstance(e, expit):
            return -log1pexp(-e.args[0])
        if isinstance(e, lower_gamma | upper_gamma):
            return (log_lower_gamma if isinstance(e, lower_gamma) else log_upper_gamma)(0, *map(self.value, e.args))
        if isinstance(e, choose):
            return choose(self.value(e.args[0]), *map(self.log, e.args[1:]))
        if isinstance(e, sp.Piecewise):
            return sp.Piecewise(*((self.log(branch), condition) for branch, condition in e.args))
        if e.is_number:
            return sp.expand_log(sp.log(e))
        if e.is_Pow and (sign := self.sign(e.base)):
            return self.value(e.exp) * self.log(sign * e.base)
        if e.is_Mul:
            return self._log_product(e)
        if e.is_Add:
            return self._log_sum(e)
        return sp.log(self.value(e))

    def _log_product(self, e: sp.Expr) -> sp.Expr:
        signs = [(self.sign(factor), factor) for factor in e.args]
        logs = [self.log(sign * factor) for sign, factor in signs if sign]
        mixed = sp.Mul(*(sign or factor for sign, factor in signs))
        return _cancel(sp.Add(*logs)) + sp.log(self.value(mixed))

    def _log_sum(self, e: sp.Expr) -> sp.Expr:
        if choices := [factor for term in e.args for factor in sp.Mul.make_args(term) if isinstance(factor, choose)]:
            return self.log(
                choose(choices[0].args[0], *(e.xreplace({choices[0]: side}) for side in choices[0].args[1:]))
            )
        if not (simpler := _complement(e)).is_Add:
            return self.log(simpler)
        if any(_is_exponential_divisor(factor) for term in e.args for factor in sp.Mul.make_args(term)):
            numerator, denominator = e.as_numer_denom()
            numerator = sp.expand_mul(numerator)
            if len(sp.Add.make_args(numerator)) <= len(e.args):  # terms cancelled, as in 1 - 1 / (1 + exp(x))
                return self.log(numerator / denominator)
        exponentials, rest = sp.sift(e.args, _is_exponential, binary=True)
        terms = [*exponentials, *([sp.Add(*rest)] if rest else [])]
        added, others = sp.sift(terms, lambda term: self._sure_sign(term) > 0, binary=True)
        if added and exponentials and all(self._sure_sign(term) < 0 for term in others):
            top = self._log_positive_sum(added)
            if not others:
                return top
            gap = _cancel(top - self._log_positive_sum([-term for term in others]))
            return top + log_cloglog(self._log_of_stable(gap))
        constant, excess = e.as_coeff_Add()
        return sp.log(constant) + log1p(self.value(excess / constant)) if constant > 0 else sp.log(self.value(e))

    def _sure_sign(self, term: sp.Expr) -> int:
        """The sign of a product, where SymPy knows it once each complement of a probability is written as one."""
        factors = (sp.together(_complement(factor)) if factor.is_Add else factor for factor in sp.Mul.make_args(term))
        product = sp.Mul(*factors)
        return 1 if product.is_positive else -1 if product.is_negative else 0

    def _log_of_stable(self, e: sp.Expr) -> sp.Expr:
        """log(e) for an ``e`` that is already stable, and so must not be expanded again."""
        exponentials, rest = sp.sift(sp.Mul.make_args(e), lambda factor: isinstance(factor, sp.exp), binary=True)
        softened, rest = sp.sift(rest, lambda factor: isinstance(factor, log1pexp), binary=True)
        logs = [*(factor.args[0] for factor in exponentials), *(log_log1pexp(*factor.args) for factor in softened)]
        return sp.Add(*logs) + sp.log(sp.Mul(*rest))

    def _log_positive_sum(self, terms: list[sp.Expr]) -> sp.Expr:
        logs = sorted(map(self.log, terms), key=sp.default_sort_key)
        return reduce(lambda a, b: a + log1pexp(_cancel(b - a)), logs)


def exponential(logarithm: sp.Expr) -> sp.Expr:
    """exp(logarithm), with the primitives whose exponentials are primitives taken out as factors."""
    factors, rest = [], []
    for term in sp.Add.make_args(_cancel(logarithm)):
        power, core = term.as_coeff_Mul()
        if isinstance(core, log1pexp) and power.is_Integer:
            factors.append(expit(-core.args[0]) ** -power)
        elif isinstance(core, log_ndtr) and power.is_Integer:
            factors.append(ndtr(core.args[0]) ** power)
        else:
            rest.append(term)
    if pair := next((f for f in factors if f.is_Pow and isinstance(f.base, expit) and f.exp > 1), None):
        u = pair.base.args[0]  # exp(-u) expit(u) is expit(-u), which cannot overflow
        if sp.count_ops(sp.Add(*rest) + u) < sp.count_ops(sp.Add(*rest)):
            factors, rest = [*factors, expit(-u) / expit(u)], [*rest, u]
    return sp.Mul(*factors) * sp.exp(sp.Add(*rest))


def _standard_functions(e: sp.Expr) -> sp.Expr:
    """Express each function through the few that have rules: gamma, exp, log and the distribution functions."""
    gamma = sp.gamma
    rules = {
        sp.factorial: lambda n: gamma(n + 1),
        sp.binomial: lambda n, k: gamma(n + 1) / (gamma(k + 1) * gamma(n - k + 1)),
        sp.beta: lambda a, b: gamma(a) * gamma(b) / gamma(a + b),
        sp.RisingFactorial: lambda a, k: gamma(a + k) / gamma(a),
        sp.erf: lambda z: 2 * ndtr(sp.sqrt(2) * z) - 1,
        sp.erfc: lambda z: 2 * ndtr(-sp.sqrt(2) * z),
        sp.lowergamma: lambda a, x: gamma(a) * lower_gamma(a, sp.log(x)),
        sp.uppergamma: lambda a, x: gamma(a) * upper_gamma(a, sp.log(x)),
        sp.atan: lambda z: sp.pi * (cauchy_cdf(z) - sp.S.Half),
        sp.asinh: asinh,
        sp.atanh: lambda z: (sp.log(1 + z) - sp.log(1 - z)) / 2,
    }
    e = e.replace(sp.Piecewise, lambda *branches: sp.Piecewise(*(_at_its_value(*branch) for branch in branches)))
    for function, rule in rules.items():
        e = e.replace(function, rule)
    return e.replace(lambda part: isinstance(part, _HYPERBOLIC), lambda part: part.rewrite(sp.exp))


def _at_its_value(branch: sp.Expr, condition: sp.Basic) -> tuple[sp.Expr, sp.Basic]:
    is_point = isinstance(condition, sp.Eq) and condition.lhs.is_Symbol and condition.rhs.is_number
    return branch.subs(*condition.args) if is_point else branch, condition


def _is_exponential(e: sp.Expr) -> bool:
    return any(
        isinstance(factor, sp.exp | expit | ndtr) or (factor.is_Pow and not factor.exp.is_number)
        for factor in sp.Mul.make_args(e)
    )


def _is_exponential_divisor(e: sp.Expr) -> bool:
    return bool(
        e.is_Pow and e.exp.is_Integer and e.exp < 0 and e.base.is_Add and any(map(_is_exponential, e.base.args))
    )


def _complement(e: sp.Expr) -> sp.Expr:
    """Use the fact that a distribution's two tails add to 1, to leave one term of two."""
    if e.is_Add:
        for term in e.args:
            for factor in sp.Mul.make_args(term):
                if isinstance(factor, _TAILS):
                    scale, mirror = term / factor, _other_tail(factor)
                    if -scale in e.args:
                        return e - term + scale - scale * mirror
                    if scale * mirror in e.args:
                        return e - term - scale * mirror + scale
    return e


def _other_tail(tail: sp.Expr) -> sp.Expr:
    other = {lower_gamma: upper_gamma, upper_gamma: lower_gamma}.get(tail.func)
    return tail.func(-tail.args[0]) if other is None else other(*tail.args)


@cache
def _cancel(e: sp.Expr) -> sp.Expr:
    """Remove the large terms that cancel in u - log1pexp(u) and in loggamma(a + b) - loggamma(a)."""
    if isinstance(e, sp.Piecewise):
        return sp.Piecewise(*((_cancel(branch), condition) for branch, condition in e.args))
    for call in sorted(e.atoms(log1pexp), key=sp.default_sort_key):
        e = _reflect(e, call) if sp.count_ops(e) < _LARGEST_TO_REFLECT else e
    for top in sorted(e.atoms(sp.loggamma), key=sp.default_sort_key):
        for bottom in sorted(e.atoms(sp.loggamma), key=sp.default_sort_key):
            a, b = bottom.args[0], top.args[0] - bottom.args[0]
            if {top, -bottom} <= set(sp.Add.make_args(e)) and (
                b.is_Symbol or (b.is_positive and not b.free_symbols & a.free_symbols)
            ):
                e = e - top + bottom + loggamma_step(a, b)
    return e


def _reflect(e: sp.Expr, call: sp.Expr) -> sp.Expr:
    """Write log1pexp(u) as u + log1pexp(-u), for whichever part of its coefficient makes the other terms vanish."""
    (u,), marker = call.args, sp.Dummy()
    coefficient = sp.diff(e.xreplace({call: marker}), marker)
    if coefficient == 0 or coefficient.has(marker, sp.Derivative, sp.Piecewise, choose):
        return e
    rest, coefficient = sp.expand_mul(e.xreplace({call: 0})), sp.expand_mul(coefficient)
    if rest.has(sp.nan, sp.zoo):
        return e
    parts = [*sp.Add.make_args(coefficient), *(-sp.expand_mul(term / u) for term in sp.Add.make_args(rest))]
    parts = [
        coefficient,
        *(part for part in parts if not part.free_symbols & u.free_symbols or part in coefficient.args),
    ]
    cost = lambda part: len(_terms(rest + part * u))  # noqa: E731
    best = min(parts, key=cost)
    if cost(best) >= len(_terms(rest)):
        return e
    return sp.expand_mul(rest + best * u) + best * log1pexp(-u) + (coefficient - best) * call


def _terms(e: sp.Expr) -> list[sp.Expr]:
    return [term for term in sp.Add.make_args(sp.expand_mul(e)) if term != 0]
