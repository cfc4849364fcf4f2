"""Whole fits against stored values from R and from slow independent implementations."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import CATALOGUE, ROOT, SHARED
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from stratalik.runtime import ConvergenceError

SYNTHETIC = json.loads((ROOT / "tests/reference/synthetic.json").read_text())["families"]
PEERS_FILE = SHARED / "reference/peers_stratified.json"
PEERS = json.loads(PEERS_FILE.read_text())["cases"] if PEERS_FILE.exists() else {}
FAMILIES = {name: name for name in (*CATALOGUE, "weibull", "exponential")} | {
    "binomial_logit": "binomial",
    "censored_normal": "tobit",
}
AUTOREGRESSIONS = ["wagepan_ar1", "empluk_ar1", "empluk_ar1x"]

METHODS = {"profile": {"method": "profile"}} | {
    f"{name}_{suffix}": options | {"plug_in": plug_in}
    for name, options in {
        "zse": {"method": "integrated"},
        "zse_laplace": {"method": "integrated", "integration": "laplace"},
        "modified_profile": {"method": "modified"},
    }.items()
    for suffix, plug_in in {"mle": "mle", "fixed": "fixed_point"}.items()
}


def on_log_scale(fit):
    """The references take the log of a third parameter."""
    estimate, se = fit.params.to_numpy(), fit.bse.to_numpy()
    return np.r_[estimate[:2], np.log(estimate[2:])], np.r_[se[:2], se[2:] / estimate[2:]]


@pytest.mark.filterwarnings("ignore:The standard errors rest on only")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", SYNTHETIC)
def test_synthetic(family, method, fitter):
    case, data = SYNTHETIC[family], pd.read_csv(ROOT / f"tests/reference/{family}.csv")
    expected = case["methods"][method]
    fit = fitter(family).fit("y ~ x1 + x2 | id", data, **METHODS[method])
    estimate, se = on_log_scale(fit)
    assert_allclose(estimate, expected["estimate"], atol=1e-6, rtol=0)
    assert_allclose(se, expected["se"], rtol=2e-5)
    falls = [fit.loglik([*point[:2], *np.exp(point[2:])]) - fit.llf for point in case["points"]]
    assert_allclose(falls, expected["loglik_minus_max"], atol=2e-6, rtol=0)
    assert sorted(label for omission in fit.dropped for label in omission.strata) == case["dropped_ids"]
    if "se_sandwich" in expected:
        robust = fitter(family).fit("y ~ x1 + x2 | id", data, vcov="sandwich", **METHODS[method])
        assert_allclose(on_log_scale(robust)[1], expected["se_sandwich"], rtol=2e-5)


@pytest.mark.parametrize(
    "name", [*(n for n, case in SYNTHETIC.items() if "orthogonal" in case["methods"]), "weibull_hazard"]
)
def test_synthetic_orthogonal(name, fitter):
    family = name.removesuffix("_hazard")
    case, data = SYNTHETIC[family], pd.read_csv(ROOT / f"tests/reference/{family}.csv")
    expected, is_hazard = case["methods"]["orthogonal"], name == "weibull_hazard"
    fit = fitter(name).fit("y ~ x1 + x2 | id", data, method="orthogonal")

    def declared(point):  # the hazard's coefficients are -shape times those of the time ratio
        return np.r_[np.multiply(point[:2], -np.exp(point[2]) if is_hazard else 1), np.exp(point[2:])]

    assert_allclose(fit.params, declared(expected["estimate"]), atol=1e-6, rtol=0)
    compared = slice(2 * is_hazard, None)
    assert_allclose(on_log_scale(fit)[1][compared], expected["se"][compared], rtol=1e-5)
    falls = [fit.loglik(declared(point)) - fit.llf for point in case["points"]]
    assert_allclose(falls, expected["loglik_minus_max"], atol=2e-6, rtol=0)


def test_given_plug_in(fitter):
    expected = SYNTHETIC["negbin"]["methods"]["zse_mle"]
    plug_in = dict(zip(["x1", "x2", "size"], [*expected["psi0"][:2], np.exp(expected["psi0"][2])], strict=True))
    data = pd.read_csv(ROOT / "tests/reference/negbin.csv")
    fit = fitter("negbin").fit("y ~ x1 + x2 | id", data, method="integrated", plug_in=plug_in)
    assert_allclose(on_log_scale(fit)[0], expected["estimate"], atol=1e-6, rtol=0)
    assert fit.plug_in.to_dict() == pytest.approx(plug_in)


@pytest.mark.parametrize("method", METHODS)
def test_weibull_by_generated_quadrature_over_the_response(method, fitter):
    """The reference has the time-ratio coefficients -beta / shape, and every method is invariant to that change."""
    case, data = SYNTHETIC["weibull"], pd.read_csv(ROOT / "tests/reference/weibull.csv")
    expected = case["methods"][method]
    fit = fitter("weibull_hazard").fit("y ~ x1 + x2 | id", data, **METHODS[method])
    beta, shape = fit.params.to_numpy()[:2], fit.params["shape"]
    assert_allclose([*(-beta / shape), np.log(shape)], expected["estimate"], atol=1e-6, rtol=0)
    change = np.array([[-1, 0, beta[0] / shape], [0, -1, beta[1] / shape], [0, 0, 1]]) / shape
    assert_allclose(np.sqrt(np.diag(change @ fit.cov_params() @ change.T)), expected["se"], rtol=2e-5)


def peer_cases(*methods):
    names = [name for name, case in PEERS.items() if case["method"] in methods and case["family"] in FAMILIES]
    return pytest.mark.parametrize("name", names or ["absent"])


def fit_peer_case(name, fitter, shared, **options):
    case = PEERS[name]
    if case["family"] == "binomial_logit":
        options["columns"] = {"trials": "patients"}
    if case["family"] in ("weibull", "exponential"):
        options["columns"] = {"event": "status"}
    return case, fitter(FAMILIES[case["family"]]).fit(case["formula"], pd.read_csv(shared / case["data"]), **options)


def in_peer_terms(fit):
    """Estimates and standard errors under R's names, with sigma as a variance."""
    names = {"size": "theta", "sigma": "sigma2", "I(AGE ** 2)": "I(AGE^2)", "I(exper ** 2)": "I(exper^2)"}
    estimates, se = fit.params.rename(names), fit.bse.rename(names)
    for name, sign in {"weibull": {"shape": -1}, "tobit": {"sigma2": 1}}.get(fit.model, {}).items():  # survreg's scale
        estimates["log_scale"], se["log_scale"] = sign * np.log(value := estimates.pop(name)), se.pop(name) / value
    if "sigma2" in estimates:
        estimates["sigma2"], se["sigma2"] = estimates["sigma2"] ** 2, 2 * estimates["sigma2"] * se["sigma2"]
    return estimates.to_dict(), se.to_dict()


