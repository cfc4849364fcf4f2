"""Refuse covariates whose coefficients the data cannot determine."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..errors import IdentificationError
from ..wording import counted, listed

if TYPE_CHECKING:
    from .sample import Sample
    from .shards import Design

# These keep the bias from a second factor near 3%: in the coefficients of a bounded response, else in a dispersion.
_ROWS_A_LEVEL_IF_BOUNDED, _ROWS_A_LEVEL = 40, 20

_ROUNDING = 1e-27  # of a sum of squares: variation within strata below this share is in a column's last few bits
_COLLINEAR = 1e-11  # the share of a covariate's variation that the others must leave unexplained


def require_information(sample: Sample) -> None:
    strata = sample.strata
    if strata.sizes.max() == 1:
        raise IdentificationError(
            f"Every stratum of {strata.name!r} has a single row, which its own effect fits exactly. "
            "After '|' name a column whose values repeat."
        )
    if not sample.repeated:
        raise IdentificationError(
            f"No stratum of {strata.name!r} carries information: {sample.response!r} does not vary within any of them."
        )


def require_few_levels(sample: Sample, is_bounded: bool) -> None:
    """Refuse a second factor whose own effects, which are not corrected, would bias the estimates.

    The bias grows as one over the rows a level, and against the standard error as the levels over the root of the rows.
    """
    for name in sample.formula.crossed:
        levels, spare = sample.frame[name].nunique(), (sample.strata.sizes[sample.is_informative] - 1).sum()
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
    within, between = sum(part.within for part in design.parts), sum(part.squares for part in design.parts)
    variation = np.diag(within)
    if (huge := ~np.isfinite(variation + between)).any():
        raise IdentificationError(f"The values of {listed(names[huge])} are too large to square. Rescale them.")
    where = f"{counted(design.strata, 'stratum', 'strata')} of {sample.strata.name!r}"
    where += "" if design.strata == len(sample.strata.labels) else " that carry information"
    if (absorbed := variation <= _ROUNDING * between).any():
        raise IdentificationError(
            f"Cannot estimate {listed(names[absorbed])}: constant within each of the {where}, so absorbed by the "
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
