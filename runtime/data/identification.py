"""Refuse covariates whose coefficients the data cannot determine."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import DataError, IdentificationError
from ..remote import mapped, pooled, union
from ..wording import counted, listed

if TYPE_CHECKING:
    from ..compiled import CompiledModel
    from .formula import Formula
    from .sample import Sample
    from .shards import Design

MOST_EFFECTS = 3

# These keep the bias from a second factor near 3%: in the coefficients of a bounded response, else in a dispersion.
_ROWS_A_LEVEL_IF_BOUNDED, _ROWS_A_LEVEL = 40, 20

_ROUNDING = 1e-27  # of a sum of squares: variation within strata below this share is in a column's last few bits
_COLLINEAR = 1e-11  # the share of a covariate's variation that the others must leave unexplained


def require_suited(model: CompiledModel, formula: Formula) -> None:
    """Refuse a formula that gives the model what it has no place for, or lacks strata for its effects."""
    effects = (model.predictor == "effect") + len(model.effects)
    if formula.strata and not effects:
        raise DataError(f"The {model.name} model declares no stratum effect, so its formula has no '|'.")
    may_be_known = model.statistic and model.statistic.known and not model.statistic.known.effects
    if not formula.strata and ((model.effects and not may_be_known) or "first" in model.supplied):
        raise DataError(f"The {model.name} model needs strata. End the formula with '|' and the column for them.")
    if model.predictor is None and (formula.terms or formula.offsets):
        raise DataError(
            f"The {model.name} model has no predictor, so write '{formula.response} ~ 1'. "
            "Its covariates are the columns that it declares."
        )
    if formula.slopes and model.predictor != "effect":
        raise DataError(f"The predictor of the {model.name} model has no stratum effect, so it takes no slopes.")
    if effects + len(formula.slopes) > MOST_EFFECTS:
        raise DataError(
            f"A stratum would have {effects + len(formula.slopes)} effects, and the limit is {MOST_EFFECTS}."
        )


def require_information(sample: Sample) -> None:
    strata = sample.strata
    if not sample.has_effect:
        return
    if sample.sizes.max() == 1:
        raise IdentificationError(
            f"Every stratum of {strata.name!r} has a single row, which its own effect fits exactly. "
            "After '|' name a column whose values repeat."
        )
    if not sample.repeated or (not sample.ends and sample.offset is None and _is_level(sample)):
        cause = "is censored throughout, or has one row, in each" if sample.censored else "does not vary within any"
        raise IdentificationError(
            f"No stratum of {strata.name!r} carries information: {sample.response!r} {cause} of them."
        )


@mapped(all)
def _is_level(sample: Sample) -> bool:
    """A response with no certain end is fitted exactly if it never varies. One stratum nearly always shows it does."""
    y, strata = sample.y, sample.strata
    return bool(np.ptp(y[strata.order[: strata.starts[1]]]) == 0 and (y == strata.first(y)[strata.codes]).all())


def require_few_levels(sample: Sample, is_bounded: bool) -> None:
    """Refuse a second factor whose own effects, which are not corrected, would bias the estimates.

    The bias grows as one over the rows a level, and against the standard error as the levels over the root of the rows.
    """
    for name in sample.formula.crossed:
        levels = len(pooled(pd.Index(sample.frame[name].unique()), union))
        spare = pooled((sample.sizes[sample.is_informative] - 1).sum())
        needed = max(_ROWS_A_LEVEL_IF_BOUNDED if is_bounded else _ROWS_A_LEVEL, levels / 1.5)
        if 0 < spare < needed * levels:
            raise IdentificationError(
                f"{name!r} has {levels:,} levels with {spare / levels:.1f} rows each, counting those of informative "
                f"strata after the first. Only the first factor after '|' is corrected for bias, so this one needs "
                f"{needed:.0f}. Put the factor with the most levels first, or merge levels. To accept the bias, write "
                f"C({name}) before the '|'."
            )


def require_identified(sample: Sample, design: Design) -> None:
    names = np.array(list(sample.covariates), object)
    within, between = design.products
    _require_independent(sample, design, names[: design.widths[0]], within, between, sample.has_effect, sample.slopes)
    for name, linear in sample.further.items():
        with np.errstate(over="ignore"):
            squares = np.array([linear.has_effect * np.mean(column**2) for column in sample.columns_of(linear)])
        labels, products = names[linear.span], sample.further_products[name]
        if linear.is_scale:
            rows = sample.is_informative[sample.strata.codes]
            means = np.array([1.0, *(column[rows].mean() for column in sample.columns_of(linear))])
            labels, squares, products = np.r_[["a constant"], labels], np.r_[0.0, squares], np.pad(products, (1, 0))
            products[0] = products[:, 0] = means
        _require_independent(sample, design, labels, products, squares, linear.has_effect)


def _require_independent(
    sample: Sample,
    design: Design,
    names: np.ndarray,
    within: Any,
    between: Any,
    has_effect: bool,
    slopes: Collection[str] = (),
) -> None:
    """For one predictor, from its covariates' cross-product and the squares that its effect absorbs."""
    variation = np.diag(within)
    if (huge := ~np.isfinite(variation + between)).any():
        raise IdentificationError(f"The values of {listed(names[huge])} are too large to square. Rescale them.")
    where = f"{counted(design.strata, 'stratum', 'strata')} of {sample.strata.name!r}"
    where += "" if design.strata == len(sample.strata.labels) else " that carry information"
    where = where if sample.has_effect else counted(sample.y.size, "row")
    if (absorbed := variation <= _ROUNDING * between).any():
        if not has_effect:
            rows = f" of the {where}" * sample.has_effect
            raise IdentificationError(f"Cannot estimate {listed(names[absorbed])}: 0 in every row{rows}.")
        form = f"constant or linear in {listed(slopes)}" if slopes else "constant"
        raise IdentificationError(
            f"Cannot estimate {listed(names[absorbed])}: {form} within each of the {where}, so absorbed by the "
            "stratum effects. Drop it from the formula, or interact it with a covariate that varies within strata."
        )
    correlation = within / np.outer(np.sqrt(variation), np.sqrt(variation))
    remainder = correlation.copy()
    for j in range(len(names)):
        if remainder[j, j] < _COLLINEAR:
            loadings = np.abs(np.linalg.solve(correlation[:j, :j], correlation[:j, j]))
            raise IdentificationError(
                f"Cannot estimate {names[j]!r}: within the {where} it is a linear combination of "
                f"{listed(names[:j][loadings > 1e-5 * loadings.max()])}. Drop one of them from the formula."
            )
        remainder[j + 1 :, j + 1 :] -= np.outer(remainder[j + 1 :, j], remainder[j, j + 1 :]) / remainder[j, j]
