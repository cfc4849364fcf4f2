"""The entry points of every generated module."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from .arguments import require_choice, require_whole
from .compiled import CompiledModel
from .data import arrays
from .data.choosing import choose
from .data.formula import Formula, parse
from .data.sample import Roles
from .errors import DataError, OptionError
from .estimation.methods import estimate
from .estimation.options import Options, named_options
from .estimation.problem import Problem, parameters_of
from .inference import profiles
from .inference.covariance import covariance
from .progress import progress
from .results.fit import Fit
from .simulation.from_values import Truth
from .simulation.paths import generator
from .simulation.study import Study, Trial, run_study
from .threads import available_cores
from .wording import listed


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
        cluster: str | Sequence[str] | None = None,
        offset: str | None = None,
        time: str | None = None,
        columns: Mapping[str, str | float] | None = None,
        formulas: Mapping[str, str] | None = None,
        freq_weights: str | None = None,
        sampling_weights: str | None = None,
        design: Any = None,
        selected: bool | None = None,
        start: Mapping[str, float] | Sequence[float] | np.ndarray | pd.Series | None = None,
        threads: int | None = None,
        client: Any = None,
    ) -> Fit:
        """Fit the model with one effect for each stratum.

        Parameters
        ----------
        formula
            ``"y ~ x1 + np.log(x2) | id"``, or with a lag and a second factor ``"y ~ lag(y) + x | id + year"``. It is
            run as Python code. ``| id[t]`` gives each stratum a slope on ``t``, and no ``|`` gives an ordinary model.
        data
            A pandas, Polars or Arrow table, or a dict of columns. Rows may come in any order. With a ``client``, also
            a Dask frame or the path of a Parquet file or folder.
        method
            ``"auto"`` takes the most accurate one for the model: ``"conditional"`` (or marginal) likelihood,
            ``"projected"`` score, ZSE ``"integrated"`` likelihood or ``"modified"`` profile likelihood.
            ``"orthogonal"`` integrates over an information-orthogonal effect. ``"profile"``
            is maximum likelihood, with no correction. ``"reml"`` is restricted maximum likelihood, for a normal
            response with no stratum effect, and ``"corrected"`` is that for variances which are estimates.
        plug_in
            The parameters that ZSE expectations are taken at: ``"fixed_point"``, ``"mle"``, ``"two_step"``,
            ``"bootstrap"``, ``"orthogonal"`` or values.
        weight_function
            The weight on the effect, with covariates centred within strata: ``"auto"``, ``"constant"``, ``"fitted"``,
            a SciPy distribution, or a function that gives log-weights. ``"declared"`` and ``"invariant"`` are the
            model's own, and take the place of the ZSE parameter.
        integration
            ``"auto"``, ``"exact"``, ``"quadrature"`` or ``"laplace"``.
        vcov
            ``"model"`` for the curvature, or ``"sandwich"`` over strata. ``"auto"`` takes the sandwich from 30
            informative strata up, except that a likelihood method chosen by name keeps its curvature.
        cluster
            One column, or two for two-way clusters. Each stratum must lie in one cluster of one of them.
        offset, time
            Column names. ``time`` orders the rows for ``lag()``.
        columns
            The column for each ``Column`` that the model declares, where its name differs; or a number for all rows.
        formulas
            For each further ``Predictor``, as in ``{"zi": "~ z1 + z2"}``. By default it has an intercept alone.
        freq_weights, sampling_weights
            Column names. The first counts repeats of a row. The second multiplies a stratum's contribution, is
            constant within it, and needs the sandwich.
        design
            A ``SurveyDesign``, for design-based estimates and standard errors.
        start
            Where the search for maximum likelihood begins, for a model with several maxima.
        selected
            Whether strata were sampled or kept according to their responses, as when constant ones were removed. By
            default the counts of constant strata decide.
        threads
            All cores by default, or with a ``client`` one for each task. The result is the same for any number.
        client
            A Dask client, whose workers then hold the rows and make the passes over them. With a ``design`` or the
            bootstrap plug-in, the rows stay here and the workers refit the replicates.

        Raises
        ------
        StratalikError
            If the input is unusable, or no estimate exists or is found.
        """
        options = Options(method, plug_in, weight_function, integration, vcov, selected, threads, start, client)
        roles = Roles(offset, cluster, time, columns, freq_weights, sampling_weights, formulas)
        if design is not None:
            from .survey.design import require_design

            design = require_design(design)
            _require_in_memory(data, options, "design=")
            return design.fit(self.model, parse(formula), data, roles, options)
        return self._fit(parse(formula), data, roles, options)

    def fit_arrays(
        self,
        y: Any,
        X: Any,
        strata: Any = None,
        *,
        names: Sequence[str] | None = None,
        offset: Any = None,
        cluster: Any = None,
        time: Any = None,
        columns: Mapping[str, Any] | None = None,
        formulas: Mapping[str, Any] | None = None,
        freq_weights: Any = None,
        sampling_weights: Any = None,
        **options: Any,
    ) -> Fit:
        """Fit from arrays with one entry, or for ``X`` one row, for each observation.

        ``X`` has no intercept, and may be None; with no ``strata``, one is added. Its columns are called x1, x2 and so
        on unless it is a data frame or ``names`` are given. ``offset``, ``cluster``, ``time``, the weights and the
        values of ``columns`` are arrays. A value of ``formulas`` is a matrix like ``X``, or a formula in the names of
        ``X``. Other keywords are those of ``fit``, but for ``design``. The result reads the arrays again for partial
        effects and simulation, so do not overwrite them before then.
        """
        if options.pop("design", None) is not None:
            raise OptionError("A design names the columns of a table, so use fit in place of fit_arrays.")
        weights = {"freq_weights": freq_weights, "sampling_weights": sampling_weights}
        vectors = {"offset": offset, "cluster": cluster, "time": time, **weights}
        table = arrays.as_table(y, X, strata, names, columns, formulas, **vectors)
        return self._fit(*table, Options(**options))

    def plot_profile(
        self,
        formula: str,
        data: Any,
        name: str,
        methods: Any = ("profile", "integrated"),
        values: Sequence[float] | None = None,
        alpha: float = 0.05,
        ax: Any = None,
        **keywords: Any,
    ) -> Any:
        """As ``Fit.plot_profile``, but with no fit, so that a likelihood with no local maximum can be seen too.

        ``keywords`` are those of ``fit``, and apply to every method.
        """
        roles, common = _split(keywords)
        sample = choose(self.model, parse(formula), data, roles, find_lags=True)
        problem = Problem.of(self.model, sample, Options(threads=common.get("threads")).thread_count)
        j = problem.parameters.position(name)
        table = profiles.profiles(profiles.curves_of(problem, j, methods, common), j, values)
        return profiles.draw(table, alpha, ax, values is None)

    def simulate(
        self, formula: str, data: Any, params: Any, effects: Any = None, *, seed: int | None = None, **columns: Any
    ) -> pd.Series | pd.DataFrame:
        """A response for each row of ``data``, drawn from the model.

        Parameters
        ----------
        data
            The covariates and strata. The response is needed only for the starting values of a lag, which are zero on
            the working scale without it.
        params
            The true values, by name or in the order of ``Fit.params``.
        effects
            A number, a SciPy distribution, or a value for each stratum, by label or in order of appearance. With
            several a stratum, a dict of such under ``"effect"``, each slope's column and each declared name.
        columns
            ``offset``, ``time``, ``columns`` and ``formulas``, as for ``fit``.
        """
        roles, others = _split(columns)
        if others:
            raise OptionError(f"simulate takes no keyword {listed(others)}.")
        truth = self._truth.of(self.model, parse(formula), data, roles, params, effects)
        return truth.in_data(truth.draw(generator(seed))[0])

    def study(
        self,
        formula: str,
        data: Any,
        params: Any,
        effects: Any = None,
        *,
        methods: Any = ("auto", "profile"),
        replications: int = 1000,
        seed: int | None = 0,
        pivot: str = "wald",
        parameters: Sequence[str] | None = None,
        processes: int | None = None,
        client: Any = None,
        **keywords: Any,
    ) -> Study:
        """Draw samples as ``simulate`` does, fit each by several methods, and measure their bias and coverage.

        Parameters
        ----------
        methods
            Their names, or a dict from labels to keywords of ``fit``.
        pivot
            ``"wald"`` or ``"likelihood"``: the kind of interval whose coverage is measured.
        parameters
            Those to report on; all by default.
        processes, client
            All cores by default, or the workers of a Dask client. The result is the same for any number.
        keywords
            Those of ``fit``, for every method.
        """
        require_choice("pivot", pivot, ("wald", "likelihood"))
        roles, common = _split(keywords)
        truth = self._truth.of(self.model, parse(formula), data, roles, params, effects)
        known = parameters_of(self.model, truth.sample)
        tested = [
            known.position(name)
            for name in (
                [parameters] if isinstance(parameters, str) else known.names if parameters is None else parameters
            )
        ]
        trial = Trial(
            self.model, truth.sample, truth.psi, named_options(methods, common), tested, pivot == "likelihood"
        )
        if processes is not None:
            require_whole("processes", processes, 1)
        if processes is not None and client is not None:
            raise OptionError("Give processes or client, not both.")
        return run_study(truth, trial, replications, seed, processes or available_cores(), client)

    @property
    def _truth(self) -> type[Truth]:
        return Truth

    def _fit(self, formula: Formula, data: Any, roles: Roles, options: Options) -> Fit:
        with progress("Fitting"):
            find_lags = options.method != "profile"
            if options.client is None or (isinstance(options.plug_in, str) and options.plug_in == "bootstrap"):
                _require_in_memory(data, options, "plug_in='bootstrap'")
                sample, threads = choose(self.model, formula, data, roles, find_lags), options.thread_count
            else:
                from .cluster.sample import spread_sample

                sample = spread_sample(options.client, self.model, formula, data, roles, find_lags)
                threads = options.threads or 1
            found = estimate(Problem.of(self.model, sample, threads), options)
            return Fit(found, covariance(found, options), options)


def _require_in_memory(data: Any, options: Options, keyword: str) -> None:
    if isinstance(data, str | PathLike) or hasattr(type(data), "__dask_graph__"):
        if options.client is None:
            raise DataError(
                "data must be a data frame or a dict of columns. A Parquet path or a Dask frame needs client=."
            )
        raise OptionError(f"With {keyword} every worker refits all the rows, so give data as a frame in memory.")


def _split(keywords: Mapping[str, Any]) -> tuple[Roles, dict[str, Any]]:
    """The keywords of ``fit`` that name columns, and the others."""
    names = {field.name for field in fields(Roles)}
    others = {key: value for key, value in keywords.items() if key not in names}
    return Roles(**{key: keywords[key] for key in keywords.keys() & names}), others
