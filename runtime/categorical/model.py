"""A compiled model whose categories are read from the data."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from formulaic.parser.types import Term

from ..compiled import CompiledModel, Kernel, RowFunction
from ..data import frames
from ..data.formula import Formula, plain_column, variables
from ..data.shared_coding import pooled_levels
from ..data.terms import single
from ..errors import DataError, IdentificationError, OptionError
from ..kernels.layout import Weight
from ..parameters import Parameters
from ..remote import add, in_a_piece, mapped
from ..support import NAMED, Support
from ..wording import listed, quoted

if TYPE_CHECKING:
    from ..data.sample import Sample

MOST_CATEGORIES = 50


@dataclass(frozen=True, kw_only=True, eq=False)
class CategoricalModel(CompiledModel):
    """A generated module's has no ``labels``. With them it is a model of the counts 0, 1, ... that code them."""

    row_kernel: Callable[[np.ndarray], None]
    is_ordered: bool = True
    labels: pd.Index = field(default_factory=lambda: pd.Index([]))
    unsized: Any = None  # the module's own

    response: Support = NAMED["count"]
    parameters: Mapping[str, Support] = field(default_factory=dict)
    columns: Mapping[str, Support] = field(default_factory=dict)
    supplied: tuple[str, ...] = ()
    predictor: str | None = "effect"
    effects: Mapping[str, Support] = field(default_factory=dict)
    lag_parameter: str | None = None
    certain_ends: tuple[str, ...] = ("lower", "upper")
    levels_off: bool = False
    informative_range: tuple[float, float] | None = (0.0, 2.0)
    exact_likelihood: str | None = None
    weight: str | None = None
    integrable_ends: tuple[str, ...] = ()
    is_entangled: bool = False
    has_invariant_weight: bool = False
    is_gaussian: bool = False
    locate_response: Any = None
    weigh_response: Any = None
    functions: Mapping[str, RowFunction] = field(default_factory=dict)
    kernels: Mapping[str, Kernel] = field(default_factory=dict)

    def sized(self, labels: pd.Index) -> Self:
        """The model for these categories."""
        raise NotImplementedError

    def start(self, sample: "Sample") -> np.ndarray:
        """Where the search for maximum likelihood begins."""
        return np.zeros(len(self.parameters_for(sample).names))

    def parameters_for(self, sample: "Sample") -> Parameters:
        return Parameters.of(list(sample.covariates), self.parameters)

    def stretched(self, weight: Weight, psi: np.ndarray) -> Weight:
        """A binary response's fitted weight, made to cover the range where these categories are informative."""
        return weight

    @property
    def scaled(self) -> int:
        """How many parameters after the coefficients are in the predictor's units."""
        return 0

    @property
    def ends(self) -> dict[str, tuple[str, Any]]:
        """The categories that an infinite effect makes certain, each with its label and its code."""
        codes = {"lower": 0, "upper": len(self.labels) - 1}
        return {end: (self.names[code], float(code)) for end, code in codes.items()}

    @property
    def names(self) -> list[str]:
        """The labels as they appear in the names of parameters."""
        return [f"{label:.15g}" if isinstance(label, float) else str(label) for label in self.labels]

    def read(self, formula: Formula, frame: pd.DataFrame) -> tuple[Self, np.ndarray]:
        """The model for the response's categories, and their codes. A model that has its categories is given codes."""
        if formula.slopes:
            raise OptionError(f"The {self.name} model takes no slopes within strata. Leave out the brackets after '|'.")
        if self.unsized:
            return self, single(formula.response, frame, "response")
        codes, labels = self.categories_in(_response(formula.response, frame))
        return self.sized(labels), codes.astype(np.float64)

    def categories_in(self, column: pd.Series) -> tuple[np.ndarray, pd.Index]:
        """Codes for a complete column, and the categories that occur in it, in order."""
        name, coded = column.name, frames.standardised(column)
        if coded.dtype == "category" and self.is_ordered and not coded.cat.ordered:
            if (numbers := coded.cat.categories).dtype.kind not in "biuf":
                raise DataError(
                    f"The {self.name} model needs an order for the categories of {name!r}: {listed(numbers)}. "
                    f"Give them as numbers, as an ordered Categorical, or as C({name}, levels=[...]) in the formula."
                )
            coded = coded.astype(numbers.dtype)
        if coded.dtype.kind == "f":
            frames.numbers(coded, coded.index, str(name), "response")
        codes, labels = pd.factorize(coded, sort=True)
        if in_a_piece() and len(labels) <= MOST_CATEGORIES:
            is_coded = coded.dtype == "category"
            labels = pooled_levels(labels, column if is_coded else coded)
            labels = pd.CategoricalIndex(labels, labels, coded.cat.ordered) if is_coded else labels
            codes = labels.get_indexer(coded)
        if not 2 <= len(labels) <= MOST_CATEGORIES:
            raise DataError(
                f"The {self.name} model takes 2 to {MOST_CATEGORIES} categories, and {name!r} has {len(labels):,}: "
                f"{listed(labels, 4)}."
            )
        if len(set(map(str, labels))) < len(labels):
            raise DataError(f"{name!r} has the same category as a number and as text: {listed(labels)}.")
        return codes, labels

    def decoded(self, codes: pd.Series) -> pd.Series:
        """Drawn codes as categories. A NaN stays missing."""
        values = pd.Series(self.labels).reindex(codes.fillna(-1).to_numpy(np.int64))
        return values.set_axis(codes.index).rename(codes.name)

    @mapped(add)
    def counts(self, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes.astype(np.int64), minlength=len(self.labels))

    def require_estimable(self, sample: "Sample") -> None:
        if sample.lag:
            raise OptionError(
                f"No correction for the {self.name} model allows for the lagged response {sample.lag.name!r}. "
                "method='profile' fits it without one."
            )
        if (lacking := self.counts(sample.y[sample.is_informative[sample.strata.codes]]) == 0).any():
            raise IdentificationError(
                f"{sample.response!r} is {listed(self.labels[lacking])} only in strata that carry no information, so "
                "the parameters for that cannot be estimated. Merge it with another category, or drop those rows."
            )

    def require_method(self, method: str, integration: str) -> None:
        if method == "orthogonal" or integration in ("exact", "laplace"):
            raise OptionError(
                f"The {self.name} model has no orthogonal effect, and its integrals are taken by quadrature. Use "
                "method 'auto', 'integrated', 'modified' or 'profile', and leave integration out."
            )

    @property
    def home(self) -> tuple[Any, str]:
        return self.row_kernel, "MODEL"

    def __reduce__(self) -> tuple[Any, ...]:
        return (type(self).sized, (self.unsized, self.labels)) if self.unsized else super().__reduce__()


