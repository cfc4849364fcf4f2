"""Likelihood-ratio tests and intervals for one parameter, inside one fit: its sample and plug-in are held."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import ConvergenceError
from ..estimation.methods import Estimate
from ..estimation.newton import solve
from ..estimation.passes import Evaluation
from .covariance import Covariance, curvature_covariance

_FARTHEST = 1e4  # standard errors; a likelihood that has not fallen enough by then never does


@dataclass(frozen=True)
class SignedRoot:
    """r(value) = sign(estimate - value) sqrt(2 (l(estimate) - l(value))), maximised over the other parameters.

    It is rescaled to the covariance in use, so that a sandwich makes it as robust as the Wald statistic.
    """

    estimate: Estimate
    covariance: Covariance
    j: int

    def __call__(self, value: float) -> float:
        return self._root(self._constrained(value, self.estimate.peak))

    def limit(self, target: float) -> float:
        """The value at which r equals ``target``; infinite if it never does."""
        centre, se = self.estimate.psi[self.j], math.sqrt(self.covariance.matrix[self.j, self.j])
        side, goal = -math.copysign(se, target), abs(target)
        bounded = self.estimate.problem.parameters.bounded[self.j]
        farthest = min(_FARTHEST, 18.0 / se) if bounded else _FARTHEST  # a factor of 1e8 from a positive estimate
        near, inside, outside, distance = self.estimate.peak, 0.0, math.inf, min(goal, farthest)
        for _ in range(60):
            near = self._constrained(centre + side * distance, near)
            root = abs(self._root(near))
            inside, outside = (distance, outside) if root < goal else (inside, distance)
            if inside >= farthest:
                return math.copysign(math.inf, side)
            slope = -side * near.score[self.j] * self._ratio / root if root else 0.0
            step = (goal - root) / slope if slope > 0 else math.inf
            if abs(step) < 1e-4 or outside - inside < 1e-8:
                return centre + side * (distance + (step if abs(step) < 1e-4 else 0.0))
            distance = min(distance + step, 4.0 * distance, farthest)
            distance = distance if inside < distance < outside else (inside + outside) / 2
        raise ConvergenceError("The search for a likelihood-ratio limit did not converge.")

    @property
    def _ratio(self) -> float:
        return float(curvature_covariance(self.estimate)[self.j, self.j] / self.covariance.matrix[self.j, self.j])

    def _root(self, constrained: Evaluation) -> float:
        gap = self.estimate.psi[self.j] - constrained.psi[self.j]
        wald = gap / math.sqrt(self.covariance.matrix[self.j, self.j])
        if abs(wald) < 1e-3:  # the two agree here, and the difference of log-likelihoods is mostly rounding
            return wald
        fall = self.estimate.peak.loglik - constrained.loglik
        return math.copysign(math.sqrt(2.0 * max(fall, 0.0) * self._ratio), gap)

    def _constrained(self, value: float, near: Evaluation) -> Evaluation:
        """The maximum with parameter j at ``value``, started from where the curvature predicts it."""
        column = curvature_covariance(self.estimate)[:, self.j]
        shift = value - near.psi[self.j]
        reach = 4.0 * math.sqrt(column[self.j])
        start = near.psi + np.clip(shift, -reach, reach) * column / column[self.j]
        start[self.j] = value
        return solve(self.estimate.curve, start, near, free=np.arange(start.size) != self.j)
