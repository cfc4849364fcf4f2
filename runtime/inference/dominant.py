"""The influence of the few strata that hold much of the information, as those with the largest counts can.

The estimate is drawn so near to such a stratum that its score is too small, and a sandwich then is too. Its influence
is taken from one step of refitting without it. Its own scores cannot show the leverage, so its information is found.
"""

from dataclasses import replace

import numpy as np

from ..data.shards import pack
from ..estimation.estimate import Estimate
from ..estimation.passes import Objective
from ..kernels.layout import SCORE
from ..matrices import inverse
from ..remote import mapped, pooled

_SHARE, _TIMES_THE_MEAN = 0.005, 3.0  # of all the counts, which a stratum must have
_MOST = 0.8  # of the information in any direction that one is taken to have
_STEP = 0.01  # in standard errors


@mapped()
def left_out(estimate: Estimate, moves: np.ndarray) -> np.ndarray:
    """``moves`` has each stratum's influence, with the others' and its own information. Leave out its own."""
    problem, psi = estimate.problem, estimate.psi
    sample, numbers, count = problem.sample, problem.design.numbers, problem.parameters.leading
    totals = (sample.totals(sample.y) * (1.0 if sample.weights is None else sample.weights))[numbers]
    total, strata = pooled((totals.sum(), np.count_nonzero(totals)))
    places = np.flatnonzero((totals > total * max(_SHARE, _TIMES_THE_MEAN / strata)) & sample.is_informative[numbers])
    variances = inverse(estimate.solution.information)[:count, :count]
    variances = (variances + variances.T) / 2
    if not (places.size and count and (np.linalg.eigvalsh(variances) > 0).all()):
        return moves
    design, root = pack(sample, numbers[places], 1), np.linalg.cholesky(variances)
    objective = Objective(replace(problem, design=design, varying=None), "profile")
    at = objective.one_pass(psi)
    ends = [objective.one_pass(psi + _STEP * np.r_[line, np.zeros(psi.size - count)], at) for line in root.T]
    if not all(end.is_valid for end in (at, *ends)):
        return moves
    here, *there = (design.by_stratum(end.results, slice(SCORE, SCORE + count)) @ root for end in (at, *ends))
    shares = (here[..., None] - np.stack(there, axis=2)) / _STEP  # each one's information, where that of all is 1
    values, vectors = np.linalg.eigh((shares + shares.transpose(0, 2, 1)) / 2)
    growth = vectors / (1.0 - np.clip(values, 0.0, _MOST))[:, None] @ vectors.transpose(0, 2, 1)
    rows, moves = places[np.argsort(numbers[places])][np.argsort(np.argsort(design.numbers))], moves.copy()
    moves[rows, :count] = np.einsum("ijk,ki->ij", root @ growth, np.linalg.solve(root, moves[rows, :count].T))
    return moves