def assert_intervals(fit, case):
    if "lr_interval_95" in case:
        limits = fit.conf_int(method="likelihood").rename({"I(AGE ** 2)": "I(AGE^2)"})
        for term, expected in case["lr_interval_95"].items():
            assert_allclose(limits.loc[term], expected, atol=1e-6, rtol=1e-7)


@peer_cases("mle")
def test_maximum_likelihood_on_real_data(name, fitter, shared):
    case, fit = fit_peer_case(name, fitter, shared, method="profile")
    estimates, se = in_peer_terms(fit)
    assert estimates == pytest.approx(case["estimates"], rel=1e-7)
    assert se == pytest.approx(case["derived"]["se"]["observed"], rel=2e-5)
    assert fit.llf == pytest.approx(case["loglik"], abs=1e-6)
    assert (fit.nobs, fit.nstrata) == (case["rows"]["used"], case["strata"]["used"])
    assert_intervals(fit, case)


@pytest.mark.filterwarnings("ignore:The standard errors rest on only")
@peer_cases("mle")
def test_clustered_errors_on_real_data(name, fitter, shared):
    case, fit = fit_peer_case(name, fitter, shared, method="profile", cluster=PEERS[name]["stratum"])
    assert in_peer_terms(fit)[1] == pytest.approx(case["derived"]["se"]["cluster_observed"], rel=2e-5)


@peer_cases("conditional")
def test_conditional_likelihood_on_real_data(name, fitter, shared):
    case, fit = fit_peer_case(name, fitter, shared, method="conditional")
    estimates, se = in_peer_terms(fit)
    assert estimates == pytest.approx(case["estimates"], rel=1e-7)
    assert se == pytest.approx(case["se"]["observed"], rel=2e-5)
    assert fit.llf == pytest.approx(case["loglik"], abs=1e-6)
    assert_intervals(fit, case)


def fit_autoregression(name, fitter, shared, **options):
    """The reference has the lag as a column and first among the terms, and the ar1 model makes it for itself."""
    case = PEERS[name]
    response, lag, rest = re.fullmatch(r"(.*) ~ (\S+) (.*)", case["formula"]).groups()
    call = (f"{response} ~ 1 {rest}", pd.read_csv(shared / case["data"]))
    return case, lag, call, lambda: fitter("ar1").fit(*call, time="year", **options)


@pytest.mark.parametrize(
    "name", ["wagepan_ar1_lancaster", "empluk_ar1x_lancaster", *(f"{d}_within" for d in AUTOREGRESSIONS)]
)
def test_autoregressions_on_real_data(name, fitter, shared):
    case, lag, _, fit = fit_autoregression(name, fitter, shared, method="profile" if "within" in name else "orthogonal")
    estimates, se = ({lag if term == "rho" else term: v for term, v in part.items()} for part in in_peer_terms(fit()))
    assert estimates == pytest.approx(case["estimates"], rel=1e-6)
    assert {term: se[term] for term in case["se"]["observed"]} == pytest.approx(case["se"]["observed"], rel=1e-5)
    assert fit().nobs == case["rows"]["used"]


def test_the_default_with_a_lag_in_the_formula_is_lancaster_s_estimator(fitter, shared):
    case = PEERS["empluk_ar1x_lancaster"]
    fit = fitter("normal").fit(case["formula"], pd.read_csv(shared / case["data"]), time="year")
    assert in_peer_terms(fit)[0] == pytest.approx(case["estimates"], rel=1e-6)


@pytest.mark.parametrize("name", AUTOREGRESSIONS)
def test_lancaster_s_curve_is_drawn_with_or_without_a_maximum(name, fitter, shared):
    case, _, call, fit = fit_autoregression(f"{name}_lancaster", fitter, shared)
    if not case["has_local_maximum"]:
        with pytest.raises(ConvergenceError, match="no local maximum in 'rho'"):
            fit()
    ax = Figure().subplots()
    fitter("ar1").plot_profile(*call, "rho", "orthogonal", case["curve"]["rho"], ax=ax, time="year")
    assert_allclose(np.diff(ax.lines[0].get_ydata()), np.diff(case["curve"]["objective"]), atol=1e-5, rtol=0)
