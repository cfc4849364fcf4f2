"""What follows from a model declared by its odds: effects, predictions and draws."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..compiled import CompiledModel
from ..data.formula import Formula
from ..data.new_rows import Rows
from ..data.sample import Roles, Sample
from ..errors import OptionError
from ..estimation.passes import Objective
from ..inference.counterfactuals import SLOPE_STEP, Change, counterfactuals
from ..inference.restrictions import Quantities
from ..inference.wald import wald_columns
from ..remote import add, mapped
from ..simd.tables import allocate
from ..simulation.from_values import Truth, by_stratum
from ..simulation.paths import generator
from ..support import REAL
from ..wording import counted, listed
from .odds_kernel import MOST_SUMS
from .results import CategoricalFit


def _draw(log_odds: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.argmax(log_odds + rng.gumbel(size=log_odds.shape), axis=-1).astype(np.float64)


@dataclass(frozen=True)
class OddsTruth(Truth):
    model: Any

    @classmethod
    def of(cls, model: CompiledModel, formula: Formula, data: Any, roles: Roles, params: Any, effects: Any) -> Truth:
        """With a predictor for each category, ``effects`` may be a dict by category, for all but the first."""
        own: Any = model
        keys = list(own.labels[1:]) if own.has_predictors else ["effect"]
        is_split = isinstance(effects, Mapping) and effects.keys() == set(keys)
        if isinstance(effects, Mapping) and not is_split and own.has_predictors:
            raise OptionError(f"A dict of effects needs the keys {listed(keys)}: every category but the first.")
        truth = super().of(model, formula, data, roles, params, effects[keys[0]] if is_split else effects)
        given = {f"effect{s}": effects[key] if is_split else effects for s, key in zip(own.suffixes, keys, strict=True)}
        laws = [(name, REAL, by_stratum(name, law, truth.sample)) for name, law in given.items() if truth.effects]
        return replace(truth, effects=laws)

    def draw(self, rng: np.random.Generator, paths: int = 1) -> np.ndarray:
        sample = self.sample
        predictors = np.tile(
            self.model.indices(sample.y.size, sample.covariates, sample.offset, self.psi), (paths, 1, 1)
        )
        for n, effects in enumerate(self.draw_effects(rng, paths)):
            predictors[..., n] += effects[:, sample.strata.codes]
        return _draw(self.model.log_odds(predictors, self.psi), rng)


class OddsFit(CategoricalFit):
    @mapped()
    def _effect_table(self, sample: Sample) -> pd.DataFrame:
        """Each stratum's ``effect`` with its ``se``, as ``effect[c]`` and ``se[c]`` if each category has one.

        A category that never occurs in a stratum has an effect of minus infinity there. Where the first never occurs,
        the others' effects are infinite.
        """
        model = self._model
        inverse, drift = self._effect_errors
        carried = np.einsum("sej,sej->se", drift @ self._covariance.matrix, drift)
        se = np.sqrt(np.einsum("see->se", inverse) + np.maximum(carried, 0.0))
        columns: dict[str, np.ndarray] = {}
        for suffix, values, errors in zip(model.suffixes, self._effect_values.T, se.T, strict=True):
            columns |= {f"effect{suffix}": values, f"se{suffix}": np.where(np.isfinite(values), errors, np.nan)}
        return pd.DataFrame(columns | {"rows": sample.sizes}, sample.strata.labels)

    @property
    def _effect_columns(self) -> list[tuple[str, str, Any]]:
        return [(f"effect{suffix}", f"se{suffix}", REAL) for suffix in self._model.suffixes]

    @cached_property
    def _levels(self) -> np.ndarray:
        """(strata, categories): what a stratum's effects add to the log-odds, up to a constant."""
        problem, model, sample = self._problem, self._model, self._problem.sample
        levels = np.where(sample.strata.first(sample.y)[:, None] == np.arange(len(model.labels)), 0.0, -np.inf)
        tables = {id(part.shard): allocate(len(part.strata), len(model.labels)) for part in problem.design.parts}
        kernel = model.kernels["profile"]
        keeping = replace(kernel, run=lambda shard, *others: kernel.run(shard, *others, tables[id(shard)]))
        Objective(replace(problem, model=replace(model, kernels={"profile": keeping})), "profile").checked(self._psi)
        indices = model.indices(sample.y.size, sample.covariates, sample.offset, self._psi)
        centres = sample.has_effect * np.column_stack([*map(sample.means, indices.T)])[problem.design.numbers]
        levels[problem.design.numbers] = problem.design.by_stratum([*tables.values()]) - centres @ model.multipliers.T
        return levels

    @cached_property
    @np.errstate(invalid="ignore")
    def _effect_values(self) -> np.ndarray:
        levels, multipliers = self._levels, self._model.categories.multipliers
        if not self._model.has_predictors:
            return (levels[:, -1:] - levels[:, :1]) / (multipliers[-1] - multipliers[0])
        return np.where(np.isinf(levels[:, 1:]), -np.inf, levels[:, 1:] - levels[:, :1]) / multipliers[1:]

    @cached_property
    def _effect_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of each stratum's effects if the parameters were known, and their derivatives in those."""
        sample, multipliers = self._problem.sample, self._model.multipliers
        rows, size = Rows.of(sample), multipliers.shape[1]
        chances = self._fitted(rows)
        crossed = np.empty((len(sample.strata.labels), size, size + self._psi.size))
        for n, weights in enumerate(multipliers.T):
            slopes = self._slopes_of(rows, chances * (weights - (chances @ weights)[:, None]))
            crossed[:, n] = np.transpose([sample.totals(column) for column in slopes])
        inverse = np.linalg.pinv(crossed[..., :size], 1e-12, hermitian=True)
        return inverse, -inverse @ crossed[..., size:]

    def _slopes_of(self, rows: Rows, by_category: np.ndarray) -> Iterator[np.ndarray]:
        """A derivative in the log-odds of the categories, as one in each effect and then in each parameter."""
        yield from (by_predictor := (by_category @ self._model.multipliers).T)
        yield from (slope * x for slope, x in product(by_predictor, rows.covariates.values()))
        yield from (by_category @ self._model.categories.loadings).T

    def _log_odds(self, rows: Rows) -> np.ndarray:
        found = self._model.log_odds(self._model.indices(rows.size, rows.covariates, rows.offset, self._psi), self._psi)
        if self._problem.sample.is_ordinary:
            return found
        return found + np.where(rows.strata[:, None] < 0, np.nan, self._levels[rows.strata])

    def _fitted(self, rows: Rows) -> np.ndarray:
        return softmax(self._log_odds(rows), axis=1)

    def _chances(self, rows: Rows, posterior: bool, with_se: bool) -> tuple[np.ndarray, np.ndarray]:
        self._require_estimated(posterior)
        if not rows.size:
            return (np.zeros((len(self.categories), 0)),) * 2
        chances, size = self._fitted(rows), len(self._model.suffixes)
        se = np.full(chances.shape, np.nan)
        for c in range(len(self.categories)) if with_se else ():
            slopes = np.transpose(list(self._slopes_of(rows, self._chance_slopes(chances, c))))
            own, gradient, variance = slopes[:, :size], slopes[:, size:], 0.0
            if not self._problem.sample.is_ordinary:
                inverse, drift = (values[rows.strata] for values in self._effect_errors)
                gradient, variance = (
                    gradient + np.einsum("ie,iej->ij", own, drift),
                    np.einsum("ie,ief,if->i", own, inverse, own),
                )
            variance = variance + np.einsum("ij,ij->i", gradient @ self._covariance.matrix, gradient)
            se[:, c] = np.where((chances[:, c] > 0) & (chances[:, c] < 1), np.sqrt(np.abs(variance)), np.nan)
        return chances.T, se.T

    def _chance_slopes(self, chances: np.ndarray, c: int) -> np.ndarray:
        return chances[:, [c]] * ((np.arange(chances.shape[1]) == c) - chances)

    def _require_estimated(self, posterior: bool) -> None:
        if posterior:
            raise OptionError(
                f"effects='posterior' needs a fitted law for the effects, and a {self.model} fit has none."
            )

    def _predictors(self, new: Any, rows: Rows, kind: str, effects: str, alpha: float | None) -> Any:
        self._require_estimated(effects == "posterior" and kind == "link")
        if alpha is not None:
            raise OptionError(f"A {self.model} fit has intervals only for kind='probability'.")
        values = np.zeros((0, len(self._model.suffixes)))
        if rows.size:
            values = self._model.indices(rows.size, rows.covariates, rows.offset, self._psi)
            if kind == "link" and not self._problem.sample.is_ordinary:
                values = values + np.where(rows.strata[:, None] < 0, np.nan, self._effect_values[rows.strata])
        table = pd.DataFrame(np.transpose(list(map(rows.spread, values.T))), rows.index)
        return table.set_axis(self.categories[1:], axis=1) if self._model.has_predictors else table[0].rename(kind)

    def _partial_effects(self, alpha: float) -> list[pd.DataFrame]:
        sample, size = self._problem.sample, len(self._model.suffixes)
        if not sample.is_ordinary:
            raise OptionError(
                f"A conditional likelihood says nothing of the stratum effects, and partial effects of the "
                f"{self.model} model depend on them. ratios() gives the odds ratios, which do not."
            )
        weights = sample.sizes * (1.0 if sample.weights is None else sample.weights)
        largest = np.abs(self._psi[: self._parameters.coefficients]).reshape(size, -1).max(axis=0)
        contrasts, found = {}, []
        for change in counterfactuals(sample, largest, 1.0):
            contrasts[change.name], sides, step = change.contrast, change.sides, change.step
            if sides is None:
                step = SLOPE_STEP / (largest[change.positions[0]] or 1.0)
                sides = Change(None, [np.array(step / 2)]), Change(None, [np.array(-step / 2)])
            to, since = (self._averages(side, change.positions, weights / weights.sum()) for side in sides)
            found.append((to - since) / step)
        tables = []
        for part in np.reshape(found, (len(found), len(self.categories), 1 + self._psi.size)).swapaxes(0, 1):
            se = np.sqrt(np.einsum("ij,ij->i", part[:, 1:] @ self._covariance.matrix, part[:, 1:]))
            columns = wald_columns(part[:, 0], se, alpha, self._covariance.df)
            tables.append(
                pd.DataFrame({"contrast": contrasts.values(), "effect": part[:, 0]} | columns, list(contrasts))
            )
        return tables

    @mapped(add)
    def _averages(self, side: Change, positions: list[int], weights: np.ndarray) -> np.ndarray:
        """For each category, its mean chance in the shifted rows, and the gradient of that."""
        rows = Rows.of(self._problem.sample)
        names = [list(rows.covariates)[j] for j in positions]
        moved = {name: rows.covariates[name] + change for name, change in zip(names, side.covariates, strict=True)}
        offset = (
            rows.offset if side.offsets is None else side.offsets[0] + (0.0 if rows.offset is None else rows.offset)
        )
        rows = replace(rows, covariates=rows.covariates | moved, offset=offset)
        chances, size = self._fitted(rows), len(self._model.suffixes)
        slopes = (self._slopes_of(rows, self._chance_slopes(chances, c)) for c in range(chances.shape[1]))
        return np.column_stack([weights @ chances, [[weights @ column for column in each][size:] for each in slopes]])

    def _responses(self, seed: int | None) -> Iterator[np.ndarray]:
        super()._responses(seed)  # this refuses what cannot be drawn, and draws nothing yet
        log_odds, rng = self._log_odds(Rows.of(self._problem.sample)), generator(seed)
        return (_draw(log_odds, rng) for _ in count())

    def _restrictions_to(self, smaller: Formula, names: tuple[str, ...]) -> Quantities:
        """The same ones on each predictor's coefficients."""

        def onwards_from(first: int) -> Quantities:
            null = CategoricalFit._restrictions_to(self, smaller, names[first:])
            return Quantities(null.labels, lambda psi: null(psi[first:]))

        width = len(self._problem.sample.covariates)
        return Quantities.joined([onwards_from(n * width) for n in range(len(self._model.suffixes))])

    @property
    def _terms(self) -> dict[str, list[str]]:
        names, width = self._parameters.names[: self._parameters.coefficients], len(self._problem.sample.covariates)
        return {
            term: [name for first in firsts for name in names[names.index(first) :: width]]
            for term, firsts in super()._terms.items()
        }

    @cached_property
    def _ratio(self) -> str | None:
        multipliers = self._model.categories.multipliers
        return (
            "odds ratio" if ((multipliers if self._model.has_predictors else np.diff(multipliers)) == 1).all() else None
        )

    @property
    def _remarks(self) -> list[str]:
        model, sample, names = self._model, self._problem.sample, self._model.names
        remarks = [f"Categories: {(' < ' if model.is_ordered else ', ').join(names)}."]
        if model.has_predictors:
            remarks[0] += f" Each is compared with {names[0]}."
        elif model.vector:
            remarks[0] += f" {model.vector}[{names[0]}] and {model.vector}[{names[1]}] are held at 0."
        if self.method == "conditional" and (long := _long_strata(sample, model.categories.statistics)):
            strata = counted(long, "long stratum", "long strata")
            remarks.append(f"In {strata} the conditional likelihood is taken by its saddlepoint approximation.")
        return remarks


@mapped(add)
def _long_strata(sample: Sample, statistics: np.ndarray) -> int:
    totals = (sample.totals(column[sample.y.astype(np.int64)]) for column in statistics.T)
    return int((np.prod([total + 1.0 for total in totals], axis=0) > MOST_SUMS).sum())
