"""Several predictors, against fits with a dummy for each stratum, closed forms and brute-force integrals."""

import json

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from helpers import gradient, hessian, panel
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from typer.testing import CliRunner

from stratalik.cli.main import app
from stratalik.derive import Model, Predictor, Response, build, check, show
from stratalik.generated import normal
from stratalik.runtime import DataError, IdentificationError, OptionError, SurveyDesign
from stratalik.runtime.results import load_fit
from stratalik.runtime.survey import gee

SPREAD = """
from sympy import exp, pi, sqrt
from stratalik.derive import Model, Predictor, Response

y, eta, s = Response("y"), Predictor("eta"), Predictor("s", effect=False)
model = Model("spread", density=exp(-((y - eta) * exp(-s)) ** 2 / 2 - s) / sqrt(2 * pi))
"""
FORMULA, FURTHER = "y ~ x1 + x2 | id", {"s": "~ x1 + z"}


def declared(source):
    exec(source, scope := {})
    return scope["model"]


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def spread():
    return build(declared(SPREAD))


@pytest.fixture(scope="module")
def scaled_logit():
    y, eta, s = Response("y", "binary"), Predictor("eta"), Predictor("s", effect=False)
    return build(Model("scaled_logit", log_density=y * eta * sp.exp(-s) - sp.log(1 + sp.exp(eta * sp.exp(-s)))))


def uneven(strata=25, rows=range(3, 7), seed=0):
    data, rng = panel("normal", strata, rows, seed), np.random.default_rng(seed + 100)
    data["z"], data["effect"] = rng.normal(size=len(data)), np.sin(data.id)
    noise = np.exp(0.2 + 0.3 * data.x1 - 0.4 * data.z) * rng.normal(size=len(data))
    return data.assign(y=data.effect + 0.7 * data.x1 - 0.4 * data.x2 + noise)


def designs(data):
    return data[["x1", "x2"]].to_numpy(), np.column_stack([np.ones(len(data)), data.x1, data.z])


def marginal(data, psi, offset=0.0):
    """The normal likelihood integrated over each stratum's mean, in closed form."""
    (x, z), ids = designs(data), data.id.to_numpy()
    errors, sd = data.y.to_numpy() - x @ psi[:2], np.exp(z @ psi[2:] + offset)
    precision = np.bincount(ids, sd**-2)
    centres = np.bincount(ids, errors / sd**2) / precision
    return stats.norm.logpdf(errors, centres[ids], sd).sum() + np.log(2 * np.pi / precision).sum() / 2


def assert_is_maximum(fit, loglik):
    estimate = fit.params.to_numpy()
    assert fit.llf == pytest.approx(loglik(estimate), abs=1e-6)
    assert_allclose(gradient(loglik, estimate) * fit.bse, 0, atol=1e-5)
    assert_allclose(fit.bse, np.sqrt(np.diag(np.linalg.inv(-hessian(loglik, estimate, 5e-4)))), rtol=1e-4)


def test_maximum_likelihood_is_that_with_a_dummy_for_each_stratum(spread):
    (x, z), ids = designs(data := uneven()), data.id.to_numpy()
    fit = spread.fit(FORMULA, data, formulas=FURTHER, method="profile")
    assert list(fit.params.index) == ["x1", "x2", "s:Intercept", "s:x1", "s:z"]

    def loglik(point):
        return stats.norm.logpdf(data.y, point[5:][ids] + x @ point[:2], np.exp(z @ point[2:5])).sum()

    best = optimize.minimize(lambda point: -loglik(point), np.zeros(30), tol=1e-9).x
    se = np.sqrt(np.diag(np.linalg.inv(-hessian(loglik, best))))
    assert_allclose([*fit.params, *fit.effects.effect], best, atol=2e-5)
    assert_allclose([*fit.bse, *fit.effects.se], se, rtol=1e-4)
    assert_allclose(fit.predict(data.iloc[::-1]).iloc[::-1], best[5:][ids] + x @ best[:2], atol=1e-4)
    assert_allclose(fit.residuals("pearson"), fit.residuals() / np.exp(z @ best[2:5]), rtol=1e-4)


