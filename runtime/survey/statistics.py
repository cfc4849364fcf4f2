"""Totals, means and ratios, for the whole sample or for each of several domains."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data import frames
from ..errors import DataError, OptionError, StratalikWarning
from ..inference.covariance import Covariance
from ..inference.hypothesis import critical_value, two_sided
from ..parameters import Parameters
from ..results.layout import fixed
from ..wording import listed
from .drawn import Drawn
from .results import WaldEstimates
from .stages import crossed, firsts, labels

MOST_ESTIMATES = 5_000  # their covariance matrix then takes 200 MB
MOST_TOTALS = 10**8  # estimates times cells


@dataclass(frozen=True, repr=False, eq=False)
class Statistics(WaldEstimates):
    """Totals, means or ratios. ``df`` and ``nobs`` have an entry for each.

    So have the design effects: ``deff``, and ``deff_replace`` for a sample drawn with replacement.
    """

    _df: pd.Series
    deff: pd.Series  # the variance over that of a simple random sample; NaN unless the weights sum to more than nobs
    deff_replace: pd.Series  # the same for a sample drawn with replacement, which suits weights on any scale

    @property
    def df(self) -> pd.Series:
        """Each one's degrees of freedom."""
        return self._df

    @property
    def pvalues(self) -> pd.Series:
        return self._labelled(np.array(list(map(two_sided, self.tvalues, self._df))))

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        reach = self._working_se * [critical_value(alpha, df) for df in self._df]
        return super().tidy(alpha).assign(lower=self._psi - reach, upper=self._psi + reach)

    def contrast(self, coefficients: Mapping[str, float]) -> WaldEstimates:
        """A linear combination, such as the difference ``{"a": 1, "b": -1}``, on the least of their ``df``."""
        if not (
            isinstance(coefficients, Mapping)
            and coefficients
            and all(isinstance(c, Real) for c in coefficients.values())
        ):
            raise OptionError(f"A contrast maps names to numbers, as in {{'a': 1, 'b': -1}}, not {coefficients!r}.")
        used, line = list(map(self._parameters.position, coefficients)), np.array([[*coefficients.values()]], float)
        variance, df = line @ self._covariance.matrix[np.ix_(used, used)] @ line.T, float(self._df.iloc[used].min())
        title = " ".join(f"{weight:+g} [{name}]" for name, weight in coefficients.items())
        parameters, covariance = Parameters.of(["contrast"], {}), replace(self._covariance, matrix=variance, df=df)
        return WaldEstimates(title, parameters, line @ self._psi[used], covariance, {}, self._notes, self.nobs)

    def _middle_columns(self) -> dict[str, Iterable[str]]:
        return {"deff": (fixed(deff, 2) for deff in self.deff), "df": (fixed(df, 0) for df in self._df)}


class _Piece(NamedTuple):
    """What one estimate is made from."""

    name: str
    rows: np.ndarray
    top: np.ndarray
    bottom: np.ndarray | None  # None for a total


