"""Solve from nothing: where Newton's method starts."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..errors import ConvergenceError
from ..kernels.layout import MIXTURE, Weight
from ..matrices import inverse
from ..support import REAL
from .fitted_weight import UnderFittedWeight, even_weight
from .newton import ESTIMATE_ONLY, PRECISE, ROUGH, Runaway, solve
from .passes import Evaluation, Objective
from .problem import Problem


def find(objective: Objective, tolerance: float = PRECISE, start: np.ndarray | None = None) -> Evaluation:
    if start is not None:
        return solve(objective, start, tolerance=tolerance)
    objective, start, near = prepare(objective)
    tolerance = max(tolerance, finest_tolerance(objective))
    try:
        return solve(objective, start, near, draft=True, tolerance=tolerance)
    except ConvergenceError:
        if not (found := _from_either_side(objective, start, tolerance)):
            raise
        return max(found, key=lambda at: at.loglik)


def _from_either_side(objective: Objective, start: np.ndarray, tolerance: float) -> list[Evaluation]:
    """Solutions with each unbounded parameter starting off zero, where a slant, say, has no information."""
    declared, found = objective.problem.model.parameters.values(), []
    is_free = np.r_[
        np.zeros(start.size - len(declared), bool), np.array([support == REAL for support in declared], bool)
    ]
    for side in (1.0, -1.0) if is_free.any() and objective.is_likelihood else ():
        with suppress(ConvergenceError):
            found.append(solve(objective, np.where(is_free, side, start), tolerance=tolerance))
    return found


def finest_tolerance(objective: Objective) -> float:
    """The quadrature for many strata is little more accurate than this, so a pass to go further would be wasted."""
    return ESTIMATE_ONLY if objective.kernel.integrates and objective.has_many_strata else PRECISE


def find_once(objective: Objective) -> Evaluation:
    """For an objective with no plug-in, whose solution other methods start from or plug in."""
    memo = objective.problem.memo
    if objective.name not in memo:
        memo[objective.name] = find(objective)
    return memo[objective.name]


def prepare(objective: Objective) -> tuple[Objective, np.ndarray, Evaluation | None]:
    """A start, an evaluation near it if there is one, and the objective with a first guess at any fitted weight.

    The start solves a pilot problem if there is one, and otherwise comes from maximum likelihood.
    """
    problem, is_fitted = objective.problem, isinstance(objective, UnderFittedWeight)
    is_plain = objective.name == ("pooled" if problem.model.effects else "profile") or _is_own_start(objective)
    needs_range = is_fitted and not problem.model.is_bounded  # which must not depend on the strata that a pilot has
    if (pilot := problem.pilot) and not needs_range:
        with suppress(ConvergenceError):  # the pilot's strata may lack what the others determine
            rough = find(replace(objective, problem=pilot), ESTIMATE_ONLY if is_plain else ROUGH)
            return replace(objective, weight=rough.weight), rough.psi, None
    if is_plain:
        return objective, _scaled_start(objective), None
    start, profile = uncorrected(varying := problem.varying or problem)
    if problem.model.is_bounded:
        start = _less_usual_bias(varying, start, profile)
    if objective.plug_in is not None and problem.model.effects:  # far from it, a held likelihood may not exist
        start = objective.plug_in
    if is_fitted and objective.weight.kind != MIXTURE:
        objective = replace(objective, weight=first_weight(problem, profile, start))
    if pilot and needs_range:
        with suppress(ConvergenceError):
            rough = solve(replace(objective, problem=pilot), start, draft=True, tolerance=ROUGH)
            return replace(objective, weight=rough.weight), rough.psi, None
    return objective, start, profile if problem is varying else None


def _less_usual_bias(problem: Problem, start: np.ndarray, profile: Evaluation | None) -> np.ndarray:
    """Effects inflate a bounded response's coefficients by about one part in a stratum's rows.

    They also lower that of a binary lag, which was held at zero, by about three units over the rows.
    """
    sample, start = problem.sample, start.copy()
    rows = sample.sizes[problem.design.numbers].mean()
    start[: problem.linear] *= 1.0 - 1.0 / rows
    if profile and sample.lag and (j := sample.lag.position) is not None and problem.model.response.upper == 1:
        _, unit = problem.model.informative_range or (0.0, 1.0)
        step = inverse(profile.information)[j] @ profile.score
        start[j] = np.clip(step * (1.0 - 1.0 / rows) + 3.0 * unit / rows, -unit, unit)
    return start


def _is_own_start(objective: Objective) -> bool:
    """Whether maximum likelihood is no start: Newton cannot climb kinks, and heavy tails can take a scale to 0."""
    model = objective.problem.model
    return model.roughness == "kinked" or (model.has_several_modes and objective.name == "flat" and not model.effects)


def first_weight(problem: Problem, profile: Evaluation | None, psi: np.ndarray) -> Weight:
    """Where fitting a weight begins. With cutpoints, it is stretched over them."""
    weight, categorical = even_weight(problem, profile), problem.sample.categorical
    return categorical.stretched(weight, psi) if categorical else weight


def _scaled_start(objective: Objective) -> np.ndarray:
    """Zero. But one of several parameters would bend to make up for another's scale, so some scales are tried."""
    problem = objective.problem
    start, supports = problem.origin, problem.parameters.supports
    is_simple = len(problem.model.parameters) < 2 and not _is_own_start(objective)
    if is_simple or not 0.0 < (spread := problem.sample.y.std()) < np.inf or 0.3 < spread < 3.0:
        return start
    positive = [j for j, support in enumerate(supports) if support.lower > -np.inf and support.upper == np.inf]
    for _ in positive:
        moves = [
            power * np.log(spread) * np.eye(start.size)[j] for j in positive for power in (1, 2, -1, -2) if not start[j]
        ]
        tried = [at for move in (0.0, *moves) if (at := objective.one_pass(start + move, draft=True)).is_valid]
        start = max(tried, key=lambda at: at.loglik).psi if tried else start
    return start


def uncorrected(problem: Problem) -> tuple[np.ndarray, Evaluation | None]:
    """The maximum-likelihood estimate, whose search also finds separation.

    Its bias can carry a common parameter, or the lag of a bounded response, to infinity where a corrected estimate
    exists. So the lag is held at zero, and so are the parameters if they cannot be drawn back. Effects outside
    the predictor are held at zero too: free, they let a stratum that is nearly fitted exactly make a false maximum.
    """
    objective = Objective(problem, "pooled" if problem.model.effects else "profile")
    start, lag = problem.origin, problem.sample.lag if problem.model.is_bounded else None
    if not lag and (known := problem.memo.get(objective.name)) is not None:
        return known.psi, None if problem.model.effects else known
    is_coefficient = np.arange(start.size) < problem.linear
    free = np.arange(start.size) != (lag.position if lag else -1)
    try:
        solution = (
            solve(objective, start, free=free, tolerance=ESTIMATE_ONLY) if lag else find(objective, ESTIMATE_ONLY)
        )
    except ConvergenceError as error:
        if is_coefficient.all():
            raise
        if isinstance(error, Runaway) and not error.which[is_coefficient].any():
            solution = solve(objective, error.start, free=free & is_coefficient, tolerance=ESTIMATE_ONLY)
        else:
            solution = solve(objective, start, free=free & is_coefficient, tolerance=ESTIMATE_ONLY)
    if problem.model.effects:
        problem.memo["pooled"] = solution
    return solution.psi, None if problem.model.effects else solution
