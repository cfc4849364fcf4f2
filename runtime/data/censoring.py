"""The censoring of a sample, and the law of the limits that are not known."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ..compiled import CompiledModel
from ..errors import OptionError
from ..remote import in_a_piece, pooled
from .columns import Bound, no_limit

SIDE = "(side)"  # the supplied column, with these values
LEFT, EXACT, RIGHT, INTERVAL = -1.0, 0.0, 1.0, 2.0

NO_LIMITS = np.array([[np.inf, 1.0]])
_GROUPS = 4  # of the censored rows, each of which stands for one limit in an expectation
_MOST_SHARED = 20_000_000

Columns = Mapping[str, np.ndarray]


def limit(model: CompiledModel, columns: Columns, part: str) -> np.ndarray | float:
    """A part's value in each row, or the one at which it would not apply."""
    return columns[model.limits[part]] if part in model.limits else no_limit(model, part)


def _shared(times: np.ndarray) -> np.ndarray:
    """The distinct values of every piece of the data."""
    if not in_a_piece():
        return times
    if pooled(times.size) <= _MOST_SHARED:
        times, pieces = pooled(times, lambda found: (np.unique(np.concatenate(found)), len(found)))
        if times.size * pieces <= _MOST_SHARED:
            return times
    raise OptionError(
        "The censored rows have too many distinct responses for a cluster, where every piece of the data counts its "
        f"rows at each of them, and those counts are limited to {_MOST_SHARED:,}. Round the responses."
    )


