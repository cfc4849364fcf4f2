"""What a user writes: symbols with roles, and a model made from their density."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import sympy as sp

from ..runtime.errors import DeclarationError
from ..runtime.support import NAMED, REAL, Support
from .kinds import Declaration
from .limits import require_modest

SupportLike = str | tuple[Any, Any] | range


class Role(sp.Symbol):
    """A SymPy symbol that knows its part in a model and the values it can take."""

    __slots__ = ("support",)
    support: Support
    may_be_integer: ClassVar[bool] = True

    def __new__(cls, name: str, support: SupportLike | Support = "real") -> Self:
        require_name(name, cls.__name__)
        parsed = _parse_support(support, f"{cls.__name__}({name!r})")
        if parsed.integer and not cls.may_be_integer:
            raise DeclarationError(f"{cls.__name__}({name!r}) must vary continuously, so cannot be {support!r}.")
        symbol = sp.Symbol.__xnew__(cls, name, **assumptions(parsed))
        symbol.support = parsed
        return symbol

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.name, self.support), {}

    def _hashable_content(self) -> tuple[Any, ...]:
        return (*super()._hashable_content(), repr(self.support))


class Response(Role):
    """The response of one row.

    Parameters
    ----------
    name
        The symbol's name in derivations and generated code. The formula says which column it is.
    support
        ``"real"``, ``"positive"``, ``"unit"``, ``"binary"`` or ``"count"``; an open interval ``(lower, upper)``;
        ``range(k)`` for the counts below k; or ``(0, trials)`` for counts up to a ``Column``.
    """


class Predictor(Role):
    """The linear predictor: stratum effect + x'beta + offset. It takes every real value.

    With ``effect=False`` it has an intercept in place of the stratum effect. Of several predictors, the one with the
    effect takes the formula of ``fit``, and each other takes its own from ``formulas=``. Where that does not single
    one out, mark it with ``main=True``.
    """

    __slots__ = ("effect", "main")
    effect: bool
    main: bool

    def __new__(cls, name: str, support: Support = REAL, *, effect: bool = True, main: bool = False) -> Self:
        if support not in (REAL, "real"):
            raise DeclarationError(f"Predictor({name!r}) takes every real value; write its link into the density.")
        symbol = super().__new__(cls, name)
        symbol.effect, symbol.main = bool(effect), bool(main)
        return symbol

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.name,), {"effect": self.effect, "main": self.main}

    def _hashable_content(self) -> tuple[Any, ...]:
        return (*super()._hashable_content(), self.effect, self.main)


class Effect(Role):
    """A further parameter of each stratum, such as its own variance. Its support is as for a ``Parameter``."""

    may_be_integer = False


class Parameter(Role):
    """A parameter common to all strata. Its support is ``"real"``, ``"positive"``, ``"unit"`` or an open interval."""

    may_be_integer = False


class Column(Role):
    """Known data beside the response, such as a number of trials. ``fit(columns=...)`` says which column it is."""


class Lag(Column):
    """The response one period earlier, by ``fit(time=...)``. A row with none is conditioned on; but see ``First``."""

    def __new__(cls, response: Response) -> Self:
        if not isinstance(response, Response):
            raise DeclarationError(f"Lag takes the Response, not {response!r}.")
        support = NAMED["count"] if isinstance(response.support.upper, str) else response.support
        return super().__new__(cls, f"lag_{response.name}", support)

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (Response(self.name.removeprefix("lag_"), self.support),), {}


class First(Column):
    """1 in a stratum's first period, and 0 after it. A density that uses it models that period too, without ``Lag``."""

    def __new__(cls, name: str = "first", support: SupportLike | Support = "binary") -> Self:
        return super().__new__(cls, name, support)


