"""How a sample was drawn and weighted."""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import require_choice, whole_number
from ..compiled import CompiledModel
from ..data.formula import Formula
from ..data.sample import Roles
from ..errors import OptionError
from ..estimation.options import Options
from ..results.fit import Fit
from . import drawn, models, statistics
from .adjustments import Nonresponse, Poststrata
from .arguments import column_names
from .replicates import KINDS, Replication
from .stages import SINGLE_UNIT_RULES
from .statistics import Statistics

Columns = str | Sequence[str]


@dataclass(init=False)
class SurveyDesign:
    """A sampling design, in terms of the columns of a table. It holds no data, and each method returns a new one.

    Parameters
    ----------
    weights
        Inverse inclusion probabilities. A row with weight 0 is taken as not sampled. They may be left out if
        ``population`` gives the count at every stage.
    strata
        The design strata. Several columns make one id.
    units
        The sampling units at each stage, from the first. Labels may repeat across strata and earlier units. By default
        each row is a unit.
    population
        At each stage, how many units the sample was drawn from, for the finite-population correction. A stage without
        a count is taken as drawn with replacement.
    single_unit
        What a stratum with one unit adds to the variance: ``"fail"`` raises, ``"certainty"`` adds nothing,
        ``"adjust"`` takes the unit's influence uncentred, and ``"average"`` takes the others' average.
    df
        Degrees of freedom, in place of units less strata.

    Examples
    --------
    >>> design = SurveyDesign(weights="w")
    >>> float(design.total("y", {"y": [1, 2, 4], "w": [10, 10, 5]}).params["y"])
    50.0
    """

    weights: str | None
    strata: tuple[str, ...]
    units: tuple[str, ...]
    population: tuple[str, ...]
    single_unit: str
    df: float | None
    adjustments: tuple[Poststrata | Nonresponse, ...] = ()
    domain: tuple[str, ...] = ()
    replication: Replication | None = None

    def __init__(
        self,
        weights: str | None = None,
        *,
        strata: Columns | None = None,
        units: Columns | None = None,
        population: Columns | None = None,
        single_unit: str = "fail",
        df: float | None = None,
    ) -> None:
        self.weights, self.single_unit, self.df = weights, single_unit, df
        self.strata, self.units = column_names("strata", strata), column_names("units", units)
        self.population, stages = column_names("population", population), max(len(self.units), 1)
        require_choice("single_unit", single_unit, SINGLE_UNIT_RULES)
        if len(self.population) > stages:
            raise OptionError(f"population names {len(self.population)} stages, so units must name as many.")
        if not (isinstance(weights, str) or (weights is None and len(self.population) == stages)):
            raise OptionError("weights must be a column's name, unless population gives the count at every stage.")
        if df is not None and not (isinstance(df, Real) and df > 0):
            raise OptionError(f"df must be a positive number, not {df!r}.")

    def adjust_nonresponse(self, responded: str, classes: Columns | None = None) -> "SurveyDesign":
        """Share the weight of the rows where ``responded`` is 0 among the respondents of their class."""
        step = Nonresponse(column_names("responded", [responded])[0], column_names("classes", classes))
        return self._with(adjustments=(*self.adjustments, step))

    def poststratify(self, by: Columns, counts: Mapping[Any, float] | pd.Series) -> "SurveyDesign":
        """Scale the weights of each level of ``by`` to its population count. Several columns have tuples for levels."""
        known = dict(counts) if isinstance(counts, Mapping | pd.Series) else {}
        if not (known and all(isinstance(count, Real) and 0 <= float(count) < math.inf for count in known.values())):
            raise OptionError("counts must map each post-stratum to its size in the population.")
        return self._with(adjustments=(*self.adjustments, Poststrata(column_names("by", by, needed=True), known)))

    def subset(self, condition: str) -> "SurveyDesign":
        """The domain where a condition such as ``"age >= 18"``, run as code, holds. Other rows stay in the design."""
        if not isinstance(condition, str):
            raise OptionError("A domain is a condition such as 'age >= 18', or the name of a true-or-false column.")
        return self._with(domain=(*self.domain, condition))

    def bootstrap(self, replicates: int = 200, seed: int = 0) -> "SurveyDesign":
        """Take variances from Rao-Wu bootstrap replicates, in each of which any adjustment is redone."""
        count, (scale, centre) = whole_number("replicates", replicates, 2, 10**6), KINDS["bootstrap"]
        words = f"Rao-Wu bootstrap with {count:,} replicates"
        return self._with(
            replication=Replication(words, (scale(count),) * count, centre, whole_number("seed", seed, 0))
        )

    def replicate_weights(
        self,
        columns: Iterable[str],
        kind: str,
        *,
        fay: float = 0.0,
        scale: float | Sequence[float] | None = None,
        centre: str | None = None,
    ) -> "SurveyDesign":
        """Take variances from supplied replicate weights, each of which stands in for ``weights``.

        Parameters
        ----------
        kind
            ``"bootstrap"``, ``"jackknife"``, ``"brr"`` or ``"successive_difference"``. The squared deviations of B
            replicates are multiplied by 1 / (B - 1), (B - 1) / B, 1 / B or 4 / B.
        fay
            Fay's coefficient, for ``"brr"``.
        scale
            Another multiplier, or one for each replicate, as a stratified jackknife needs.
        centre
            ``"estimate"``, or the mean of the ``"replicates"``, which is the default for ``"bootstrap"`` alone.
        """
        require_choice("kind", kind, tuple(KINDS))
        names, (usual, usual_centre) = column_names("columns", columns), KINDS[kind]
        require_choice("centre", centre := centre or usual_centre, ("estimate", "replicates"))
        if len(names) < 2:
            raise OptionError("columns must name at least two replicate weights.")
        if self.population:
            raise OptionError("Supplied replicate weights carry their own population correction. Leave population out.")
        if not (isinstance(fay, Real) and 0 <= fay < 1) or (fay and (kind != "brr" or scale is not None)):
            raise OptionError("fay must be from 0 up to 1, and goes only with kind='brr' and no scale.")
        scales = np.asarray(usual(len(names)) / (1 - fay) ** 2 if scale is None else scale)
        if scales.dtype.kind not in "iuf" or scales.shape not in ((), (len(names),)) or not np.all(scales >= 0):
            raise OptionError(f"scale must be a positive number, or one for each of the {len(names)} replicates.")
        words = f"from {len(names):,} supplied {kind.replace('_', '-').replace('brr', 'BRR')} replicates"
        each = tuple(np.broadcast_to(scales, len(names)).tolist())
        return self._with(replication=Replication(words, each, centre, 0, names, kind == "successive_difference"))

    def mean(self, variables: Columns, data: Any, *, by: Columns | None = None) -> Statistics:
        """Population means, or for a categorical variable proportions. ``by`` gives them for each of its levels."""
        return self._estimate("mean", variables, None, data, by)

    def total(self, variables: Columns, data: Any, *, by: Columns | None = None) -> Statistics:
        """Population totals, or for a categorical variable counts."""
        return self._estimate("total", variables, None, data, by)

    def ratio(self, numerators: Columns, denominator: str, data: Any, *, by: Columns | None = None) -> Statistics:
        """Ratios of population totals, over the rows that have both values."""
        return self._estimate("ratio", numerators, column_names("denominator", [denominator])[0], data, by)

    def adjusted_weights(self, data: Any) -> np.ndarray:
        """Each row's weight after the adjustments."""
        return drawn.apply(self, data).weights.copy()

    def fit(self, model: CompiledModel, formula: Formula, data: Any, roles: Roles, options: Options) -> Fit:
        """What a generated module's ``fit(..., design=)`` calls."""
        return models.fit(drawn.apply(self, data, formula.strata), model, formula, data, roles, options)

    def _estimate(self, kind: str, variables: Columns, bottom: str | None, data: Any, by: Columns | None) -> Statistics:
        names = column_names("variables", variables, needed=True)
        return statistics.estimate(kind, drawn.apply(self, data), data, names, bottom, column_names("by", by))

    def _with(self, **changes: Any) -> "SurveyDesign":
        vars(changed := copy(self)).update(changes)
        return changed


def require_design(design: Any) -> SurveyDesign:
    if not isinstance(design, SurveyDesign):
        raise OptionError(f"design must be a SurveyDesign, not {type(design).__name__}.")
    return design
