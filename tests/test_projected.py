"""The projected score, its weights, and the rule that chooses the default."""

import itertools
import json
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, gradient, log_density, panel
from numpy.testing import assert_allclose
from scipy import special, stats

from stratalik.generated import cloglog, negbin, probit
from stratalik.runtime import DataError, IdentificationError, OptionError
from stratalik.runtime.estimation.fitted_weight import UnderFittedWeight

sys.path.insert(0, str(ROOT / "benchmarks"))
from panels import short_panel

FORMULA = "y ~ x1 + x2 | id"
GRID = np.linspace(-9, 9, 241)


@pytest.mark.parametrize(
    ("case", "weight"), [(0, "constant"), (1, stats.norm(-1, 1.5)), (1, lambda a: -((a + 1) ** 2) / 4.5)]
)
def test_reference_values(case, weight, shared):
    expected = json.loads((ROOT / "tests/reference/projected.json").read_text())["cases"][case]
    data = pd.read_csv(shared / expected["data"])
    fit = probit.fit(expected["formula"], data, method="projected", weight_function=weight)
    assert fit.params.to_dict() == pytest.approx(expected["estimates"], abs=1e-7)
    assert fit.bse.to_dict() == pytest.approx(expected["se_sandwich"], rel=1e-5)


def projected_by_enumeration(rows, psi, order):
    """A stratum's weighted mean of the score less its least-squares projection, over all response paths.

    The last of three parameters multiplies the lag. Derivatives are differences of the paths' probabilities.
    """
    paths = np.array(list(itertools.product((0, 1), repeat=len(rows))))
    lags = np.c_[np.full(len(paths), rows.start.iloc[0]), paths[:, :-1]]
    X = (rows[["x1", "x2"]] - rows[["x1", "x2"]].mean()).to_numpy()

    def chance(point, shift=0.0):
        eta = GRID[:, None, None] + shift + X @ point[:2] + lags * point[2:].sum()
        return np.exp(special.log_ndtr((2 * paths - 1) * eta).sum(axis=2))

    p, h = chance(psi), 1e-3
    bases = [(chance(psi, h) - chance(psi, -h)) / (2 * h), (chance(psi, h) - 2 * p + chance(psi, -h)) / h**2][:order]
    root, observed = np.sqrt(p), (paths == rows.y.to_numpy()).all(axis=1).argmax()
    scores, bases = np.moveaxis(gradient(chance, psi) / root, 0, -1), np.stack(bases, axis=-1) / root[..., None]
    residuals = scores - bases @ np.linalg.pinv(bases, 1e-7) @ scores
    weights = stats.norm.pdf(GRID, -0.3, 1.1) * p[:, observed]
    return weights @ (residuals[:, observed] / root[:, observed, None]) / weights.sum()


@pytest.mark.parametrize("lagged", [False, True])
@pytest.mark.parametrize(("method", "order"), [("integrated", 1), ("projected", 2)])
def test_the_estimate_solves_the_equation_built_by_enumeration(method, order, lagged):
    data = panel("probit", strata=60, rows=range(3, 7), seed=2)
    data = data.assign(t=data.groupby("id").cumcount(), start=data.groupby("id").y.shift())
    formula = "y ~ x1 + x2" + " + lag(y)" * lagged + " | id"
    options = {"method": method, "weight_function": stats.norm(-0.3, 1.1), "vcov": "sandwich", "time": "t"}
    fit = probit.fit(formula, data if lagged else data.dropna(), **options)
    strata, estimate = [rows for _, rows in data.dropna().groupby("id")], fit.params.to_numpy()
    scores = lambda psi: np.array([projected_by_enumeration(rows, psi, order) for rows in strata])  # noqa: E731
    bread = np.linalg.inv(gradient(lambda psi: scores(psi).sum(axis=0), estimate, 1e-2).T)
    influence = scores(estimate) @ bread.T
    assert_allclose(influence.sum(axis=0), 0, atol=1e-5)
    assert_allclose(fit.bse, np.sqrt((influence**2).sum(axis=0)), rtol=2e-4)


