"""A cumulative model for given categories: its cutpoints are parameters, and its kernels are told their number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.special import logit

from ..compiled import RowFunction
from ..errors import DataError, IdentificationError, OptionError
from ..kernels.layout import Point, Shard, Space, Weight
from ..parameters import Parameters
from ..rows import RowTable, Values
from ..simd.tables import allocate
from ..support import REAL, Support
from ..wording import listed, quoted
from .model import CategoricalModel

if TYPE_CHECKING:
    from ..data.sample import Sample

MOST_CELLS = 500_000  # rows times categories in one stratum; each takes about 3 kB

_TILED = 5.4  # the units that a fitted weight's narrow components span


@dataclass(frozen=True)
class _WithCutpoints(Parameters):
    cutpoints: int = 0  # how many follow the coefficients

    def working_value(self, j: int, value: Any) -> float:
        found = super().working_value(j, value)
        if 0 <= j - self.coefficients < self.cutpoints and found <= 0:
            raise OptionError(f"{self.names[j]!r} must be above the first cutpoint, which is 0, not {value!r}.")
        return found

    def working(self, values: Any, argument: str) -> np.ndarray:
        psi = super().working(values, argument)
        if (np.diff(psi[own := slice(self.coefficients, self.coefficients + self.cutpoints)]) <= 0).any():
            raise OptionError(f"In {argument}, the cutpoints {listed(self.names[own])} must increase.")
        return psi

    def admissible(self, psi: np.ndarray, held: int) -> np.ndarray:
        """Cutpoints out of order are spaced evenly."""
        cutpoints = (psi := psi.copy())[self.coefficients : self.coefficients + self.cutpoints]
        if not (np.diff(cutpoints, prepend=0.0) > 0).all():
            place = held - self.coefficients
            place = place if 0 <= place < self.cutpoints else self.cutpoints - 1
            cutpoints[:] = cutpoints[place] * (np.arange(1, self.cutpoints + 1) / (place + 1))
        return psi


@dataclass(frozen=True, kw_only=True, eq=False)
class Cumulative(CategoricalModel):
    cutpoints: str  # their declared name
    chosen: int = 0

    def sized(self, labels: pd.Index, chosen: int = 0) -> Self:
        """The "mean" of the result, which predictions and partial effects are of, is the chance of ``chosen``."""
        own = self.unsized or self
        model = replace(
            own, labels=labels, unsized=own, response=Support(0.0, len(labels) - 1.0, integer=True), chosen=chosen
        )
        cutpoints = [f"{own.cutpoints}[{below}|{above}]" for below, above in pairwise(model.names[1:])]
        channels = range(count := 1 + len(cutpoints) + len(own.parameters))
        first = ("value", *(f"d{a}" for a in channels))
        second = tuple(f"d{a},{b}" for a, b in combinations_with_replacement(channels, 2))
        return replace(
            model,
            parameters=dict.fromkeys(cutpoints, REAL) | dict(own.parameters),
            weigh_response=partial(_write, model, None, ("value",)),
            functions={
                "log_density": RowFunction(
                    partial(_write, model, None, first + second), (*channels, 2 * count), first + second
                ),
                "mean": RowFunction(partial(_write, model, chosen, first), (*channels,), first),
            },
            kernels={name: replace(k, run=partial(_run, model, chosen, name)) for name, k in own.kernels.items()},
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return (Cumulative.sized, (self.unsized, self.labels, self.chosen)) if self.unsized else super().__reduce__()

    @property
    def scaled(self) -> int:
        return len(self.labels) - 2

    def parameters_for(self, sample: "Sample") -> Parameters:
        plain = super().parameters_for(sample)
        return _WithCutpoints(plain.names, plain.supports, plain.coefficients, cutpoints=self.scaled)

    def start(self, sample: "Sample") -> np.ndarray:
        """The cutpoints that would give the shares of the categories, under a logistic law of the link's width."""
        assert self.informative_range is not None
        start, counts = super().start(sample), self.counts(sample.y)
        quantiles = logit(np.cumsum(counts)[:-1] / counts.sum()) * self.informative_range[1] / 2
        start[len(sample.covariates) :][: self.scaled] = quantiles[1:] - quantiles[0]
        return start

    def stretched(self, weight: Weight, psi: np.ndarray) -> Weight:
        last = float(np.r_[0.0, psi[psi.size - len(self.parameters) :]][self.scaled])
        return weight._replace(centre=weight.centre + last / 2, unit=weight.unit + last / _TILED)

    def require_estimable(self, sample: "Sample") -> None:
        super().require_estimable(sample)
        if (longest := int(sample.strata.sizes.max())) * len(self.labels) > MOST_CELLS:
            raise DataError(
                f"A stratum of {sample.strata.name!r} has {longest:,} rows, and with {len(self.labels)} categories the "
                f"limit is {MOST_CELLS // len(self.labels):,}. Strata so long need no correction, so leave out the '|' "
                f"and add C({sample.strata.name}) to the terms."
            )
        for c in range(1, len(self.labels) - 1) if sample.has_effect else ():
            if not (sample.strata.any(sample.y < c) & sample.strata.any(sample.y > c)).any():
                raise IdentificationError(
                    f"No stratum of {sample.strata.name!r} has {sample.response!r} both below and above "
                    f"{quoted(self.labels[c])}, so the cutpoints round it are estimated to be infinitely far apart. "
                    "Merge it with a neighbouring category."
                )

    def derivatives(self, channels: Sequence[Values], y: Values, wanted: Sequence[str]) -> dict[str, Any]:
        """The log of each row's chance, and any of its derivatives in the predictor and the parameters."""
        eta, *others = channels
        cutpoints, shapes, y = others[: self.scaled], others[self.scaled :], np.asarray(y).astype(np.int64)
        edges = np.r_[-np.inf, 0.0, cutpoints, np.inf]
        orders = [o for n in (1, 2) for o in combinations_with_replacement(range(1 + len(shapes)), n)]
        arguments = [eta - edges[y], eta - edges[y + 1], *shapes]
        table = RowTable(np.broadcast(eta, y).size, arguments, 1 + 2 * len(orders))
        self.row_kernel(table.array)
        ratios = {o: [table[len(arguments) + 1 + 2 * n + side] for side in (0, 1)] for n, o in enumerate(orders)}

        def ratio(*by: int) -> Any:
            """A derivative of the chance, over the chance. Channel a from 1 is the cutpoint above category a."""
            cuts = [a for a in by if 0 < a <= self.scaled]
            lower, upper = ratios[tuple(sorted(max(a - self.scaled, 0) for a in by))]
            for a in cuts:
                lower, upper = -lower * (y == a + 1), -upper * (y == a)
            return lower - upper

        found = {"value": table[len(arguments)] + 0.0 * eta} | {
            f"d{a}": ratio(a) for a in range(len(channels)) if len(wanted) > 1
        }
        for a, b in combinations_with_replacement(range(len(channels)), 2):
            if f"d{a},{b}" in wanted:
                found[f"d{a},{b}"] = ratio(a, b) - found[f"d{a}"] * found[f"d{b}"]
        return found


