"""Heavy tails, several modes, kinks and inflated counts, against brute force."""

import numpy as np
import pandas as pd
import pytest
from helpers import gradient, hessian
from numpy.testing import assert_allclose
from scipy import special, stats

from stratalik.generated import cauchy, student, zero_inflated_poisson
from stratalik.runtime import OptionError

FORMULA = "y ~ x | id"
NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)


def panel(law, sizes, seed=0):
    rng, ids = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    x = rng.normal(size=ids.size)
    return pd.DataFrame({"id": ids, "x": x, "y": rng.normal(size=len(sizes))[ids] + 0.5 * x + law.rvs(ids.size, rng)})


def marginal(data, log_density):
    """The marginal likelihood: a flat integral, on panels that are graded away from every row's residual."""
    strata = [(rows.y.to_numpy(), rows.x.to_numpy()) for _, rows in data.groupby("id")]
    steps = np.r_[0, np.outer([-1, 1], 0.1 * 2.0 ** np.arange(32)).ravel()]

    def loglik(psi):
        total = 0.0
        for y, x in strata:
            edges = np.unique((residuals := y - psi[0] * x)[:, None] + steps)
            effects = (edges[:-1, None] + np.diff(edges)[:, None] * (NODES + 1) / 2).ravel()
            heights = log_density(residuals[:, None] - effects, *psi[1:]).sum(axis=0)
            total += special.logsumexp(heights, b=np.outer(np.diff(edges), WEIGHTS / 2).ravel()) - np.log(y.size)
        return total

    return loglik


def assert_maximises(fit, loglik, tolerance):
    estimate = fit.params.to_numpy()
    assert fit.llf == pytest.approx(loglik(estimate), abs=tolerance)
    assert_allclose(fit.cov_params() @ gradient(loglik, estimate), 0, atol=tolerance)
    assert_allclose(fit.bse, np.sqrt(np.diag(np.linalg.inv(-hessian(loglik, estimate, 5e-4)))), rtol=1e-3)


@pytest.fixture(scope="module")
def outlying():
    """Pairs that are far apart, a stratum that splits evenly, and one whose first row is far from the rest."""
    data = panel(stats.cauchy(), [2, 2, 4, 5, *[3, 4] * 6])
    data.loc[[0, 2, 4, 5, 8], "y"] += [300.0, -1e5, 2000.0, 2000.0, 1e4]
    data.loc[9:12, "y"] -= 1e4
    return data


def test_the_integral_covers_distant_modes(outlying):
    loglik = marginal(outlying, lambda r, sigma: -np.log(np.pi * sigma * (1 + (r / sigma) ** 2)))
    assert_maximises(cauchy.fit(FORMULA, outlying), loglik, 2e-5)


def test_the_profile_takes_the_highest_mode(outlying):
    fit, (beta, sigma), expected = cauchy.fit(FORMULA, outlying), (0.4, 0.7), 0.0
    for _, rows in outlying.groupby("id"):
        residuals = (rows.y - beta * rows.x).to_numpy()
        effects = (residuals[:, None] + np.linspace(-1.5, 1.5, 6001)).ravel()
        expected += stats.cauchy.logpdf(residuals[:, None], effects, sigma).sum(axis=0).max()
    assert cauchy.fit(FORMULA, outlying, method="profile").loglik([beta, sigma]) == pytest.approx(expected, abs=1e-5)
    assert fit.effects["effect"][3] == pytest.approx(-1e4, abs=10)


def test_student_estimates_its_tails_and_finds_their_limit():
    data = panel(stats.t(3), [5] * 20)
    assert_maximises(
        student.fit(FORMULA, data), marginal(data, lambda r, df, sigma: stats.t.logpdf(r, df, 0, sigma)), 1e-3
    )
    light = panel(stats.uniform(), [5] * 40)
    fit, within = student.fit(FORMULA, light), light - light.groupby("id").transform("mean")
    slope = within.x @ within.y / (within.x @ within.x)
    assert fit.params["df"] == np.inf
    assert_allclose(
        fit.params[["x", "sigma"]], [slope, np.linalg.norm(within.y - slope * within.x) / np.sqrt(160)], rtol=1e-5
    )


@pytest.mark.parametrize("unit", [1.0, 1e4])
def test_the_integral_is_split_at_kinks(unit, fitter):
    data = panel(stats.laplace(), [2, 3, 4, 9] * 5)
    fit = fitter("laplace").fit(FORMULA, data)
    assert_maximises(fit, marginal(data, lambda r, scale: stats.laplace.logpdf(r, 0, scale)), 1e-5)
    assert_allclose(fitter("laplace").fit(FORMULA, data.assign(y=data.y * unit)).params, fit.params * unit, rtol=1e-5)
    with pytest.raises(OptionError, match="slope of the laplace log-density jumps"):
        fitter("laplace").fit(FORMULA, data, method="profile")


def test_a_mixture_is_drawn_and_averaged_over_both_its_modes(fitter):
    rows = pd.DataFrame({"x": np.zeros(20_000)})
    drawn = fitter("two_normals").simulate("y ~ 1", rows, {"Intercept": 1.0, "share": 0.3}, seed=0)
    assert stats.kstest(drawn, lambda y: 0.3 * stats.norm.cdf(y, 1) + 0.7 * stats.norm.cdf(y, 41)).pvalue > 0.01
    fit = fitter("two_normals").fit("y ~ 1", rows.assign(y=drawn))
    assert fit.predict()[0] == pytest.approx(fit.params["Intercept"] + 40 * (1 - fit.params["share"]), rel=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_student_does_not_start_from_a_degenerate_maximum(seed):
    fit = student.fit(FORMULA, panel(stats.t(5), [3] * 50, seed))
    assert abs(fit.params["x"] - 0.5) < 4 * fit.bse["x"]


def test_a_covariate_of_the_inflation_is_not_credited_with_low_effects():
    rng, ids = np.random.default_rng(0), np.arange(15_000) // 3
    effect = rng.normal(size=5000)[ids]
    x = rng.normal(size=ids.size) + 0.5 * effect
    data = {"id": ids, "x": x, "y": rng.poisson(np.exp(effect + 0.5 * x)) * (rng.random(ids.size) > 0.27)}
    assert zero_inflated_poisson.fit(FORMULA, data, formulas={"inflation": "~ x"}).pvalues["inflation:x"] > 0.01


def test_zero_inflation_is_recovered_where_maximum_likelihood_misses_it():
    rng, ids = np.random.default_rng(0), np.arange(16_000) // 4
    x = rng.normal(size=ids.size)
    y = rng.poisson(np.exp(0.5 + rng.normal(size=4000)[ids] + 0.5 * x)) * (rng.random(ids.size) > 0.25)
    fit, truth = zero_inflated_poisson.fit_arrays(y, x, ids), [0.5, special.logit(0.25)]
    assert (abs(fit.params - truth) < 3 * fit.bse).all()
    uncorrected = zero_inflated_poisson.fit_arrays(y, x, ids, method="profile")
    assert abs(uncorrected.params.iloc[1] - truth[1]) > 5 * uncorrected.bse.iloc[1]
