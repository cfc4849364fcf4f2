"""Notice a sample from which constant strata were removed, which would mislead a fitted weight."""

import numpy as np
from scipy.special import pdtr

from ..kernels.layout import GROUP, LEVERAGE, SCORE, Weight
from .passes import Objective
from .problem import Problem


def looks_selected(problem: Problem, psi: np.ndarray, weight: Weight) -> bool:
    """Whether there are far fewer all-lowest or all-highest strata than even a low estimate of their number."""
    if problem.kernel("constancy") is None:
        return False
    # A pilot that is nowhere near the threshold settles it at a tenth of the cost.
    if problem.pilot is not None and not _falls_short(problem.pilot, psi, weight, slack=1.5):
        return False
    return _falls_short(problem, psi, weight, slack=1.0)


def _falls_short(problem: Problem, psi: np.ndarray, weight: Weight, slack: float) -> bool:
    design, first = problem.design, SCORE + problem.parameters.coefficients
    at = Objective(problem, "constancy", weight=weight).checked(
        problem.parameters.extended(psi, np.zeros(2)), draft=True
    )
    chances = design.by_stratum(at.results, slice(first, first + 2))
    traits = design.by_stratum(problem.traits)
    counted = traits[:, LEVERAGE] > 1e-6
    counts, strata = [], counted.sum()
    for end in problem.model.certain_ends:
        group = ("lower", "upper").index(end)
        eligible = counted & (traits[:, GROUP] == group) if problem.groups > 1 else counted  # it must start at that end
        counts.append(
            (problem.sample.constant[end][design.numbers][eligible].sum(), chances[eligible, group].sum(), 0.01)
        )
    return any(
        seen < slack * expected / 2 and slack * expected - seen > share * strata and pdtr(seen, slack * expected) < 0.01
        for seen, expected, share in (*counts, np.sum(counts, axis=0))
    )
