"""Likelihood-ratio tests of several parameters at once."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..data.declared_lag import with_declared_lag
from ..data.formula import Formula, parse
from ..data.predictors import with_further
from ..errors import OptionError
from ..estimation.statistic import posed
from ..inference import joint, nesting, restrictions
from .estimates import Estimates


class Hypotheses(Estimates):
    def joint_test(self, *hypotheses: Any) -> joint.JointTest:
        """Wald and likelihood-ratio tests that all of some hypotheses hold. They are written as for ``wald_test``.

        The likelihood ratio holds this fit's sample, plug-in and weight, and is rescaled to the covariance in use.
        """
        null = restrictions.hypotheses(hypotheses, self._parameters, self._terms)
        return joint.joint_test(self._estimate, self._covariance, null)

    def test_nested(self, smaller: "str | Estimates", formulas: Mapping[str, str] | None = None) -> joint.JointTest:
        """``joint_test`` of the restrictions that give a smaller model: a formula, or a fit whose formula is taken.

        The test is made inside this fit, since the log-likelihoods of two fits cannot be subtracted. With a
        formula, further predictors keep their own unless ``formulas`` gives smaller ones.
        """
        model, sample = self._problem.model, self._problem.sample
        if isinstance(smaller, Estimates):
            if smaller.model != self.model:
                raise OptionError(f"A {smaller.model} fit is not a {self.model} fit with fewer terms.")
            formula = with_further(model, posed(smaller._problem).sample.formula, formulas)
        else:
            formula = with_further(model, replace(parse(smaller), further=sample.formula.further), formulas)
            formula = formula.with_offset(sample.roles.offset)
            if model.declares_lag and str(formula.response) == sample.response:
                formula, _ = with_declared_lag(model, formula, sample.frame)
        return joint.joint_test(
            self._estimate, self._covariance, self._restrictions_to(formula, self._parameters.names)
        )

    def _restrictions_to(self, smaller: Formula, names: tuple[str, ...]) -> restrictions.Quantities:
        problem = posed(self._problem)
        return nesting.restrictions_to(problem.model, smaller, problem.sample, names)
