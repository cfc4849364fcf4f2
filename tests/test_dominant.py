"""The default sandwich where a few strata hold most of the counts."""

import numpy as np
import pandas as pd
import pytest

from stratalik.generated import poisson

FORMULA = "y ~ x | id"


def test_the_default_standard_error_is_near_the_jackknife_s_where_the_plain_sandwich_is_far_below():
    rng, ids = np.random.default_rng(0), np.arange(240) // 4
    data = pd.DataFrame({"id": ids, "x": rng.normal(size=240)})
    data["y"] = rng.poisson(np.exp(np.where(ids < 3, 7.0, 1.0) + 0.5 * data.x))
    data = data.sample(frac=1, random_state=0)
    fit, plain = poisson.fit(FORMULA, data), poisson.fit(FORMULA, data, method="profile", vcov="sandwich")
    without = np.array([poisson.fit(FORMULA, data[data.id != i], method="profile").params["x"] for i in range(60)])
    jackknife = np.linalg.norm(without - fit.params["x"])
    assert plain.bse["x"] < 0.75 * jackknife
    assert jackknife == pytest.approx(fit.bse["x"], rel=0.25)
    assert fit.bse["x"] > jackknife
