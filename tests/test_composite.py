"""Declared components, clustered data and spatial mixed models, against SciPy and quadrature."""

from itertools import combinations

import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy as sp
from dependent import XY, exponential, field, module_of, visits
from helpers import ROOT, gradient, hessian
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from stratalik.derive import Column, Model, Parameter, Predictor, Response, load_model, module_source, show
from stratalik.derive.composite import (
    AxisParameter,
    Composite,
    Conditional,
    Distance,
    GaussianField,
    Margin,
    Neighbours,
    OverAxes,
    Separation,
    SpatialMixedModel,
)
from stratalik.generated import gaussian_field, spatial_poisson, spatial_probit
from stratalik.runtime import DataError, DeclarationError, InfiniteEstimateError, OptionError, StratalikWarning
from stratalik.runtime.composite import weighted_chisq_sf

Y, ETA = ([kind(f"{stem}{k}") for k in (1, 2)] for kind, stem in ((Response, "y"), (Predictor, "eta")))
D = Distance("d")
SILL, RANGE, NUGGET = (Parameter(name, support="positive") for name in ("sill", "range", "nugget"))
QUICK = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def normal(residual, variance):
    return sp.exp(-(residual**2) / (2 * variance)) / sp.sqrt(2 * sp.pi * variance)


@pytest.fixture(scope="module")
def own_normal():
    """The exponential field, known only through margins that a user wrote out."""
    variance, (first, second) = SILL + NUGGET, (y - eta for y, eta in zip(Y, ETA, strict=True))
    rho = SILL * sp.exp(-D / RANGE) / variance
    pair = normal(first, variance) * normal(second - rho * first, variance * (1 - rho**2))
    margins = Margin(Y, ETA, pair), Margin(Y[:1], ETA[:1], normal(first, variance))
    return module_of(Composite("own_normal", *margins, parameters=[SILL, RANGE, NUGGET]))


@pytest.mark.parametrize(
    "keywords",
    [
        {"likelihood": "pairwise", "cutoff": 3000},
        {"likelihood": "pairwise", "weights": "cluster_size"},
        {"likelihood": {"pairwise": 1, "independence": -0.3}},
        {"likelihood": {"vecchia": 1, "besag": 0.5}, "neighbours": 1},
        {"likelihood": "block", "blocks": 2},
    ],
    ids=str,
)
def test_a_users_own_margins_fit_as_the_field_does(own_normal, keywords):
    data = visits(300, size=6, kept=0.6).assign(t=lambda data: 1000 * data["t"])
    data["z"] = gaussian_field.prepare("z ~ u", data, time="t", cluster="id").simulate([30, 5, 80, 3000, 20], seed=0)
    ours, theirs = (m.fit("z ~ u", data, time="t", cluster="id", **keywords) for m in (own_normal, gaussian_field))
    assert (ours.llf, ours.nobs, ours.cov_type) == (pytest.approx(theirs.llf), theirs.nobs, "sandwich")
    np.testing.assert_allclose(ours.params, theirs.params, rtol=1e-4)
    np.testing.assert_allclose(ours.bse, theirs.bse, rtol=1e-3)


