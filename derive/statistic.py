"""A second observation in each row, which tells of one of its stratum's effects."""

from dataclasses import dataclass

import sympy as sp

from ..runtime.errors import DeclarationError
from .roles import Column, Effect, Lag


@dataclass(frozen=True)
class Statistic:
    """A ``Column`` that is random too, and independent of the response: a study's variance, or a background count.

    Parameters
    ----------
    column
        The observed value. The density of the response must not use it.
    density
        An exponential family in one ``Effect``, with no other symbols but columns. If one of those has
        ``default=oo``, as degrees of freedom may, then in data without it the effect is known to equal the statistic.
    """

    column: Column
    density: sp.Expr

    def __post_init__(self) -> None:
        symbols = self.density.free_symbols if isinstance(self.density, sp.Expr) else set()
        others = [symbol for symbol in symbols if type(symbol) is not Column]
        if type(self.column) is not Column or self.column not in symbols or [*map(type, others)] != [Effect]:
            raise DeclarationError(
                "A Statistic takes a Column, and its density: an expression in that Column, one Effect and any other "
                "Column symbols."
            )

    @property
    def effect(self) -> Effect:
        return next(symbol for symbol in self.density.free_symbols if isinstance(symbol, Effect))

    @property
    def size(self) -> Column | None:
        """The column whose absence makes the statistic exact."""
        columns = sorted(self.density.free_symbols - {self.effect}, key=str)
        return next((column for column in columns if column.default == float("inf")), None)


def statistic_symbols(model: str, statistic: Statistic | None, density: sp.Expr, is_limited: bool) -> set[sp.Symbol]:
    """Those of a statistic that suits the model."""
    if statistic is None:
        return set()
    if not isinstance(statistic, Statistic):
        raise DeclarationError(f"The statistic of {model!r} must be a Statistic, not {statistic!r}.")
    if density.has(statistic.column) or not density.has(statistic.effect):
        raise DeclarationError(f"The density of {model!r} must use {statistic.effect}, and not {statistic.column}.")
    if is_limited or density.atoms(Lag):
        raise DeclarationError(f"{model!r} cannot have a Statistic beside a Lag, censoring or truncation.")
    return statistic.density.free_symbols
