"""The complete rows of the data, each at a site, in an order that does not depend on the one they came in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data import frames
from ..data.checks import Omission, complete_rows, require_within
from ..data.columns import bind_columns
from ..data.formula import Formula, column_term, parse
from ..data.predictors import total_offset
from ..data.strata import identify
from ..data.terms import Terms, single
from ..errors import DataError, IdentificationError, OptionError
from ..wording import listed

_COLLINEAR = 3e-6  # the share of a covariate's length that the earlier ones must leave unexplained


@dataclass(frozen=True)
class Sites:
    """Rows sorted by cluster and then by coordinates."""

    formula: Formula
    frame: pd.DataFrame  # the same rows, in the order given
    order: np.ndarray  # the position in ``frame`` of each row here
    terms: Terms
    y: np.ndarray
    X: np.ndarray
    offset: np.ndarray
    columns: dict[str, np.ndarray]
    coords: tuple[str, ...]
    points: np.ndarray
    cluster: str | None
    clusters: np.ndarray  # a code for each row
    cluster_labels: pd.Index
    missing: tuple[Omission, ...]

    def __len__(self) -> int:
        return len(self.y)

    @property
    def response(self) -> str:
        return str(self.formula.response)

    @cached_property
    def labels(self) -> pd.Index:
        return self.frame.index[self.order]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.clusters)

    @cached_property
    def positions(self) -> np.ndarray:
        """Each row's position within its cluster."""
        return np.arange(len(self)) - (np.cumsum(self.sizes) - self.sizes)[self.clusters]

    @cached_property
    def extent(self) -> float:
        """The diagonal of the box that holds the sites."""
        return float(np.linalg.norm(np.ptp(self.points, axis=0)))

    @cached_property
    def repeats(self) -> np.ndarray:
        """The rows that are at the same site as the row before."""
        same = (self.points[1:] == self.points[:-1]).all(1) & (self.clusters[1:] == self.clusters[:-1])
        return np.flatnonzero(same & bool(self.coords)) + 1

    def require_coords(self, purpose: str) -> None:
        if not self.coords:
            raise OptionError(f"{purpose} needs the sites. Name their columns with coords=, or one column with time=.")

    def as_given(self, values: np.ndarray) -> pd.Series:
        """Values for these rows, under the user's labels and in the user's order."""
        return pd.Series(values[np.argsort(self.order)], self.frame.index, name=self.response)


def choose_sites(
    model: Any,
    text: str,
    data: Any,
    coords: Sequence[str] | str | None,
    time: str | None,
    cluster: str | None,
    offset: str | None,
    columns: Mapping[str, str] | None,
    blocks: Any,
) -> Sites:
    formula, bound = parse(text), bind_columns(model, columns or {})
    if formula.strata or formula.lags:
        raise DataError(
            f"The formula of the {model.name} model has no '|' and no lag(). Name independent groups with cluster=."
        )
    if not isinstance(cluster, str | None):
        raise OptionError(f"cluster names the one column whose groups are independent, not {cluster!r}.")
    if coords is not None and time is not None:
        raise OptionError("time= is coords= with one column, so give only one of them.")
    named = time if coords is None else coords
    axes = () if named is None else (named,) if isinstance(named, str) or not np.iterable(named) else tuple(named)
    if not all(isinstance(axis, str) for axis in axes) or len(set(axes)) < len(axes):
        raise OptionError(f"coords must list different column names, as in ['x', 'y'], not {named!r}.")
    formula = formula.with_offset(offset)
    groups = [name for name in (cluster, blocks if isinstance(blocks, str) else None) if name is not None]
    needed = [*formula.variables, *axes, *groups, *bound.values()]
    if not len(frame := frames.select(data, needed)):
        raise DataError("The data have no rows.")
    frame, _, missing = complete_rows(frame, needed)

    y = single(formula.response, frame, "response")
    known = {name: single(column_term(label), frame, "column") for name, label in bound.items()}
    for name, support in model.columns.items():
        require_within(support, known[name], f"Column {bound[name]!r}", model, frame.index, known, bound)
    require_within(model.response, y, f"The response {str(formula.response)!r}", model, frame.index, known, bound)
    terms, points = Terms.of(formula.terms, frame, formula.intercept), coordinates(frame, axes)
    codes, labels = (np.zeros(len(y), int), pd.Index([0])) if cluster is None else identify(frame[[cluster]])
    order = np.lexsort((*points.T[::-1], codes))
    X, shift = _matrix(list(terms.columns.values()), len(y))[order], total_offset(formula, frame)
    _require_independent(X, list(terms.columns))
    return Sites(
        formula,
        frame,
        order,
        terms,
        y[order],
        X,
        np.zeros(len(y)) if shift is None else shift[order],
        {name: values[order] for name, values in known.items()},
        axes,
        points[order],
        cluster,
        codes[order].astype(np.int64),
        labels,
        missing,
    )


def coordinates(frame: pd.DataFrame, axes: Sequence[str]) -> np.ndarray:
    return _matrix([frames.numbers(frame[axis], frame.index, axis, "coordinate") for axis in axes], len(frame))


def _matrix(columns: list[np.ndarray], rows: int) -> np.ndarray:
    return np.column_stack([np.empty((rows, 0)), *columns])


def _require_independent(X: np.ndarray, names: list[str]) -> None:
    if len(X) <= len(names):
        raise IdentificationError(f"The data have {len(X)} complete rows, too few for {len(names)} coefficients.")
    scaled = X / np.maximum(np.abs(X).max(0), 1e-300)
    triangle: Any = np.linalg.qr(scaled / np.maximum(np.linalg.norm(scaled, axis=0), 1.0), "r")
    for j in np.flatnonzero(np.abs(np.diag(triangle)) < _COLLINEAR)[:1]:
        loadings = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j]))
        others = listed(np.array(names[:j], object)[loadings > 1e-5])
        reason = f"it is a linear combination of {others}" if others else "it is 0 in every row"
        raise IdentificationError(f"Cannot estimate {names[j]!r}: {reason}. Drop it, or centre it if it is far from 0.")
