"""What a user writes for dependent data: a covariance function, or the densities of a few rows together."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import sympy as sp

from ...runtime.errors import DeclarationError
from ...runtime.wording import listed
from ..declaration import Model
from ..kinds import Declaration
from ..roles import Column, Parameter, Predictor, Response, require_name, require_roles, symbols_in
from .symbols import AxisParameter, Distance, Neighbours, OverAxes, Separation


class GaussianField(Declaration):
    """Normal responses with mean x'beta + offset and a stationary covariance.

    Parameters
    ----------
    name
        The name of the generated module.
    covariance
        That of two different rows, in ``Parameter`` symbols and a ``Distance``, or in sums ``OverAxes`` of terms in a
        ``Separation`` and ``AxisParameter`` symbols. With neither, the rows of a cluster are exchangeable.
    nugget
        What a row's variance has beyond the covariance at distance zero.
    parameters
        The order in which they are reported, if not alphabetical.
    """

    def __init__(
        self, name: str, covariance: sp.Expr, *, nugget: sp.Expr | float = 0, parameters: Sequence[Parameter] = ()
    ) -> None:
        require_name(name, "GaussianField")
        self.name = name
        self.covariance = _expression(covariance, f"The covariance of {name!r}")
        self.nugget = _expression(
            sp.S(nugget) if isinstance(nugget, int | float) else nugget, f"The nugget of {name!r}"
        )
        symbols = _symbols(name, self.covariance, self.nugget)
        terms = [total.args[0] for total in self.covariance.atoms(OverAxes)]
        outside = self.covariance.replace(OverAxes, lambda _: sp.Dummy()).atoms(Separation, AxisParameter)
        if stray := [s.name for s in symbols if not isinstance(s, Parameter | Distance | Separation)]:
            raise DeclarationError(f"The covariance of {name!r} cannot depend on {listed(stray)}.")
        if outside or any(term.has(Distance, OverAxes) or not term.has(Separation) for term in terms):
            raise DeclarationError(
                f"In the covariance of {name!r}, a Separation or AxisParameter stands only inside OverAxes, whose term "
                "has a Separation and neither a Distance nor another OverAxes."
            )
        if self.nugget.has(Distance, Separation, AxisParameter):
            raise DeclarationError(f"The nugget of {name!r} may depend only on Parameter symbols.")
        self.parameters = _ordered(name, symbols, parameters)
        if not self.parameters:
            raise DeclarationError(f"The covariance of {name!r} has no Parameter.")


class SpatialMixedModel(Declaration):
    """Responses that follow ``conditional`` independently, given a Gaussian field that is added to the predictor.

    ``conditional`` is a ``Model`` with one predictor. The other arguments are those of ``GaussianField``.
    """

    def __init__(
        self,
        name: str,
        conditional: Model,
        covariance: sp.Expr,
        *,
        nugget: sp.Expr | float = 0,
        parameters: Sequence[Parameter] = (),
    ) -> None:
        require_name(name, "SpatialMixedModel")
        if not (isinstance(conditional, Model) and len(conditional.predictors) == 1):
            raise DeclarationError(f"The conditional law of {name!r} must be a Model with one Predictor.")
        is_plain = all(type(column) is Column for column in conditional.columns) and conditional.where is sp.true
        if conditional.effects or isinstance(conditional.weight, sp.Expr) or not is_plain:
            raise DeclarationError(f"The conditional law of {name!r} can have no Effect, Lag, weight= or where=.")
        if conditional.limits:
            raise DeclarationError(f"The conditional law of {name!r} cannot be censored or truncated.")
        self.name, self.conditional = name, conditional
        self.field = GaussianField(name, covariance, nugget=nugget, parameters=parameters)
        if shared := {p.name for p in self.field.parameters} & {p.name for p in conditional.parameters}:
            raise DeclarationError(f"The field and the conditional law of {name!r} both have {listed(sorted(shared))}.")


class Margin:
    """The joint density of a few rows, which come in the order of their coordinates.

    Parameters
    ----------
    responses, predictors
        One ``Response`` and one ``Predictor`` for each row.
    density, log_density
        One of the two, with its normalising constant.
    distances
        With three rows or more, a ``Distance`` for each pair, in the order (1, 2), (1, 3), ..., (2, 3), .... The
        density of two rows may simply contain one.
    columns
        For each column of known data, one ``Column`` for each row, as in ``{"trials": [n1, n2]}``.
    """

    def __init__(
        self,
        responses: Sequence[Response],
        predictors: Sequence[Predictor],
        density: sp.Expr | None = None,
        *,
        log_density: sp.Expr | None = None,
        distances: Sequence[Distance] = (),
        columns: Mapping[str, Sequence[Column]] | None = None,
    ) -> None:
        kind = type(self).__name__
        if (density is None) == (log_density is None):
            raise DeclarationError(f"Give a {kind} exactly one of density= and log_density=.")
        self.expression = _expression(log_density if density is None else density, f"The density of a {kind}")
        self.is_log, self.size = density is None, len(responses) if isinstance(responses, Sequence) else 1
        self.responses = _members(responses, Response, self.size)
        self.predictors = _members(predictors, Predictor, self.size)
        self.columns = {name: _members(symbols, Column, self.size) for name, symbols in (columns or {}).items()}
        found = distances or sorted(self.expression.atoms(Distance), key=str)
        self.distances = _members(found, Distance, self.size * (self.size - 1) // 2) if found else ()


class Conditional(Margin):
    """The density of one row given its neighbours, for Besag's likelihood.

    The neighbours enter as the sums ``Neighbours(response)`` and ``Neighbours(predictor)`` and the count
    ``Neighbours(1)``. Any ``Column`` is the row's own.
    """

    def __init__(
        self,
        response: Response,
        predictor: Predictor,
        density: sp.Expr | None = None,
        *,
        log_density: sp.Expr | None = None,
    ) -> None:
        super().__init__([response], [predictor], density, log_density=log_density)
        self.columns = {column.name: (column,) for column in sorted(self.expression.atoms(Column), key=str)}
        if stray := [s for s in self.expression.atoms(Neighbours) if s.args[0] not in (response, predictor, 1)]:
            raise DeclarationError(
                f"{min(map(str, stray))} is not one of Neighbours({response}), Neighbours({predictor}), Neighbours(1)."
            )


class Composite(Declaration):
    """A model known only through some of its marginal or conditional densities.

    Give at most one ``Margin`` of each size and one ``Conditional``. The pairwise likelihood needs the margin of two
    rows, blocks of k rows that of k, and conditioning on k neighbours those of k and k + 1, or the ``Conditional``.
    ``parameters`` is the order in which they are reported, if not alphabetical.
    """

    def __init__(self, name: str, *components: Margin, parameters: Sequence[Parameter] = ()) -> None:
        require_name(name, "Composite")
        if not components or not all(isinstance(component, Margin) for component in components):
            raise DeclarationError(f"After its name, give Composite({name!r}) its Margin and Conditional densities.")
        self.name = name
        self.components = {"conditional" if isinstance(c, Conditional) else f"margin_{c.size}": c for c in components}
        if len(self.components) < len(components):
            raise DeclarationError(f"{name!r} may have one Margin of each size, and one Conditional.")
        for component in components:
            known = {*component.responses, *component.predictors, *component.distances}
            known |= {*chain(*component.columns.values())}
            symbols = _symbols(name, component.expression)
            if stray := [s.name for s in symbols if s not in known and type(s) is not Parameter]:
                raise DeclarationError(f"A density of {name!r} has {listed(stray)}, which its arguments do not list.")
            if component.expression.has(Neighbours) and not isinstance(component, Conditional):
                raise DeclarationError(f"A Margin of {name!r} has Neighbours, which only a Conditional may have.")
        supports = {response.support for component in components for response in component.responses}
        if len(supports) > 1 or isinstance(components[0].responses[0].support.upper, str):
            raise DeclarationError(f"Every Response of {name!r} must have the same support, with no Column as a bound.")
        (self.support,) = supports
        used = sp.Tuple(*(parameter for c in components for parameter in c.expression.atoms(Parameter)))
        self.parameters = _ordered(name, _symbols(name, used), parameters)


def _expression(given: Any, subject: str) -> sp.Expr:
    if not isinstance(given, sp.Expr):
        raise DeclarationError(f"{subject} must be a SymPy expression, not {given!r}.")
    return given


def _symbols(name: str, *expressions: sp.Basic) -> list[sp.Symbol]:
    symbols = symbols_in(*expressions)
    require_roles(name, symbols)
    return symbols


def _ordered(name: str, symbols: list[sp.Symbol], order: Sequence[Parameter]) -> tuple[Parameter, ...]:
    found = [symbol for symbol in symbols if isinstance(symbol, Parameter)]
    if order and sorted(order, key=str) != found:
        raise DeclarationError(f"parameters= of {name!r} must list each of {listed(map(str, found))} once.")
    return tuple(order or found)


def _members(given: Any, kind: type, count: int) -> tuple[Any, ...]:
    members = tuple(given) if isinstance(given, Sequence) else (given,)
    if not (all(isinstance(member, kind) for member in members) and len(set(members)) == len(members) == count):
        raise DeclarationError(
            f"This density needs {count} different {kind.__name__} symbols, and was given {given!r}."
        )
    return members
