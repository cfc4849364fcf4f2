"""Average partial effects, corrected for the stratum effects as the coefficients are.

Each stratum's change in the mean is projected to second order and averaged over its effect's posterior. The standard
error adds up every way that a stratum moves the average: itself, through the coefficients and through the weight.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from ..data.new_rows import Rows
from ..data.sample import Sample
from ..data.shards import Design, Shift
from ..errors import ConvergenceError, DataError, OptionError
from ..estimation.estimate import Estimate
from ..estimation.fitted_weight import UnderFittedWeight
from ..kernels.layout import SCORE
from ..progress import progress
from ..remote import add, lazily, mapped
from ..wording import listed
from .counterfactuals import Counterfactual, counterfactuals, unit_slope
from .covariance import Covariance, influences, is_nested, total_variance
from .dominant import left_out
from .effect_law import EffectLaw, law_on_a_part
from .effects import Effects
from .hypothesis import critical_value
from .prediction import mean_at, require_mean
from .wald import wald_columns

_DRAFT_FROM = 10_000  # strata; the errors of a coarse quadrature then average out to 1e-3 of a standard error


@dataclass(frozen=True)
class _Average:
    value: float
    gradient: np.ndarray  # in the parameters, with the weight following them
    own: np.ndarray  # how each stratum of the sample moves it, other than through the parameters

    @classmethod
    def of(cls, total: float, gradient: np.ndarray, own: np.ndarray, sizes: np.ndarray, step: float) -> "_Average":
        """From the same for a total over rows."""
        divisor = (rows := sizes.sum()) * step
        return cls(float(total / divisor), gradient / divisor, (own - sizes * total / rows) / divisor)


def partial_effects(
    estimate: Estimate, covariance: Covariance, law: Callable[[], EffectLaw], alpha: float
) -> pd.DataFrame:
    """``law`` gives the law of the effects, where one is needed."""
    critical_value(alpha)
    _require_possible(estimate)
    psi, sample, unit = estimate.psi, estimate.problem.sample, None
    averages, contrasts = {}, []
    with progress("Partial effects"), np.errstate(all="ignore"):
        average, scale = _averaging(estimate, law)
        for change in counterfactuals(sample, psi, scale):
            contrasts.append(change.contrast)
            if change.sides is None:
                unit, (j,) = unit or average(unit_slope(sample, scale)), change.positions
                gradient = psi[j] * unit.gradient + unit.value * (np.arange(psi.size) == j)
                averages[change.name] = _Average(psi[j] * unit.value, gradient, psi[j] * unit.own)
            else:
                averages[change.name] = average(change)
    values = np.array([found.value for found in averages.values()])
    with np.errstate(all="ignore"):
        se = np.sqrt(_variances(estimate, covariance, list(averages.values())))
    if (lost := ~np.isfinite(values + se)).any():
        raise _overflow(np.array(list(averages), object)[lost])
    columns = {"contrast": contrasts, "effect": values} | wald_columns(values, se, alpha, covariance.df)
    return pd.DataFrame(columns, list(averages))


def _overflow(names: Iterable[str]) -> DataError:
    return DataError(
        f"The partial effect of {listed(names)} overflows: changing it alone takes some rows far from the data."
    )


def _averaging(estimate: Estimate, law: Callable[[], EffectLaw]) -> tuple[Callable[[Counterfactual], _Average], float]:
    """How to average, and the scale of the predictor."""
    sample = estimate.problem.sample
    if not (sample.is_ordinary or estimate.problem.model.is_log_linear):
        return partial(_over_strata, estimate, law().unselected("partial effects")), law().at.weight.unit
    if not sample.is_ordinary and (estimate.selected or not sample.is_fractional):
        with suppress(ConvergenceError):  # counts too large to integrate over are never all zero
            law_on_a_part(estimate).unselected("partial effects")
    return partial(_over_rows, Effects(estimate)), 1.0


def _variances(estimate: Estimate, covariance: Covariance, averages: list[_Average]) -> np.ndarray:
    sample, k = estimate.problem.sample, estimate.psi.size
    if covariance.kind == "model":  # with no strata the covariates are taken as fixed, as is usual
        own = [0.0 if sample.is_ordinary else found.own @ found.own for found in averages]
        return np.array([found.gradient @ covariance.matrix @ found.gradient for found in averages]) + own
    direct = left_out(estimate, influences(estimate)) if covariance.leaves_out else influences(estimate)
    moves, strata = _moves(estimate, direct, covariance, averages), np.flatnonzero(sample.sizes)
    floors = np.array([np.sum(found.gradient**2 * covariance.floor) for found in averages])
    if sample.second_way is None:
        return np.diag(total_variance(moves, strata, sample, k * covariance.is_adjusted))[k:] + floors
    alone = (moves[:, [*range(k * covariance.is_adjusted), column]] for column in range(k, k + len(averages)))
    return (
        np.array([total_variance(part, strata, sample, k * covariance.is_adjusted)[-1, -1] for part in alone]) + floors
    )


@mapped()
def _moves(estimate: Estimate, through: np.ndarray, covariance: Covariance, averages: list[_Average]) -> np.ndarray:
    """How each stratum of the sample moves the parameters, which is given for those of the design, and each average."""
    sample, k = estimate.problem.sample, estimate.psi.size
    moves = np.zeros((sample.sizes.size, k + len(averages)))
    moves[estimate.problem.design.numbers, :k] = through
    for column, found in enumerate(averages, k):
        carried = moves[:, :k] @ found.gradient
        if covariance.kind not in ("sandwich", "cluster"):  # a survey's, which knows more than its sampling units
            plain = total_variance(carried[:, None], np.arange(len(moves)), sample, 0)[0, 0]
            carried *= np.sqrt(found.gradient @ covariance.matrix @ found.gradient / plain)
        moves[:, column] = found.own + carried
    return moves


def _masses(sample: Sample) -> np.ndarray:
    """How many rows of the population each stratum stands for."""
    return sample.sizes if sample.weights is None else sample.sizes * sample.weights


def _over_strata(estimate: Estimate, law: EffectLaw, change: Counterfactual) -> _Average:
    shifts = lazily(_both_sides, estimate.problem.sample, change)
    problem, parameters = estimate.problem.with_shifts(shifts), estimate.problem.parameters
    sizes, taken = _masses(problem.sample), np.array(2 * change.positions, int)
    psi, output = (
        parameters.extended(estimate.psi, np.r_[estimate.psi[taken], 0.0]),
        parameters.coefficients + taken.size,
    )
    objective = UnderFittedWeight(problem, "contrast", weight=law.at.weight, follows_lag=change.follows_lag)
    try:
        at = objective.checked(psi, draft=problem.design.distinct >= _DRAFT_FROM)
    except np.linalg.LinAlgError as error:
        raise _overflow([change.name]) from error
    assert at.refit is not None
    slopes = at.refit.pull[output] @ at.refit.drift - at.refit.held_information[output]
    gradient = slopes[parameters.among(psi.size)]
    gradient[list(problem.pinned)] = 0.0
    np.add.at(gradient, taken, slopes[parameters.coefficients : output])
    totals = problem.design.by_stratum(at.results, slice(SCORE + output, SCORE + output + 1))
    own = _in_sample_order(totals + at.refit.influences(problem, at, slice(output, output + 1)), problem.design)
    return _Average.of(at.score[output], gradient, own, sizes, change.step)


def _both_sides(sample: Sample, change: Counterfactual) -> list[Shift]:
    return [shift for side in change.shifts(sample) for shift in side]


@mapped()
def _in_sample_order(column: np.ndarray, design: Design) -> np.ndarray:
    values = np.empty(len(column))
    values[design.numbers] = column[:, 0]
    return values


def _over_rows(effects: Effects, change: Counterfactual) -> _Average:
    """Where the fitted means need no correction: with no strata, or when they are linear in the responses."""
    gradient, totals = _changes(effects, change)
    return _Average.of(totals.sum(), gradient, totals, _masses(effects.sample), change.step)


@mapped(add, None)
def _changes(effects: Effects, change: Counterfactual) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of the total change in the fitted means, and each stratum's part of that total."""
    sample, rows, fitted = effects.sample, Rows.of(effects.sample), effects.fitted
    sizes, weights = _masses(sample), 1.0 if sample.weights is None else sample.weights
    shares = (sizes / sample.sizes)[rows.strata] * (1.0 if sample.frequencies is None else sample.frequencies)
    shares *= np.isfinite(fitted[0])
    totals, gradient = np.zeros(sizes.size), np.zeros(effects.estimate.psi.size)
    for sign, shifts in zip((1, -1), change.shifts(sample), strict=True):
        channels, moves = list(fitted), [(a, x) for a, shift in enumerate(shifts) for x in shift.covariates]
        for a, shift in enumerate(shifts):
            channels[a] = channels[a] + (0.0 if shift.offset is None else shift.offset)
        for coefficient, (a, x) in zip(effects.beta[change.positions], moves, strict=True):
            channels[a] += coefficient * x
        mean = mean_at(effects.model, rows, channels)
        totals += sign * weights * sample.totals(mean["value"])
        slopes = [sign * shares * mean[f"d{channel}"] for channel in range(len(channels))]
        gradient += [slopes[channel] @ np.broadcast_to(x, rows.size) for channel, x in effects.parameter_loadings(rows)]
        gradient[change.positions] += [slopes[a] @ x for a, x in moves]
        if sample.has_effect:
            gradient += np.bincount(rows.strata, slopes[0]) @ np.nan_to_num(effects.drift[:, 0])
    return gradient, totals


def _require_possible(estimate: Estimate) -> None:
    problem, sample = estimate.problem, estimate.problem.sample
    if problem.has_several_effects:
        raise OptionError(
            "Partial effects are corrected for one effect a stratum, and this fit has several. predict() gives the "
            "mean at the estimated effects, with no correction."
        )
    require_mean(problem.model, "partial effects")
    if not (problem.model.mean_is_recorded or sample.is_informative.all()):
        raise OptionError(
            f"The mean of {sample.response!r} cannot be estimated in strata where it is always censored, so neither "
            "can partial effects. Report the coefficients, or their ratios."
        )
    if not sample.is_ordinary and problem.kernel("contrast") is None:
        raise OptionError(f"Partial effects of the {problem.model.name} model cannot be corrected with its lag.")
    if sample.second_way and not is_nested(sample):
        raise OptionError(
            f"Partial effects are found stratum by stratum, so their standard errors cannot allow for clusters of "
            f"{sample.second_way.name!r}, which cut across strata. Fit with cluster={sample.cluster!r}."
        )
