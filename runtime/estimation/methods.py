"""The estimators: which kernels each runs, and from where."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import OptionError
from .newton import ESTIMATE_ONLY, PRECISE
from .options import Options
from .passes import Evaluation, Objective, Problem
from .starts import find


@dataclass(frozen=True)
class Estimate:
    method: str
    description: str
    solution: Evaluation  # of the equation that was solved, which gives the sandwich
    curve: Objective  # the method's log-likelihood, with any plug-in held
    solved_curve: bool  # whether that equation was the curve's own score

    @property
    def psi(self) -> np.ndarray:
        return self.solution.psi

    @cached_property
    def peak(self) -> Evaluation:
        """The curve at the estimate."""
        return self.solution if self.solved_curve else self.curve.checked(self.psi, self.solution)


def estimate(problem: Problem, options: Options) -> Estimate:
    if options.method == "profile":
        return maximum_likelihood(problem)
    model = problem.model
    if options.method == "modified" or (options.method == "auto" and "integrated" not in model.kernels):
        return _with_plug_in(problem, "modified", "modified", "modified profile likelihood", options)
    if options.integration == "laplace":
        return _with_plug_in(problem, "integrated", "laplace", "ZSE integrated likelihood, Laplace form", options)
    if "integrated" not in model.kernels:
        raise OptionError(
            f"The {model.name} likelihood levels off as a stratum's effect grows, so its integral with a constant "
            "weight diverges. Use method='modified', or integration='laplace'."
        )
    return _with_plug_in(problem, "integrated", "integrated", "ZSE integrated likelihood", options)


def maximum_likelihood(problem: Problem) -> Estimate:
    objective = Objective(problem, problem.model.kernels["profile"])
    return Estimate("profile", "maximum likelihood, with no bias correction", find(objective), objective, True)


def _with_plug_in(problem: Problem, method: str, name: str, description: str, options: Options) -> Estimate:
    kernels = problem.model.kernels
    curve = Objective(problem, kernels[name])
    given = None if isinstance(options.plug_in, str) else problem.parameters.working(options.plug_in, "plug_in")
    if f"{name}_tied" not in kernels:
        return Estimate(method, f"{description}, which needs no plug-in for this model", find(curve), curve, True)
    if given is None and options.plug_in == "fixed_point":
        equation = Objective(problem, kernels[f"{name}_tied"], is_likelihood=False)
        solution = find(equation, PRECISE if options.wants_sandwich(problem.sample) else ESTIMATE_ONLY)
        curve = replace(curve, plug_in=solution.psi)
        return Estimate(method, f"{description}, with the plug-in at its fixed point", solution, curve, False)
    curve = replace(curve, plug_in=maximum_likelihood(problem).psi if given is None else given)
    source = "maximum-likelihood" if given is None else "given"
    return Estimate(method, f"{description}, with the {source} plug-in", find(curve), curve, True)