def test_the_default_is_the_marginal_likelihood(spread):
    data = uneven().assign(known=lambda d: 0.2 * np.cos(d.index))
    fit = spread.fit(FORMULA, data, formulas={"s": "~ x1 + z + offset(known)"})
    assert fit.method == "conditional"
    fit = spread.fit(FORMULA, data, formulas={"s": "~ x1 + z + offset(known)"}, method="integrated")
    assert_is_maximum(fit, lambda psi: marginal(data, psi, data.known.to_numpy()))

    def profile(value):
        found = optimize.minimize(lambda rest: -marginal(data, np.r_[rest, value], data.known), fit.params[:4])
        return 2 * (fit.llf + found.fun)

    assert_allclose(list(map(profile, fit.conf_int(method="likelihood").loc["s:z"])), stats.chi2.ppf(0.95, 1), 1e-4)
    nested = fit.test_nested(FORMULA, formulas={"s": "~ x1 + offset(known)"})
    assert nested.lr == pytest.approx(profile(0.0), rel=1e-5)


@pytest.mark.parametrize("method", ["auto", "profile"])
def test_an_intercept_alone_is_a_parameter(spread, method):
    data = uneven(40)
    fit, same = (module.fit(FORMULA, data, method=method) for module in (spread, normal))
    assert_allclose([*fit.params[:2], np.exp(fit.params["s:Intercept"])], same.params, rtol=1e-7)
    assert_allclose(fit.bse[:2], same.bse[:2], rtol=1e-5)
    assert fit.llf == pytest.approx(same.llf)
    assert_allclose(fit.predict(interval=True), same.predict(interval=True), rtol=1e-5)
    assert fit.test("x1", 0.5).rstar == pytest.approx(same.test("x1", 0.5).rstar, rel=1e-5)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(-8, 8), st.integers(-7, 7), st.floats(-2000, 2000))
def test_units_and_origins_change_nothing(spread, power, other, origin):
    data, unit = uneven(), 10.0**power
    fit = spread.fit(FORMULA, data, formulas=FURTHER)
    moved = spread.fit(FORMULA, data.assign(y=data.y * unit, z=(data.z + origin) * 10.0**other), formulas=FURTHER)
    assert_allclose(
        moved.params.drop("s:Intercept") / [unit, unit, 1, 10.0**-other], fit.params.drop("s:Intercept"), 1e-5
    )


def test_arrays_the_command_and_a_saved_fit_agree(spread, tmp_path):
    data = uneven()
    fit = spread.fit(FORMULA, data, formulas=FURTHER)
    arrays = spread.fit_arrays(data.y, data[["x1", "x2"]], data.id, formulas={"s": data[["x1", "z"]]})
    pd.testing.assert_series_equal(arrays.params, fit.params)
    data.to_csv(tmp_path / "data.csv")
    (tmp_path / "spread.py").write_text(SPREAD)
    files = [str(tmp_path / name) for name in ("spread.py", "data.csv", "fit.json")]
    run = CliRunner().invoke(
        app, ["fit", *files[:2], FORMULA, "--formulas", "s ~ x1 + z", "--json", "--save", files[2]]
    )
    assert json.loads(run.stdout)["params"] == pytest.approx(fit.params.to_dict())
    saved = load_fit(files[2])
    assert str(saved.summary()) == str(fit.summary())
    assert "The formula for s is ~ x1 + z." in saved.notes
    assert saved.wald_test("s:z").wald == pytest.approx(fit.tvalues["s:z"] ** 2)


def test_simulated_responses_follow_both_predictors(spread):
    data, truth = uneven(3000, 4), [0.7, -0.4, 0.2, 0.3, -0.4]
    y = spread.simulate(FORMULA, data, truth, np.sin(np.arange(3000)), formulas=FURTHER, seed=1)
    x, z = designs(data)
    assert stats.kstest((y - data.effect - x @ truth[:2]) / np.exp(z @ truth[2:]), "norm").pvalue > 0.01
    fit = spread.fit(FORMULA, data.assign(y=y), formulas=FURTHER)
    assert (abs(fit.params - truth) < 3 * fit.bse).all()


def test_a_design_weights_both_predictors(spread):
    data = uneven().assign(w=lambda d: 1 + d.id % 3)
    fit = spread.fit(FORMULA, data, formulas=FURTHER, design=SurveyDesign("w", units="id"))
    copies = pd.concat([data[data.w > n].assign(id=lambda d, n=n: d.id + 100 * n) for n in range(3)])
    assert_allclose(fit.params, spread.fit(FORMULA, copies, formulas=FURTHER).params, rtol=1e-6)


def binary(strata, rows, seed=0):
    data, rng = uneven(strata, rows, seed), np.random.default_rng(seed + 200)
    index = (data.effect + data.x1 - 0.6 * data.x2) * np.exp(-0.3 * data.x1 + 0.3 * data.z)
    return data.assign(y=1 * (rng.logistic(size=len(data)) < index))


