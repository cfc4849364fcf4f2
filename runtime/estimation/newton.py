"""Newton's method with a line search, for likelihoods and estimating equations alike.

Every test is free of units. A small score alone is never taken for convergence, since the score also vanishes on the
way to an infinite estimate; the variances must have settled too.
"""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from ..data.sample import Sample
from ..errors import ConvergenceError, InfiniteEstimateError
from ..wording import listed
from .passes import Evaluation, Objective

MOST_ITERATIONS = 150


# The last step is taken without a further pass. These bound its length, in one stratum's standard errors, and the
# relative change in the variances over it. The error left in the estimate is about the square.
PRECISE = 1e-5  # the information and the scores will be used as they are
ESTIMATE_ONLY = 5e-4
ROUGH = 0.05

_DRAFT_ABOVE = 1e-2  # a decrement for each stratum below this is followed by one that draft quadrature cannot resolve
_NOISE = 1e-8  # the most that rounding and quadrature add to that decrement
_MOST_STALLS = 6  # steps that the line search cuts to almost nothing
_SINGULAR = 1e-12  # an eigenvalue of the information, scaled to a unit diagonal
_LONGEST_STEP = 2.0  # in a log or logit parameter, until the steps have kept one direction
_EDGE = 120.0  # a log or logit parameter beyond this has reached the end of its range


class Runaway(InfiniteEstimateError):
    """Some parameters head for infinity. ``start`` is the last point with those drawn back."""

    start: np.ndarray
    which: np.ndarray
    heading: np.ndarray  # 1 or -1
    last: Evaluation


@dataclass(frozen=True)
class Step:
    direction: np.ndarray
    decrement: float  # twice the gain that the step promises
    variances: np.ndarray
    smallest: float  # eigenvalue


def solve(
    objective: Objective,
    start: np.ndarray,
    near: Evaluation | None = None,
    free: np.ndarray | None = None,
    *,
    draft: bool = False,
    tolerance: float = PRECISE,
) -> Evaluation:
    """Find the root of the score that is a maximum, moving only the ``free`` parameters.

    With ``draft``, the start is taken to be far enough away that the first steps need no accurate quadrature.
    """
    parameters, scale = objective.problem.parameters, objective.problem.design.strata
    free = np.ones(start.size, bool) if free is None else free
    draft = draft and (objective.kernel.integrates or not objective.has_jacobian)
    is_known = draft and near is not None and near.refit is not None and near.psi is start
    if not (current := near if near is not None and is_known else objective(start, near, draft)).is_valid:
        current, draft = objective.checked(start, near), False
    previous, taken, growing = None, np.zeros(start.size), np.zeros(start.size, int)
    stalls = 0
    for _ in range(MOST_ITERATIONS):
        step = _newton_step(current, free, parameters.leading)
        with np.errstate(over="ignore"):
            growth = step.variances / (previous or step).variances
        is_final = (not draft or tolerance == ROUGH) and current.unsettled <= 10 * tolerance
        if is_final and _has_converged(step, previous, growth, scale, tolerance):
            gain = step.decrement / 2
            return replace(current, psi=current.psi + step.direction, loglik=current.loglik + gain)
        growing = np.where(growth > 1.2, growing + 1, 0)
        if (which := _running_away(current.psi, step, growing, objective)).any():
            _raise_runaway(objective, current, start, taken, which)
        switches = draft and tolerance != ROUGH and step.decrement / scale < _DRAFT_ABOVE
        draft = draft and not switches
        direction = _lengthened(step, previous, taken, parameters.bounded, scale)
        if stalls or current.score @ direction <= 0 < step.decrement:  # clipping one parameter alone spoils the step
            longest = np.abs(step.direction[parameters.bounded]).max(initial=_LONGEST_STEP)
            direction = step.direction * _LONGEST_STEP / longest
        direction *= _tempering(direction, taken, objective.problem.sample)
        current, trial = current.lightened(), None
        trial = _line_search(objective, current, direction, draft, trust=switches)
        if trial is None and not draft:
            if (growing >= 3).any():
                _raise_runaway(objective, current, start, taken, growing >= 3)
            break
        if trial is None:
            trial, draft = objective.checked(current.psi, current), False
        current, previous, taken = trial, step, trial.psi - current.psi
        stalls += bool(np.abs(taken).sum() < 0.02 * np.abs(direction).sum())
        if stalls > _MOST_STALLS:
            break
    moving = np.abs(step.direction) / np.sqrt(step.variances)
    names = np.array(parameters.names, object)[free & (moving >= 0.3 * moving.max())]
    raise ConvergenceError(
        f"The {objective.problem.model.name} fit did not converge: {listed(names)} kept moving. The data may be too "
        "few to determine every parameter, or the model may not suit them."
    )


def _newton_step(at: Evaluation, free: np.ndarray, coefficients: int) -> Step:
    direction, variances = np.zeros(free.size), np.ones(free.size)
    if not free.any():
        return Step(direction, 0.0, variances, 1.0)
    size = np.sqrt(np.maximum(np.abs(np.diag(at.information)[free]), 1e-250))
    matrix, score = at.information[np.ix_(free, free)] / np.outer(size, size), at.score[free] / size
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    smallest = float(values[0])
    if smallest > _SINGULAR:
        inverse = np.linalg.inv(matrix)
    else:  # not concave here: climb in the coefficients and in the other parameters as if they were unrelated
        kind = (np.arange(free.size) < coefficients)[free]
        values, vectors = np.linalg.eigh(np.where(kind[:, None] == kind, matrix + matrix.T, 0.0) / 2)
        inverse = vectors / np.maximum(np.abs(values), _SINGULAR) @ vectors.T
    with np.errstate(over="ignore"):
        direction[free], variances[free] = inverse @ score / size, np.diag(inverse) / size**2
        return Step(direction, float(score @ inverse @ score), variances, smallest)