def estimate(
    kind: str, drawn: Drawn, data: Any, variables: Sequence[str], denominator: str | None, by: Sequence[str]
) -> Statistics:
    frame, pieces = frames.select(data, [*variables, *filter(None, [denominator]), *by]), []
    most = min(MOST_ESTIMATES, max(MOST_TOTALS // drawn.base.size, 10))
    for piece in _pieces(kind, frame, drawn.in_domain, variables, denominator, by):
        pieces.append(piece)
        if len(pieces) > most:
            raise DataError(f"{listed([*variables, *by])} give over {most:,} estimates, the limit for this design.")
    names, influences = [piece.name for piece in pieces], np.empty((len(pieces), drawn.base.size))
    bottoms = np.zeros_like(influences) if drawn.design.replication and kind != "total" else None
    values, simple, population, df, units = np.empty((5, len(pieces)))
    for j, (name, rows, top, bottom) in enumerate(pieces):
        weights = drawn.weights[rows]
        values[j], population[j], slopes = weights @ top, weights.sum(), top
        if bottom is not None:
            if (size := weights @ bottom) == 0:
                raise DataError(f"The ratio {name!r} does not exist: the total of {denominator!r} is 0.")
            values[j] /= size
            slopes = (top - values[j] * bottom) / size
            if bottoms is not None:
                bottoms[j] = drawn.totals((weights * bottom / size)[None], rows)[0]
        influences[j] = drawn.totals((weights * slopes)[None], rows)[0]
        simple[j] = population[j] * weights @ (slopes - weights @ slopes / population[j]) ** 2 / max(rows.size - 1, 1)
        df[j], units[j] = drawn.degrees_of_freedom(drawn.cells[rows])

    def change(factors: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return influences @ (factors - 1.0) if bottoms is None else influences @ factors / (bottoms @ factors)

    matrix = drawn.variance(influences, change)
    if (unknown := ~np.isfinite(np.diag(matrix)) | ((units < 2) & (kind != "total"))).any():
        matrix[unknown], matrix[:, unknown] = np.nan, np.nan
        cause = "one sampling unit" if drawn.design.replication is None else "too few units to be in every replicate"
        message = f"There is no standard error for {listed(np.array(names)[unknown], 5)}: the rows lie in {cause}."
        warnings.warn(message, StratalikWarning, stacklevel=4)
    nobs = pd.Series([piece.rows.size for piece in pieces], names)
    replaced = pd.Series(np.diag(matrix), names) / np.where(simple > 0, simple, np.nan)
    deff = replaced / (1.0 - nobs / population).where(population > nobs * (1 + 1e-6))
    notes = []
    if gaps := frames.incomplete(frame[drawn.in_domain], frame.columns):
        counts = ", ".join(f"{name} in {mask.sum():,}" for name, mask in gaps.items())
        notes.append(f"Rows that lack a value stay in the design and add nothing: {counts}.")
    title, parameters = f"Survey {kind}{'s' * (len(names) > 1)}", Parameters.of(names, {})
    covariance = Covariance("design", matrix, drawn.description, df=float(df.max()))
    return Statistics(title, parameters, values, covariance, {}, (*notes,), nobs, pd.Series(df, names), deff, replaced)


def _pieces(
    kind: str,
    frame: pd.DataFrame,
    in_domain: np.ndarray,
    variables: Sequence[str],
    denominator: str | None,
    by: Sequence[str],
) -> Iterator[_Piece]:
    for variable in variables:
        needed = list(dict.fromkeys([variable, *filter(None, [denominator]), *by]))
        rows = np.flatnonzero(
            in_domain & ~np.logical_or.reduce([~in_domain, *frames.incomplete(frame, needed).values()])
        )
        if not rows.size:
            raise DataError(f"No sampled row has a value for {listed(needed)}.")
        part = frame if rows.size == len(frame) else frame.iloc[rows]
        bottom = np.ones(rows.size) if kind == "mean" else None
        if denominator is not None:
            bottom = frames.numbers(part[denominator], part.index, denominator, "denominator")
        domains = _domains(part, by)
        for name, top in _values(part[variable]):
            for label, members in domains:
                title = name + (f" / {denominator}" if denominator else "") + label
                yield _Piece(title, rows[members], top[members], None if bottom is None else bottom[members])


def _values(column: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    """A numeric column itself, or else an indicator of each of its levels."""
    name, coded = str(column.name), frames.standardised(column)
    if not isinstance(coded.dtype, pd.CategoricalDtype):
        yield name, frames.numbers(coded, column.index, name, "variable")
        return
    for code, level in enumerate(coded.cat.categories):
        yield f"{name}[{level}]", coded.cat.codes.to_numpy() == code


def _domains(frame: pd.DataFrame, by: Sequence[str]) -> list[tuple[str, np.ndarray | slice]]:
    if not by:
        return [("", slice(None))]
    codes = crossed(frame, by)
    if codes.max() >= MOST_ESTIMATES:
        raise DataError(f"{listed(by)} give {codes.max() + 1:,} domains, and the limit is {MOST_ESTIMATES:,}.")
    members = np.split(np.argsort(codes.astype(np.uint16), kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    levels = labels(frame, by, firsts(codes)).to_frame().itertuples(index=False)
    names = (", ".join(f"{name}={value}" for name, value in zip(by, level, strict=True)) for level in levels)
    return [(f" | {name}", rows) for name, rows in zip(names, members, strict=True)]
