"""A law for the stratum effects at a fit's estimate, which partial effects and simulation average over."""

from dataclasses import dataclass

import numpy as np

from ..errors import DataError
from ..estimation.estimate import Estimate
from ..estimation.fitted_weight import UnderFittedWeight
from ..estimation.passes import Evaluation, Objective
from ..estimation.problem import Problem
from ..estimation.selection import looks_selected
from ..estimation.starts import first_weight


@dataclass(frozen=True)
class EffectLaw:
    problem: Problem
    at: Evaluation  # a pass under the law, which holds it as its weight
    is_selected: bool

    def unselected(self, wanted: str) -> "EffectLaw":
        """Itself, for something that needs the law over all strata."""
        if self.is_selected:
            raise DataError(
                f"Strata in which {self.problem.sample.response!r} is constant are missing from the data, or seem to "
                f"be, as in a matched or case-control study. Such a sample does not determine {wanted}. If none was "
                "removed, fit with selected=False."
            )
        return self


def effect_law(estimate: Estimate) -> EffectLaw:
    """The fit's own fitted weight, or else one fitted now. In a sample selected on the outcome there is none."""
    problem, psi = estimate.problem.with_constant_strata, estimate.psi
    varying, at = problem.varying or problem, estimate.solution
    if at.refit is None and not estimate.selected:
        at = _fitted(problem, psi)
    if looks_selected(problem, psi, at.weight) if estimate.selected is None else estimate.selected:
        return EffectLaw(varying, Objective(varying, "profile").checked(psi), True)
    return EffectLaw(problem, at, False)


def law_on_a_part(estimate: Estimate) -> EffectLaw:
    """Enough to tell whether the sample is selected: the law on a pilot, if there are strata to spare."""
    if (pilot := estimate.problem.with_constant_strata.pilot) is None or estimate.selected is not None:
        return effect_law(estimate)
    at = _fitted(pilot, estimate.psi)
    return EffectLaw(pilot, at, looks_selected(pilot, estimate.psi, at.weight))


def _fitted(problem: Problem, psi: np.ndarray) -> Evaluation:
    is_bounded = problem.model.is_bounded
    if is_bounded and problem.pilot is not None:  # from that close, one pass holds all that refitting needs
        start = _fitted(problem.pilot, psi).weight
        return UnderFittedWeight(problem, "integrated_tied", weight=start).checked(psi, draft=True)
    profile = None if is_bounded else Objective(problem.varying or problem, "profile").checked(psi)
    # Only the integrals matter here. The flat kernel has them with no expectation, which may need quadrature.
    name = "flat" if problem.kernel("flat") and not problem.kernel("flat_exact") else "integrated_tied"
    objective = UnderFittedWeight(problem, name, weight=first_weight(problem, profile, psi))
    return objective.settled(psi, 1e-3, draft=problem.pilot is not None or problem.stride > 1)  # its errors average out