def _has_converged(step: Step, previous: Step | None, growth: np.ndarray, scale: int, tolerance: float) -> bool:
    if step.smallest <= _SINGULAR or previous is None:
        return step.smallest > _SINGULAR and step.decrement < 1e-20 * scale
    change = float(np.max(np.maximum(growth, 1 / growth), initial=1.0)) - 1.0
    if (
        step.decrement > tolerance**2 * scale
    ):  # that is out of reach if the steps are down to noise and still not shrinking
        return 0.5 * previous.decrement < step.decrement < min(_NOISE * scale, 1e-3) and change < 1e-3
    return change < tolerance or change * change * step.decrement <= tolerance**2 * previous.decrement


def _running_away(psi: np.ndarray, step: Step, growing: np.ndarray, objective: Objective) -> np.ndarray:
    """The parameters whose variances keep growing while there is nothing left to gain."""
    parameters = objective.problem.parameters
    # An outlying covariate mimics separation until the gain is about the inverse of its size, so wait longer there.
    negligible = np.where(np.arange(psi.size) < objective.problem.linear, 1e-9, 1e-7)
    negligible *= max(1.0, objective.problem.design.strata / 100)  # the score's rounding grows with the data
    flat = (step.decrement < negligible) | (abs(step.smallest) <= 100 * _SINGULAR)
    return ((growing >= 5) & flat) | (parameters.bounded & (np.abs(psi) > _EDGE))


def _lengthened(step: Step, previous: Step | None, taken: np.ndarray, bounded: np.ndarray, scale: int) -> np.ndarray:
    """The Newton step, with log parameters limited where it is wild and hurried along an exponential slope."""
    direction = step.direction.copy()
    onward = bounded & (np.sign(direction) == np.sign(taken)) & (step.decrement > scale)
    if previous is not None:
        slow = onward & (np.abs(direction) > 0.8 * np.abs(previous.direction)) & (np.abs(direction) > 0.25)
        direction[slow] = np.sign(taken[slow]) * np.maximum(np.abs(direction), 2 * np.abs(taken))[slow]
    limit = np.where(onward, np.maximum(2 * np.abs(taken), _LONGEST_STEP), _LONGEST_STEP)
    return np.where(bounded, np.clip(direction, -limit, limit), direction)


def _tempering(direction: np.ndarray, taken: np.ndarray, sample: Sample) -> float:
    """A factor that keeps the step in a further predictor, which is often a log or a logit, from being wild."""
    factor = 1.0
    for name, linear in sample.further.items():
        length, last = (
            np.sqrt(max(move @ sample.further_products[name] @ move, 0.0))
            for move in (direction[linear.span], taken[linear.span])
        )
        factor = min(factor, max(_LONGEST_STEP, 1.5 * last) / (length or 1.0))
    return factor


@np.errstate(over="ignore", invalid="ignore")
def _line_search(
    objective: Objective, at: Evaluation, direction: np.ndarray, draft: bool, trust: bool
) -> Evaluation | None:
    """A point along the direction that is better than ``at``. With ``trust``, the score at ``at`` is only a draft."""
    slope, length = float(at.score @ direction), 1.0
    noise = np.sqrt(abs(slope) * objective.problem.design.strata * (_DRAFT_ABOVE if trust else _NOISE))
    for _ in range(25):
        trial = objective(at.psi + length * direction, at, draft)
        if trial.is_valid:
            # Close to the top a difference of log-likelihoods is mostly rounding, so the gain comes from the slopes.
            by_value = objective.is_likelihood and length * slope > 0.01 and not trust
            if trial.loglik > at.loglik if by_value else trial.score @ direction >= -0.9 * slope - noise:
                return trial
        length *= 0.5 if trial.is_valid and length > 0.1 else 0.2
    return None


def _raise_runaway(
    objective: Objective, at: Evaluation, start: np.ndarray, taken: np.ndarray, which: np.ndarray
) -> NoReturn:
    problem, parameters, psi = objective.problem, objective.problem.parameters, at.psi
    heading = np.copysign(1.0, np.where(taken != 0, taken, psi))
    limits = [
        f"{name!r} towards {support.declared(sign * np.inf):g}".replace("inf", "infinity")
        for name, support, sign, runs in zip(parameters.names, parameters.supports, heading, which, strict=True)
        if runs
    ]
    if which[: parameters.leading].any():
        advice = (
            f"{'Here' if problem.sample.is_ordinary else 'Within strata,'} "
            f"{'it predicts' if len(limits) == 1 else 'together they predict'} "
            f"{problem.sample.response!r} perfectly in some rows (separation). Drop or coarsen the covariate."
        )
    elif which[: parameters.coefficients].any():
        advice = "The data favour the model's limit there, in some rows or in all. Give that predictor fewer terms."
    else:
        advice = "The data favour the model's limit there, so fit that simpler model."
    error = Runaway(f"No estimate exists: the likelihood keeps rising with {', '.join(limits)}. {advice}")
    error.start, error.which = np.where(which, np.clip(psi, start - 2.0, start + 2.0), psi), which
    error.heading, error.last = heading, at
    raise error
