"""Generalised estimating equations against geepack, and their design-based variance against dense algebra."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from numpy.testing import assert_allclose

from stratalik.generated import logit, normal, poisson, tobit
from stratalik.runtime import DataError, OptionError, SurveyDesign
from stratalik.runtime.survey import gee

DATA = pd.read_csv(ROOT / "tests/reference/longitudinal.csv").assign(h=lambda d: d.id % 2, psu=lambda d: d.id // 2 % 7)
GEEPACK = json.loads((ROOT / "tests/reference/longitudinal.json").read_text())
DESIGN = SurveyDesign("w", strata="h", units="psu")


@pytest.mark.parametrize("correlation", ["independence", "exchangeable", "ar1"])
@pytest.mark.parametrize("module", [normal, logit, poisson], ids=lambda module: module.MODEL.name)
def test_against_geepack(module, correlation):
    name, shuffled = module.MODEL.name, DATA.sample(frac=1, random_state=0)
    expected, subjects = GEEPACK[f"{name} {correlation}"], DATA.id.nunique()
    keywords = {"subject": "id", "correlation": correlation, "time": "t" if correlation == "ar1" else None}
    found, weighted = (gee(module, f"{name} ~ x", shuffled, design=design, **keywords) for design in (None, DESIGN))
    assert_allclose(found.params[:2], expected["params"], rtol=1e-7)
    assert_allclose(found.bse[:2] * np.sqrt(1 - 1 / subjects), expected["bse"], rtol=1e-6)  # geepack has no n / (n - 1)
    assert_allclose(found.correlation, expected["correlation"], rtol=1e-6)
    assert_allclose(weighted.params[:2], expected["weighted"], rtol=1e-7)


def test_the_design_based_variance():
    keywords = {"subject": "id", "correlation": "ar1", "time": "t"}
    found = gee(poisson, "poisson ~ x", DATA, design=DESIGN, **keywords)
    bread, totals = np.zeros((2, 2)), np.zeros((2, 7, 2))
    for _, rows in DATA.groupby("id"):
        X, t, (w, h, psu) = np.c_[np.ones(len(rows)), rows.x], rows.t.to_numpy(), rows[["w", "h", "psu"]].iloc[0]
        mean = np.exp(X @ found.params)
        V = np.sqrt(np.outer(mean, mean)) * found.correlation ** abs(t - t[:, None])
        left = w * np.linalg.solve(V, X * mean[:, None]).T
        bread += left @ (X * mean[:, None])
        totals[h, psu] += left @ (rows.poisson - mean)
    half = np.linalg.inv(bread)
    assert_allclose(found.cov_params(), half @ sum(7 * np.cov(stratum.T) for stratum in totals) @ half, rtol=1e-6)
    assert found.df == 12
    assert_allclose(found.wald_test("x").wald, found.tvalues.x**2)
    assert_allclose(gee(poisson, "poisson ~ x", DATA, design=DESIGN.bootstrap(100), **keywords).bse, found.bse, 0.25)


def test_a_subject_responds_as_one():
    subjects = DATA.drop_duplicates("id").assign(responded=lambda d: d.id % 5 > 0, N=8)
    design = SurveyDesign("w", strata="h", units="psu", population="N").adjust_nonresponse("responded")
    found = gee(normal, "normal ~ 1", pd.concat([subjects] * 3), subject="id", design=design)
    assert_allclose(found.conf_int().loc["Intercept"], design.mean("normal", subjects).conf_int().loc["normal"])


def test_independence_is_the_ordinary_fit_and_allows_a_weight_for_each_row():
    data = DATA.assign(w=DATA.w * DATA.t, x=DATA.x.where(DATA.index > 3))
    found = gee(logit, "logit ~ x", data, subject="id", design=DESIGN)
    assert_allclose(found.conf_int(), logit.fit("logit ~ x", data, design=DESIGN).conf_int(), rtol=1e-6)
    with pytest.raises(DataError, match="A weight belongs to a whole subject"):
        gee(logit, "logit ~ x", data, subject="id", design=DESIGN, correlation="exchangeable")


@pytest.mark.parametrize(
    ("formula", "keywords", "error", "message"),
    [
        ("logit ~ x | id", {}, OptionError, "marginal mean"),
        ("logit ~ x", {"correlation": "ar1"}, OptionError, "time= goes with"),
        ("logit ~ x", {"correlation": "ar1", "time": "w"}, DataError, "more than one row with w"),
        ("logit ~ x", {"design": SurveyDesign("w", units="t")}, DataError, "Each subject must lie inside one"),
        ("normal ~ x", {}, DataError, "must be 0 or 1"),
    ],
)
def test_bad_input(formula, keywords, error, message):
    with pytest.raises(error, match=message):
        gee(logit, formula, DATA, subject="id", **keywords)


def test_a_censored_model_is_refused():
    with pytest.raises(OptionError, match="no model with censoring"):
        gee(tobit, "normal ~ x", DATA, subject="id")
