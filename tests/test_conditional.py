"""Conditional and marginal likelihoods, against enumeration and closed forms."""

import itertools

import numpy as np
import pytest
from helpers import hessian, log_density, panel
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from stratalik.generated import binomial, gamma, logit, poisson, probit
from stratalik.runtime import OptionError

FORMULA = "y ~ x1 + x2 | id"


def by_enumeration(data, psi, log_mass, top):
    """Sum over every response vector with the stratum's total."""
    total = 0.0
    for _, rows in data.groupby("id"):
        eta = rows[["x1", "x2"]].to_numpy() @ psi[:2]
        paths = np.array(
            [path for path in itertools.product(range(top + 1), repeat=len(rows)) if sum(path) == rows.y.sum()]
        )
        total += log_mass(rows.y.to_numpy(), eta, *psi[2:]).sum() - special.logsumexp(
            log_mass(paths, eta, *psi[2:]).sum(axis=1)
        )
    return total


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.sampled_from([("logit", 1, 9), ("binomial", 4, 5)]), st.integers(0, 1000), st.floats(-3, 3))
def test_likelihood_equals_enumeration(fitter, case, seed, beta):
    name, top, longest = case
    data = panel(name, strata=40, rows=range(1, longest), seed=seed)
    fit = fitter(name).fit(FORMULA, data, method="conditional")
    expected = by_enumeration(data, np.array([beta, 0.3]), lambda y, eta: log_density(name, y, eta), top)
    assert fit.loglik([beta, 0.3]) == pytest.approx(expected, abs=1e-9)


def test_a_user_s_canonical_model_with_a_parameter(fitter):
    data = panel("binomial", strata=30, rows=3).assign(y=lambda frame: frame.y.clip(upper=2))
    fit = fitter("three_levels").fit(FORMULA, data, vcov="model")
    brute = lambda psi: by_enumeration(data, psi, lambda y, eta, middle: y * eta + middle * (y == 1), 2)  # noqa: E731
    assert fit.method == "conditional"
    assert fit.llf == pytest.approx(brute(fit.params.to_numpy()), abs=1e-9)
    assert_allclose(fit.cov_params(), np.linalg.inv(-hessian(brute, fit.params.to_numpy())), rtol=1e-4)
    assert all(brute(fit.params.to_numpy() + step) < fit.llf for step in np.r_[np.eye(3), -np.eye(3)] * 1e-4)


def test_matched_sets_are_multinomial():
    data = panel("logit", strata=50, rows=60)
    noisy = data.x1 + np.random.default_rng(0).gumbel(size=len(data))
    data["y"] = noisy == noisy.groupby(data.id).transform("max")
    fit = logit.fit(FORMULA, data, method="conditional")
    X = data[["x1", "x2"]].to_numpy().reshape(50, 60, 2)
    shares = special.softmax(X @ fit.params.to_numpy(), axis=1)
    centred = X - (shares[..., None] * X).sum(axis=1, keepdims=True)
    assert fit.llf == pytest.approx(np.log(shares.ravel()[data.y]).sum(), abs=1e-8)
    assert_allclose(centred.reshape(-1, 2)[data.y].sum(axis=0), 0, atol=1e-7)
    assert_allclose(np.linalg.inv(fit.cov_params()), np.einsum("it,itj,itk->jk", shares, centred, centred), rtol=1e-5)


def test_strata_of_thousands_of_rows_match_the_noncentral_hypergeometric():
    data = panel("logit", strata=2, rows=4000, beta=(0.0, 0.8))
    fit = logit.fit("y ~ x2 | id", data, method="conditional")

    def loglik(beta):
        counts = [(rows.y @ rows.x2, rows.x2.sum(), rows.y.sum()) for _, rows in data.groupby("id")]
        return sum(stats.nchypergeom_fisher.logpmf(x, 4000, n, total, np.exp(beta)) for x, n, total in counts)

    assert fit.loglik([0.7]) - fit.llf == pytest.approx(loglik(0.7) - loglik(fit.params["x2"]), abs=1e-7)
    tables = data.groupby(["id", "x2"]).y.agg(y="sum", trials="size").reset_index()
    grouped = binomial.fit("y ~ x2 | id", tables, method="conditional")
    assert_allclose([grouped.params, grouped.bse], [fit.params, fit.bse], rtol=1e-6)


def test_poisson_is_multinomial_given_the_totals():
    data = panel("poisson")
    fit = poisson.fit(FORMULA, data, method="conditional")
    shares = special.softmax((data[["x1", "x2"]] @ fit.params).to_numpy().reshape(-1, 5), axis=1)
    counts = data.y.to_numpy().reshape(-1, 5)
    assert fit.llf == pytest.approx(stats.multinomial.logpmf(counts, counts.sum(axis=1), shares).sum(), abs=1e-9)


@pytest.mark.parametrize("name", ["poisson", "gamma", "normal"])
def test_a_closed_form_integral_equals_quadrature(name, fitter):
    data = panel(name, rows=range(1, 7))
    exact, summed = (
        fitter(name).fit(FORMULA, data, method="integrated", integration=way) for way in ("exact", "quadrature")
    )
    assert_allclose([*exact.params, *exact.bse, exact.llf], [*summed.params, *summed.bse, summed.llf], rtol=1e-5)


def test_counts_too_large_to_tabulate():
    data = panel("logit", strata=40, rows=4).assign(trials=10**7)
    data["y"] = np.random.default_rng(0).binomial(10**7, special.expit(0.7 * data.x1 - 0.4 * data.x2))
    with pytest.raises(OptionError, match="the limit is 2,000,000"):
        binomial.fit(FORMULA, data, method="conditional")
    fit = binomial.fit(FORMULA, data)
    assert fit.method == "projected"
    assert (abs(fit.params - [0.7, -0.4]) < 3 * fit.bse).all()


def test_a_model_without_one_says_so():
    with pytest.raises(OptionError, match="no conditional or marginal likelihood"):
        probit.fit(FORMULA, panel("probit"), method="conditional")
    assert "marginal likelihood, because" in str(gamma.fit(FORMULA, panel("gamma")).summary())