def test_a_margin_of_three_rows_and_a_conditional_on_centred_neighbours():
    """The first is an autoregression with known scales, and the second the equicorrelated normal's."""
    ys, etas, ds, scales = (
        [kind(f"{stem}{k}", support) for k in range(3)]
        for kind, stem, support in [
            (Response, "y", "real"),
            (Predictor, "eta", "real"),
            (Distance, "d", "positive"),
            (Column, "scale", "positive"),
        ]
    )
    rho, e = Parameter("rho", support="unit"), [(y - eta) / s for y, eta, s in zip(ys, etas, scales, strict=True)]
    steps = [normal(e[k + 1] - rho**d * e[k], 1 - rho ** (2 * d)) for k, d in ((0, ds[0]), (1, ds[2]))]
    chain = normal(e[0], 1) * sp.Mul(*steps) / sp.Mul(*scales)
    pull = rho / (1 + (Neighbours(1) - 1) * rho)
    given_others = normal(
        Y[0] - ETA[0] - pull * (Neighbours(Y[0]) - Neighbours(ETA[0])), 1 - Neighbours(1) * rho * pull
    )
    triple = Margin(ys, etas, chain, distances=ds, columns={"scale": scales})
    model = module_of(Composite("triples", triple, Conditional(Y[0], ETA[0], given_others)))
    data = visits(40, size=3, kept=1).assign(t=lambda data: data["t"] ** 2, scale=lambda data: 1 + data["t"] / 10)

    full, theta = model.prepare("z ~ u", data[::-1], time="t", cluster="id", likelihood="full"), [0.3, 0.5, 0.6]
    times, residuals = np.array([0, 1, 4]), (data["z"] - 0.3 - 0.5 * data["u"]).to_numpy().reshape(-1, 3)
    covariance = 0.6 ** np.abs(times - times[:, None]) * np.outer(1 + times / 10, 1 + times / 10)
    assert full.loglik(theta) == pytest.approx(stats.multivariate_normal.logpdf(residuals, cov=covariance).sum())

    keywords = {"data": visits(60, kept=0.6).assign(scale=1.0), "cluster": "id", "likelihood": "besag"}
    ours, theirs = (
        model.fit("z ~ u", **keywords),
        module_of("equicorrelated").fit("z ~ u", fixed={"variance": 1}, **keywords),
    )
    np.testing.assert_allclose([ours.params, ours.bse], np.delete([theirs.params, theirs.bse], 2, 1), rtol=1e-4)


def test_the_adjusted_test_holds_its_size_where_the_plain_one_does_not():
    model, truth, rejected = module_of("equicorrelated"), {"u": 0.5, "rho": 0.5}, []
    for seed in range(150):
        test = model.fit("z ~ u", visits(seed=seed), cluster="id", likelihood="pairwise").ratio_test(truth)
        rejected.append([test.pvalue < 0.1, test.w > stats.chi2.isf(0.1, 2)])
    adjusted, plain = np.mean(rejected, axis=0)
    assert 0.04 < adjusted < 0.17 < 0.4 < plain


def probit_pairs(data, theta):
    """Each subject's log-likelihood, with pairs weighted by one over the number of other visits."""
    sign, found = 2 * data["sign"].to_numpy() - 1, []
    index = sign * (theta[0] + theta[1] * data["u"].to_numpy())
    for rows in data.reset_index().groupby("id").indices.values():
        if len(rows) == 1:
            found.append(special.log_ndtr(index[rows[0]]))
            continue
        i, j = np.array(list(combinations(rows, 2))).T
        found.append(np.log(owen(index[i], index[j], sign[i] * sign[j] * theta[2])).sum() / (len(rows) - 1))
    return np.array(found)


def owen(a, b, r):
    """The bivariate normal distribution function, by Owen's T."""
    halves = [special.ndtr(h) / 2 - special.owens_t(h, (k / h - r) / np.sqrt(1 - r**2)) for h, k in ((a, b), (b, a))]
    return sum(halves) - (a * b < 0) / 2


def test_the_pairwise_probit_with_missed_visits():
    data = visits(60, kept=0.55)
    fit = module_of("multivariate_probit").fit("sign ~ u", data, cluster="id", weights="cluster_size")
    theta = fit.params.to_numpy()
    scores = gradient(lambda at: probit_pairs(data, at), theta)
    bread = np.linalg.inv(hessian(lambda at: probit_pairs(data, at).sum(), theta))
    assert (fit.method, fit.nobs, fit.llf) == ("pairwise", len(data), pytest.approx(probit_pairs(data, theta).sum()))
    np.testing.assert_allclose(scores.sum(1), 0, atol=1e-4)
    np.testing.assert_allclose(fit.cov_params(), bread @ scores @ scores.T @ bread, rtol=1e-3)
    assert fit.clic == pytest.approx(-2 * fit.llf - 2 * np.trace(bread @ scores @ scores.T), rel=1e-5)
    assert fit.test("u", fit.conf_int(method="likelihood").loc["u", "upper"]).r_pvalue == pytest.approx(0.05, abs=1e-5)


