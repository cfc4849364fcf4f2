"""A model declared by its odds, for given categories. Its effects are canonical, so it has a conditional likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from ..compiled import Kernel
from ..errors import IdentificationError, OptionError
from ..kernels.layout import Point, Shard, Space
from ..parameters import Parameters
from ..remote import add, mapped
from ..rows import RowTable
from ..simd.tables import allocate
from ..support import REAL, Support
from ..wording import listed
from .model import CategoricalModel
from .odds_kernel import CONDITIONAL, ORDINARY, PROFILE, Terms, odds_pass, room_for

if TYPE_CHECKING:
    from ..data.sample import Sample

_METHODS = {"ordinary": ORDINARY, "profile": PROFILE, "given_statistic": CONDITIONAL}


@dataclass(frozen=True, kw_only=True, eq=False)
class Odds(CategoricalModel):
    """``row_kernel`` gives a category's constant, and what multiplies the predictor, ``vector`` and each parameter."""

    has_predictors: bool  # one for each category but the first; if not, all share one
    vector: str | None  # the name of a parameter that each category has
    exact_likelihood: str | None = "conditional"

    def sized(self, labels: pd.Index) -> Self:
        own = self.unsized or self
        model = replace(own, labels=labels, unsized=own, response=Support(0.0, len(labels) - 1.0, integer=True))
        entries = {f"{own.vector}[{name}]": REAL for name in model.names[2:] if own.vector}
        kernels = {name: Kernel(partial(_run, model, method), 0, 1, False) for name, method in _METHODS.items()}
        return replace(model, parameters=entries | dict(own.parameters), kernels=kernels)

    @cached_property
    def categories(self) -> Terms:
        count, others = len(self.labels), bool(self.vector) + len(self.unsized.parameters)
        table = RowTable(count, [np.arange(count, dtype=float)], 2 + others)
        self.row_kernel(table.array)
        constants, multipliers, *loadings = (table[n] for n in range(1, 3 + others))
        loadings = [*np.diag(loadings[0])[2:], *loadings[1:]] if self.vector else loadings
        if self.has_predictors:
            owners, statistics = np.arange(count) - 1, np.eye(count, dtype=np.int64)
        else:
            steps = np.rint(multipliers - multipliers.min()).astype(np.int64)
            steps //= np.gcd.reduce(steps)
            owners, statistics = np.zeros(count, np.int64), np.column_stack([steps.max() - steps, steps])
        return Terms(owners, multipliers, constants, np.reshape(loadings, (-1, count)).T.copy(), statistics)

    @cached_property
    def multipliers(self) -> np.ndarray:
        """(categories, predictors)."""
        owners = self.categories.owners
        return (owners[:, None] == np.arange(owners[-1] + 1)) * self.categories.multipliers[:, None]

    @property
    def suffixes(self) -> list[str]:
        """What follows the name of each predictor's coefficients and effect."""
        return [f"[{name}]" for name in self.names[1:]] if self.has_predictors else [""]

    @property
    def ends(self) -> dict[str, tuple[str, Any]]:
        return {name: (name, float(c)) for c, name in enumerate(self.names)} if self.has_predictors else super().ends

    def parameters_for(self, sample: "Sample") -> Parameters:
        return Parameters.of([name + suffix for suffix in self.suffixes for name in sample.covariates], self.parameters)

    def indices(self, size: int, covariates: Mapping[str, np.ndarray], offset: Any, psi: np.ndarray) -> np.ndarray:
        """(rows, predictors): x'beta + offset."""
        found = np.zeros((size, len(self.suffixes))) + (0.0 if offset is None else offset[:, None])
        coefficients = psi[: psi.size - len(self.parameters)].reshape(len(self.suffixes), len(covariates))
        return sum((x[:, None] * beta for x, beta in zip(covariates.values(), coefficients.T, strict=True)), found)

    def log_odds(self, predictors: np.ndarray, psi: np.ndarray) -> np.ndarray:
        """For each category, along the last axis."""
        own = self.categories.constants + self.categories.loadings @ psi[psi.size - len(self.parameters) :]
        return predictors @ self.multipliers.T + own

    def require_estimable(self, sample: "Sample") -> None:
        super().require_estimable(sample)
        design = np.column_stack([np.ones(len(self.labels)), self.multipliers, self.categories.loadings])
        if np.linalg.matrix_rank(design) < design.shape[1]:
            raise IdentificationError(
                f"With {len(self.labels)} categories, {listed(self.parameters)} cannot be told apart from the level of "
                "the predictor, or from each other."
            )
        if self.has_predictors and sample.has_effect:
            self._require_comparisons(sample)
        if sample.second_way and sample.second_way.split.size:
            raise OptionError(
                f"The {self.name} model needs each stratum to lie in one cluster, and {sample.second_way.name!r} cuts "
                f"across them. Fit with cluster={sample.cluster!r}."
            )

    def _require_comparisons(self, sample: "Sample") -> None:
        """A category is compared only with those that share its strata, and only by covariates that vary in them."""
        strata, (shared, varied) = sample.strata, _comparisons(sample, len(self.labels))
        if (apart := connected_components(shared)[1] > 0).any():
            raise IdentificationError(
                f"No stratum of {strata.name!r} has {sample.response!r} both among {listed(self.labels[~apart])} and "
                f"among {listed(self.labels[apart])}, so those cannot be compared. Fit each group by itself."
            )
        for name, still in zip(sample.covariates, varied == 0, strict=True):
            if still.any() and not still.all():
                raise IdentificationError(
                    f"Cannot estimate {name!r} for {listed(self.labels[still])}: it is constant within each stratum of "
                    f"{strata.name!r} where that occurs. Merge categories, or drop it from the formula."
                )

    def require_method(self, method: str, integration: str) -> None:
        if method not in ("conditional", "profile"):
            raise OptionError(
                f"The {self.name} model is fitted by method 'conditional', which is exactly free of the stratum "
                "effects, or 'profile'. It takes no plug_in, integration or weight_function."
            )


@mapped(add)
def _comparisons(sample: "Sample", count: int) -> tuple[np.ndarray, np.ndarray]:
    """How many strata have each pair of categories, and in how many of each category's a covariate varies."""
    strata = sample.strata
    occurs = np.array([strata.any(sample.y == c) & sample.is_informative for c in range(count)], np.float64)
    varied = [occurs @ strata.any(x != strata.first(x)[strata.codes]) for x in sample.covariates.values()]
    return occurs @ occurs.T, np.reshape(varied, (-1, count))


def _run(model: Odds, method: int, shard: Shard, point: Point, space: Space, levels: np.ndarray | None = None) -> None:
    room = room_for(len(space.work), model.categories, point.psi.size, method)
    odds_pass(shard, point, space, model.categories, room, method, allocate(1, 0) if levels is None else levels)