def test_a_scale_has_no_intercept_and_a_variable_in_both_formulas_has_one_partial_effect(scaled_logit):
    data = binary(3000, 6)
    fit = scaled_logit.fit(FORMULA, data, formulas=FURTHER)
    assert list(fit.params.index) == ["x1", "x2", "s:x1", "s:z"]
    assert (abs(fit.params - [1.0, -0.6, 0.3, -0.3]) < 3 * fit.bse).all()

    def mean(x1=data.x1, x2=data.x2, z=data.z):
        return special.expit((data.effect + x1 - 0.6 * x2) * np.exp(-0.3 * x1 + 0.3 * z)).mean()

    truth = [
        (mean(x1=data.x1 + 1e-5) - mean()) / 1e-5,
        mean(x2=1) - mean(x2=0),
        (mean(z=data.z + 1e-5) - mean()) / 1e-5,
    ]
    effects = fit.partial_effects()
    assert list(effects.index) == ["x1", "x2", "z"]
    assert (abs(effects.effect - truth) < 3 * effects.se).all()

    # Another origin for z only rescales the main coefficients.
    moved = scaled_logit.fit(FORMULA, data.assign(z=data.z + 10), formulas=FURTHER)
    assert_allclose(moved.params, fit.params * np.exp(10 * fit.params["s:z"] * np.array([1, 1, 0, 0])), rtol=1e-3)
    with pytest.raises(OptionError, match="not a ratio"):
        fit.ratios()
    with pytest.raises(IdentificationError, match=r"'s:rest'.* combination of 'a constant'.*'s:x2'"):
        scaled_logit.fit(FORMULA, data.assign(rest=1 - data.x2), formulas={"s": "~ x2 + rest"})


def test_two_predictors_with_effects():
    both = build(declared(SPREAD.replace('"eta")', '"eta", main=True)').replace(", effect=False", "")))
    data = uneven(12, range(8, 12))
    (x, z), ids = designs(data), data.id.to_numpy()

    def loglik(point):
        return stats.norm.logpdf(
            data.y, point[4:16][ids] + x @ point[:2], np.exp(point[16:][ids] + z[:, 1:] @ point[2:4])
        )

    best = optimize.minimize(lambda point: -loglik(point).sum(), np.zeros(28), tol=1e-9).x
    fit = both.fit(FORMULA, data, formulas=FURTHER, method="profile", vcov="model")
    assert_allclose([*fit.params, *fit.effects.effect, *fit.effects.s], best, atol=5e-5)
    se = np.sqrt(np.diag(np.linalg.inv(-hessian(lambda point: loglik(point).sum(), best))))
    assert_allclose([*fit.bse, *fit.effects.se, *fit.effects["se[s]"]], se, rtol=1e-3)
    with pytest.raises(IdentificationError, match="'s:effect': constant within each"):
        both.fit(FORMULA, data, formulas={"s": "~ effect"})


@pytest.mark.parametrize(
    ("formulas", "error", "message"),
    [
        ({"t": "~ z"}, OptionError, "no further predictor 't'; it has 's'"),
        ("~ z", OptionError, "formulas must map"),
        ({"s": "y ~ z"}, DataError, "with no response and no '|'"),
        ({"s": "~ z | id"}, DataError, "with no response and no '|'"),
        ({"s": "~ y"}, DataError, "'y' is also a covariate of 's'"),
        ({"s": "~ zz"}, DataError, "zz"),
        ({"s": "~ z + I(2 * z + 1)"}, IdentificationError, r"'s:I\(2 \* z \+ 1\)'.*'s:Intercept'.*'s:z'"),
        ({"s": "~ lag(y)"}, DataError, "one term of the main formula"),
    ],
)
def test_bad_formulas_are_named(spread, formulas, error, message):
    data = uneven().assign(t=lambda d: d.groupby("id").cumcount())
    with pytest.raises(error, match=message):
        spread.fit(FORMULA, data, formulas=formulas, time="t")


def test_the_derivation_the_checks_and_what_takes_one_predictor(spread):
    assert "s has a formula of its own, with an intercept" in " ".join(show(declared(SPREAD)).split())
    assert check(declared(SPREAD), spread).passed
    with pytest.raises(OptionError, match="one predictor"):
        gee(spread, "y ~ x1", uneven(), subject="id")
