"""Symbols that know their part in a model."""

import math
from typing import Any, ClassVar, Self

import sympy as sp

from ..runtime.errors import DeclarationError
from ..runtime.support import NAMED, REAL, Support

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

    def __new__(
        cls, name: str, support: SupportLike | Support = "real", *, effect: bool = True, main: bool = False
    ) -> Self:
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
    """Known data beside the response, such as a number of trials. ``fit(columns=...)`` says which column it is.

    With a ``default``, the data need not have it.
    """

    __slots__ = ("default",)
    default: float | None

    def __new__(cls, name: str, support: SupportLike | Support = "real", *, default: float | None = None) -> Self:
        symbol = super().__new__(cls, name, support)
        if default is not None and not _is_number(default):
            raise DeclarationError(f"The default of Column({name!r}) must be a number, not {default!r}.")
        symbol.default = None if default is None else float(default)
        return symbol

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.name, self.support), {} if self.default is None else {"default": self.default}

    def _hashable_content(self) -> tuple[Any, ...]:
        return (*super()._hashable_content(), repr(self.default))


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


def assumptions(support: Support) -> dict[str, bool]:
    """What SymPy may assume of a symbol. A count is never 'positive', which would delete a branch at zero."""
    if support.lower < 0:
        return {"real": True}
    return {"nonnegative": True} if support.integer else {"positive": True}


def symbols_in(*expressions: sp.Basic) -> list[sp.Symbol]:
    """In an order that is the same in every process."""
    return sorted(sp.Tuple(*expressions).free_symbols, key=lambda symbol: (symbol.name, type(symbol).__name__))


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
