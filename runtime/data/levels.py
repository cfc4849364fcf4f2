"""Levels of a categorical variable whose coefficients the informative rows cannot determine."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..wording import listed

if TYPE_CHECKING:
    from .sample import Sample


def unusable_levels(sample: "Sample") -> Iterator[tuple[str, np.ndarray]]:
    """Reasons to leave rows out, each with its rows. Once they are gone, others may follow."""
    if not sample.ends or not sample.terms.categorical or not sample.repeated:
        return
    strata, is_informative = sample.strata, sample.is_informative[sample.strata.codes]
    for name in sample.terms.categorical:
        codes, levels = pd.factorize(sample.frame[name])
        if (unseen := np.bincount(codes, is_informative) == 0).any():
            reason = f"in constant strata, the only ones where {name} is {listed(levels[unseen])}"
            yield reason, strata.any(unseen[codes])[strata.codes]
        if name in sample.formula.crossed:  # its effects are set aside like the strata's own, where they are infinite
            for label, value in sample.ends.values():
                if (stuck := np.bincount(codes, is_informative & (sample.y != value)) == 0).any():
                    yield (
                        f"where {name} is {listed(levels[stuck])}, since there {sample.response} is always {label}",
                        stuck[codes],
                    )
