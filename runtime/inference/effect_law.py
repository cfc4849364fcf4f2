"""A law for the stratum effects at a fit's estimate, which partial effects and simulation average over."""

from dataclasses import dataclass

from ..estimation.fitted_weight import UnderFittedWeight, even_weight
from ..estimation.methods import Estimate
from ..estimation.passes import Evaluation, Objective
from ..estimation.problem import Problem
from ..estimation.selection import looks_selected


@dataclass(frozen=True)
class EffectLaw:
    problem: Problem
    at: Evaluation  # a pass under the law, which holds it as its weight
    is_selected: bool


def effect_law(estimate: Estimate) -> EffectLaw:
    """The fit's own fitted weight, or else one fitted now. In a sample selected on the outcome there is none."""
    problem, psi = estimate.problem.with_constant_strata, estimate.psi
    varying, at = problem.varying or problem, estimate.solution
    if at.refit is None and not estimate.selected:
        weight = even_weight(problem, Objective(varying, "profile").checked(psi))
        at = UnderFittedWeight(problem, "integrated_tied", weight=weight).settled(psi, 1e-3, draft=True)
    if looks_selected(problem, psi, at.weight) if estimate.selected is None else estimate.selected:
        return EffectLaw(varying, Objective(varying, "profile").checked(psi), True)
    return EffectLaw(problem, at, False)
