"""Average partial effects, against closed forms and the simulated truth."""

import numpy as np
import pandas as pd
import pytest
from helpers import gradient, panel
from numpy.testing import assert_allclose
from scipy import special, stats
from test_lags import dynamic

from stratalik.generated import normal, poisson, probit
from stratalik.runtime import DataError, OptionError

FORMULA = "y ~ x1 + x2 | id"


def test_in_a_linear_model_they_are_the_coefficients():
    fit = normal.fit(FORMULA, panel("normal"))
    effects = fit.partial_effects()
    assert list(effects.contrast) == ["slope", "1 - 0"]
    assert_allclose([effects.effect, effects.se], [fit.params[:2], fit.bse[:2]], rtol=1e-5)


def test_a_variable_in_powers_and_interactions_counts_once():
    data = panel("normal", strata=200).assign(
        size=lambda frame: np.exp(frame.x1[::-1].to_numpy()), group=lambda frame: np.array(list("abc"))[frame.index % 3]
    )
    fit = normal.fit("y ~ x1 * x2 + I(x1^2) + log(size) + group | id", data)
    b, effects = fit.params, fit.partial_effects()
    weights = pd.Series({"x1": 1.0, "I(x1 ** 2)": 2 * data.x1.mean(), "x1:x2": data.x2.mean()})
    expected = {
        "x1": b[weights.index] @ weights,
        "x2": b["x2"] + b["x1:x2"] * data.x1.mean(),
        "size": b["log(size)"] * (1 / data["size"]).mean(),
        "group[b]": b["group[T.b]"],
        "group[c]": b["group[T.c]"],
    }
    assert effects.effect.to_dict() == pytest.approx(expected, rel=1e-6)
    assert effects.se["x1"] == pytest.approx(
        np.sqrt(weights @ fit.cov_params().loc[weights.index, weights.index] @ weights), rel=0.02
    )


def test_a_poisson_slope_is_the_coefficient_times_the_mean_count_over_all_strata():
    data = panel("poisson", strata=300, rows=2).assign(region=lambda frame: frame.id // 3)
    fit = poisson.fit(FORMULA, data, cluster="region")
    assert fit.nobs < len(data)
    assert fit.partial_effects().effect["x1"] == pytest.approx(fit.params["x1"] * data.y.mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "mean"),
    [("probit", special.ndtr), ("logit", special.expit), ("negbin", np.exp), ("beta", special.expit)],
)
def test_they_match_the_simulated_truth_in_a_short_panel(name, mean, fitter):
    data = panel(name, strata=1000 if name == "beta" else 30_000, rows=4)
    effects = fitter(name).fit(FORMULA, data).partial_effects()
    z = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    eta = z * np.hypot(0.7 * 1.28, 0.7 * 0.7)  # the effect, its share of x1, and the rest of x1
    slope = np.mean([(mean(eta + shift + 1e-4) - mean(eta + shift - 1e-4)) / 2e-4 for shift in (0, -0.4)])
    assert (abs(effects.effect - [0.7 * slope, (mean(eta - 0.4) - mean(eta)).mean()]) < 3 * effects.se).all()


def test_with_a_lag():
    data = dynamic(strata=40_000, rows=5)
    effects, used = probit.fit("y ~ lag(y) + x1 | id", data, time="t").partial_effects(), data.dropna()
    rest = np.random.default_rng(0).normal(-0.3, 0.7, 40_000)[used.id] + 0.5 * used.x1
    truth = [
        (special.ndtr(rest + 0.6) - special.ndtr(rest)).mean(),
        0.5 * stats.norm.pdf(rest + 0.6 * used.y_lag).mean(),
    ]
    assert (abs(effects.effect - truth) < 3 * effects.se).all()


@pytest.mark.parametrize("name", ["probit", "logit"])
def test_standard_errors_match_the_spread_of_estimates(name, fitter):
    found = pd.concat(fitter(name).fit(FORMULA, panel(name, 300, 4, seed)).partial_effects() for seed in range(200))
    by_variable = found.groupby(level=0)
    assert_allclose(by_variable.se.mean(), by_variable.effect.std(), rtol=0.13)


