"""What the exponential of a coefficient is the ratio of, found from the model's own law."""

from collections.abc import Sequence

import numpy as np

from ..compiled import CompiledModel
from ..rows import Values, evaluate

_PREDICTORS = np.array([-1.0, -0.25, 0.5])


def ratio_name(model: CompiledModel, columns: Sequence[str], common: Sequence[Values]) -> str | None:
    """None if nothing that users report is in proportion to the exponential of the predictor."""
    if model.predictor is None:
        return None
    others = [0.3 * (name in model.further) for name in {**model.effects, **model.further}]  # a scale is not one
    ones, channels = dict.fromkeys(columns, np.ones(3)), [_PREDICTORS, *others, *common]
    support = model.response
    candidates: dict[str, np.ndarray] = {}
    with np.errstate(all="ignore"):
        if model.is_bounded:  # a declared number of trials is 1 here
            stays = evaluate(model, "log_density", ones, channels, 0.0)["value"]
            candidates |= {"odds ratio": np.expm1(-stays), "hazard ratio": -stays}
        elif "mean" in model.functions:
            mean = evaluate(model, "mean", ones, channels)["value"]
            candidates |= {"rate ratio" if support.integer else "mean ratio": mean, "odds ratio": mean / (1 - mean)}
        for name, values in candidates.items():
            if np.allclose(np.diff(np.log(values)), np.diff(_PREDICTORS), rtol=1e-7):
                return name
    return "ratio" if support.lower == 0 and support.upper == np.inf else None  # of a scale, or of a hazard
