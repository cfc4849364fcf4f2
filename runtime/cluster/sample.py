"""Choose the sample on every piece of the data, by the same code as in one process."""

import gc
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from weakref import WeakSet

import numpy as np
import pandas as pd

from ..compiled import CompiledModel
from ..data.checks import NoRows
from ..data.choosing import choose
from ..data.formula import Formula
from ..data.sample import Roles, Sample
from ..errors import StratalikError
from .pieces import Pieces
from .tables import PLACE, table_of
from .workers import Workers

_LARGE = 1_000_000  # rows
_large = WeakSet[Pieces]()  # the samples of that size that are still on workers


class _WantsColumns(StratalikError):
    """For a hidden lag, the first piece needs a few rows of the columns that were not read. It holds their places."""


def spread_sample(
    client: Any, model: CompiledModel, formula: Formula, data: Any, roles: Roles, find_lags: bool
) -> Sample:
    """A stand-in for the sample, whose rows stay on the workers."""
    if _large:  # a discarded fit refers to itself, and until it is collected the workers keep its rows
        gc.collect()
    table = table_of(workers := Workers(client), data)
    try:
        choose(model, formula, pd.DataFrame(columns=table.names), roles, find_lags)
    except NoRows as checked:  # all that can be wrong without rows has been ruled out
        tables = table.pieces(checked.columns, list(formula.strata), not formula.strata and roles.time is not None)
    others = None
    while True:
        pieces = Pieces(workers, len(tables))
        args = pieces.of(tables), pieces.of(range(pieces.count)), others, model, formula, roles, find_lags
        futures, replies = pieces.replies(_choose, args, [None])
        if not (errors := [reply for reply in replies if isinstance(reply, StratalikError)]):
            if (sample := pieces.results(futures, replies, [None])).y.size >= _LARGE:
                _large.add(pieces)
            return sample
        is_empty = [isinstance(reply, NoRows) for reply in replies]
        error = next((error for error in errors if not isinstance(error, NoRows)), errors[0])
        if isinstance(error, _WantsColumns):
            others = table.at(error.args[0])
        elif isinstance(error, NoRows) and not all(is_empty):
            tables, others = _merged(workers, tables, is_empty), None
        elif pieces.count > 1 and re.search(r"\d more|leaving out", str(error)):
            raise type(error)(f"{error} That count is for one of {pieces.count} pieces of the data.")
        else:
            raise error


def _choose(
    frame: pd.DataFrame,
    number: int,
    others: dict[str, pd.Series] | None,
    model: CompiledModel,
    formula: Formula,
    roles: Roles,
    find_lags: bool,
) -> Sample:
    places = frame[PLACE].to_numpy()

    def other_columns(rows: np.ndarray) -> Iterable[tuple[str, pd.Series]]:
        if others is None and not number:
            raise _WantsColumns(places[rows])
        return () if number or others is None else others.items()

    sample = choose(model, formula, frame, roles, find_lags, other_columns=other_columns)
    return replace(sample, kept=places if sample.kept is None else places[sample.kept])


def _merged(workers: Workers, tables: list[Any], is_empty: list[bool]) -> list[Any]:
    """A piece with no usable row joins another, so that its rows are still counted as left out."""
    empty, full = ([t for t, flag in zip(tables, is_empty, strict=True) if flag == kind] for kind in (True, False))
    return workers.submit(_joined, [[table, *empty[n :: len(full)]] for n, table in enumerate(full)])


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables).sort_values(PLACE, kind="stable") if len(tables) > 1 else tables[0]
