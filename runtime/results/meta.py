"""Meta-analysis: the studies beside the pooled estimate, and how much they differ."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..estimation.statistic import Known, noise_of, posed
from ..inference.by_stratum import stratum_estimates
from ..inference.hypothesis import critical_value
from ..inference.likelihood_ratio import SignedRoot
from ..inference.studies import Studies
from ..remote import pieces_of, refuse
from ..wording import counted, listed
from .forest import MOST_LINES, Forest
from .predictions import Predictions
from .reports import Reports

_LIMITS = ["estimate", "lower", "upper"]


class Meta(Predictions, Reports):
    def heterogeneity(self, alpha: float = 0.05) -> pd.DataFrame:
        """For a meta-analysis, the ``estimate`` with ``lower`` and ``upper`` limits of what lies between the studies.

        The rows are the variance's parameter and ``I2``, with likelihood-ratio limits that hold at zero too. With no
        moderators, ``new study`` is the prediction interval for the true effect in one more.
        """
        studies, parameters, psi = self._studies, self._parameters, self._psi
        if studies is None or parameters.further or len(parameters.names) != parameters.leading + 1:
            raise OptionError("heterogeneity is for a meta-analysis with one parameter between its studies.")
        root, z = SignedRoot(self._estimate, self._covariance, psi.size - 1), critical_value(alpha)
        values = np.array([psi[-1] * (np.inf if self._boundary else 1.0), root.limit(z), root.limit(-z)])
        points = [np.r_[psi[:-1], np.clip(value, -600, 600)] for value in values]
        shares = [
            0.0 if value == -np.inf else studies.share_between(at) for value, at in zip(values, points, strict=True)
        ]
        rows = {parameters.names[-1]: parameters.supports[-1].declared(values), "I2": shares}
        if self._has_one_mean:
            sd = math.sqrt(studies.between(psi).mean() + self._covariance.matrix[0, 0])
            rows["new study"] = psi[0] + critical_value(alpha, self._covariance.df) * sd * np.array([0, -1, 1])
        return pd.DataFrame.from_dict(rows, "index", columns=_LIMITS)

    def by_stratum(self, name: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Each study's or stratum's own ``estimate``, ``lower`` and ``upper`` limits, and ``weight``.

        In a stratified fit they are for the coefficient ``name``, the first by default, from the stratum's own
        likelihood with the other parameters held. A table with an empty cell has an infinite estimate and one finite
        limit, and a stratum with no information has NaN.
        """
        if pieces_of(self._problem):
            refuse()
        if (studies := self._studies) is None:
            return stratum_estimates(self._estimate, self._coefficient(name), critical_value(alpha))
        if name is not None:
            raise OptionError("Each study has one estimate, which is its response, so leave name out.")
        sample, support = studies.problem.sample, studies.problem.model.response
        reach = np.sqrt(studies.within) * [critical_value(alpha, 2 * k) for k in noise_of(studies.problem).shape]
        lower, upper = (support.declared(support.working(sample.y) + side) for side in (-reach, reach))
        columns = {"estimate": sample.y, "lower": lower, "upper": upper, "weight": studies.weights}
        return pd.DataFrame(columns, sample.strata.labels)

    def plot_forest(
        self, name: str | None = None, *, ratios: bool | None = None, alpha: float = 0.05, ax: Any = None
    ) -> Any:
        """Draw ``by_stratum`` above the pooled estimate, and return the axes.

        ``ratios`` shows exponentials on a log axis. By default it does where a coefficient is the log of a ratio.
        With moderators, each study has its own fitted mean in place of a pooled one.
        """
        if (count := len(self._problem.sample.strata.labels)) > MOST_LINES:
            raise OptionError(
                f"A forest plot has room for {MOST_LINES} lines, not {count:,}. by_stratum() has them all."
            )
        table, pooled, fitted = self.by_stratum(name, alpha), self.tidy(alpha).set_index("term")[_LIMITS], None
        if self._studies is None:
            j = self._coefficient(name)
            is_ratio = self._ratio is not None and j < self._parameters.leading
            if ratios and not is_ratio:
                raise OptionError(f"The exponential of {pooled.index[j]!r} is not a ratio in the {self.model} model.")
            ratios = is_ratio if ratios is None else ratios
            title, below = f"{self._ratio} for {pooled.index[j]}" if ratios else pooled.index[j], pooled.iloc[[j]]
        else:
            response, below = self._problem.sample.response, pooled.iloc[: int(self._has_one_mean)]
            if self._problem.model.response.lower > -np.inf:
                raise OptionError(f"A forest plot needs {response!r} on the scale of its mean. Use by_stratum().")
            title = f"effect, as exp({response})" if ratios else f"effect, as {response}"
            if not self._has_one_mean:
                fitted = (
                    self.predict(kind="index", interval=True, alpha=alpha).drop(columns="se").set_axis(_LIMITS, axis=1)
                )
            elif not self._parameters.further:
                below = pd.concat([below, self.heterogeneity(alpha).tail(1)])
        below = below.set_axis(["Pooled", "New study"][: len(below)])
        return Forest(table, below, fitted, title, bool(ratios), alpha).draw(ax)

    def _limits_at_end(self, alpha: float) -> dict[int, tuple[float, float]]:
        """No heterogeneity is so common an estimate that it gets the likelihood-ratio interval."""
        z, found = critical_value(alpha), {}
        for j in map(self._parameters.position, self._boundary if isinstance(self._problem, Known) else ()):
            root, support = SignedRoot(self._estimate, self._covariance, j), self._parameters.supports[j]
            found[j] = support.declared(root.limit(z)), support.declared(root.limit(-z))
        return found

    def _on_the_studies(self) -> Iterator[str]:
        """Notes for the summary."""
        if not isinstance(self._problem, Known) or (studies := self._studies) is None:
            return
        if self.method != "corrected":
            column = (self._problem.sample.roles.columns or {})[noise_of(studies.problem).column]
            q, df, pvalue = studies.cochran
            yield f"{column} is taken as known."
            yield f"Cochran's Q is {q:.4g} on {counted(df, 'degree')} of freedom, with p = {pvalue:.3g}."
        if len(self._parameters.names) == self._parameters.leading + 1 and not self._parameters.further:
            (name, between), (_, share), *others = self.heterogeneity().iterrows()
            yield (
                f"Heterogeneity, with 95% likelihood limits: {name} is {'{:.4g} ({:.4g} to {:.4g})'.format(*between)}, "
                f"and I2 is {'{:.1%} ({:.1%} to {:.1%})'.format(*share)}."
            )
            for _, new in others:
                yield f"The 95% prediction interval for a new study is {new['lower']:.4g} to {new['upper']:.4g}."

    @property
    def _studies(self) -> Studies | None:
        problem = posed(self._problem)
        is_meta = problem.model.has_noise and problem.sample.strata.sizes.max() == 1
        return Studies(self._estimate) if is_meta else None

    @property
    def _has_one_mean(self) -> bool:
        return (
            self._parameters.names[: self._parameters.leading] == ("Intercept",) and self._problem.sample.offset is None
        )

    def _coefficient(self, name: str | None) -> int:
        coefficients = self._parameters.names[: self._parameters.coefficients]
        if self._problem.sample.is_ordinary or not coefficients:
            raise OptionError(
                "A forest needs strata and a coefficient to compare them on, as in 'y ~ treated | trial'."
            )
        if name is not None and self._parameters.position(name) >= len(coefficients):
            raise OptionError(f"The strata can be compared on {listed(coefficients)}, and {name!r} is no coefficient.")
        return 0 if name is None else self._parameters.position(name)
