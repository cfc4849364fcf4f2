"""Draws from a declared density, and the bias estimated from them."""

import numpy as np
import pandas as pd
import pytest
from helpers import CATALOGUE, LAWS, TRIALS, panel
from scipy import stats
from test_lags import dynamic

from stratalik.generated import normal, probit
from stratalik.runtime.inference.sampling import Law

FORMULA = "y ~ x1 + x2 | id"


@pytest.mark.parametrize("eta", [-2.5, 0.4, 3.0, 12.0])
@pytest.mark.parametrize("name", [*CATALOGUE, "loglogistic"])
def test_draws_follow_the_law(name, eta, fitter):
    model, size, rng = fitter(name).MODEL, 20_000, np.random.default_rng(0)
    columns = dict.fromkeys(model.columns, np.full(size, float(TRIALS)))
    y = Law(model, columns, [np.full(size, eta), *np.log(LAWS[name].__defaults__ or ())]).sample(rng)
    law = LAWS[name](eta)
    uniform = law.cdf(y) - (law.pmf(y) * rng.random(size) if model.response.integer else 0.0)
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3


def test_simulate_is_seeded_and_follows_each_stratum_s_level():
    data = panel("normal", strata=200, rows=20, spread=5.0).sample(frac=1, random_state=0)
    fit = normal.fit(FORMULA, data)
    y = fit.simulate(seed=1)
    pd.testing.assert_series_equal(y, fit.simulate(seed=1))
    assert (y != fit.simulate(seed=2)).all()
    assert (y - data.y).std() == pytest.approx(2.0 * np.sqrt(2), rel=0.04)


def test_the_estimated_bias_of_maximum_likelihood_in_a_linear_model():
    fit = normal.fit(FORMULA, panel("normal", strata=150, rows=3), method="profile")
    found = fit.estimate_bias(100)
    expected = [0.0, 0.0, fit.params["sigma"] * (stats.chi(298).mean() / np.sqrt(450) - 1)]
    assert (abs(found.bias - expected) < 3.5 * found.bias_se).all()
    assert found.coverage["sigma"] < 0.1


def test_simulated_paths_carry_the_lag():
    data = dynamic(strata=600, rows=5)
    default = probit.fit("y ~ lag(y) + x1 | id", data, time="t").estimate_bias(60)
    assert (abs(default.bias) < 3.5 * default.bias_se).all()
    assert (default.failures == 0).all()
    constant = probit.fit("y ~ lag(y) + x1 | id", data, time="t", method="integrated").estimate_bias(20)
    assert constant.bias["lag(y)"] < -0.2
