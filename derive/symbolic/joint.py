"""What a ``Statistic`` adds to a model. Its law, and the model in which it is exact, are derived like any other."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from ...runtime.errors import DeclarationError
from ..declaration import Model
from ..roles import Predictor, Response
from .density import Channel, Density, constrain
from .functions import Expectation, plain
from .gaussian import precision

if TYPE_CHECKING:
    from ..derivation import Derivation


def law_of(model: Model) -> Model:
    """The statistic as a response, with its effect's working value as the predictor."""
    assert model.statistic is not None
    column, effect = model.statistic.column, model.statistic.effect
    roles = {
        column: Response(column.name, column.support),
        effect: constrain(Predictor(effect.name, effect=False), effect.support),
    }
    return Model(f"{model.name}_{column.name}", model.statistic.density.xreplace(roles))


def known_form(model: Model) -> Model | None:
    """The model with the statistic in place of its effect, if some data make the two equal."""
    if model.statistic is None or model.statistic.size is None:
        return None
    given = {"log_density" if model.is_log else "density": model.expression}
    given |= {"mean": model.mean, "pivot": model.pivot, "where": model.where}
    exact = {model.statistic.effect: model.statistic.column}
    return Model(model.name, **{key: e.xreplace(exact) for key, e in given.items() if e is not None})


@dataclass(frozen=True)
class Joint:
    density: Density  # of the response
    law: "Derivation"
    known: "Derivation | None"

    def __post_init__(self) -> None:
        column, effect = self.law.density.model.response, self.law.density.model.predictors[0]
        if self.law.expectations.zse_term.has(Expectation):
            raise DeclarationError(f"The density of the statistic {column} must be an exponential family in {effect}.")
        if self.known is not None:
            own = self.law.density
            there = own.log_density.diff(own.eta).xreplace({own.y: constrain(own.eta, self.channel.declared.support)})
            if not np.allclose(own.probes.values(there), 0.0):
                raise DeclarationError(
                    f"{column} is not the estimate of {effect}, so no Column can make the two equal."
                )

    @property
    def channel(self) -> Channel:
        return next(c for c in self.density.channels if c.declared.name == self.law.density.model.predictors[0].name)

    @property
    def symbol(self) -> sp.Symbol:
        """The effect's channel."""
        return self.channel.symbol

    def carried(self, expression: sp.Expr) -> sp.Expr:
        """From the symbols of the statistic's own law to those of the whole model."""
        own, columns = self.law.density, {role.name: symbol for symbol, role in self.density.roles.items()}
        images = {symbol: columns[role.name] for symbol, role in {own.y: own.model.response, **own.roles}.items()}
        return expression.xreplace(images | {own.eta: self.symbol, own.channels[0].plug_in: self.channel.plug_in})

    @property
    def log_density(self) -> sp.Expr:
        return self.carried(self.law.density.log_density)

    @property
    def zse_term(self) -> sp.Expr:
        return self.carried(self.law.expectations.zse_term)

    @cached_property
    def functions(self) -> dict[str, dict[str, sp.Expr]]:
        """Where the effect is a part of a normal variance, and the statistic is gamma about it: two row constants.

        They are the gamma's shape, and the effect's loading in the variance.
        """
        own, value, probes = self.law.density, self.channel.value, self.density.probes
        if self.known is None or self.known.density.effects or (weight := precision(self.density)) is None:
            return {}
        found = {
            "shape": self.carried(own.log_density.diff(own.eta) / (own.y * sp.exp(-own.eta) - 1)),
            "loading": (1 / weight).diff(self.symbol) / value.diff(self.symbol),
        }
        moving = dict.fromkeys((channel.symbol for channel in self.density.channels), sp.S.Zero)
        fixed = {name: plain(e).xreplace(moving).subs(self.carried(own.y), 2) for name, e in found.items()}
        is_so = value == sp.exp(self.symbol) and all(probes.agree(found[name], fixed[name]) for name in found)
        return {"noise": fixed} if is_so else {}
