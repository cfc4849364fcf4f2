"""Tests, intervals and covariances, against closed forms and their own definitions."""

import numpy as np
import pandas as pd
import pytest
from helpers import panel
from numpy.testing import assert_allclose
from scipy import optimize, stats

from stratalik.generated import negbin, normal, poisson, probit
from stratalik.runtime import DataError, OptionError, StratalikWarning

FORMULA = "y ~ x1 + x2 | id"


@pytest.fixture(scope="module")
def linear():
    """A linear panel, with its within-stratum design and response."""
    data = panel("normal", strata=80, rows=range(1, 7)).assign(region=lambda frame: frame.id // 2)
    within = data[["x1", "x2", "y"]] - data.groupby("id")[["x1", "x2", "y"]].transform("mean")
    return data, within[["x1", "x2"]].to_numpy(), within.y.to_numpy()


def test_the_linear_model_has_the_within_estimator_and_the_right_degrees_of_freedom(linear):
    data, X, y = linear
    beta, (rss,), *_ = np.linalg.lstsq(X, y)
    variance = rss / (len(y) - 80)
    fit = normal.fit(FORMULA, data, method="integrated")
    assert_allclose(fit.params, [*beta, np.sqrt(variance)], rtol=1e-8)
    assert_allclose(fit.cov_params().iloc[:2, :2], variance * np.linalg.inv(X.T @ X), rtol=1e-5)


def test_likelihood_ratio_in_the_linear_model(linear):
    data, X, y = linear
    full, restricted = np.linalg.lstsq(X, y)[1][0], np.linalg.lstsq(X[:, 1:], y - 0.2 * X[:, 0])[1][0]
    fit = normal.fit(FORMULA, data, method="integrated")
    test, r = fit.test("x1", 0.2), np.sqrt((len(y) - 80) * np.log(restricted / full))
    assert test.r == pytest.approx(np.sign(fit.params["x1"] - 0.2) * r, rel=1e-6)
    assert test.wald == pytest.approx((fit.params["x1"] - 0.2) / fit.bse["x1"])
    assert test.r_pvalue == pytest.approx(2 * stats.norm.sf(r), rel=1e-5)


def test_clusters_above_the_stratum(linear):
    data, X, y = linear
    bread = np.linalg.inv(X.T @ X)
    scores = pd.DataFrame(X * (y - X @ bread @ X.T @ y)[:, None]).groupby(data.region).sum().to_numpy()
    fit, adjusted = (normal.fit(FORMULA, data, cluster="region", method=method) for method in ("integrated", "auto"))
    assert (adjusted.bse / fit.bse).between(1.01, 1.15).all()  # by about the mean leverage, 3 / 40, or a little more
    assert fit.cov_type == "cluster"
    assert_allclose(fit.cov_params().iloc[:2, :2], bread @ scores.T @ scores @ bread, rtol=1e-4)


def test_clusters_must_hold_whole_strata_and_be_enough(linear):
    data = linear[0]
    with pytest.raises(DataError, match="'x2' varies within strata"):
        normal.fit("y ~ x1 | id", data, cluster="x2")
    with pytest.raises(DataError, match="at least two"):
        normal.fit(FORMULA, data, cluster="trials")
    with pytest.warns(StratalikWarning, match="only 2 clusters of half"):
        normal.fit(FORMULA, data.assign(half=data.id % 2), cluster="half")


@pytest.mark.parametrize("method", ["profile", "integrated", "modified"])
def test_likelihood_limits_are_where_the_maximised_likelihood_has_fallen_enough(method):
    fit = negbin.fit("y ~ x1 | id", panel("negbin", strata=50, rows=6), method=method)
    for limit in fit.conf_int(alpha=0.1, method="likelihood").loc["size"]:
        best = optimize.minimize_scalar(lambda b, size=limit: -fit.loglik([b, size]), bounds=(0, 2), method="bounded")
        assert 2 * (fit.llf + best.fun) == pytest.approx(stats.chi2.ppf(0.9, 1), abs=1e-5)


def test_a_likelihood_limit_can_be_infinite():
    fit = negbin.fit("y ~ x1 + x2 | id", panel("negbin", strata=8, rows=5, seed=1), method="integrated")
    poisson_limit = fit.loglik({**fit.params, "size": 1e9})
    assert 2 * (fit.llf - poisson_limit) < stats.chi2.ppf(0.999, 1)
    assert fit.conf_int(alpha=0.001, method="likelihood").loc["size", "upper"] == np.inf


def test_the_likelihood_ratio_is_rescaled_to_a_sandwich():
    overdispersed = panel("negbin", strata=400, rows=6)
    model, robust = (poisson.fit(FORMULA, overdispersed, vcov=vcov) for vcov in ("model", "auto"))
    assert robust.bse["x1"] > 1.3 * model.bse["x1"]
    assert_allclose(robust.conf_int(method="likelihood"), robust.conf_int(), atol=0.1 * robust.bse.min())


def test_r_is_smooth_through_the_estimate():
    fit = probit.fit(FORMULA, panel("probit"), method="integrated")
    for gap in (0.0, 1e-7, -1e-4, 2e-3, -2e-3):
        assert fit.test("x1", fit.params["x1"] - gap * fit.bse["x1"]).r == pytest.approx(gap, abs=2e-4)


def test_wald_intervals_respect_the_bounds():
    fit = negbin.fit(FORMULA, panel("negbin", strata=8, rows=5, seed=1))
    limits, z = fit.conf_int(alpha=0.01), stats.norm.isf(0.005) * np.array([-1, 1])
    assert_allclose(limits.loc["x1"], fit.params["x1"] + z * fit.bse["x1"])
    assert_allclose(limits.loc["size"], fit.params["size"] * np.exp(z * fit.bse["size"] / fit.params["size"]))


def test_summary_reports_the_estimates_and_what_was_left_out():
    data = panel("probit", rows=3)
    data.loc[0, "x1"] = np.nan
    fit, means = probit.fit(FORMULA, data, method="profile"), data.dropna().groupby("id").y.mean()
    text = str(fit.summary())
    assert next(line for line in text.splitlines() if line.startswith("x1")).split()[1] == f"{fit.params['x1']:.4f}"
    assert "1 row with a missing value in x1" in text
    assert f"{(means == 1).sum()} strata" in next(line for line in text.splitlines() if "always 1" in line)
    assert max(map(len, text.splitlines())) == 78


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.test("X1"), "Did you mean 'x1'"),
        (lambda fit: fit.test("size", 0.0), "'size' must be a finite number above 0"),
        (lambda fit: fit.conf_int(alpha=95), "alpha must be"),
        (lambda fit: fit.conf_int(method="profile"), "'wald', 'likelihood'"),
        (lambda fit: fit.loglik([1.0]), "one value for each of 'x1', 'x2', 'size'"),
        (lambda fit: fit.loglik({"x1": 1.0}), "no value for 'x2', 'size'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(OptionError, match=message):
        call(negbin.fit(FORMULA, panel("negbin")))
