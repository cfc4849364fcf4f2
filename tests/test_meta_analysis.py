"""Meta-analysis, against metafor, closed forms and brute-force integrals."""

import json
import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from helpers import ROOT, gradient
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from typer.testing import CliRunner

from stratalik.cli.main import app
from stratalik.derive import (
    Column,
    Effect,
    Model,
    Parameter,
    Predictor,
    Response,
    Statistic,
    build,
    check,
    load_model,
    show,
)
from stratalik.generated import binomial, meta_normal, normal
from stratalik.runtime import DataError, DeclarationError, IdentificationError, OptionError
from stratalik.runtime.results import load_fit

matplotlib.use("agg")

FORMULA = "y ~ x | study"


def studies(count=12, df=5, tau2=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x, sigma2 = rng.normal(size=count), np.exp(0.7 * rng.normal(size=count))
    y = 1.0 + 0.5 * x + np.sqrt(tau2 + sigma2) * rng.normal(size=count)
    table = {"study": [f"s{n}" for n in range(count)], "x": x, "y": y}
    return pd.DataFrame(table | ({"var": sigma2 * rng.chisquare(df, count) / df, "df": df} if df else {"var": sigma2}))


@pytest.mark.parametrize(("case", "method"), [("stroke_meta_ml", "profile"), ("stroke_meta_reml", "reml")])
def test_known_variances_give_what_metafor_does(shared, case, method):
    expected = json.loads((shared / "reference/peers_stratified.json").read_text())["cases"][case]
    data = pd.read_csv(shared / expected["data"])
    fit = meta_normal.fit(expected["formula"], data.drop(columns="df"), method=method)
    assert_allclose(fit.params, list(expected["estimates"].values()), rtol=1e-8)
    assert_allclose(fit.bse, list(expected["se"]["expected"].values()), rtol=1e-8)
    assert fit.llf == pytest.approx(expected["loglik"], abs=1e-9)
    assert_allclose(fit.conf_int(method="likelihood").loc["tau2"], expected["lr_interval_95"]["tau2"], rtol=1e-7)
    assert (fit.nobs, fit.nstrata) == (9, 9)
    same = meta_normal.fit("diff ~ 1", data, method=method, columns={"df": np.inf})
    assert_allclose(same.params, fit.params)


def test_equal_variances_give_the_t_test():
    data = studies(7, None, tau2=4.0).assign(var=0.5)
    fit, test = meta_normal.fit("y ~ 1 | study", data), stats.ttest_1samp(data.y, 0.0)
    assert fit.method == "reml"
    assert_allclose(fit.params, [data.y.mean(), data.y.var() - 0.5])
    assert_allclose([*fit.conf_int().iloc[0], fit.pvalues.iloc[0]], [*test.confidence_interval(), test.pvalue])
    table = fit.heterogeneity()
    assert table.loc["I2", "estimate"] == pytest.approx(1 - 0.5 / data.y.var())
    reach = stats.t.ppf(0.975, 6) * np.sqrt(data.y.var() * 8 / 7 - 0.5)
    assert_allclose(table.loc["new study"], data.y.mean() + reach * np.array([0, -1, 1]))
    assert f"Cochran's Q is {6 * data.y.var() / 0.5:.4g} on 6 degrees" in " ".join(fit.notes)


def test_reml_is_found_from_the_structure_of_any_model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    y, eta, sd = Response("y", "positive"), Predictor("eta", effect=False), Parameter("sd", "positive")
    lognormal = build(Model("m", sp.exp(-(((sp.log(y) - eta) / sd) ** 2) / 2) / (y * sd * sp.sqrt(2 * sp.pi))))
    data = studies(df=None)
    beta, squares = np.linalg.lstsq(np.column_stack([np.ones(12), data.x]), data.y)[:2]
    assert_allclose(lognormal.fit("exp(y) ~ x", data, method="reml").params, [*beta, np.sqrt(squares[0] / 10)])


def contrasts(data, tau2):
    """The density of orthonormal contrasts, which is what the restricted likelihood is."""
    basis = np.linalg.svd(np.column_stack([np.ones(len(data)), data.x]))[0][:, 2:]
    variance = basis.T * (tau2 + data["var"].to_numpy()) @ basis
    return stats.multivariate_normal.logpdf(basis.T @ data.y, cov=variance)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(4, 15), st.sampled_from([0.0, 0.3, 30.0]), st.integers(-9, 9))