@QUICK
@given(st.floats(-7, 7), st.floats(-7, 7), st.floats(-0.98, 0.995))
def test_the_bivariate_normal_keeps_its_relative_accuracy(a, b, r):
    data = pd.DataFrame({"sign": [1, 1], "known": [a, b]})
    spread, low, high = (1 - r**2) ** 0.5, min(a, b), max(a, b)

    def log_height(u):
        return stats.norm.logpdf(u) + special.log_ndtr((high - r * u) / spread)

    grid = low - np.r_[0, np.geomspace(1e-7, 30, 6000)]
    peak = log_height(grid).max()
    expected = peak + np.log(-integrate.simpson(np.exp(log_height(grid) - peak), x=grid))
    if expected > -300:  # second derivatives overflow for far less likely pairs
        likelihood = module_of("multivariate_probit").prepare("sign ~ 0", data, offset="known")
        assert likelihood.loglik([r]) == pytest.approx(expected, abs=2e-6)


@QUICK
@given(st.floats(-6, 0), st.floats(-3, 2.5))
def test_the_weighted_chisq_tail_of_two_doubled_weights(log_ratio, log_x):
    """Two chi-squared variables with one weight make an exponential, and two exponentials have a closed form."""
    with mpmath.workdps(40):
        small, x = mpmath.mpf(0.999 * 10**log_ratio), mpmath.mpf(10**log_x)
        expected = (mpmath.exp(-x / 2) - small * mpmath.exp(-x / 2 / small)) / (1 - small)
    assert weighted_chisq_sf(float(x), [1, 1, float(small), float(small)]) == pytest.approx(float(expected), 1e-9, 0)


@pytest.mark.parametrize("count", [1, 7, 300])
def test_the_weighted_chisq_tail_of_equal_weights(count):
    for x in stats.chi2.isf([1 - 1e-9, 0.9, 0.05, 1e-100], count):
        assert weighted_chisq_sf(3 * x, [3] * count) == pytest.approx(stats.chi2.sf(x, count), 1e-9, 0)


def test_besags_autologistic_is_a_logistic_regression_on_the_neighbours():
    rng = np.random.default_rng(0)
    spins = np.sign(rng.normal(size=(31, 31)))
    spins = np.sign(spins[1:, 1:] + spins[:-1, 1:] + spins[1:, :-1])
    padded = np.pad(spins, 1)
    around = (padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2]).ravel()
    data = pd.DataFrame(np.indices((30, 30)).reshape(2, -1).T / 10, columns=XY).assign(on=spins.ravel() > 0)
    fit = module_of("autologistic").fit("on ~ 1", data, coords=XY, cutoff=0.1)
    residuals = data["on"] - special.expit(fit.params["Intercept"] + fit.params["coupling"] * around)
    assert (fit.method, fit.cov_type) == ("besag", "subsampling")
    np.testing.assert_allclose([residuals.sum(), residuals @ around], 0, atol=1e-5)


def test_what_a_declared_model_cannot_do():
    model, data = module_of("multivariate_probit"), visits()
    for keywords, error, message in [
        ({"likelihood": "full"}, OptionError, "needs the margin of 3 rows.*declares 'margin of 2', 'margin of 1'"),
        ({"vcov": "exact"}, OptionError, "needs a Gaussian field"),
        ({"vcov": "simulation"}, OptionError, "needs a joint law"),
        ({"cutoff": 1}, OptionError, "needs the sites"),
        ({"cluster": None}, OptionError, "independent groups"),
        ({"cluster": "u"}, DataError, "has one row"),
    ]:
        with pytest.raises(error, match=message):
            model.fit("sign ~ u", data, **{"cluster": "id"} | keywords)
    with pytest.raises(DataError, match="must be 0 or 1"):
        model.fit("z ~ u", data, cluster="id")
    with pytest.raises(InfiniteEstimateError, match=r"'rare' towards infinity.*predict 'sign' perfectly"):
        model.fit("sign ~ u + rare", data.assign(rare=data["sign"] * (data["id"] < 5)), cluster="id")
    with pytest.warns(StratalikWarning, match="only 12 clusters of id"):
        model.fit("sign ~ u", visits(12, kept=1), cluster="id")