@dataclass(frozen=True)
class Censored:
    """The censoring of one sample."""

    model: CompiledModel
    y: np.ndarray
    columns: Columns
    weights: np.ndarray  # of the rows
    is_idle: bool = field(init=False)  # whether nothing is hidden or could have been
    law: np.ndarray = field(init=False)  # of the limits that are not known, as ``Point.censoring``

    def __post_init__(self) -> None:
        parts = ("left", "right", "above", "below")
        hides = self.side.any() or any(np.any(self._limit(part) != no_limit(self.model, part)) for part in parts)
        hiding, lost = pooled((int(hides), self.is_lost.sum()))
        vars(self).update(is_idle=not hiding, law=self._grouped() if lost else NO_LIMITS)

    @property
    def side(self) -> np.ndarray:
        return self.columns[SIDE]

    def _limit(self, part: str) -> np.ndarray | float:
        return limit(self.model, self.columns, part)

    @cached_property
    def is_lost(self) -> np.ndarray:
        """The rows that are censored on the right before any known limit."""
        return (self.side == RIGHT) & (self.y < self._limit("right"))

    @cached_property
    def kaplan_meier(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values at which rows are lost, the weight lost at each, and the chance of lasting past each."""
        times = _shared(np.unique(self.y[self.is_lost]))
        lost = np.bincount(np.searchsorted(times, self.y[self.is_lost]), self.weights[self.is_lost], times.size)

        def beyond(values: np.ndarray, side: str = "left") -> np.ndarray:
            passed = np.bincount(np.searchsorted(times, values, side), self.weights, times.size + 1)  # type: ignore[call-overload]
            return np.cumsum(passed[::-1])[::-1][1:]

        last = np.where(
            self.side == INTERVAL, self._limit("until"), self.y
        )  # an event comes before a loss at the same time
        at_risk = (
            beyond(last)
            + lost
            - (beyond(self.columns[self.model.limits["above"]], "right") if "above" in self.model.limits else 0.0)
        )
        lost, at_risk = pooled((lost, at_risk))
        # Under truncation rows may enter after all the earlier ones are lost, so some chance is always left.
        return times, lost, np.cumprod(np.maximum(1.0 - lost / np.maximum(at_risk, lost), 1e-6))

    def _grouped(self) -> np.ndarray:
        """That estimate in a few groups, each at its mean on the scale without bounds."""
        times, lost, lasting = self.kaplan_meier
        chances = -np.diff(lasting, prepend=1.0)
        # No group has too many of the lost rows, or too much of the chance.
        measure = (lost / lost.sum() + chances / chances.sum()) / 2
        groups = np.unique(np.floor((np.cumsum(measure) - measure / 2) * _GROUPS + 1e-9), return_inverse=True)[1]
        masses = np.maximum(np.bincount(groups, chances), 1e-300)
        means = np.bincount(groups, chances * self.model.response.working(times)) / masses
        return np.vstack([np.column_stack([means, masses]), [np.inf, max(lasting[-1], 1e-300)]])

    @cached_property
    def right_limits(self) -> np.ndarray | float:
        """A limit for each row, to simulate with. One that is unknown is drawn from beyond the row's response."""
        if not self.is_lost.any():
            return self._limit("right")
        times, _, lasting = self.kaplan_meier
        reached = np.r_[1.0, lasting][np.searchsorted(times, self.y)]
        drawn = np.r_[times, np.inf][np.searchsorted(-lasting, -reached * np.random.default_rng(0).random(self.y.size))]
        return np.minimum(np.where(self.is_lost, self.y, drawn), self._limit("right"))

    def recorded(self, drawn: np.ndarray) -> np.ndarray:
        """What would be recorded of responses that were drawn in full."""
        return np.clip(drawn, self._limit("left"), self.right_limits)

    def with_response(self, y: np.ndarray) -> "Censored":
        side = np.where(y == self._limit("left"), LEFT, np.where(y == self.right_limits, RIGHT, EXACT))
        return Censored(self.model, y, {**self.columns, SIDE: side}, self.weights)

    def as_data(self, y: pd.Series, rows: np.ndarray | slice, label: str | float = 1.0) -> pd.Series | pd.DataFrame:
        """Simulated responses, with a column of events if the model has one and some ``rows`` have a limit."""
        if "event" not in self.model.limits or np.all(self.right_limits == self.model.response.upper):
            return y
        events = np.full(len(y), np.nan)
        events[rows] = y.to_numpy()[rows] != self.right_limits
        return y.to_frame().assign(**{label if isinstance(label, str) else self.model.limits["event"]: events})

    @property
    def ends(self) -> dict[str, tuple[str, np.ndarray]]:
        """As ``Sample.ends``."""
        is_low, is_high, is_count = self.side == LEFT, self.side == RIGHT, self.model.response.integer
        if is_count:
            is_low, is_high = (
                is_low | (self.y == self._limit("above") + 1),
                is_high | (self.y == self._limit("below") - 1),
            )
        both = len(self.model.certain_ends) > 1
        found = {
            "lower": ("at its lowest" if is_count else "censored" + " on the left" * both, is_low),
            "upper": ("at its highest" if is_count else "censored" + " on the right" * both, is_high),
        }
        return {end: (found[end][0], np.where(found[end][1], self.y, np.nan)) for end in self.model.certain_ends}

    def notes(self, response: str, bound: Bound) -> list[str]:
        """What was censored, and what is assumed of it."""
        if self.is_idle:
            event = self.model.limits.get("event")
            is_absent = event is not None and not isinstance(bound[event], str)
            return [f"No row is censored{f', since no column is bound to {event!r}' * is_absent}."]
        counts = {"on the left": LEFT, "on the right": RIGHT, "to an interval": INTERVAL}
        rows, *found = pooled((self.y.size, *((self.side == side).sum() for side in counts.values())))
        parts = [f"{words} in {count:,}" for words, count in zip(counts, found, strict=True) if count]
        notes = [f"{response} is censored {' and '.join(parts)} of the {rows:,} complete rows."] if parts else []
        if self.law is not NO_LIMITS:
            notes[0] += (
                " Limits on the right are taken to be independent of the responses, covariates and effects, with one "
                "law for all rows, which is estimated by Kaplan-Meier."
            )
        notes = notes or ["No row is censored."] * bool(self.model.limits.keys() - {"above", "below"})
        return notes + [f"{response} is truncated."] * bool(self.model.limits.keys() & {"above", "below"})
