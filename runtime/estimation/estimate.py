"""A solved equation, with the log-likelihood that goes with it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import OptionError
from .options import Options
from .ordinary import find_ordinary
from .passes import Evaluation, Objective
from .problem import Problem
from .starts import find, find_once


@dataclass(frozen=True)
class Estimate:
    method: str
    description: str
    solution: Evaluation  # of the equation that was solved, which gives the sandwich
    held: Objective  # the method's log-likelihood, with any plug-in and weight held
    solved_held: bool  # whether that equation was its score
    reason: str = ""  # why the method was chosen for the user
    selected: bool | None = None  # whether the sample is selected on the outcome, if that was stated or examined

    @property
    def psi(self) -> np.ndarray:
        return self.solution.psi

    @property
    def problem(self) -> Problem:
        return self.held.problem

    @property
    def anchor(self) -> np.ndarray:
        return self.problem.sample.y

    @property
    def boundary(self) -> tuple[str, ...]:
        """The parameters that are at an end of their range."""
        return tuple(self.problem.parameters.names[j] for j in self.problem.pinned)

    @cached_property
    def _at_estimate(self) -> Evaluation:
        return self.solution if self.solved_held else self.held.checked(self.psi, self.solution)

    @cached_property
    def curve(self) -> Objective:
        """The log-likelihood for tests. A projected score takes the integrated one, tilted to peak here."""
        if self.method != "projected":
            return self.held
        slope = -self._at_estimate.score
        return replace(self.held, linear=(float(-slope @ self.psi), slope))

    @cached_property
    def peak(self) -> Evaluation:
        return replace(self._at_estimate, score=np.zeros(self.psi.size))


def maximum_likelihood(problem: Problem, options: Options | None = None) -> Estimate:
    if problem.model.roughness == "kinked":
        raise OptionError(f"The {problem.model.name} likelihood has kinks, so Newton's method cannot find its maximum.")
    start = None if options is None or options.start is None else problem.parameters.working(options.start, "start")
    objective = Objective(problem.varying or problem, "profile")
    if problem.sample.is_ordinary:
        return Estimate("profile", "maximum likelihood", find_ordinary(problem, start), objective, True)
    solution = find_once(objective) if start is None else find(objective, start=start)
    return Estimate("profile", "maximum likelihood, with no bias correction", solution, objective, True)
