"""What a user writes: a model, made from the density of symbols with roles."""

from dataclasses import dataclass, field

import sympy as sp

from ..runtime.errors import DeclarationError
from .censoring import Censoring, Truncation, limit_columns
from .kinds import Declaration
from .limits import require_modest
from .random_variables import density_of
from .roles import (
    Column,
    Effect,
    First,
    Lag,
    Parameter,
    Predictor,
    Response,
    Role,
    require_name,
    require_roles,
    symbols_in,
)
from .statistic import Statistic, statistic_symbols


@dataclass(frozen=True, init=False)
class Model(Declaration):
    """A model for one row, given its stratum's effects.

    Parameters
    ----------
    name
        The name of the generated module.
    density, log_density
        One of the two: a SymPy expression in one ``Response`` and any ``Predictor``, ``Effect``,
        ``Parameter``, ``Column``, ``Lag`` and ``First`` symbols, with its normalising constant. The density may also
        be a ``sympy.stats`` random variable.
    mean
        The mean of the response, for partial effects. Needed only if it is infinite for some parameter values.
    weight
        What ``method="integrated"`` multiplies the likelihood by, in place of a weight on the ZSE parameter: an
        expression in the effects and parameters, with the predictor standing for its effect, or ``"invariant"``.
    pivot
        A function of the response whose distribution is free of the parameters, for r*. One is derived by default.
    where
        A condition that the parameters must meet beyond their supports, such as ``exp(eta) + psi > 0``.
    censoring, truncation
        A ``Censoring`` and a ``Truncation``. The density is that of the response before either.
    cdf
        The distribution function, which they need. It is derived for the common forms.
    statistic
        A ``Statistic``: a second observation in each row, with a density of its own in one of the effects.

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
    cdf: sp.Expr | None
    censoring: Censoring | None
    truncation: Truncation | None
    statistic: Statistic | None
    limits: dict[str, Column] = field(compare=False)  # the columns of those two, by their parts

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
        censoring: Censoring | None = None,
        truncation: Truncation | None = None,
        cdf: sp.Expr | None = None,
        statistic: Statistic | None = None,
    ) -> None:
        require_name(name, "Model")
        if (density is None) == (log_density is None):
            raise DeclarationError(f"Give model {name!r} exactly one of density= and log_density=.")
        expression = log_density if density is None else density_of(density) if hasattr(density, "pspace") else density
        if not isinstance(expression, sp.Expr):
            raise DeclarationError(f"The density of {name!r} must be a SymPy expression, not {expression!r}.")
        require_modest(name, expression)
        beside = statistic_symbols(name, statistic, expression, bool(censoring or truncation))
        symbols = symbols_in(expression, *beside)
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
        limits = limit_columns(name, responses[0].support, censoring, truncation)
        if len({*map(str, (*symbols, *limits.values()))}) < len(symbols) + len(limits):
            raise DeclarationError(f"Each limit of {name!r} needs a Column of its own, which is not in the density.")
        others = {*symbols} - {*responses}
        weight = sp.S(weight) if isinstance(weight, int | float) else weight
        for keyword, value, allowed, words in (
            ("mean", mean, others, "an expression in the density's other symbols"),
            ("pivot", pivot, {*symbols}, "an expression in the density's symbols"),
            ("cdf", cdf, {*symbols}, "an expression in the density's symbols"),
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
        vars(self).update(
            name=name,
            expression=expression,
            is_log=density is None,
            response=responses[0],
            predictors=_main_first(name, predictors),
            effects=effects,
            parameters=parameters,
            columns=(*columns, *lags, *firsts),
            mean=mean,
            weight=weight,
            pivot=pivot,
            where=where,
            cdf=cdf,
            censoring=censoring,
            truncation=truncation,
            statistic=statistic,
            limits=limits,
        )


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
