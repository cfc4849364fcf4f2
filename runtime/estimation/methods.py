"""The estimators: which kernels each runs, and from where."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import OptionError
from .newton import Runaway, solve
from .options import Options
from .passes import Evaluation, Objective, Problem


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
    solution = solve(objective, np.zeros(len(problem.parameters.names)))
    return Estimate("profile", "maximum likelihood, with no bias correction", solution, objective, True)


def starting_point(problem: Problem) -> tuple[np.ndarray, Evaluation | None]:
    """The maximum-likelihood estimate, whose search also finds separation.

    Its bias can carry a dispersion parameter to infinity where a corrected estimate exists, so that is forgiven.
    """
    try:
        solution = maximum_likelihood(problem).solution
    except Runaway as error:
        if error.which[: problem.parameters.coefficients].any():
            raise
        return error.start, None
    return solution.psi, solution


def _with_plug_in(problem: Problem, method: str, name: str, description: str, options: Options) -> Estimate:
    kernels, draft = problem.model.kernels, name == "integrated"
    curve = Objective(problem, kernels[name])
    given = None if isinstance(options.plug_in, str) else problem.parameters.working(options.plug_in, "plug_in")
    if f"{name}_tied" not in kernels:
        solution = solve(curve, *starting_point(problem), draft=draft)
        return Estimate(method, f"{description}, which needs no plug-in for this model", solution, curve, True)
    if given is None and options.plug_in == "fixed_point":
        equation = Objective(problem, kernels[f"{name}_tied"], is_likelihood=False)
        solution = solve(equation, *starting_point(problem), draft=draft)
        curve = replace(curve, plug_in=solution.psi)
        return Estimate(method, f"{description}, with the plug-in at its fixed point", solution, curve, False)
    if given is None:
        near = maximum_likelihood(problem).solution
        start, curve, source = near.psi, replace(curve, plug_in=near.psi), "maximum-likelihood"
        solution = solve(curve, start, near, draft=draft)
    else:
        curve, source = replace(curve, plug_in=given), "given"
        solution = solve(curve, *starting_point(problem), draft=draft)
    return Estimate(method, f"{description}, with the {source} plug-in", solution, curve, True)