def _write(model: Cumulative, chosen: int | None, outputs: tuple[str, ...], array: np.ndarray) -> None:
    """A row function: the log-density, or with a ``chosen`` category its chance."""
    count = 1 + model.scaled + len(model.unsized.parameters)
    channels = [array[:, 0].ravel(), *array[0, 1:count, 0]]
    with np.errstate(all="ignore"):
        found = model.derivatives(channels, array[:, count].ravel() if chosen is None else chosen, outputs)
        if chosen is not None:
            chance = np.exp(found["value"])
            found = {name: chance * values for name, values in found.items()} | {"value": chance}
    for column, name in enumerate(outputs, count + (chosen is None)):
        array[:, column] = found[name].reshape(len(array), -1)


def _run(model: Cumulative, chosen: int, name: str, shard: Shard, point: Point, space: Space) -> None:
    """Give a kernel a line of work for each cell, and two channels in place of the cutpoints' own."""
    kernel, count, predictors = model.unsized.kernels[name], model.scaled, point.predictors
    last = point.psi.size - len(model.unsized.parameters)
    if not all((np.diff(psi[last - count : last], prepend=0.0) > 0).all() for psi in (point.psi, point.plug_in)):
        space.totals[:] = np.nan
        return
    spans = np.vstack([point.spans[:predictors], [(last - count, last)] * 2, point.spans[predictors + count :]])
    work = allocate(len(space.work) * len(model.labels), kernel.slots)
    kernel.run(shard, point._replace(spans=spans, counts=len(model.labels), lag=chosen), space._replace(work=work))
