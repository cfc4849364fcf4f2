"""Average partial effects, corrected for the stratum effects as the coefficients are.

Each stratum's change in the mean is projected to second order and averaged over its effect's posterior. The standard
error adds up every way that a stratum moves the average: itself, through the coefficients and through the weight.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import DataError, OptionError
from ..estimation.fitted_weight import UnderFittedWeight
from ..estimation.methods import Estimate
from ..kernels.layout import SCORE
from .counterfactuals import Counterfactual, counterfactuals, unit_slope
from .covariance import Covariance, grouped, influences, small_sample_factors
from .effect_law import EffectLaw
from .hypothesis import critical_value, two_sided


@dataclass(frozen=True)
class _Average:
    value: float
    gradient: np.ndarray  # in the parameters, with the weight following them
    own: np.ndarray  # how each stratum of the sample moves it, other than through the parameters


def partial_effects(estimate: Estimate, covariance: Covariance, law: EffectLaw, alpha: float) -> pd.DataFrame:
    problem, psi, z = estimate.problem, estimate.psi, critical_value(alpha)
    sample = problem.sample
    _require_possible(estimate, law)
    scale, unit, rows = law.at.weight.unit, None, {}
    strata = np.arange(len(sample.strata.labels))
    by_parameters = np.zeros((strata.size, psi.size))
    if covariance.kind != "model":
        by_parameters[problem.design.numbers] = influences(estimate)
    factors = small_sample_factors(grouped(by_parameters, strata, sample)) if covariance.is_adjusted else 1.0
    for change in counterfactuals(sample, psi, scale):
        if change.shifts is None:
            unit = unit or _average(estimate, law, unit_slope(sample.y.size, scale))
            (j,) = change.positions
            gradient = psi[j] * unit.gradient + unit.value * (np.arange(psi.size) == j)
            average = _Average(psi[j] * unit.value, gradient, psi[j] * unit.own)
        else:
            average = _average(estimate, law, change)
        moves = grouped((average.own + by_parameters @ average.gradient)[:, None], strata, sample)[:, 0]
        variance = ((moves * factors) ** 2).sum()
        if covariance.kind == "model":
            variance += average.gradient @ covariance.matrix @ average.gradient
        value, se = average.value, float(np.sqrt(variance))
        rows[change.name] = (
            change.contrast,
            value,
            se,
            value / se,
            two_sided(value / se),
            value - z * se,
            value + z * se,
        )
    return pd.DataFrame.from_dict(rows, "index", columns=["contrast", "effect", "se", "z", "pvalue", "lower", "upper"])


def _average(estimate: Estimate, law: EffectLaw, change: Counterfactual) -> _Average:
    assert change.shifts is not None
    problem, parameters = estimate.problem.with_shifts(change.shifts), estimate.problem.parameters
    sizes, taken = problem.sample.strata.sizes, np.array(2 * change.positions, int)
    psi, output = (
        parameters.extended(estimate.psi, np.r_[estimate.psi[taken], 0.0]),
        parameters.coefficients + taken.size,
    )
    at = UnderFittedWeight(problem, "contrast", weight=law.at.weight, follows_lag=change.follows_lag).checked(psi)
    assert at.refit is not None
    slopes = at.refit.pull[output] @ at.refit.drift - at.refit.held_information[output]
    gradient = slopes[parameters.among(psi.size)]
    np.add.at(gradient, taken, slopes[parameters.coefficients : output])
    totals = problem.design.by_stratum([results[:, [SCORE + output]] for results in at.results])[:, 0]
    through_weight = at.refit.influences(problem, at, slice(output, output + 1))[:, 0]
    mean, own = at.score[output] / sizes.sum(), np.empty(sizes.size)
    own[problem.design.numbers] = totals + through_weight
    divisor = sizes.sum() * change.step
    return _Average(float(mean / change.step), gradient / divisor, (own - sizes * mean) / divisor)


def _require_possible(estimate: Estimate, law: EffectLaw) -> None:
    problem = estimate.problem
    if law.is_selected:
        raise DataError(
            f"Strata in which {problem.sample.response!r} is constant are missing from the data, or seem to be, as "
            "in a matched or case-control study. Such a sample does not determine partial effects. If none was "
            "removed, fit with selected=False."
        )
    if problem.kernel("contrast") is None:
        raise OptionError(
            f"The mean of the {problem.model.name} model is infinite for some parameter values, so partial effects "
            "need it declared: add mean= to the Model."
        )