@dataclass(frozen=True, init=False)
class Model(Declaration):
    """A model for one row, given its stratum's effects.

    Parameters
    ----------
    name
        The name of the generated module.
    density, log_density
        One of the two: a SymPy expression in one ``Response`` and any ``Predictor``, ``Effect``,
        ``Parameter``, ``Column``, ``Lag`` and ``First`` symbols, with its normalising constant.
    mean
        The mean of the response, for partial effects. Needed only if it is infinite for some parameter values.
    weight
        What ``method="integrated"`` multiplies the likelihood by, in place of a weight on the ZSE parameter: an
        expression in the effects and parameters, with the predictor standing for its effect, or ``"invariant"``.
    pivot
        A function of the response whose distribution is free of the parameters, for r*. One is derived by default.
    where
        A condition that the parameters must meet beyond their supports, such as ``exp(eta) + psi > 0``.

    Examples
    --------
    >>> from sympy import exp
    >>> y, eta = Response("y", support="positive"), Predictor("eta")
    >>> Model("exponential", density=exp(-eta - y * exp(-eta))).response
    y
    """

    name: str
    expression: sp.Expr
    is_log: bool
    response: Response
    predictors: tuple[Predictor, ...]  # the main one, then any others with an effect, then the rest
    effects: tuple[Effect, ...]
    parameters: tuple[Parameter, ...]
    columns: tuple[Column, ...]  # those that the user binds, then any Lag and First
    mean: sp.Expr | None
    weight: sp.Expr | str | None
    pivot: sp.Expr | None
    where: sp.Basic

    def __init__(
        self,
        name: str,
        density: sp.Expr | None = None,
        *,
        log_density: sp.Expr | None = None,
        mean: sp.Expr | None = None,
        weight: sp.Expr | str | None = None,
        pivot: sp.Expr | None = None,
        where: sp.Basic = sp.true,
    ) -> None:
        require_name(name, "Model")
        if (density is None) == (log_density is None):
            raise DeclarationError(f"Give model {name!r} exactly one of density= and log_density=.")
        expression = log_density if density is None else density
        if not isinstance(expression, sp.Expr):
            raise DeclarationError(f"The density of {name!r} must be a SymPy expression, not {expression!r}.")
        require_modest(name, expression)
        symbols = sorted(expression.free_symbols, key=lambda symbol: (symbol.name, type(symbol).__name__))
        require_roles(name, symbols)
        responses, predictors, effects, parameters, columns, lags, firsts = (
            tuple(symbol for symbol in symbols if type(symbol) is kind)
            for kind in (Response, Predictor, Effect, Parameter, Column, Lag, First)
        )
        _require_counts(name, responses, predictors, (*effects, *parameters), lags, firsts)
        for symbol in symbols:
            bound = symbol.support.upper
            if isinstance(bound, str) and (symbol not in responses or bound not in map(str, columns)):
                raise DeclarationError(
                    f"{symbol.name!r} is bounded by {bound!r}. Only the response can have such a bound, "
                    "and the Column must appear in the density."
                )
        others = {*symbols} - {*responses}
        weight = sp.S(weight) if isinstance(weight, int | float) else weight
        for keyword, value, allowed, words in (
            ("mean", mean, others, "an expression in the density's other symbols"),
            ("pivot", pivot, {*symbols}, "an expression in the density's symbols"),
            ("where", where, others, "a condition on the density's other symbols"),
            (
                "weight",
                None if weight == "invariant" else weight,
                {*predictors, *effects, *parameters},
                "'invariant', or an expression in its predictor, effects and parameters",
            ),
        ):
            if value is not None and not (isinstance(value, sp.Basic) and value.free_symbols <= allowed):
                raise DeclarationError(f"The {keyword} of {name!r} must be {words}.")
        roles = (*responses, _main_first(name, predictors), effects, parameters, (*columns, *lags, *firsts))
        values = (name, expression, density is None, *roles, mean, weight, pivot, where)
        for field, value in zip(self.__dataclass_fields__, values, strict=True):
            object.__setattr__(self, field, value)


def _require_counts(name: str, *groups: tuple[Role, ...]) -> None:
    responses, predictors, unknowns, lags, firsts = groups
    if len(responses) != 1:
        found = ", ".join(map(str, responses)) or "none"
        raise DeclarationError(f"The density of {name!r} needs exactly one Response; it has {found}.")
    if not (predictors or unknowns):
        raise DeclarationError(f"The density of {name!r} needs a Predictor or a Parameter; it has none.")
    if lags not in ((), (Lag(*responses),)) or len(firsts) > len(lags):
        raise DeclarationError(f"The density of {name!r} may have Lag({responses[0]}), and with it one First.")


def _main_first(name: str, predictors: tuple[Predictor, ...]) -> tuple[Predictor, ...]:
    eligible = [predictor for predictor in predictors if predictor.effect] or list(predictors)
    chosen = [predictor for predictor in predictors if predictor.main] or eligible
    if predictors and (len(chosen) > 1 or chosen[0] not in eligible):
        raise DeclarationError(
            f"Say which Predictor of {name!r} takes the main formula: give main=True to one of "
            f"{', '.join(map(str, eligible))}, and to no other. One with no stratum effect needs effect=False."
        )
    return tuple(sorted(predictors, key=lambda predictor: (predictor not in chosen, not predictor.effect)))


def assumptions(support: Support) -> dict[str, bool]:
    """What SymPy may assume of a symbol. A count is never 'positive', which would delete a branch at zero."""
    if support.lower < 0:
        return {"real": True}
    return {"nonnegative": True} if support.integer else {"positive": True}


def require_name(name: str, kind: str) -> None:
    if not (isinstance(name, str) and name.isidentifier()):
        raise DeclarationError(
            f"{kind}({name!r}): a name is letters, digits and underscores, and starts with no digit."
        )


def require_roles(model: str, symbols: list[sp.Symbol]) -> None:
    if undeclared := [symbol.name for symbol in symbols if not isinstance(symbol, Role)]:
        raise DeclarationError(
            f"The density of {model!r} has undeclared symbols: {', '.join(undeclared)}. "
            "Make each a Response, Predictor, Parameter or Column, in place of a plain SymPy Symbol."
        )
    names = [symbol.name for symbol in symbols]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise DeclarationError(f"The density of {model!r} has two different symbols named {repeated[0]!r}.")


def _parse_support(support: SupportLike | Support, owner: str) -> Support:
    match support:
        case Support():
            return support
        case str() if support in NAMED:
            return NAMED[support]
        case range(start=0, step=1) if len(support) > 1:
            return Support(0.0, float(support[-1]), integer=True)
        case (0, Column() as upper) if upper.support.integer:
            return Support(0.0, upper.name, integer=True)
        case (lower, upper) if _is_number(lower) and _is_number(upper) and -math.inf < lower < upper:
            return Support(float(lower), float(upper))
    raise DeclarationError(
        f"{owner} cannot have support {support!r}. Use one of {', '.join(map(repr, NAMED))}; (lower, upper) with a "
        "finite lower end; range(k); or (0, column) with a Column whose support is 'count'."
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, sp.Expr) and bool(value.is_comparable))
