"""Choose the sample once: complete rows, checked against the model, and the strata that carry information."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..compiled import CompiledModel
from ..errors import DataError, IdentificationError, OptionError
from ..support import Support
from ..wording import counted, listed, quoted
from . import frames, terms
from .formula import Formula, column_term
from .strata import Strata, group, identify


@dataclass(frozen=True)
class Roles:
    """The columns that keywords of ``fit`` name."""

    offset: str | None = None
    cluster: str | None = None
    columns: Mapping[str, str] | None = None


@dataclass(frozen=True)
class Omission:
    """Rows left out of a fit for one reason."""

    reason: str
    rows: pd.Index  # their labels in the data
    strata: pd.Index | None = None  # the labels of the strata, where whole ones were set aside

    def __str__(self) -> str:
        rows = counted(len(self.rows), "row")
        return f"{rows if self.strata is None else counted(len(self.strata), 'stratum', 'strata') + f' ({rows})'} {self.reason}"


@dataclass(frozen=True)
class Sample:
    """Every complete row, in the order given."""

    response: str
    y: np.ndarray
    columns: dict[str, np.ndarray]  # the model's declared columns
    offset: np.ndarray | None
    covariates: dict[str, np.ndarray]
    index: pd.Index
    strata: Strata
    constant: dict[str, np.ndarray]  # for each certain end of the support, the strata that lie wholly at it
    informative: np.ndarray  # the numbers of the other strata
    cluster: str | None
    clusters: np.ndarray | None  # a code for each stratum
    missing: tuple[Omission, ...]
    end_labels: dict[str, str]

    @property
    def repeated(self) -> int:
        """How many informative strata have more than one row."""
        return int((self.strata.sizes[self.informative] > 1).sum())

    @property
    def omissions(self) -> tuple[Omission, ...]:
        set_aside = (
            Omission(
                f"in which {self.response} is always {self.end_labels[end]}",
                self.index[flags[self.strata.codes]],
                self.strata.labels[flags],
            )
            for end, flags in self.constant.items()
            if flags.any()
        )
        return (*self.missing, *set_aside)


def choose(model: CompiledModel, formula: Formula, data: Any, roles: Roles) -> Sample:
    bound = _bind_columns(model, roles.columns or {})
    keywords = [name for name in (roles.offset, roles.cluster) if name is not None]
    frame, missing = _complete(frames.select(data, [*formula.variables, *formula.strata, *keywords, *bound.values()]))

    response, y = str(formula.response), terms.single(formula.response, frame, "response")
    columns = {name: terms.single(column_term(label), frame, "column") for name, label in bound.items()}
    for name, support in model.columns.items():
        _require_within(support, columns[name], f"Column {bound[name]!r}", model, frame.index, columns, bound)
    _require_within(model.response, y, f"The response {response!r}", model, frame.index, columns, bound)
    offsets = [*formula.offsets, *([] if roles.offset is None else [column_term(roles.offset)])]
    offset = np.sum([terms.single(term, frame, "offset") for term in offsets], axis=0) if offsets else None
    covariates = terms.covariates(formula.terms, frame)
    if clash := covariates.keys() & model.parameters.keys():
        raise DataError(
            f"The term {listed(sorted(clash))} has the name of a parameter of {model.name}. Rename the column."
        )

    strata = group(frame[list(formula.strata)])
    ends = {end: value for end, value in model.response.ends(columns).items() if end in model.certain_ends}
    constant, is_informative = {}, np.ones(len(strata.labels), bool)
    for end, value in ends.items():
        constant[end] = is_informative & ~strata.any(y != value)
        is_informative &= ~constant[end]
    end_labels = {
        end: bound[str(model.response.upper)] if np.ndim(value) else f"{value:g}" for end, value in ends.items()
    }
    _require_information(strata, is_informative, response)
    clusters = None if roles.cluster is None else _clusters(frame, roles.cluster, strata)
    return Sample(
        response=response,
        y=y,
        columns=columns,
        offset=offset,
        covariates=covariates,
        index=frame.index,
        strata=strata,
        constant=constant,
        informative=np.flatnonzero(is_informative),
        cluster=roles.cluster,
        clusters=clusters,
        missing=missing,
        end_labels=end_labels,
    )


def _bind_columns(model: CompiledModel, given: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise OptionError(f"columns must map declared names to column names, as in {{'trials': 'n'}}, not {given!r}.")
    if unknown := [name for name in given if name not in model.columns]:
        declared = listed(model.columns) or "none"
        raise OptionError(f"The {model.name} model declares no column {listed(unknown)}; it declares {declared}.")
    return {name: given.get(name, name) for name in model.columns}


def _complete(frame: pd.DataFrame) -> tuple[pd.DataFrame, tuple[Omission, ...]]:
    if not len(frame):
        raise DataError("The data have no rows.")
    if not (gaps := frames.incomplete(frame)):
        return frame, ()
    lacking = np.logical_or.reduce(list(gaps.values()))
    if lacking.all():
        counts = ", ".join(f"{name!r} in {mask.sum():,}" for name, mask in gaps.items())
        raise DataError(f"No row is complete. Of {len(frame):,} rows, values are missing for {counts}.")
    return frame[~lacking], (Omission(f"with a missing value in {', '.join(map(str, gaps))}", frame.index[lacking]),)


def _require_within(
    support: Support,
    values: np.ndarray,
    subject: str,
    model: CompiledModel,
    index: pd.Index,
    columns: Mapping[str, np.ndarray],
    labels: Mapping[str, str],
) -> None:
    if not (inside := support.contains(values, columns)).all():
        row, others = int(np.argmin(inside)), int((~inside).sum()) - 1
        raise DataError(
            f"{subject} must be {support.describe(labels)} for the {model.name} model, but row {quoted(index[row])} "
            f"is {values[row]:.10g}" + (f", and {others:,} more are outside too." if others else ".")
        )


def _require_information(strata: Strata, is_informative: np.ndarray, response: str) -> None:
    if strata.sizes.max() == 1:
        raise IdentificationError(
            f"Every stratum of {strata.name!r} has a single row, which its own effect fits exactly. "
            "After '|' name a column whose values repeat."
        )
    if not (is_informative & (strata.sizes > 1)).any():
        raise IdentificationError(
            f"No stratum of {strata.name!r} carries information: {response!r} does not vary within any of them."
        )


def _clusters(frame: pd.DataFrame, name: str, strata: Strata) -> np.ndarray:
    codes, _ = identify(frame[[name]])
    clusters = strata.first(codes)
    if (split := np.flatnonzero(strata.any(codes != clusters[strata.codes]))).size:
        raise DataError(f"Each stratum must lie in one cluster, but {name!r} varies within {strata.describe(split)}.")
    return clusters