@pytest.mark.parametrize("sill", [0.01, 1.0, 20.0])
def test_a_probit_pair_has_its_closed_form(sill):
    data, theta = field(14), np.array([0.3, 0.9, sill, 0.4])
    (i, j), sign = np.triu_indices(14, 1), 2 * data["present"].to_numpy() - 1

    def loglik(theta):
        index = sign * (theta[0] + theta[1] * data["u"].to_numpy()) / np.sqrt(1 + theta[2])
        correlation = np.outer(sign, sign) * exponential(data[XY], *theta[2:]) / (1 + theta[2])
        return np.log(owen(index[i], index[j], correlation[i, j])).sum() - 2 * special.log_ndtr(index).sum()

    likelihood = spatial_probit.prepare("present ~ u", data, coords=XY, likelihood={"pairwise": 1, "independence": -2})
    assert likelihood.loglik(theta) == pytest.approx(loglik(theta), rel=1e-7)
    np.testing.assert_allclose(likelihood.score(theta), gradient(loglik, theta, 1e-6), rtol=1e-4, atol=1e-5)


def test_large_counts_at_one_site():
    data = pd.DataFrame({"x": 0.5, "count": [5000, 5100]})
    z = np.linspace(8, 9, 20_001)
    heights = stats.norm.logpdf(z, 1, 2) + stats.poisson.logpmf(data[["count"]], np.exp(z)).sum(0)
    expected = special.logsumexp(heights) + np.log(z[1] - z[0])
    for name in ("pairwise", "full"):
        likelihood = spatial_poisson.prepare("count ~ 1", data, coords="x", likelihood=name)
        assert likelihood.loglik([1, 4, 0.3]) == pytest.approx(expected, abs=1e-4)


def test_importance_sampling_gives_the_multivariate_probit():
    data, theta = field(7), np.array([0.3, 0.5, 1.5, 0.5])
    sign = 2 * data["present"].to_numpy() - 1
    covariance = np.outer(sign, sign) * exponential(data[XY], 1.5, 0.5, 1.0)
    expected = stats.multivariate_normal(cov=covariance, seed=0).logcdf(sign * (0.3 + 0.5 * data["u"].to_numpy()))
    likelihood = spatial_probit.prepare("present ~ u", data, coords=XY, likelihood="full", draws=40_000)
    assert likelihood.loglik(theta) == pytest.approx(expected, abs=0.01)
    np.testing.assert_allclose(likelihood.score(theta), gradient(likelihood.loglik, theta), atol=0.02)


def test_a_users_own_conditional_law_with_a_parameter_and_a_column():
    """Normal responses make the mixed model a Gaussian field, with the noise as its nugget."""
    y, eta, scale = Response("y"), Predictor("eta"), Column("scale", support="positive")
    noisy = Model("noisy", density=normal(y - eta, NUGGET * scale))
    model = module_of(SpatialMixedModel("own_mixed", noisy, SILL * sp.exp(-D / RANGE), parameters=[SILL, RANGE]))
    data = field(80, range_=0.3).assign(one=1.0)
    for keywords, draws in (({"likelihood": "pairwise", "cutoff": 0.15}, 200), ({"likelihood": "full"}, 800)):
        ours = model.fit("z ~ u", data, coords=XY, columns={"scale": "one"}, draws=draws, **keywords)
        theirs = gaussian_field.fit("z ~ u", data, coords=XY, **keywords)
        assert ours.llf == pytest.approx(theirs.llf, abs=1e-6)
        np.testing.assert_allclose(ours.params, theirs.params, rtol=1e-4)
        np.testing.assert_allclose(ours.bse, theirs.bse, rtol=0.25)