def test_a_parameter_is_projected_too():
    """For a negative binomial the projected score has mean zero under the model, whatever the weight."""
    data = panel("negbin", strata=6000, rows=3)
    fit = negbin.fit(FORMULA, data, method="projected", weight_function=stats.norm(1.0, 2.0))
    assert (abs(fit.params - [0.7, -0.4, 2.0]) < 3 * fit.bse).all()


def test_the_integrated_likelihood_under_a_weight():
    data, weight = panel("cloglog", strata=30), stats.logistic(0.2, 0.5)
    fit = cloglog.fit(FORMULA, data, method="integrated", weight_function=weight)
    centred, grid = data[["x1", "x2"]] - data.groupby("id")[["x1", "x2"]].transform("mean"), np.arange(-20, 20, 0.05)
    rows = log_density("cloglog", data.y.to_numpy(), grid[:, None] + (centred @ fit.params).to_numpy())
    expected = special.logsumexp(rows.reshape(-1, 30, 5).sum(axis=2).T + weight.logpdf(grid), axis=1) + np.log(0.05)
    assert fit.llf == pytest.approx(expected.sum(), abs=1e-6)
    assert fit.nobs == len(data)


@pytest.mark.parametrize("weight", [stats.uniform(-2, 4), stats.expon(), stats.poisson(2), 3.0, lambda: 0, "normal"])
def test_unusable_weights(weight):
    with pytest.raises(OptionError, match="weight_function must be"):
        probit.fit(FORMULA, panel("probit"), weight_function=weight)


def test_a_weight_without_an_integral_sets_constant_strata_aside():
    data = panel("probit")
    flat, constant = (probit.fit(FORMULA, data, weight_function=weight) for weight in (lambda effect: 0.0, "constant"))
    assert_allclose(flat.params, constant.params, rtol=1e-7)
    assert flat.nobs == constant.nobs < len(data)


@pytest.mark.parametrize("lagged", [False, True])
def test_the_information_allows_for_the_weight_moving(lagged):
    frame, formula, _ = short_panel("probit", "switchers", 400, 3, lagged)
    found = probit.fit(formula, frame, time="t")._estimate
    equation = UnderFittedWeight(found.problem, "projected", weight=found.solution.weight)
    slopes = gradient(lambda psi: equation.settled(psi, 1e-8).score, found.psi, 1e-2).T
    assert_allclose(found.solution.information, -slopes, atol=1e-3 * abs(slopes).max())


@pytest.mark.parametrize(
    ("link", "design", "rows", "lagged"),
    [
        ("probit", "skewed", 2, False),
        ("probit", "switchers", 4, False),
        ("probit", "outliers", 4, False),
        ("cloglog", "bimodal", 4, False),
        ("probit", "stayers", 4, True),
        ("logit", "wide", 4, True),
    ],
)
def test_the_default_is_nearly_unbiased_where_maximum_likelihood_is_not(link, design, rows, lagged, fitter):
    frame, formula, truth = short_panel(link, design, 60_000, rows, lagged)
    default, uncorrected = (fitter(link).fit(formula, frame, time="t", method=method) for method in ("auto", "profile"))
    assert (abs(default.params - truth) < 3 * default.bse).all()
    assert (abs(uncorrected.params - truth) > 5 * default.bse).all()


