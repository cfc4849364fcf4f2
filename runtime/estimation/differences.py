"""The derivative of an exact score by differences, for the few kernels that do not give it."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..kernels.layout import SCORE

if TYPE_CHECKING:
    from .passes import Evaluation, Objective

# Steps, as the change that they make in a stratum's score over its size. A central difference costs little more when
# there is one parameter, and its longer step suits a quadrature whose nodes move.
_FORWARD, _CENTRAL = 2e-6, 1e-3
_UNCHANGED = 1e-6  # with many strata, a squared move in their standard errors over which the derivative is kept


def with_information(objective: "Objective", at: "Evaluation", near: "Evaluation | None", draft: bool) -> "Evaluation":
    k, strata = at.psi.size, objective.problem.design.strata
    if draft and (pilot := objective.problem.pilot) is not None:  # a first step needs only a rough slope
        rough = replace(objective, problem=pilot)(at.psi)
        if rough.is_valid:
            return replace(at, information=rough.information * strata / pilot.design.strata)
    elif objective.problem.pilot is not None and near is not None and near.differenced is not None:
        origin, move = near.differenced[0], at.psi - near.differenced[1]
        if origin is objective and abs(move @ near.information @ move) < _UNCHANGED * strata:
            return replace(at, information=near.information.copy(), differenced=near.differenced)
    scores = objective.problem.design.by_stratum(at.results, slice(SCORE, None))
    size = np.maximum(np.sqrt((scores**2).sum(axis=0) / strata), 1e-150)
    slope = size**2 if near is None else np.maximum(np.abs(np.diag(near.information)) / strata, 1e-300)
    goal, sides = (_CENTRAL, (1.0, -1.0)) if k == 1 else (_FORWARD, (1.0,))
    information = np.zeros((k, k))
    for j in (j for j in range(k) if j - k not in objective.problem.pinned):
        scale = max(size[j], np.sqrt(slope[j]))  # a lone stratum's score is zero at the estimate
        step = min(goal * scale / slope[j], 1e-3 if objective.problem.parameters.bounded[j] else np.inf)
        for _ in range(8):
            ends = [objective.one_pass(at.psi + side * step * np.eye(k)[j], at, draft) for side in sides]
            change = (ends[0].score - (ends[1] if k == 1 else at).score) / len(sides)
            information[:, j] = -change / step
            reached = abs(change[j]) / (strata * scale * goal) if all(end.is_valid for end in ends) else 1e4
            if 0.01 < reached < 30.0 or (reached < 1.0 and objective.problem.parameters.bounded[j] and step >= 1e-3):
                break
            step /= max(reached, 1e-5)
    is_valid = bool(np.isfinite(information).all())
    return replace(at, information=information, is_valid=is_valid, differenced=(objective, at.psi))
