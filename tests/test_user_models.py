"""Models that the library has never seen, against brute force."""

import numpy as np
import pytest
from helpers import LAWS, gradient, hessian, log_density, panel
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from stratalik.runtime import OptionError

FORMULA = "y ~ x1 + x2 | id"


def strata_of(fit, data):
    used = data.drop(index=[row for omission in fit.dropped for row in omission.rows])
    return [(rows.y.to_numpy(), rows[["x1", "x2"]].to_numpy()) for _, rows in used.groupby("id")]


def test_loglogistic_is_the_marginal_likelihood(fitter):
    data, grid = panel("loglogistic", strata=15, rows=range(1, 6)), np.linspace(-25, 25, 1001)[:, None]
    fit = fitter("loglogistic").fit(FORMULA, data, method="integrated")
    strata = strata_of(fit, data)

    def brute(psi):
        curves = (log_density("loglogistic", y, grid + X @ psi[:2], psi[2]).sum(axis=1) for y, X in strata)
        return sum(logsumexp(curve) + np.log(0.05) for curve in curves)

    estimate = fit.params.to_numpy()
    assert fit.llf == pytest.approx(brute(estimate), abs=1e-6)
    assert_allclose(fit.cov_params() @ gradient(brute, estimate), 0, atol=1e-6)
    assert_allclose(fit.cov_params(), np.linalg.inv(-hessian(brute, estimate)), rtol=1e-4, atol=1e-7)


def count_equation(eta, eta0, *_):
    """The mean score of the Lindley count, by direct summation and a complex-step derivative."""
    y = np.arange(2000.0)[:, None, None]
    log_mass = lambda at: np.log(y + np.exp(-at) + 2) - 2 * at - (y + 3) * np.log1p(np.exp(-at))  # noqa: E731
    return (np.exp(log_mass(eta0)) * log_mass(eta + 1e-20j).imag * 1e20).sum(axis=0)


def beta_equation(eta, eta0, common, common0):
    from scipy.special import digamma, expit

    mean_logit = lambda at, precision: digamma(expit(at) * precision) - digamma(expit(-at) * precision)  # noqa: E731
    return expit(eta) * expit(-eta) * (mean_logit(eta0, *common0) - mean_logit(eta, *common))


@pytest.mark.parametrize(
    ("name", "equation", "grid"),
    [
        ("lindley_count", count_equation, np.arange(-9, 4.1, 0.3)),
        ("beta", beta_equation, np.arange(-7, 7, 0.1)),
    ],
)
def test_zse_likelihood_matches_its_definition(name, equation, grid, fitter):
    """Solve the ZSE equation at each phi of a grid and sum, for strata that the grid covers."""
    data = panel(name, strata=4, rows=7, seed=3, spread=0.3)
    fit = fitter(name).fit(FORMULA, data, method="integrated")
    plug_in, phi = fit.params.to_numpy(), grid[:, None]

    def brute(psi):
        total = 0.0
        for y, X in strata_of(fit, data):
            g = lambda effect, X=X: equation(effect + X @ psi[:2], phi + X @ plug_in[:2], psi[2:], plug_in[2:]).sum(1)  # noqa: E731
            effect = phi.copy()
            for _ in range(4):
                effect -= (g(effect) * 1e-4 / (g(effect + 1e-4) - g(effect)))[:, None]
            total += logsumexp(log_density(name, y, effect + X @ psi[:2], *psi[2:]).sum(axis=1)) + np.log(
                grid[1] - grid[0]
            )
        return total

    for point in (plug_in, plug_in * 1.2 + 0.1):
        assert fit.loglik(point) == pytest.approx(brute(point), abs=1e-5)
    assert_allclose(fit.cov_params() @ gradient(fit.loglik, plug_in), 0, atol=1e-5)


@pytest.mark.parametrize("name", ["loglogistic", "weibull_hazard", "beta", "negbin", "gamma", "normal"])
def test_the_default_recovers_a_dispersion_that_maximum_likelihood_misses(name, fitter):
    data, (truth,) = panel(name, strata=1500, rows=4), LAWS[name].__defaults__
    corrected, uncorrected = (fitter(name).fit(FORMULA, data, method=method) for method in ("auto", "profile"))
    assert (abs(corrected.params - [0.7, -0.4, truth]) < 3 * corrected.bse).all()
    assert abs(uncorrected.params.iloc[-1] - truth) > 5 * uncorrected.bse.iloc[-1]


def test_a_divergent_integral_is_recognised_from_the_model(fitter):
    module, data = fitter("inverse_gaussian"), panel("inverse_gaussian", strata=800, rows=6)
    with pytest.raises(OptionError, match="levels off"):
        module.fit(FORMULA, data, method="integrated")
    fit = module.fit(FORMULA, data)
    assert fit.method == "projected"
    assert (abs(fit.params - [0.7, -0.4, 9.0]) < 3 * fit.bse).all()
