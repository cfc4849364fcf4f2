"""What a user writes: functions of a row and the parameters whose mean is zero."""

from collections.abc import Sequence

import sympy as sp

from ...runtime.errors import DeclarationError
from ..kinds import Declaration
from ..roles import Column, Parameter, Predictor, Response, Role, require_name, symbols_in


class Equations(Declaration):
    """Estimating functions: each has mean zero over the rows at the true parameters.

    Parameters
    ----------
    name
        The name of the generated module.
    equations
        SymPy expressions in ``Column`` and ``Parameter`` symbols. They must be continuous in the parameters.
    residual
        An expression that also holds a ``Response`` and a ``Predictor``, as the other equations then may. The module is
        fitted to a formula, and this gives one equation for each covariate or instrument, by multiplying it.

    Examples
    --------
    >>> y, x, theta = Column("y"), Column("x"), Parameter("theta")
    >>> Equations("ratio", [y - theta * x]).parameters
    (theta,)
    """

    def __init__(
        self, name: str, equations: Sequence[sp.Expr] | sp.Expr = (), *, residual: sp.Expr | None = None
    ) -> None:
        require_name(name, "Equations")
        self.name, self.residual = name, residual
        self.equations = tuple(equations) if isinstance(equations, list | tuple | sp.MatrixBase) else (equations,)
        every = [*([] if residual is None else [residual]), *self.equations]
        if wrong := [expression for expression in every if not isinstance(expression, sp.Expr)]:
            raise DeclarationError(
                f"Each equation of {name!r} must be a SymPy expression whose mean is zero, not {wrong[0]!r}."
            )
        symbols = symbols_in(*every)
        _require_usable(name, symbols)
        responses, predictors, self.parameters, columns = (
            tuple(symbol for symbol in symbols if type(symbol) is kind)
            for kind in (Response, Predictor, Parameter, Column)
        )
        if (predictors or residual is not None) and not (
            len(predictors) == len(responses) == 1 and residual is not None and residual.has(*predictors)
        ):
            raise DeclarationError(
                f"To use a formula, {name!r} needs one Response, one Predictor, and a residual= that holds it."
            )
        self.predictor = predictors[0] if predictors else None
        self.response = responses[0] if predictors else None
        self.columns = columns if predictors else (*responses, *columns)
        if not (predictors or (self.parameters and self.columns)):
            raise DeclarationError(f"The equations of {name!r} need at least one Parameter and one Column.")
        if len(self.equations) < len(self.parameters):
            raise DeclarationError(
                f"{name!r} needs an equation for each Parameter, apart from any residual: it has {len(self.equations)} "
                f"for {', '.join(map(str, self.parameters))}."
            )


def _require_usable(name: str, symbols: list[sp.Symbol]) -> None:
    names = [symbol.name for symbol in symbols]
    for symbol in symbols:
        if type(symbol) not in (Response, Predictor, Parameter, Column):
            raise DeclarationError(
                f"In the equations of {name!r}, {symbol.name} must be a Column, Parameter, Response or Predictor."
            )
        if names.count(symbol.name) > 1:
            raise DeclarationError(f"The equations of {name!r} have two different symbols named {symbol.name!r}.")
        if isinstance(symbol, Role) and isinstance(bound := symbol.support.upper, str) and bound not in names:
            raise DeclarationError(f"{symbol.name!r} is bounded by {bound!r}, which must appear in the equations too.")