def test_reml_finds_the_highest_maximum_in_any_units(seed, count, tau2, power):
    data, unit = studies(count, 1, tau2, seed).drop(columns="df"), 10.0**power
    fit = meta_normal.fit(FORMULA, data.assign(y=data.y * unit, var=data["var"] * unit**2))
    height = contrasts(data, fit.params["tau2"] / unit**2)
    assert fit.llf + (count - 2) * np.log(unit) == pytest.approx(height, abs=1e-6)
    assert height > max(contrasts(data, value) for value in (0.0, *np.geomspace(1e-3, 1e3, 25))) - 1e-6
    lower, upper = fit.heterogeneity().loc["tau2", ["lower", "upper"]] / unit**2
    assert 2 * (height - contrasts(data, upper)) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)
    assert 2 * (height - contrasts(data, lower)) < stats.chi2.ppf(0.95, 1) + 1e-3


def test_no_heterogeneity_is_an_ordinary_result(tmp_path):
    data = studies(8, None).assign(y=lambda d: 2.0 + 0.1 * d.x)
    fit, weights = meta_normal.fit("y ~ 1 | study", data), 1 / data["var"]
    assert_allclose([*fit.params, fit.bse.iloc[0]], [np.average(data.y, weights=weights), 0.0, weights.sum() ** -0.5])
    lower, upper = fit.conf_int(method="likelihood").loc["tau2"]
    assert lower == 0.0 < upper < np.inf
    assert [*fit.conf_int().loc["tau2"]] == [*fit.tidy().loc[1, ["lower", "upper"]]] == [lower, upper]
    assert f"tau2 is 0 (0 to {upper:.4g}), and I2 is 0.0%" in " ".join(fit.notes)
    fit.save(tmp_path / "fit.json")
    assert str(load_fit(tmp_path / "fit.json").summary()) == str(fit.summary())
    for method in ("auto", "integrated", "modified", "profile"):
        assert meta_normal.fit("y ~ 1 | study", data.assign(df=20), method=method).params["tau2"] == 0.0


def test_the_integrated_likelihood_is_the_integral_over_each_zse_parameter():
    data, plug_in = studies(6, 8, tau2=3.0, seed=6), np.array([1.8, 0.9, 2.5])
    y, x, var, k = (np.asarray(values)[:, None] for values in (data.y, data.x, data["var"], data.df / 2))
    phi = var * np.exp(np.linspace(-6, 16, 441))

    def loglik(psi):
        gap, low, high = (psi[0] - plug_in[0] + (psi[1] - plug_in[1]) * x), np.log(phi) - 9, np.log(phi) + 9
        for _ in range(60):  # the variance at which the mean score is zero, when the data are drawn at phi
            sigma2 = np.exp(middle := (low + high) / 2)
            total = psi[2] + sigma2
            rises = sigma2 / total * ((plug_in[2] + phi + gap**2) / total - 1) / 2 + k * (phi / sigma2 - 1) > 0
            low, high = np.where(rises, middle, low), np.where(rises, high, middle)
        heights = stats.norm.logpdf(y, psi[0] + psi[1] * x, np.sqrt(total)) + stats.gamma.logpdf(
            var, k, scale=sigma2 / k
        )
        return (special.logsumexp(heights, axis=1) + np.log(0.05)).sum()

    fit = meta_normal.fit(FORMULA, data, method="integrated", plug_in=plug_in)
    assert fit.llf == pytest.approx(loglik(fit.params.to_numpy()), abs=1e-5)
    assert_allclose(gradient(loglik, fit.params.to_numpy()) * fit.bse, 0, atol=1e-4)

    fixed = meta_normal.fit(FORMULA, data, method="integrated")
    plug_in = fixed.params.to_numpy()
    assert_allclose(gradient(loglik, plug_in) * fixed.bse, 0, atol=1e-3)
    tiny = meta_normal.fit(FORMULA, data.assign(y=data.y * 1e-8, var=data["var"] * 1e-16), method="integrated")
    assert_allclose(tiny.params / [1e-8, 1e-8, 1e-16], fixed.params, rtol=1e-3)


def test_maximum_likelihood_takes_the_higher_mode_of_an_outlying_variance():
    data = studies(30, df=3, seed=18)
    fit = meta_normal.fit(FORMULA, data, method="profile")
    y, x, var = (data[name].to_numpy()[:, None] for name in ("y", "x", "var"))
    sigma2 = var * np.exp(np.linspace(-2, 8, 4001))

    def loglik(psi):
        heights = stats.norm.logpdf(y, psi[0] + psi[1] * x, np.sqrt(psi[2] + sigma2))
        return (heights + stats.gamma.logpdf(var, 1.5, scale=sigma2 / 1.5)).max(axis=1).sum()

    for psi in (fit.params.to_numpy(), [1.3, 0.5, 0.01], [0.0, 1.0, 0.05]):
        assert fit.loglik(psi) == pytest.approx(loglik(psi), abs=1e-4)


