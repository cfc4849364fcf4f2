"""A design applied to a table.

Rows that share their last sampling unit and all their adjustment classes form a *cell*. Every weight in a cell is
scaled alike by an adjustment or a replicate, so variances need only the totals of cells.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..data import frames
from ..data.strata import Strata
from ..errors import ConvergenceError, DataError, OptionError
from ..inference.covariance import Covariance
from ..progress import progress
from ..remote import spread_over
from ..threads import run_all
from ..wording import counted, listed, quoted
from .adjustments import Adjustment, require_complete
from .domains import satisfies
from .replicates import rao_wu
from .stages import Stage, crossed, degrees_of_freedom, firsts, nested, stages_of, sum_by

if TYPE_CHECKING:
    from .design import SurveyDesign


@dataclass(frozen=True)
class Drawn:
    design: "SurveyDesign"
    weights: np.ndarray  # of each row of the table after any adjustment; 0 if it was not sampled or did not respond
    in_domain: np.ndarray
    cells: np.ndarray  # the cell of each row
    base: np.ndarray  # each cell's weight before any adjustment
    stages: tuple[Stage, ...]
    adjustments: tuple[Adjustment, ...]
    supplied: np.ndarray | None  # (replicates, cells): supplied weights over the sampling weights

    @cached_property
    def domain_weights(self) -> np.ndarray:
        return self.weights * self.in_domain if self.design.domain else self.weights

    @cached_property
    def _factors(self) -> list[np.ndarray]:
        return _adjusted(self.adjustments, self.base, np.ones(self.base.size))

    def totals(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Lines of values for some rows of the table, summed within cells."""
        return sum_by(self.cells[rows], values, self.base.size)

    def variance(
        self, totals: np.ndarray, refit: Callable[[np.ndarray], np.ndarray], threads: int = 1, client: Any = None
    ) -> np.ndarray:
        """The covariance of estimates whose weighted influences have these cell totals.

        ``refit`` gives the change in the estimates when the weights of the cells are multiplied by some factors.
        """
        replication, (linearised, response) = self.design.replication, self._through_adjustments(totals)
        if replication is None:
            return np.sum([stage.variance(linearised, self.design.single_unit) for stage in self.stages], 0) + response
        with progress("Replicates", count := len(replication.scales)) as advance:

            def run(number: int) -> np.ndarray:
                try:
                    return refit(self._replicate(number))
                except (ConvergenceError, DataError) as error:
                    name = repr(replication.columns[number]) if replication.columns else number + 1
                    raise type(error)(
                        f"Replicate {name} has no estimate, so the replicates give no variance. Merge rare classes or "
                        f"levels, or use the linearised variance. In that replicate: {error}"
                    ) from error
                finally:
                    advance(1)

            numbers = range(count)
            changes = run_all(run, numbers, threads) if client is None else list(spread_over(client, run, numbers))
        return replication.covariance(np.zeros(len(totals)), np.array(changes)) + response

    def covariance(
        self,
        totals: np.ndarray,
        cells: np.ndarray,
        refit: Callable[[np.ndarray], np.ndarray],
        threads: int = 1,
        client: Any = None,
    ) -> Covariance:
        """The same, with the degrees of freedom of the cells that were used."""
        df, units = self.degrees_of_freedom(cells)
        if units < 2:
            raise DataError("The rows used lie in one sampling unit, so they give no variance.")
        matrix = self.variance(totals, refit, threads, client)
        return Covariance("design", matrix, f"{self.description}; {df:g} degrees of freedom", df=df)

    def degrees_of_freedom(self, cells: np.ndarray) -> tuple[float, float]:
        """Those of an estimate from these cells, and how many sampling units it rests on."""
        df, units = degrees_of_freedom(self.stages, cells)
        if (replication := self.design.replication) is not None:
            df = min(df, self._rank - 1.0 if replication.columns else len(replication.scales) - 1.0)
        return float(self.design.df or max(df, 1.0)), units

    @property
    def description(self) -> str:
        design, stage = self.design, self.stages[0]
        method = "linearised" if design.replication is None else design.replication.description
        if self.supplied is None:
            method += f", over {counted(stage.groups.size, 'sampling unit')}"
            method += f" in {counted(stage.sizes.size, 'design stratum', 'design strata')}" * bool(design.strata)
            method += ", drawn without replacement" * bool(design.population)
        lonely = sum(int(stage.is_lonely.sum()) for stage in self.stages) * (self.supplied is None)
        rule = [f"rule {design.single_unit!r} for {lonely:,} with one unit"] * bool(lonely)
        return "; ".join([method, *rule, *map(str, design.adjustments), *(f"domain {text}" for text in design.domain)])

    def require_whole(self, groups: Strata, rows: np.ndarray, noun: str, one_weight: bool = True) -> None:
        """Each group of the given rows of the table must have been sampled, and weighted, as one."""

        def require_constant(values: np.ndarray, message: str) -> None:
            if (split := np.flatnonzero(groups.any(values != groups.first(values)[groups.codes]))).size:
                raise DataError(message.format(f"{listed(groups.labels[split], 5)} of {groups.name!r}"))

        cells, design = self.cells[rows], self.design
        if self.supplied is None or design.units:
            advice = "" if design.units else " The design takes each row as a unit; name the units with units=."
            message = f"Each {noun} must lie inside one sampling unit, which fails for {{}}.{advice}"
            require_constant(self.stages[-1].units[cells], message)
        if one_weight:
            message = f"A weight belongs to a whole {noun}, but the weights, or their adjustments, vary within {{}}."
            for values in (self.weights[rows], *(adjustment.classes[cells] for adjustment in self.adjustments)):
                require_constant(values, message)
            for factors in () if self.supplied is None else self.supplied:
                require_constant(factors[cells], message.replace("the weights", "the replicate weights"))

    @cached_property
    def _rank(self) -> int:
        assert self.supplied is not None
        return int(np.linalg.matrix_rank(self.supplied @ self.supplied.T, hermitian=True, rtol=1e-10))

    def _replicate(self, number: int) -> np.ndarray:
        assert self.design.replication is not None
        if self.supplied is None:
            factors = rao_wu(self.stages, np.random.default_rng([self.design.replication.seed, number]))
        else:
            factors = self.supplied[number]
        if not self.adjustments:
            return factors
        after, full = _adjusted(self.adjustments, self.base, factors)[-1], self._factors[-1]
        return np.divide(after, full, out=np.zeros(full.size), where=full > 0)

    def _through_adjustments(self, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """Influences of the unadjusted weights, and the variance of responding that population counts would remove."""
        response: np.ndarray | float = 0.0
        for step in reversed(range(len(self.adjustments))):
            adjustment, before, after = self.adjustments[step], *self._factors[step : step + 2]
            totals, means = adjustment.residuals(totals, self.base * after)
            if adjustment.counts is None:
                refusal = 1.0 - np.divide(before, after, out=np.ones(after.size), where=after > 0)
                response = response + totals * (refusal * self.stages[-1].inclusion) @ totals.T
                totals = totals + self.base * before * means
        return totals, response


def _adjusted(adjustments: Sequence[Adjustment], base: np.ndarray, factors: np.ndarray) -> list[np.ndarray]:
    """The factors on the base weights before the first adjustment and after each."""
    found = [factors]
    for adjustment in adjustments:
        found.append(found[-1] * adjustment.factors(base * found[-1]))
    return found


def apply(design: "SurveyDesign", data: Any, subjects: Sequence[str] = ()) -> Drawn:
    """``subjects`` are columns that identify rows with one weight between them, which adjustments count once."""
    replication, structure = design.replication, [*design.strata, *design.units, *design.population]
    supplied = replication.columns if replication else ()
    needs = [name for adjustment in design.adjustments for name in adjustment.needs]
    table = frames.select(data, [*filter(None, [design.weights]), *structure, *needs, *supplied, *subjects])
    weights = _weights(table, design.weights, "weight") if design.weights else np.ones(len(table))
    if not (sampled := weights > 0).any():
        raise DataError(f"Every weight in {design.weights!r} is 0." if len(table) else "The data have no rows.")
    frame, base = (table, weights) if sampled.all() else (table[sampled], weights[sampled])
    require_complete(frame, "design column", structure)
    rule = "certainty" if supplied else design.single_unit
    stages = stages_of(frame, design.strata, design.units, design.population, rule)
    if replication and rule != "certainty" and any(stage.is_lonely.any() for stage in stages):
        raise OptionError(
            f"The bootstrap cannot resample a single unit by the rule {rule!r}. Use the linearised variance."
        )
    base = base if design.weights else 1.0 / stages[-1].inclusion

    adjustments: list[Adjustment] = []
    for step in design.adjustments:
        adjustments.append(step.bind(frame, adjustments[-1].stays if adjustments else np.ones(len(frame), bool)))
    splits = [codes.astype(np.intp) for adjustment in adjustments for codes in (adjustment.classes, adjustment.stays)]
    owners = _owners(frame, subjects) if adjustments else None
    if owners is not None and design.population and any(adjustment.counts is None for adjustment in adjustments):
        splits.append(owners)  # each one's response adds to the variance
    codes = np.arange(len(frame)) if supplied else reduce(nested, splits, stages[-1].units)
    first = firsts(codes)
    adjustments = [adjustment.on(first) for adjustment in adjustments]
    totals = np.bincount(codes, base if owners is None else base / np.bincount(owners)[owners])
    final = base * _adjusted(adjustments, totals, np.ones(first.size))[-1][codes] if adjustments else base
    cells, weights = _in_table(codes, sampled), _in_table(final, sampled)

    factors = None
    if replication and supplied:
        factors = np.array(
            [_weights(frame, name, "replicate weight", replication.may_be_negative) for name in supplied]
        )
        factors /= base
    in_domain = reduce(np.logical_and, (satisfies(text, data) for text in design.domain), weights > 0)
    if not in_domain.any():
        raise DataError(f"No sampled row is in the domain {listed(design.domain)}.")
    return Drawn(design, weights, in_domain, cells, totals, (*(s.on(first) for s in stages),), (*adjustments,), factors)


def _in_table(values: np.ndarray, sampled: np.ndarray) -> np.ndarray:
    """With 0 in the rows that were not sampled."""
    if values.size == sampled.size:
        return values
    filled = np.zeros(sampled.size, values.dtype)
    filled[sampled] = values
    return filled


def _weights(frame: pd.DataFrame, name: str, role: str, may_be_negative: bool = False) -> np.ndarray:
    require_complete(frame, role, [name])
    values = frames.numbers(frame[name], frame.index, name, role)
    if not may_be_negative and (negative := np.flatnonzero(values < 0)).size:
        row = negative[0]
        raise DataError(
            f"The {role} {name!r} cannot be negative, but row {quoted(frame.index[row])} is {values[row]:g}."
        )
    return values


def _owners(frame: pd.DataFrame, subjects: Sequence[str]) -> np.ndarray:
    """A code for each row's subject. A row that has none is its own."""
    codes = np.arange(len(frame))
    if subjects and (is_known := frame[list(subjects)].notna().all(axis=1).to_numpy()).any():
        codes[is_known] = len(frame) + crossed(frame[is_known], subjects)
    return codes
