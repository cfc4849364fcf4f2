"""A declared model under a design: its weighted score is solved, and its influences give the variance."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..compiled import CompiledModel
from ..data import frames
from ..data.choosing import choose
from ..data.formula import Formula
from ..data.sample import Roles, Sample
from ..errors import ConvergenceError, InfiniteEstimateError, OptionError
from ..estimation.methods import Estimate, estimate
from ..estimation.newton import ESTIMATE_ONLY, solve
from ..estimation.options import Options
from ..estimation.problem import Problem
from ..inference.covariance import allowing_for_spikes, influences
from ..kernels.layout import SCORE
from ..matrices import inverse
from ..results.fit import Fit
from ..wording import listed
from . import passes
from .drawn import Drawn
from .stages import sum_by

_WEIGHT = "(design weight)"

# A replicate's second step over its first. Newton's method would go on by at most the cube of this, of the first.
_SETTLED = 0.05


def fit(drawn: Drawn, model: CompiledModel, formula: Formula, data: Any, roles: Roles, options: Options) -> Fit:
    given = [name for name in ("cluster", "freq_weights", "sampling_weights") if getattr(roles, name) is not None]
    if given or options.vcov == "model":
        keyword = f"{given[0]}=" if given else "vcov='model'"
        raise OptionError(f"design= sets the weights and the covariance, so it cannot go with {keyword}.")
    client, options = options.client, replace(options, client=None)
    if client is not None and drawn.design.replication is None:
        raise OptionError("With design=, a client refits the replicates, and this design has none. Leave client out.")
    if formula.strata:  # first unweighted, so that a misplaced stratum is reported as such
        sample, rows = weighted_sample(drawn.in_domain * 1.0, model, formula, data, roles, False)
        drawn.require_whole(sample.strata, rows, "stratum of the formula")
    sample, rows = weighted_sample(drawn.domain_weights, model, formula, data, roles, options.method != "profile")
    rows = rows if sample.is_ordinary else sample.strata.first(rows)
    cells = drawn.cells[rows]
    if drawn.design.units:  # for whatever else is summed over independent groups
        sample = replace(sample, cluster=drawn.design.units[0], clusters=drawn.stages[0].units[cells])
    problem = Problem.of(model, sample, options.thread_count)
    found = passes.quick_estimate(problem, options) or estimate(problem, options)
    totals, problem = _cell_influences(found, cells, drawn.base.size), found.problem.varying or found.problem
    problem = replace(problem, design=replace(problem.design, threads=1))  # the replicates have the threads

    def refit(factors: np.ndarray) -> np.ndarray:
        weights = sample.weights * factors[cells]
        if _is_plain(found):
            with suppress(ConvergenceError):  # the full search knows more, such as a limit at a boundary
                return _nearby(found, problem, weights, totals @ (factors - 1.0)) - found.psi
        return estimate(problem.reweighted(weights), replace(options, selected=found.selected)).psi - found.psi

    variance = drawn.covariance(totals, cells, refit, options.thread_count, client)
    return Fit(found, allowing_for_spikes(found, variance), options)


def _cell_influences(found: Estimate, cells: np.ndarray, size: int) -> np.ndarray:
    design, solution = found.problem.design, found.solution
    if solution.refit is not None:
        return sum_by(cells[design.numbers], influences(found).T, size)
    scores = np.zeros((found.psi.size, size))  # summed a shard at a time, so that no row's influence is ever held
    for part, table in zip(design.parts, solution.results, strict=True):
        homes = cells[part.numbers]
        for j, line in enumerate(scores):
            np.add.at(line, homes, table[:, SCORE + j].ravel()[part.places])
    return inverse(solution.information) @ scores


def _nearby(found: Estimate, problem: Problem, weights: np.ndarray, first: np.ndarray) -> np.ndarray:
    """The maximum under other weights. After the ``first`` step, from the influences, a large sample needs one pass."""
    psi, units = found.psi + first, np.sqrt(np.abs(np.diag(found.solution.information)))
    if passes.is_suited(problem):
        score, information = passes.totals_at(problem, psi, weights)
        second = passes.newton_step(score, information)
        is_short = second @ score < ESTIMATE_ONLY**2 * problem.design.strata
        if is_short and np.abs(second * units).max() < _SETTLED * np.abs(first * units).max():
            return psi + second
    return solve(replace(found.held, problem=problem.reweighted(weights)), psi, found.solution).psi


def interior_estimate(model: CompiledModel, sample: Sample, options: Options) -> Estimate:
    """Maximum likelihood, as a start for equations that hold the scores."""
    found = estimate(Problem.of(model, sample, options.thread_count), options)
    if found.boundary:
        raise InfiniteEstimateError(
            f"{listed(found.boundary)} is estimated at the end of its range, where its score has no root. The data "
            f"favour the limit of the {model.name} model there, so use that simpler model."
        )
    return found


def weighted_sample(
    weights: np.ndarray, model: CompiledModel, formula: Formula, data: Any, roles: Roles, find_lags: bool
) -> tuple[Sample, np.ndarray]:
    """The complete rows that have a weight, and their positions in the table."""
    frame = frames.select(data, [*formula.sources, *frames.names(data)])
    frame = pd.DataFrame({**frame, _WEIGHT: weights}, copy=False)
    sample = choose(model, formula, frame, replace(roles, sampling_weights=_WEIGHT), find_lags)
    reason = "outside the domain, or with no weight"
    missing = tuple(replace(left, reason=reason) if _WEIGHT in left.reason else left for left in sample.missing)
    return replace(sample, missing=missing), np.arange(len(frame)) if sample.kept is None else sample.kept


def _is_plain(found: Estimate) -> bool:
    """Whether the estimate maximises a likelihood that holds nothing else estimated."""
    return found.method in ("profile", "conditional")
