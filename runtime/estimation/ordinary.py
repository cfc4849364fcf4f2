"""Maximum likelihood with no strata, where a nonlinear mean may make zero a useless start."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ..errors import ConvergenceError, InfiniteEstimateError
from ..higher_order.design import Rows
from ..higher_order.modes import other_modes
from ..remote import lazily, mapped
from ..support import REAL
from .newton import Runaway, solve
from .passes import Evaluation, Objective
from .problem import Problem
from .starts import find

_DRAWS, _CLIMBS = 300, 40  # starts that are tried, and how many of the best are followed
_AGREEING = 3  # searches that must end at the best maximum for the rest to be skipped


@dataclass(frozen=True)
class _Watched(Objective):
    """Remembers the highest point, which says why a search failed."""

    highest: list[Evaluation] = field(default_factory=list)

    def __call__(self, psi: np.ndarray, near: Evaluation | None = None, draft: bool = False) -> Evaluation:
        at = super().__call__(psi, near, draft)
        if at.is_valid and self.problem.stride == 1 and all(at.loglik > other.loglik for other in self.highest):
            self.highest[:] = [at]
        return at


def find_ordinary(problem: Problem, start: np.ndarray | None) -> Evaluation:
    """Search from ``start`` if there is one. The information is that at the estimate itself."""
    objective = _Watched(problem, "profile")
    try:
        found = _from_nothing(objective) if start is None else find(objective, start=start)
    except ConvergenceError as error:
        if not isinstance(error, Runaway) and objective.highest and _is_at_the_limit(problem, *objective.highest):
            raise InfiniteEstimateError(
                f"The {problem.model.name} likelihood has no interior maximum. The model limits its parameters with "
                "where=, and the likelihood keeps rising up to that limit, near "
                f"{problem.parameters.describe(objective.highest[0].psi)}."
            ) from None
        raise
    return objective.checked(found.psi, found)


def _from_nothing(objective: _Watched) -> Evaluation:
    """A maximum, and in a small sample any higher one that lies along its ridges."""
    found, problem = _first_maximum(objective), objective.problem
    if problem.pilot is None and "log_density" in problem.model.functions:
        for other in list(other_modes(lazily(Rows.of, problem), objective, found)):
            found = solve(objective, other.psi) if other.loglik > found.loglik + 1e-6 else found
    return found


def _first_maximum(objective: _Watched) -> Evaluation:
    """Zero suits a linear predictor. A real parameter may have any size, so several starts are tried for it."""
    problem = objective.problem
    if problem.model.predictor is None:
        return find(objective, start=_best_start(problem))
    try:
        return find(objective)
    except ConvergenceError as error:
        if REAL in problem.model.parameters.values():
            return find(objective, start=_best_start(problem))
        if isinstance(error, Runaway) or not objective.highest:
            raise
        # Symmetric data can put the start at the very bottom of a valley, so step off it.
        return find(objective, start=objective.highest[0].psi + 0.5 * _axes(objective.highest[0])[0])


def _best_start(problem: Problem) -> np.ndarray | None:
    """The highest maximum that some promising starts lead to, or if there is none, the best of those starts."""
    objective = Objective(problem.pilot or problem, "profile")
    heights = [(at.loglik, at.psi) for at in map(objective, _candidates(problem)) if at.is_valid]
    starts = [psi for _, psi in sorted(heights, key=lambda pair: -pair[0])[:_CLIMBS]]
    tops: list[Evaluation] = []
    for start in starts:
        with suppress(ConvergenceError):
            tops = sorted([*tops, solve(objective, start)], key=lambda top: -top.loglik)
        if len(tops) >= _AGREEING and tops[0].loglik - tops[_AGREEING - 1].loglik < 1e-6:
            break
    return tops[0].psi if tops else None if problem.model.predictor else next(iter(starts), None)


@np.errstate(all="ignore")
def _candidates(problem: Problem) -> np.ndarray:
    """Zero, and points whose parameters have the sizes of the data, of their inverses or of their ratios."""
    sample, parameters, rng = problem.sample, problem.parameters, np.random.default_rng(0)
    response = np.array([abs(sample.y).mean(), sample.y.std()])
    columns = np.array([1.0, *(abs(values).mean() for values in sample.columns.values())])
    sizes = np.concatenate([*np.outer(response, 1 / columns), *np.outer(columns, 1 / response), columns, 1 / columns])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    points = np.zeros((_DRAWS, len(parameters.names)))
    for j, support in list(enumerate(parameters.supports))[parameters.coefficients :]:
        values = rng.choice(sizes, _DRAWS) * 2.0 ** rng.integers(-1, 2, _DRAWS)
        if support == REAL:
            points[:, j] = values * rng.choice([1.0, 1.0, -1.0], _DRAWS)
        else:
            points[:, j] = np.log(values) if support.upper == np.inf else rng.integers(-2, 3, _DRAWS)
    return np.unique(np.r_[points, np.zeros_like(points[:1])], axis=0)


@mapped(any)
def _is_at_the_limit(problem: Problem, at: Evaluation) -> bool:
    """Whether a search ended within a few steps of the model's ``where``, by the measure of its curvature."""
    if "inside" not in problem.model.functions:
        return False
    rows, points = Rows.of(problem), at.psi + 2.0 * np.r_[_axes(at), -_axes(at)]
    return not all(rows.evaluate("inside", rows.channels(psi))["value"].all() for psi in points)


def _axes(at: Evaluation) -> np.ndarray:
    """Steps over which the curvature changes the log-likelihood by a half, the least concave first."""
    size = np.sqrt(np.maximum(abs(at.information.diagonal()), 1e-250))
    values, vectors = np.linalg.eigh(at.information / size / size[:, None])
    return (vectors / np.sqrt(np.maximum(abs(values), 1e-8))).T / size
