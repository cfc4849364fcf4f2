"""The two entry points of every generated module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .compiled import CompiledModel
from .data import arrays
from .data import formula as formulas
from .data.identification import require_identified
from .data.sample import Roles, choose
from .data.shards import pack
from .errors import DataError
from .estimation.methods import estimate
from .estimation.options import Options
from .estimation.passes import Problem
from .inference.covariance import covariance
from .parameters import Parameters
from .results.fit import Fit


@dataclass(frozen=True)
class Fitter:
    model: CompiledModel

    def fit(
        self,
        formula: str,
        data: Any,
        *,
        method: str = "auto",
        plug_in: str | Mapping[str, float] | Sequence[float] | np.ndarray | pd.Series = "fixed_point",
        weight_function: Any = "auto",
        integration: str = "auto",
        vcov: str = "auto",
        cluster: str | None = None,
        offset: str | None = None,
        columns: Mapping[str, str] | None = None,
        threads: int | None = None,
    ) -> Fit:
        """Fit the model with one effect for each stratum.

        Parameters
        ----------
        formula
            ``"y ~ x1 + np.log(x2) | id"``. It is run as Python code.
        data
            A pandas, Polars or Arrow table, or a dict of columns. Rows may come in any order.
        method
            ``"auto"``; ``"integrated"``, the ZSE integrated likelihood; ``"modified"``, the modified profile
            likelihood; or ``"profile"``, which is maximum likelihood with no correction.
        plug_in
            The parameters that ZSE expectations are taken at: ``"fixed_point"``, ``"mle"`` or values.
        weight_function
            The weight on the ZSE parameter: ``"auto"`` or ``"constant"``.
        integration
            ``"auto"``, ``"quadrature"`` or ``"laplace"``.
        vcov
            ``"model"`` for the curvature, or ``"sandwich"`` over strata. ``"auto"`` takes the sandwich with
            ``method="auto"`` and 30 or more strata, and otherwise the curvature.
        cluster, offset
            Column names. Each stratum must lie in one cluster.
        columns
            The column for each ``Column`` that the model declares, where its name differs.
        threads
            All cores by default. The result is the same for any number.

        Raises
        ------
        StratalikError
            If the input is unusable, or no estimate exists or is found.
        """
        options = Options(method, plug_in, weight_function, integration, vcov, threads)
        return self._fit(formulas.parse(formula), data, Roles(offset, cluster, columns), options)

    def fit_arrays(
        self,
        y: Any,
        X: Any,
        strata: Any,
        *,
        names: Sequence[str] | None = None,
        offset: Any = None,
        cluster: Any = None,
        columns: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Fit:
        """Fit from arrays with one entry, or for ``X`` one row, for each observation.

        ``X`` has no intercept, and may be None. Its columns are called x1, x2 and so on unless it is a data frame or
        ``names`` are given. ``offset``, ``cluster`` and the values of ``columns`` are arrays. Other keywords are those
        of ``fit``.
        """
        return self._fit(*arrays.as_table(y, X, strata, names, offset, cluster, columns), Options(**options))

    def _fit(self, formula: formulas.Formula, data: Any, roles: Roles, options: Options) -> Fit:
        sample = choose(self.model, formula, data, roles)
        parameters = Parameters.of(list(sample.covariates), self.model.parameters)
        if not parameters.names:
            raise DataError(
                f"There is nothing to estimate: {self.model.name} has no parameter, and there is no covariate."
            )
        design = pack(sample, sample.informative, options.thread_count)
        require_identified(sample, design)
        problem = Problem(self.model, sample, design, parameters)
        found = estimate(problem, options)
        return Fit(problem, found, covariance(problem, found, options))
