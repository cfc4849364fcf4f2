"""Each likelihood as a program for one stratum: its value, its score and the derivative of that score.

A likelihood that depends on a plug-in has two programs. The first holds the plug-in, and gives the curve that tests
and standard errors use. The second, named ``_tied``, moves the plug-in with the parameters: its score is the equation
that the fixed point solves.
"""

from dataclasses import dataclass
from typing import Literal

import sympy as sp

from .calculus import Jacobian, Root, Stratum, Vector
from .density import Density
from .expectation import Expectations
from .structure import Structure

PlugInEffect = Literal["zse", "mode"]


@dataclass(frozen=True)
class Program:
    name: str
    summary: str
    stratum: Stratum
    value: sp.Expr  # the log-likelihood; for an integral, the factor that multiplies the likelihood at a node
    score: Vector
    jacobian: Jacobian
    tilt: Vector | None = None  # for an integral, the gradient of the log-integrand
    plug_in_effect: PlugInEffect | None = None  # how the effect that goes with the plug-in is found


class Likelihoods:
    def __init__(self, density: Density, expectations: Expectations, structure: Structure) -> None:
        self.density, self.expectations, self.structure = density, expectations, structure
        self.eta, self.eta0 = density.eta, density.channels[0].plug_in

    def programs(self) -> list[Program]:
        integrals = [] if self.structure.levels_off else self._integrated()
        return [*self._profile(), *integrals, *self._laplace(), *self._modified()]

    def _loglik(self, stratum: Stratum) -> sp.Expr:
        return stratum.row("ell", self.density.log_density)

    def _at_mode(self, stratum: Stratum) -> sp.Expr:
        """Put the effect at its maximum, and return the observed information there."""
        score = stratum.partial(self._loglik(stratum), self.eta)
        stratum.roots.append(Root("mode", self.eta, score))
        return -stratum.total(stratum.partial(score, self.eta))

    def _zse(self, stratum: Stratum) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
        """A row's term of the ZSE equation, the expected information, and the covariance of the two scores."""
        term = stratum.row("zse", self.expectations.zse_term)
        return term, -stratum.total(stratum.partial(term, self.eta)), stratum.total(stratum.partial(term, self.eta0))

    def _profile(self) -> list[Program]:
        stratum = Stratum(self.density)
        self._at_mode(stratum)
        return self._pair("profile", "The profile log-likelihood", stratum, stratum.total(self._loglik(stratum)))

    def _laplace(self) -> list[Program]:
        stratum, summary = Stratum(self.density), "The Laplace form of the ZSE integrated log-likelihood"
        value = stratum.total(self._loglik(stratum)) + sp.log(2 * sp.pi) / 2 - sp.log(self._at_mode(stratum)) / 2
        if self.structure.zse_is_shift:
            return self._pair("laplace", summary, stratum, value)
        term, information, covariance = self._zse(stratum)
        stratum.roots.append(Root("phi", self.eta0, term))
        return self._pair("laplace", summary, stratum, value + sp.log(information) - sp.log(covariance), "zse")

    def _modified(self) -> list[Program]:
        stratum = Stratum(self.density)
        value = (
            stratum.total(self._loglik(stratum)) + sp.log(self._at_mode(stratum)) / 2 - sp.log(self._zse(stratum)[2])
        )
        return self._pair("modified", "Severini's modified profile log-likelihood", stratum, value, "mode")

    def _integrated(self) -> list[Program]:
        stratum, summary = Stratum(self.density), "The ZSE integrated log-likelihood"
        loglik = stratum.total(self._loglik(stratum))
        if self.structure.zse_is_shift:
            score = stratum.gradient(loglik)
            return [Program("integrated", summary, stratum, sp.S.One, score, stratum.jacobian(score), score)]
        # Nodes are placed in the effect, hence the factor dphi/deffect, but derivatives are taken at fixed phi.
        term, information, covariance = self._zse(stratum)
        stratum.roots.append(Root("zse", self.eta, term))
        score, tiny = stratum.gradient(loglik), sp.Float(1e-300)
        slope = (information + tiny) / (covariance + tiny)
        tied, carry = stratum.tied()
        equation = tuple(map(carry, score))
        tilt = tied.gradient(carry(loglik))
        return [
            Program("integrated", summary, stratum, slope, score, stratum.jacobian(score), score, "zse"),
            Program("integrated_tied", _tied(summary), tied, sp.S.One, equation, tied.jacobian(equation), tilt),
        ]

    def _pair(
        self, name: str, summary: str, stratum: Stratum, value: sp.Expr, plug_in_effect: PlugInEffect | None = None
    ) -> list[Program]:
        """The programs of a likelihood that is evaluated at the mode."""
        score = stratum.gradient(value)
        held = Program(name, summary, stratum, value, score, stratum.jacobian(score), None, plug_in_effect)
        if plug_in_effect is None:
            return [held]
        tied, carry = stratum.tied()
        self._at_mode(tied)
        equation = tuple(map(carry, score))
        return [held, Program(f"{name}_tied", _tied(summary), tied, carry(value), equation, tied.jacobian(equation))]


def _tied(summary: str) -> str:
    return f"{summary}, with the plug-in moving with the parameters"
