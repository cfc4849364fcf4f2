"""Levels of a categorical variable whose coefficients the informative rows cannot determine."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..remote import pooled, union
from ..wording import listed
from .formula import variables

if TYPE_CHECKING:
    from .sample import Sample


def unusable_levels(sample: "Sample") -> Iterator[tuple[str, np.ndarray]]:
    """Reasons to leave rows out, each with its rows. Once they are gone, others may follow."""
    if not sample.has_effect or not sample.terms.categorical or not pooled(sample.repeated):
        return
    strata = sample.strata
    is_informative = (sample.is_informative & (sample.sizes > 1))[strata.codes]
    for name, column in sample.terms.categorical.items():
        codes, levels = pd.factorize(column)
        if len(unseen := _without_any(levels, np.bincount(codes, is_informative))):
            kind = "constant strata" if sample.ends else "strata of one row"
            reason = f"in {kind}, the only ones where {name} is {listed(unseen)}"
            yield reason, strata.any(levels.isin(unseen)[codes])[strata.codes]
        if name in sample.formula.crossed:  # its effects are set aside like the strata's own, where they are infinite
            for label, value in sample.ends.values():
                if len(stuck := _without_any(levels, np.bincount(codes, is_informative & (sample.y != value)))):
                    yield (
                        f"where {name} is {listed(stuck)}, since there {sample.response} is always {label}",
                        levels.isin(stuck)[codes],
                    )


def _without_any(levels: pd.Index, counts: np.ndarray) -> pd.Index:
    levels, used = pooled((levels, levels[counts > 0]), _unions)
    return levels[~levels.isin(used)]


def _unions(pairs: list[tuple[pd.Index, pd.Index]]) -> tuple[pd.Index, ...]:
    return tuple(union(list(levels)) for levels in zip(*pairs, strict=True))


def lost_levels(sample: "Sample", whole: pd.DataFrame) -> Iterator[str]:
    """A sentence for each variable that has fewer coefficients than its levels in the ``whole`` table would give."""
    for name, column in sample.terms.categorical.items():
        kept = pd.Index(column.unique())
        given = kept if len(whole) == len(column) else pd.Index(whole[name].dropna().unique())
        kept, given = pooled((kept, given), _unions)
        if len(kept) == 1:
            yield f"{name} is {listed(kept)} in every row used, so it has no coefficient."
        elif len(lost := given[~given.isin(kept)]):
            coded = [label for label, term in sample.terms.origins.items() if name in variables(term)]
            bases = [level for level in kept if not any(f"[T.{level}]" in label for label in coded)]
            reference = f" The reference level is {listed(bases)}." if len(bases) == 1 else ""
            yield f"No row is left where {name} is {listed(lost)}, so that has no coefficient.{reference}"
    if sample.terms.empty:
        yield f"No row has the levels of {listed(sample.terms.empty)}, so that has no coefficient."
