"""What a user writes for a categorical response: its distribution function, or the odds of its categories."""

from dataclasses import dataclass
from typing import Any, Self

import sympy as sp

from ...runtime.errors import DeclarationError
from ..kinds import Declaration
from ..limits import require_modest
from ..roles import Parameter, Predictor, Role, require_name, require_roles, symbols_in


class Categories(Role):
    """A response with as many categories as the data have. In an expression they are numbered from 0.

    An ``ordered`` one must come as numbers or as an ordered pandas Categorical.
    """

    __slots__ = ("ordered",)
    ordered: bool

    def __new__(cls, name: str, *, ordered: bool = False) -> Self:
        symbol = super().__new__(cls, name, "count")
        symbol.ordered = bool(ordered)
        return symbol

    def __getnewargs_ex__(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (self.name,), {"ordered": self.ordered}

    def _hashable_content(self) -> tuple[Any, ...]:
        return (*super()._hashable_content(), self.ordered)


class Entry(sp.Function):
    """Entry(role, y): the element of a ``Vector`` for the category y."""

    is_real = True

    def _sympystr(self, printer: Any) -> str:
        return "{}[{}]".format(*self.args)

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        return "{{{}}}_{{{}}}".format(*map(printer._print, self.args)) + (f"^{{{exp}}}" if exp else "")


@dataclass(frozen=True)
class Vector:
    """A ``Parameter`` or a ``Predictor`` for each category. Index it with the ``Categories`` symbol."""

    role: Parameter | Predictor

    def __post_init__(self) -> None:
        if not isinstance(self.role, Parameter | Predictor) or self.role.support.lower > -float("inf"):
            raise DeclarationError(f"Vector takes a Predictor or a Parameter with no bounds, not {self.role!r}.")

    def __getitem__(self, category: Categories) -> sp.Expr:
        if not isinstance(category, Categories):
            raise DeclarationError(
                f"Index the Vector {self.role.name!r} with the Categories symbol itself, not with {category!r}. "
                "Categorical takes the differences of a cdf, and divides odds by their sum."
            )
        return Entry(self.role, category)


@dataclass(frozen=True, init=False)
class Categorical(Declaration):
    """A model for one row's category, given its stratum's effects. One module serves any number of categories.

    Parameters
    ----------
    name
        The name of the generated module.
    cdf
        The chance of category y or a lower one: a function of ``cut[y] - eta`` and of any other ``Parameter``, where
        ``cut`` is a ``Vector`` of cutpoints. They increase, and the first is 0.
    odds
        In place of that, something proportional to the chance of category y. Its log is linear in the predictor and
        in the parameters, as in ``exp(eta[y])`` or ``exp(y * eta - level[y])``.

    Examples
    --------
    >>> from sympy import exp
    >>> y, eta, cut = Categories("y", ordered=True), Predictor("eta"), Vector(Parameter("cut"))
    >>> Categorical("ordered_cloglog", cdf=1 - exp(-exp(cut[y] - eta))).vectors
    (cut,)
    """

    name: str
    expression: sp.Expr
    is_cumulative: bool
    response: Categories
    predictor: Predictor
    parameters: tuple[Parameter, ...]  # those that are not vectors
    vectors: tuple[Parameter | Predictor, ...]

    def __init__(self, name: str, *, cdf: sp.Expr | None = None, odds: sp.Expr | None = None) -> None:
        require_name(name, "Categorical")
        if not isinstance(expression := odds if cdf is None else cdf, sp.Expr) or None not in (cdf, odds):
            raise DeclarationError(f"Give model {name!r} exactly one of cdf= and odds=, as a SymPy expression.")
        require_modest(name, expression)
        symbols = symbols_in(expression)
        require_roles(name, symbols)
        responses, predictors, parameters = (
            [symbol for symbol in symbols if type(symbol) is kind] for kind in (Categories, Predictor, Parameter)
        )
        if len(responses) != 1 or len(predictors) != 1 or len(parameters) + 2 != len(symbols):
            found = ", ".join(f"{type(symbol).__name__}({symbol.name!r})" for symbol in symbols)
            raise DeclarationError(
                f"Model {name!r} needs one Categories symbol and one Predictor, and beside them takes only "
                f"Parameter symbols. It has {found}."
            )
        entries = expression.atoms(Entry)
        vectors = tuple(symbol for symbol in symbols if Entry(symbol, *responses) in entries)
        if bare := expression.xreplace({entry: sp.Dummy() for entry in entries}).free_symbols & {*vectors}:
            raise DeclarationError(f"Model {name!r} uses {min(map(str, bare))!r} both as a Vector and by itself.")
        vars(self).update(
            name=name,
            expression=expression,
            is_cumulative=odds is None,
            response=responses[0],
            predictor=predictors[0],
            parameters=tuple(symbol for symbol in parameters if symbol not in vectors),
            vectors=vectors,
        )

    @property
    def scalar(self) -> sp.Expr:
        """The expression, with each vector's own symbol standing for its entry."""
        return self.expression.replace(Entry, lambda role, _: role)