def _response(term: Term, frame: pd.DataFrame) -> pd.Series:
    """A column, a numeric expression, or C(column, levels=[...]), which states the order of the categories."""
    if name := plain_column(term):
        return frame[name]
    match ast.parse(re.sub(r"`[^`]+`", "_", str(term)) if len(term.factors) == 1 else "0", mode="eval").body:
        case ast.Call(ast.Name("C"), [ast.Name()], []):
            return frame[variables(term)[0]]
        case ast.Call(ast.Name("C"), [ast.Name()], [ast.keyword("levels", ast.List(items))]):
            column = frame[variables(term)[0]]
        case ast.Call(ast.Name("C")):
            raise DataError(f"Write the response {str(term)!r} with its levels listed, as in C(y, levels=['a', 'b']).")
        case _:
            return pd.Series(single(term, frame, "response"), frame.index, name=str(term))
    try:
        levels = pd.Index(list(dict.fromkeys(map(ast.literal_eval, items))))
    except (TypeError, ValueError) as error:
        raise DataError(f"In {str(term)!r}, list the levels as plain numbers or quoted text.") from error
    if (strays := (codes := levels.get_indexer(column)) < 0).any():
        row = int(np.argmax(strays))
        raise DataError(
            f"Row {quoted(frame.index[row])} is {quoted(column.iloc[row])}, which {str(term)!r} does not list."
        )
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True), frame.index, name=column.name)
