"""Estimates at the end of a parameter's range, where the model has a limit: a negative binomial's is the Poisson."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .estimate import Estimate
from .newton import Runaway
from .options import Options
from .passes import Objective
from .problem import Problem

_BOUNDARY = 30.0  # a log or logit parameter here is at the end of its range, to within 1e-13


def within_range(estimator: Callable[[Problem, Options], Estimate], problem: Problem, options: Options) -> Estimate:
    try:
        return estimator(problem, options)
    except Runaway as error:
        if not (limits := _limits(problem, error)):
            raise
        return estimator(replace(problem, pinned=limits), options)


def _limits(problem: Problem, error: Runaway) -> dict[int, float]:
    """Where to hold parameters that ran to the end of their range, if the model has a limit there and others remain."""
    which, objective = np.flatnonzero(error.which), Objective(problem, "profile")
    has_end = problem.parameters.bounded
    for name, linear in problem.sample.further.items():  # an intercept alone is like a parameter's log or logit
        has_end[linear.span] = problem.parameters.names[linear.span] == (f"{name}:Intercept",)
    if error.which.all() or not has_end[which].all():
        return {}
    sizes = np.maximum(error.heading * error.start + 20.0, _BOUNDARY)  # the data may be in very small units
    ends = [objective(np.where(error.which, error.heading * size, error.start)) for size in (sizes, sizes - 5)]
    if not (all(end.is_valid for end in ends) and abs(ends[0].loglik - ends[1].loglik) < 1e-6 * problem.sample.y.size):
        return {}
    return {int(j) - error.which.size: error.heading[j] * sizes[j] for j in which}
