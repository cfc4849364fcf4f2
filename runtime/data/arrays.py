"""Dress arrays as a formula and a table, so that they take the same path."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from .formula import Formula, column_term
from .sample import Roles


def as_table(
    y: Any,
    X: Any,
    strata: Any,
    names: Sequence[str] | None,
    columns: Mapping[str, Any] | None,
    formulas: Mapping[str, Any] | None,
    **arrays: Any,
) -> tuple[Formula, pd.DataFrame, Roles]:
    covariates = _covariates(X, names)
    table = dict(covariates)

    def add(name: str, values: Any) -> str:
        while name in table:
            name += "_"
        table[name] = _vector(values, name)
        return name

    formula = Formula(
        column_term(add("y", y)),
        tuple(map(column_term, covariates)),
        (),
        () if strata is None else (add("strata", strata),),
    )

    def further(given: Any) -> str | Formula:
        """A column that is also in X, under the same name, is the same variable."""
        if isinstance(given, str):
            return given
        own = _covariates(given, None, "z").items()
        names = [name if name in table and np.array_equal(table[name], v) else add(name, v) for name, v in own]
        return Formula(formula.response, tuple(map(column_term, names)), (), (), text=f"~ {' + '.join(names) or 1}")

    ways = _ways(arrays.pop("cluster", None))
    roles = Roles(
        **{role: add(role, values) for role, values in arrays.items() if values is not None},
        cluster=[add("cluster", values) for values in ways] or None,
        columns={
            name: values if isinstance(values, int | float) else add(name, values)
            for name, values in (columns or {}).items()
        },
        formulas={name: further(f) for name, f in formulas.items()} if isinstance(formulas, Mapping) else formulas,
    )
    if len({len(values) for values in table.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(values):,}" for name, values in table.items())
        raise DataError(f"The arrays must have one entry for each row, but {lengths}.")
    return formula, pd.DataFrame(table, copy=False), roles


def _ways(cluster: Any) -> list[Any]:
    """Two ways of clustering come as two arrays, or as two columns."""
    if isinstance(cluster, pd.DataFrame):
        return [column for _, column in cluster.items()]
    if isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        return list(cluster.T)
    if isinstance(cluster, list | tuple) and len(cluster) == 2 and np.ndim(cluster[0]):
        return list(cluster)
    return [] if cluster is None else [cluster]


def _vector(values: Any, name: str) -> Any:
    """Values by position: a Series loses its index, which would otherwise realign the rows."""
    if isinstance(values, pd.Series):
        return values.array
    array = np.asarray(values) if hasattr(values, "__array__") else pd.Series(values).array
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise DataError(f"{name} must have one dimension, but its shape is {array.shape}.")
    return array


def _covariates(X: Any, names: Sequence[str] | None, letter: str = "x") -> dict[str, Any]:
    if X is None:
        return {}
    if isinstance(X, pd.DataFrame):
        own, vectors = list(map(str, X.columns)), [column.array for _, column in X.items()]
    else:
        matrix = np.asarray(X)
        if matrix.ndim not in (1, 2):
            raise DataError(
                f"{letter.upper()} must have one row for each observation, but its shape is {matrix.shape}."
            )
        vectors = [matrix] if matrix.ndim == 1 else list(matrix.T)
        own = [f"{letter}{j + 1}" for j in range(len(vectors))]
    labels = own if names is None else list(map(str, names))
    if not len(vectors) == len(labels) == len(set(labels)):
        raise DataError(f"X has {len(vectors)} columns, which need as many different names, not {labels}.")
    return dict(zip(labels, vectors, strict=True))