def test_the_default_is_unbiased_in_tiny_studies_where_known_variances_are_not():
    data = studies(20_000, df=3)
    fit, naive = meta_normal.fit(FORMULA, data), meta_normal.fit(FORMULA, data, method="reml")
    assert fit.method == "corrected"
    assert (abs(fit.params - [1.0, 0.5, 1.0]) < 2.5 * fit.bse).all()
    assert fit.bse["tau2"] < 0.03 < 0.25 < naive.params["tau2"] - 1.0
    assert_allclose(gradient(lambda psi: fit.loglik(psi), fit.params.to_numpy()) * fit.bse, 0, atol=1e-4)
    large = studies(df=10**7)
    assert_allclose(
        meta_normal.fit(FORMULA, large).params, meta_normal.fit(FORMULA, large.drop(columns="df")).params, 1e-5
    )


@pytest.mark.parametrize(("count", "df", "tau2", "seed"), [(8, 3, 0.3, 11), (5, 2, 0.1, 20)])
def test_likelihood_limits_exist_in_few_tiny_studies(count, df, tau2, seed):
    limits = meta_normal.fit(FORMULA, studies(count, df, tau2, seed)).conf_int(method="likelihood")
    assert np.isfinite(limits).all(axis=None)


def test_simulation_draws_the_variances_too_and_intervals_cover():
    data, truth = studies(3000, df=4), [1.0, 0.5, 0.7]
    drawn = meta_normal.simulate(FORMULA, data, truth, seed=0)
    assert stats.kstest(4 * drawn["var"] / data["var"], "chi2", [4]).pvalue > 0.01
    assert stats.kstest((drawn.y - 1 - data.x / 2) / np.sqrt(0.7 + data["var"]), "norm").pvalue > 0.01
    table = meta_normal.study(FORMULA, data[:10], truth, methods="auto", replications=150, processes=1).summary()
    assert (table.coverage >= 0.92).all()
    assert not table.failures.any()
    fit = pickle.loads(pickle.dumps(meta_normal.fit(FORMULA, data[:10])))
    assert list(fit.simulate(seed=0)) == ["y", "var"]


def test_a_moderator_is_tested_inside_the_fit():
    data = studies(df=None)
    fit, smaller = (meta_normal.fit(formula, data, method="profile") for formula in (FORMULA, "y ~ 1 | study"))
    assert fit.test_nested(smaller).lr == pytest.approx(2 * (fit.llf - smaller.llf))