@pytest.mark.parametrize("strata", [1_500, 40_000])
@pytest.mark.parametrize("highest", [0.99, 1.0], ids=["constant strata removed", "all-zero strata removed"])
def test_a_sample_selected_on_the_outcome_gets_the_constant_weight(highest, strata):
    frame, formula, _ = short_panel("probit", "normal", strata, 4)
    kept = frame[frame.groupby("id").y.transform("mean").between(0.01, highest)]
    fit, stated = probit.fit(formula, kept), probit.fit(formula, frame, selected=True)
    assert_allclose(fit.params, stated.params, rtol=1e-6)
    assert "selected on the outcome" in str(fit.summary())
    assert "fitted weight" in str(probit.fit(formula, kept, selected=False).summary())
    assert "fitted weight" in str(probit.fit(formula, frame).summary())
    with pytest.raises(DataError, match="does not determine partial effects"):
        fit.partial_effects()


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *((name, "conditional") for name in ("logit", "binomial", "poisson", "gamma", "normal", "loglogistic")),
        *((name, "projected") for name in ("probit", "cloglog", "beta")),
        ("negbin", "integrated"),
    ],
)
def test_the_rule(name, method, fitter):
    few, many = (fitter(name).fit(FORMULA, panel(name, strata, rows=8)) for strata in (20, 60))
    assert (many.method, many.cov_type, few.cov_type) == (method, "sandwich", "model")
    text = " ".join(str(many.summary(compare=True)).split())
    assert ", because " in text
    assert "strictly exogenous" in text
    assert f"{fitter(name).fit(FORMULA, panel(name, 60, rows=8), method='profile').params['x1']:.4f} x2" in text


def test_the_curve_of_a_projected_fit_peaks_at_the_estimate():
    fit = probit.fit(FORMULA, panel("probit", strata=200, rows=3))
    assert_allclose(fit.cov_params() @ gradient(fit.loglik, fit.params.to_numpy()), 0, atol=1e-5)
    assert_allclose(fit.conf_int(method="likelihood"), fit.conf_int(), atol=0.25 * fit.bse.min())


def test_a_second_factor_is_dummies_if_it_has_enough_rows_a_level():
    data = panel("probit", strata=120).assign(year=lambda frame: 2000 + frame.index % 5)
    two_way, dummies = probit.fit("y ~ x1 | id + year", data), probit.fit("y ~ x1 + C(year) | id", data)
    pd.testing.assert_series_equal(two_way.params, dummies.params)
    assert list(two_way.partial_effects().index) == ["x1"]
    with pytest.raises(IdentificationError, match=r"'id' has 120 levels with 5\.0 rows each"):
        probit.fit("y ~ x1 | year + id", data)


def test_sparse_counts_get_a_fitted_weight_and_a_removal_of_zeros_is_noticed():
    rng, ids = np.random.default_rng(0), np.arange(200_000) // 4
    x = rng.normal(size=ids.size)
    y = rng.poisson(np.exp(rng.normal(-2.5, 1.0, 50_000)[ids] + 0.5 * x) * rng.exponential(size=ids.size))
    fit = negbin.fit_arrays(y, x, ids)
    assert fit.method == "projected"
    assert (abs(fit.params - [0.5, 1.0]) < 3 * fit.bse).all()
    kept = np.bincount(ids, y)[ids] > 0
    with pytest.raises(DataError, match="does not determine partial effects"):
        negbin.fit_arrays(y[kept], x[kept], ids[kept]).partial_effects()


def test_levels_that_no_informative_row_determines_are_left_out():
    data = panel("probit", strata=150, rows=6).assign(year=lambda frame: frame.index % 6)
    data.loc[data.year == 0, "y"] = 0
    fit, expected = probit.fit("y ~ x1 | id + year", data), probit.fit("y ~ x1 | id + year", data[data.year > 0])
    pd.testing.assert_series_equal(fit.params, expected.params)
    assert "150 rows where year is 0, since there y is always 0" in str(fit.dropped[0])

    data["group"] = np.where(data.index == 0, "a", np.where(data.x2 == 1, "c", "b"))
    data.loc[data.id == 0, "y"] = 0
    fit = probit.fit("y ~ x1 + group | id", data)
    assert_allclose(fit.params, probit.fit("y ~ x1 + x2 | id", data[data.id > 0]).params, rtol=1e-8)
    assert list(fit.params.index) == ["x1", "group[T.c]"]
    assert list(fit.dropped[0].rows) == list(range(6))
