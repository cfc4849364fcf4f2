"""Likelihood-ratio tests and intervals for one parameter, inside one fit: its sample and plug-in are held."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..errors import ConvergenceError
from ..estimation.methods import Estimate
from ..estimation.newton import ESTIMATE_ONLY, Runaway, solve
from ..estimation.passes import Evaluation, Objective
from .covariance import Covariance, curvature_covariance

_FARTHEST = 1e4  # standard errors; a likelihood that has not fallen enough by then never does


def constrained(curve: Objective, start: np.ndarray, near: Evaluation | None, j: int) -> Evaluation:
    """The maximum over the other parameters. Its height has the fourth power of the tolerance for an error."""
    start = curve.problem.parameters.admissible(start, j)
    try:
        return solve(curve, start, near, free=np.arange(start.size) != j, tolerance=ESTIMATE_ONLY)
    except Runaway as error:  # at the end of another parameter's range, with nothing left to gain
        if not (curve.problem.parameters.bounded | curve.problem.parameters.is_further)[error.which].all():
            raise
        return replace(error.last, psi=np.where(error.which, error.start, error.last.psi))


def trace(curve: Objective, start: np.ndarray, j: int, values: np.ndarray) -> list[Evaluation | None]:
    """Those maxima at increasing values of parameter j, followed outwards from ``start``; None once there is none."""
    found: list[Evaluation | None] = [None] * values.size
    middle = int(np.searchsorted(values, start[j]))
    for side in (range(middle, values.size), range(middle - 1, -1, -1)):
        near, psi = None, start
        for n in side:
            try:
                near = constrained(curve, np.where(np.arange(psi.size) == j, values[n], psi), near, j)
            except ConvergenceError:
                break
            found[n], psi = near.lightened(), near.psi
    return found


@dataclass(frozen=True)
class SignedRoot:
    """r(value) = sign(estimate - value) sqrt(2 (l(estimate) - l(value))), maximised over the other parameters.

    It is rescaled to the covariance in use, so that a sandwich makes it as robust as the Wald statistic.
    """

    estimate: Estimate
    covariance: Covariance
    j: int

    def __call__(self, value: float) -> float:
        if self.may_turn:
            return self._deepest(value)
        return self._root(self._constrained(value, self.estimate.peak))

    @property
    def may_turn(self) -> bool:
        """Whether the estimate is only a local maximum, beyond which the curve rises again and means nothing."""
        problem = self.estimate.problem
        is_corrected = self.estimate.method not in ("profile", "conditional")
        return is_corrected and problem.sample.lag is not None and not problem.model.is_bounded

    def _deepest(self, value: float) -> float:
        """r at ``value``, or where the curve turns if that comes first."""
        near, far, trial = self.estimate.peak, value, value
        centre, se = near.psi[self.j], math.sqrt(self.covariance.matrix[self.j, self.j])
        while True:
            with suppress(ConvergenceError):
                at = self._constrained(trial, near)
                if at.score[self.j] * (trial - centre) <= 0 or abs(trial - centre) < 1e-3 * se:
                    near = at
            far = far if near.psi[self.j] == trial else trial
            if abs(far - near.psi[self.j]) < 1e-3 * se:
                return self._root(near)
            trial = (near.psi[self.j] + far) / 2

    def limit(self, target: float) -> float:
        """The value at which r equals ``target``; infinite if it never does, or turns back or ends first."""
        if self._is_pinned:
            return self._limit_from_boundary(target)
        centre, se = self.estimate.psi[self.j], math.sqrt(self.covariance.matrix[self.j, self.j])
        side, goal = -math.copysign(se, target), abs(target)
        bounded = self.estimate.problem.parameters.bounded[self.j]
        farthest = min(_FARTHEST, 18.0 / se) if bounded else _FARTHEST  # a factor of 1e8 from a positive estimate
        near, inside, outside, distance = self.estimate.peak, 0.0, math.inf, min(goal, farthest)
        is_crossed = False
        for _ in range(60):
            try:
                at = self._constrained(centre + side * distance, near)
                root = abs(self._root(at))
                slope = -side * at.score[self.j] * self.ratio / root if root else 0.0
            except ConvergenceError:
                if not inside and distance < 0.1:  # so near the estimate, that is no end of the curve
                    raise
                root = slope = 0.0
            if root < goal and slope > 0:
                inside = distance
            else:
                outside, is_crossed = distance, root >= goal
            if inside >= farthest or (not is_crossed and outside - inside < 1e-3):
                return math.copysign(math.inf, side)
            step = (goal - root) / slope if slope > 0 else math.inf
            if abs(step) < 1e-4 or outside - inside < 1e-8:
                return centre + side * (distance + (step if abs(step) < 1e-4 else 0.0))
            near, distance = at if slope > 0 else near, min(distance + step, 4.0 * distance, farthest)
            distance = distance if inside < distance < outside else (inside + outside) / 2
        raise ConvergenceError("The search for a likelihood-ratio limit did not converge.")

    def _limit_from_boundary(self, target: float) -> float:
        from scipy.optimize import brentq

        end = self.estimate.psi[self.j]
        if target * end < 0:
            return math.copysign(math.inf, end)
        for outer, inner in pairwise(np.linspace(end, -end, 31)):
            if abs(self(inner)) > abs(target):
                return brentq(lambda value: self(value) - target, outer, inner, xtol=1e-8)
        return math.copysign(math.inf, -end)

    @property
    def _is_pinned(self) -> bool:
        return self.j - self.estimate.psi.size in self.estimate.problem.pinned

    @cached_property
    def _column(self) -> np.ndarray:
        return curvature_covariance(self.estimate)[:, self.j]

    @cached_property
    def curve(self) -> Objective:
        curve = self.estimate.curve
        return replace(curve, problem=replace(curve.problem, pinned={})) if self._is_pinned else curve

    @cached_property
    def ratio(self) -> float:
        """What the fall in the log-likelihood is multiplied by."""
        if self._is_pinned:
            return self.covariance.ratio_at_end
        return float(self._column[self.j] / self.covariance.matrix[self.j, self.j])

    def _root(self, constrained: Evaluation) -> float:
        gap = self.estimate.psi[self.j] - constrained.psi[self.j]
        wald = math.inf if self._is_pinned else gap / math.sqrt(self.covariance.matrix[self.j, self.j])
        if abs(wald) < 1e-3:  # the two agree here, and the difference of log-likelihoods is mostly rounding
            return wald
        fall = self.estimate.peak.loglik - constrained.loglik
        return math.copysign(math.sqrt(2.0 * max(fall, 0.0) * self.ratio), gap)

    def _constrained(self, value: float, near: Evaluation) -> Evaluation:
        """The maximum with parameter j at ``value``, started from where the curvature predicts it."""
        column, shift = self._column, value - near.psi[self.j]
        reach = 4.0 * math.sqrt(column[self.j])
        start = near.psi + np.clip(shift, -reach, reach) * column / column[self.j]
        start[self.j] = value
        return constrained(self.curve, start, near, self.j)
