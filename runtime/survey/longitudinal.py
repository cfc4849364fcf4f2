"""Generalised estimating equations, with survey weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arguments import require_choice
from ..data import formula as formulas
from ..data import frames
from ..data.sample import Roles
from ..data.strata import group
from ..data.timeline import with_lags
from ..empirical.channels import as_lines, channels_at, compiled_model, scores, terms_of
from ..empirical.functions import EstimatingFunction, Terms
from ..errors import DataError, OptionError
from ..estimation.options import Options
from ..rows import evaluate
from ..wording import counted
from .arguments import column_names
from .correlation import CORRELATIONS
from .design import SurveyDesign, require_design
from .drawn import apply
from .models import interior_estimate, weighted_sample
from .results import WaldEstimates
from .roots import solved


@dataclass(frozen=True, repr=False, eq=False)
class GEE(WaldEstimates):
    """Estimates with the working ``correlation``, and as ``scale`` the mean square of the Pearson residuals."""

    correlation: float  # the working correlation's parameter
    scale: float  # the mean square of the Pearson residuals


def gee(
    module: Any,
    formula: str,
    data: Any,
    *,
    subject: str,
    correlation: str = "independence",
    time: str | None = None,
    design: SurveyDesign | None = None,
    offset: str | None = None,
    columns: Mapping[str, str] | None = None,
    threads: int | None = None,
) -> GEE:
    """Fit a declared model's mean to repeated measurements, using its variance and a working correlation.

    The coefficients are population-averaged. Any other parameters solve their scores under independence.

    Parameters
    ----------
    module
        A generated module, such as ``stratalik.generated.logit``.
    subject
        The column that identifies whose rows they are. Each subject must lie inside one sampling unit.
    correlation
        ``"independence"``, ``"exchangeable"`` or ``"ar1"``. The last two need one weight for each subject.
    time
        The column of periods, for ``"ar1"``. Gaps count.
    design
        By default the subjects are a simple random sample.
    offset, columns, threads
        As for ``fit``.
    """
    model, parsed, options = compiled_model(module), formulas.parse(formula), Options(threads=threads)
    require_choice("correlation", correlation, tuple(CORRELATIONS))
    ids = column_names("subject", [subject])
    if parsed.strata or parsed.lags or model.declares_lag:
        raise OptionError("GEE fits a marginal mean, so it takes no '|' and no lag. Name the subjects with subject=.")
    if model.limits:
        raise OptionError(f"GEE takes no model with censoring or truncation, and the {model.name} model has one.")
    if "variance" not in model.functions or model.predictor is None:
        raise OptionError(f"GEE needs a predictor and a finite variance, which the {model.name} model lacks.")
    if (time is None) == (correlation == "ar1"):
        raise OptionError("time= goes with correlation='ar1', and only with that.")
    table = frames.select(data, [subject, *filter(None, [time])])
    is_placed = table.notna().all(axis=1).to_numpy()
    if design is None:
        drawn = apply(SurveyDesign("(weight)", units=subject), table.assign(**{"(weight)": 1.0 * is_placed}))
    else:
        drawn = apply(require_design(design), data, ids)
    roles = Roles(offset=offset, columns=columns)
    sample, rows = weighted_sample(drawn.domain_weights * is_placed, model, parsed, data, roles, False)
    table = table.iloc[rows]
    periods = np.zeros(rows.size, int) if time is None else with_lags(table, ids, time, {})[1]
    subjects = group(table[[subject]], periods)
    drawn.require_whole(subjects, rows, "subject", one_weight=correlation != "independence")
    if correlation != "independence" and subjects.sizes.max() == 1:
        raise DataError(f"Every subject of {subject!r} has one row, so there is no correlation to estimate.")
    start = interior_estimate(model, sample, options)

    order = subjects.order
    working = CORRELATIONS[correlation](subjects.codes[order].astype(np.intp), periods[order])
    covariates = as_lines(sample.covariates.values(), rows.size)[:, order]
    offsets = None if sample.offset is None else sample.offset[order]
    sample = replace(sample, y=sample.y[order], columns={name: v[order] for name, v in sample.columns.items()})

    def standardised(psi: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float, float]:
        """The residuals and then the mean's derivatives, over its standard deviation; the scale; the correlation."""
        channels = channels_at(psi, covariates, offsets)
        mean = evaluate(model, "mean", sample.columns, channels)
        lines = np.vstack(
            [sample.y - mean["value"], covariates * mean["d0"], *(mean[f"d{a}"] for a in range(1, len(channels)))]
        )
        lines /= np.sqrt(evaluate(model, "variance", sample.columns, channels)["value"])
        scale = float(weights @ lines[0] ** 2 / weights.sum())
        return lines, scale, working.estimate(lines[0] / np.sqrt(scale), weights) if 0 < scale < np.inf else 0.0

    def at(psi: np.ndarray, weights: np.ndarray) -> Terms:
        lines, _, rho = standardised(psi, weights)
        lines, count = working.whitened(lines, rho), len(covariates)
        own = Terms(lines[1 : 1 + count] * lines[0], lambda w: -(lines[1 : 1 + count] * w) @ lines[1:].T)
        if count == psi.size:
            return own
        others = terms_of(scores(model, sample, channels_at(psi, covariates, offsets)), covariates, covariates[:0])
        return Terms(np.vstack([own.values, others.values]), lambda w: np.vstack([own.jacobian(w), others.jacobian(w)]))

    notes = tuple(f"Left out: {left}." for left in sample.missing)
    if not is_placed.all():
        notes += (f"A row with no {' or '.join(table)} has no weight.",)
    parameters, terms = start.problem.parameters, sample.terms.by_term()
    function = EstimatingFunction(f"{model.name} GEE", parameters, rows[order], at, start.psi, notes, terms)
    title = f"GEE for the {model.name} model: {counted(rows.size, 'row')} of {counted(len(subjects.labels), 'subject')}"
    found = solved(title, function, drawn, options.thread_count)
    _, scale, rho = standardised(found._psi, drawn.weights[function.rows])
    note = f"Working correlation: {correlation}" + f", {rho:.4f}" * (correlation != "independence") + "."
    return GEE(**vars(replace(found, _notes=(note, *found._notes))), correlation=rho, scale=scale)