def test_the_pairwise_poisson_fit_is_near_the_full_one_and_seeded():
    data = field(60, seed=2)
    pairwise, again = (spatial_poisson.fit("count ~ u", data, coords=XY, threads=threads) for threads in (1, 3))
    full = spatial_poisson.fit("count ~ u", data, coords=XY, likelihood="full", draws=2000)
    assert (pairwise.method, pairwise.cov_type, full.cov_type) == ("pairwise", "simulation", "model")
    assert pairwise.bse.tolist() == pytest.approx(again.bse.tolist(), rel=1e-10)
    assert (np.abs(pairwise.params - full.params) < 1.5 * pairwise.bse).all()
    assert pairwise.efficiency().between(0.3, 1.3).all()
    assert "Importance sampling with 2,000 draws" in full.summary().as_text()


def test_what_a_mixed_model_refuses():
    data = field(201)
    with pytest.raises(OptionError, match="201 rows is too large an integral"):
        spatial_probit.fit("present ~ u", data, coords=XY, likelihood="full")
    with pytest.raises(OptionError, match="integrates over at most two"):
        spatial_probit.fit("present ~ u", data, coords=XY, likelihood="besag")
    with pytest.raises(InfiniteEstimateError, match="'rare' towards -infinity"):
        spatial_poisson.fit("count ~ rare", data.assign(rare=(data["count"] == 0) & (data["x"] < 0.2)), coords=XY)


H, RATE = Separation("h"), AxisParameter("rate", support="positive")
UNIT = normal(Y[0] - ETA[0], 1) * normal(Y[1] - ETA[1], 1)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: GaussianField("f", "sill"), "must be a SymPy expression"),
        (lambda: GaussianField("f", SILL * sp.Symbol("d")), "undeclared symbols: d"),
        (lambda: GaussianField("f", SILL * Y[0]), "cannot depend on 'y1'"),
        (lambda: GaussianField("f", sp.exp(-RATE * H)), "only inside OverAxes"),
        (lambda: GaussianField("f", sp.exp(-OverAxes(RATE + H))), "not zero where the separation is"),
        (lambda: GaussianField("f", SILL, nugget=D), "nugget of 'f' may depend only"),
        (lambda: GaussianField("f", SILL / D), "no finite limit"),
        (lambda: GaussianField("f", D * sp.besselk(1, D / RANGE)), "uses besselk"),
        (lambda: GaussianField("f", SILL * RANGE, parameters=[SILL]), "must list each"),
        (lambda: SpatialMixedModel("f", UNIT, SILL), "must be a Model"),
        (lambda: SpatialMixedModel("f", load_model(ROOT / "models/tobit.py"), SILL), "cannot be censored"),
        (lambda: Composite("f", Margin(Y, ETA, 2 * UNIT)), "total probability 2"),
        (lambda: Composite("f", Margin(Y, ETA, ETA[0] * UNIT)), "not a positive number"),
        (lambda: Composite("f", Margin(Y, ETA[:1], UNIT)), "needs 2 different Predictor"),
        (lambda: Composite("f", Margin(Y[:1], ETA[:1], UNIT)), "'eta2', 'y2', which its arguments do not list"),
        (lambda: Composite("f", Margin(Y, ETA, UNIT), Margin(Y, ETA, UNIT)), "one Margin of each size"),
        (lambda: Composite("f", Conditional(Y[0], ETA[0], Neighbours(Y[0] ** 2))), "is not one of Neighbours"),
    ],
)
def test_bad_declarations(declare, message):
    with pytest.raises(DeclarationError, match=message):
        module_source(declare())


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("models/gaussian_field.py", "C[range] = d*sill*exp(-d/range)/range**2"),
        ("models/power_exponential_field.py", "term1[power] = rate*h**power*log(h)"),
        ("models/spatial_poisson.py", "l[eta] = y - exp(eta)"),
        ("examples/autologistic.py", "l[coupling] ="),
        ("examples/multivariate_probit.py", "Margin of y1, y2"),
    ],
)
def test_the_derivations_are_shown(path, line):
    model = load_model(ROOT / path)
    assert line in show(model)
    assert r"\begin{align*}" in show(model, latex=True)
