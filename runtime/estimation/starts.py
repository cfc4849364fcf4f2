"""Solve from nothing: where Newton's method starts."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..errors import ConvergenceError
from .newton import ESTIMATE_ONLY, PRECISE, ROUGH, Runaway, solve
from .passes import Evaluation, Objective, Problem


def find(objective: Objective, tolerance: float = PRECISE) -> Evaluation:
    """The solution, started from that of a pilot problem if there is one, and otherwise from maximum likelihood."""
    problem = objective.problem
    if pilot := problem.pilot:
        with suppress(ConvergenceError):  # the pilot's strata may lack what the others determine
            start = find(replace(objective, problem=pilot), ROUGH).psi
            return solve(objective, start, draft=True, tolerance=tolerance)
    if objective.kernel is problem.model.kernels["profile"]:
        return solve(objective, np.zeros(len(problem.parameters.names)), tolerance=min(tolerance, ESTIMATE_ONLY))
    return solve(objective, *uncorrected_start(problem), draft=True, tolerance=tolerance)


def uncorrected_start(problem: Problem) -> tuple[np.ndarray, Evaluation | None]:
    """The maximum-likelihood estimate, whose search also finds separation.

    Its bias can carry a dispersion parameter to infinity where a corrected estimate exists, so that is forgiven.
    """
    try:
        solution = find(Objective(problem, problem.model.kernels["profile"]), ESTIMATE_ONLY)
    except Runaway as error:
        if error.which[: problem.parameters.coefficients].any():
            raise
        return error.start, None
    return solution.psi, solution