def test_the_heterogeneity_may_have_a_formula(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model, between = load_model(ROOT / "models/meta_normal.py"), Predictor("between", effect=False)
    roles = {model.parameters[0]: sp.exp(between), model.predictors[0]: Predictor("mean", effect=False, main=True)}
    module, data = build(Model("m", model.expression.xreplace(roles), statistic=model.statistic)), studies(60, None)
    fit = module.fit(FORMULA, data, formulas={"between": "~ x"})

    def loglik(point):
        return contrasts(data, np.exp(point[0] + point[1] * data.x.to_numpy()))

    assert_allclose(fit.params[2:], optimize.minimize(lambda point: -loglik(point), [0.0, 0.0]).x, atol=1e-4)


def test_repeats_are_copies():
    data = studies().assign(n=lambda d: 1 + d.index % 3)
    fit, copies = (
        meta_normal.fit("y ~ x", data, freq_weights="n"),
        meta_normal.fit("y ~ x", data.loc[data.index.repeat(data.n)]),
    )
    assert_allclose([*fit.params, *fit.bse, fit.llf], [*copies.params, *copies.bse, copies.llf], rtol=1e-6)


def test_each_table_has_its_conditional_estimate_even_with_empty_cells_and_arms():
    cells = [(3, 20, 7, 21), (9, 30, 8, 28), (0, 15, 4, 15), (2, 12, 0, 14), (0, 10, 0, 10), (0, 0, 3, 9)]
    rows = [(f"${n}$", arm, *table[2 - 2 * arm :][:2]) for n, table in enumerate(cells) for arm in (1, 0)]
    data = pd.DataFrame(rows, columns=["trial", "treated", "events", "trials"])
    fit = binomial.fit("events ~ treated | trial", data)

    def loglik(beta, a, n, b, m):
        return stats.nchypergeom_fisher.logpmf(a, n + m, n, a + b, np.exp(beta))

    pooled = optimize.minimize_scalar(lambda beta: -sum(loglik(beta, *table) for table in cells[:4]))
    assert fit.params["treated"] == pytest.approx(pooled.x, abs=1e-6)
    table = fit.by_stratum()
    for (_, row), counts in zip(table[:4].iterrows(), cells, strict=False):
        own = stats.contingency.odds_ratio([[counts[0], counts[1] - counts[0]], [counts[2], counts[3] - counts[2]]])
        assert np.exp(row["estimate"]) == pytest.approx(own.statistic, rel=1e-4)
        top = loglik(row["estimate"], *counts) if np.isfinite(row["estimate"]) else 0.0
        falls = [2 * (top - loglik(limit, *counts)) for limit in row[["lower", "upper"]] if np.isfinite(limit)]
        assert falls == pytest.approx([stats.chi2.ppf(0.95, 1)] * (1 + np.isfinite(row["estimate"])), rel=1e-3)
    assert table[4:].isna().all(axis=None)
    ax = fit.plot_forest()
    ax.figure.canvas.draw()
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio for treated, with 95% interval")
    assert [text.get_text() for text in ax.texts].count("no information") == 2


def test_the_forest_of_a_meta_analysis():
    data = studies(df=None)
    fit = meta_normal.fit("y ~ 1 | study", data)
    table, weights = fit.by_stratum(), 1 / (fit.params["tau2"] + data["var"])
    assert_allclose(table.weight, weights / weights.sum())
    assert_allclose(table.upper, data.y + stats.norm.ppf(0.975) * np.sqrt(data["var"]))
    labels = [label.get_text() for label in fit.plot_forest().get_yticklabels()]
    assert labels == [*data.study, "Pooled", "New study"]
    assert len(meta_normal.fit(FORMULA, data).plot_forest(ratios=True).patches) == len(data)


def test_the_derivation_prints_as_latex():
    assert r"\paragraph{The statistic var}" in show(load_model(ROOT / "models/meta_normal.py"), latex=True)


def test_the_command(tmp_path):
    (data := studies()).rename(columns={"var": "vi"}).to_csv(tmp_path / "data.csv")
    run = CliRunner().invoke(
        app, ["fit", "meta_normal", str(tmp_path / "data.csv"), FORMULA, "--columns=var=vi", "--json"]
    )
    assert json.loads(run.stdout)["params"] == pytest.approx(meta_normal.fit(FORMULA, data).params.to_dict())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda d: meta_normal.fit(FORMULA, d.assign(study=d.index // 2)),
            DataError,
            "more in strata 0, 1, .* of 'study'",
        ),
        (lambda d: meta_normal.fit(FORMULA, d.assign(var=d["var"] * (d.index != 3))), DataError, "'var'.*row 3 is 0"),
        (lambda d: meta_normal.fit(FORMULA, d[:2]), IdentificationError, "more rows than the 2 coefficients"),
        (lambda d: meta_normal.fit("y ~ x", d, method="integrated"), DataError, r"end the formula with '\|'"),
        (lambda d: meta_normal.fit(FORMULA, d.drop(columns="df"), method="integrated"), OptionError, "no column 'df'"),
        (lambda d: meta_normal.fit(FORMULA, d, sampling_weights="df"), OptionError, "no sampling weights"),
        (lambda d: meta_normal.fit(FORMULA, d).conf_int(method="rstar"), OptionError, "'var' is random too"),
        (lambda d: meta_normal.fit(FORMULA, studies(201)).plot_forest(), OptionError, "room for 200"),
        (lambda d: meta_normal.fit(FORMULA, d).plot_forest("x"), OptionError, "leave name out"),
        (
            lambda d: normal.fit("y ~ x | study", pd.concat([d, d.assign(x=d.y, y=d.x)]), method="reml"),
            OptionError,
            "no stratum",
        ),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(studies())


def test_a_users_statistic_is_a_background_count(tmp_path, monkeypatch):
    """A signal is counted over each detector's background, which is also counted alone for ``t`` times as long."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    y, off, t = Response("y", "count"), Column("off", "count"), Column("t", "positive")
    signal, noise = Parameter("signal", "positive"), Effect("noise", "positive")

    def poisson(count, mean):
        return mean**count * sp.exp(-mean) / sp.factorial(count)

    model = Model("on_off", poisson(y, signal + noise), statistic=Statistic(off, poisson(off, t * noise)))
    data = pd.DataFrame({"id": range(5), "y": [9, 14, 7, 21, 12], "off": [8, 19, 5, 30, 9], "t": 2.0})
    fit = (module := build(model)).fit("y ~ 1 | id", data, method="profile")

    def loglik(point):
        return (
            stats.poisson.logpmf(data.y, point[0] + point[1:]) + stats.poisson.logpmf(data.off, 2 * point[1:])
        ).sum()

    best = optimize.minimize(lambda point: -loglik(np.exp(point)), np.ones(6), tol=1e-10)
    assert_allclose([*fit.params, *fit.effects.noise, fit.llf], [*np.exp(best.x), -best.fun], rtol=1e-5)
    assert check(model, module).passed
    with pytest.raises(DeclarationError, match="must use noise, and not off"):
        Model("m", poisson(y, signal + noise + off), statistic=model.statistic)