def test_a_mean_that_can_be_infinite_must_be_declared(fitter):
    with pytest.raises(OptionError, match="add mean= to the Model"):
        fitter("loglogistic").fit(FORMULA, panel("loglogistic")).partial_effects()


@pytest.mark.parametrize("terms", ["x1 + I(x1**2)", "poly(x1, 2)", "center(x1) + I(x1**2)", "bs(x1, df=2, degree=2)"])
def test_the_coding_of_a_quadratic_does_not_matter(terms):
    data = panel("normal")
    b = normal.fit("y ~ x1 + square | id", data.assign(square=data.x1**2)).params
    effects = normal.fit(f"y ~ {terms} | id", data).partial_effects()
    assert effects.effect.to_dict() == pytest.approx({"x1": b["x1"] + 2 * b["square"] * data.x1.mean()}, rel=1e-5)


def test_a_threshold_is_a_difference_and_what_has_no_slope_is_refused():
    data = panel("probit", strata=200).assign(age=lambda frame: frame.index % 9)
    effects = probit.fit("y ~ x1 + I(age > 5) | id", data).partial_effects()
    expected = probit.fit("y ~ x1 + old | id", data.assign(old=data.age > 5)).partial_effects()
    assert_allclose(effects[["effect", "se"]], expected[["effect", "se"]], rtol=1e-8)
    for term, message in [("age + I(age > 5)", "jumps"), ("I(x1 - x1.mean())", "uses other rows")]:
        with pytest.raises(DataError, match=message):
            probit.fit(f"y ~ {term} | id", data).partial_effects()


def test_a_linear_model_with_a_lag():
    fit = normal.fit("y ~ lag(y) + x1 | id", dynamic(binary=False), time="t")
    assert_allclose(fit.partial_effects().effect, fit.params[:2], rtol=1e-6)


@pytest.mark.parametrize("module", [probit, poisson], ids=lambda module: module.MODEL.name)
def test_a_sampling_weight_counts_its_stratum_that_many_times(module):
    data = panel(module.MODEL.name, strata=600).assign(w=lambda d: 1 + 3 * (d.groupby("id").x1.transform("mean") > 0))
    copies = pd.concat([data[data.w > k].assign(copy=k) for k in range(4)])
    weighted = module.fit(FORMULA, data, sampling_weights="w").partial_effects()
    repeated = module.fit(f"{FORMULA}^copy", copies, cluster="id").partial_effects()
    assert (abs(weighted.effect - repeated.effect) < 0.05 * repeated.se).all()
    assert_allclose(weighted.se, repeated.se, rtol=0.02)


def test_with_no_strata_they_are_the_usual_margins():
    data = panel("probit", strata=200)
    fit = probit.fit("y ~ x1 + I(x1^2) + x2", data)

    def margins(b):
        def eta(x2):
            return b[0] + b[1] * data.x1 + b[2] * data.x1**2 + b[3] * x2

        slope = stats.norm.pdf(eta(data.x2)) * (b[1] + 2 * b[2] * data.x1)
        return np.array([slope.mean(), (special.ndtr(eta(1)) - special.ndtr(eta(0))).mean()])

    found, slopes = fit.partial_effects(), gradient(margins, fit.params.to_numpy())
    assert_allclose(found.effect, margins(fit.params.to_numpy()), rtol=1e-5)
    assert_allclose(found.se, np.sqrt(np.diag(slopes.T @ fit.cov_params().to_numpy() @ slopes)), rtol=1e-5)


@pytest.mark.parametrize("strata", [2_000, 25_000])
def test_counts_whose_empty_strata_were_removed_are_refused(strata):
    data = panel("poisson", strata=strata, rows=2).assign(y=lambda d: np.random.default_rng(0).binomial(d.y, 0.4))
    assert len(poisson.fit(FORMULA, data).partial_effects()) == 2
    with pytest.raises(DataError, match="does not determine partial effects"):
        poisson.fit(FORMULA, data[data.groupby("id").y.transform("sum") > 0]).partial_effects()
