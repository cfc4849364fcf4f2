"""Approximate Bayesian computation against posteriors that are known exactly."""

import numpy as np
import pandas as pd
import pytest
from complex_cases import check, load
from helpers import LAWS
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

from stratalik.generated import gamma, heteroscedastic_normal, logit, negbin, normal, poisson, poisson_normal, tobit
from stratalik.runtime import ConvergenceError, DataError, OptionError, StratalikWarning, abc
from stratalik.runtime.abc.declared import joint_statistics

COUNTS = np.array([2, 0, 3, 1, 4, 2, 1, 0, 2, 3])
VALUES = 1.3 + np.linspace(-1.5, 1.5, 10)


def total(y):
    return y.sum(axis=1)


def counts(law, prior, summary=total):
    def simulate(rng, theta):
        shape = (theta.size, 10)
        return rng.poisson(theta[:, None], shape) if law == "poisson" else rng.geometric(theta[:, None], shape) - 1

    return abc.Simulator(simulate, {"theta": prior}, COUNTS, summary, batched=True)


def gaussian(summary=lambda y: y.mean(axis=1), prior=None):
    def simulate(rng, theta):
        return rng.normal(theta[:, None], 1.0, (theta.size, 10))

    return abc.Simulator(simulate, {"theta": prior or stats.norm(0, 2)}, VALUES, summary, batched=True)


def describe(posterior, draws):
    return {"acceptance_rate": posterior.acceptance_rate, "posterior_mean": draws.mean(), "posterior_sd": draws.std()}


@pytest.mark.parametrize("source", ["declared", "simulator"])
def test_reference_poisson_gamma(shared, source):
    if source == "declared":
        simulator = abc.from_model(poisson, "y ~ 1", {"y": COUNTS}, {"Intercept": stats.loggamma(2)})
    posterior = abc.rejection(
        simulator if source == "declared" else counts("poisson", stats.gamma(2)), 1e6, tolerance=0
    )
    draws = np.exp(posterior.draws.Intercept) if source == "declared" else posterior.draws.theta
    check(load(shared, "abc/poisson_gamma")[0], describe(posterior, draws).get)


def test_reference_normal_mean(shared):
    prior = {"Intercept": stats.norm(0, 2), "sigma": 1.0}
    simulator = abc.from_model(normal, "y ~ 1", {"y": VALUES}, prior, lambda y: y.mean(axis=1), batched=True)
    found = {epsilon: abc.rejection(simulator, 1e6, tolerance=epsilon) for epsilon in (0.05, 0.5)}
    values = {epsilon: describe(posterior, posterior.draws.Intercept) for epsilon, posterior in found.items()}
    # No simulation reaches the limit to twelve digits. It is conjugate, and the adjustment comes within its own error.
    values[0] = {"posterior_mean": 13 / 10.25, "posterior_sd": 10.25**-0.5}
    check(load(shared, "abc/normal_mean")[0], lambda quantity, epsilon: values[epsilon][quantity])
    adjusted = found[0.5].adjusted()
    error = 4 * 10.25**-0.5 / adjusted.effective_size**0.5
    assert_allclose([adjusted.mean().Intercept, adjusted.std().Intercept], list(values[0].values()), atol=error)


def test_reference_model_choice(shared):
    models = {"poisson": counts("poisson", stats.expon()), "geometric": counts("geometric", stats.uniform())}
    by_sum = abc.choose(models, 1e6, summary=total, batched=True, tolerance=0)
    exact = np.exp(special.gammaln(19) - 19 * np.log(11) - special.gammaln(COUNTS + 1).sum() - special.betaln(11, 19))
    values = {"bayes_factor_from_sum": by_sum.bayes_factor("poisson", "geometric"), "bayes_factor_full_data": exact}
    check(load(shared, "abc/model_choice")[0], values.get)

    def with_factorials(y):
        return np.c_[total(y), special.gammaln(y + 1).sum(axis=1)]

    whole = abc.choose(
        models, 5e5, summary=with_factorials, batched=True, tolerance=0, prior={"poisson": 1, "geometric": 3}
    )
    factor = whole.bayes_factor("poisson", "geometric")
    assert_allclose(factor, exact, rtol=4 * np.sqrt((1 / whole.accepted).sum()))
    assert_allclose(whole.probabilities["poisson"], factor / (factor + 3))


def test_declared_models_are_compared_on_statistics_sufficient_for_the_choice():
    data = pd.DataFrame({"y": [0, 1, 1, 0, 1], "x": [0, 0, 1, 0, 1]})
    prior = stats.norm(-0.5, 1)
    models = {
        "logit": abc.from_model(logit, "y ~ 1", data, {"Intercept": prior}),
        "poisson": abc.from_model(poisson, "y ~ 0 + x", data, {"x": prior}),
    }
    likelihoods = (lambda b: LAWS["logit"](b).pmf(data.y), lambda b: LAWS["poisson"](b * data.x).pmf(data.y))
    first, second = (integrate.quad(lambda b, f=f: f(b).prod() * prior.pdf(b), -8, 8)[0] for f in likelihoods)
    found = abc.choose(models, tolerance=0)
    assert_allclose(
        found.bayes_factor("logit", "poisson"), first / second, rtol=4 * np.sqrt((1 / found.accepted).sum())
    )
    assert joint_statistics(list(models.values()))(np.ones((1, 5))).shape == (1, 3)


@pytest.mark.parametrize(
    ("module", "common"), [(poisson, {}), (logit, {}), (normal, {"sigma": 1}), (gamma, {"shape": 2})]
)
def test_the_likelihood_is_linear_in_the_derived_statistics(module, common):
    """So they are sufficient: the ratio of the likelihoods at two points depends on the data through them alone."""
    name, rng = module.MODEL.name, np.random.default_rng(0)
    data = pd.DataFrame({"x": np.arange(12) % 3, "e": np.arange(12) % 2 * 0.3})
    data["y"] = LAWS[name](data.x).rvs(random_state=rng)
    simulator = abc.from_model(module, "y ~ x", data, {"Intercept": stats.norm(), "x": 0.0} | common, offset="e")
    datasets = LAWS[name](np.zeros((40, 12))).rvs(random_state=rng)
    laws = [LAWS[name](k * (0.2 + 0.3 * data.x) + data.e, *(k * v for v in common.values())) for k in (1, 2)]
    first, second = ((law.logpmf if hasattr(law, "pmf") else law.logpdf)(datasets).sum(axis=1) for law in laws)
    statistics = np.c_[np.ones(40), simulator.summarise(datasets)]
    assert statistics.shape[1] <= 8
    assert_allclose(statistics @ np.linalg.lstsq(statistics, first - second)[0], first - second, atol=1e-9)


def test_stratum_effects_are_drawn_from_their_distribution():
    data = pd.DataFrame({"y": np.arange(6.0), "x": [1, 0, 0, 0, 0, 0], "id": list("aabbcc")})
    prior = {"x": 3.0, "sigma": 1.0, "sd": stats.uniform(0, 4)}
    simulator = abc.from_model(normal, "y ~ x | id", data, prior, "data", effects=lambda sd: stats.norm(5, sd))
    y = simulator.run(np.random.default_rng(0), np.full((20_000, 1), 2.0))
    assert_allclose(y.mean(axis=0), 5 + 3 * data.x, atol=0.07)
    assert_allclose(np.cov(y.T), np.eye(6) + np.kron(np.eye(3), np.full((2, 2), 4.0)), atol=0.2)


def test_a_stratum_may_have_a_slope_and_a_variance_of_its_own():
    data = pd.DataFrame({"y": [1.0, 4.0, 2.0, 0.0], "t": [0.0, 1.0, 2.0, 3.0], "id": 1})
    effects = {"effect": stats.norm(0, 1), "t": lambda mean: stats.norm(mean, 0.5), "sigma": stats.uniform(1, 1)}
    simulator = abc.from_model(
        heteroscedastic_normal, "y ~ 1 | id[t]", data, {"mean": stats.norm()}, "data", effects=effects
    )
    y = simulator.run(np.random.default_rng(0), np.full((20_000, 1), 2.0))
    assert_allclose(y.mean(axis=0), 2 * data.t, atol=0.07)
    assert_allclose(np.cov(y.T), 1 + 0.25 * np.outer(data.t, data.t) + 7 / 3 * np.eye(4), atol=0.2)


@pytest.mark.parametrize("formula", ["y ~ lag(y)", "y ~ lag(y) | id"])
def test_a_lagged_response_is_simulated_in_order_of_time(formula):
    data, rho = pd.DataFrame({"y": [7.0, 1.0, 8.0, -3.0], "t": [3, 1, 0, 2], "id": 1}), np.array([[0.5], [-1.0]])
    level = {"effects": stats.norm(2, 1e-9)} if "|" in formula else {}
    prior = {"lag(y)": stats.norm(), "sigma": 1e-9} | ({} if level else {"Intercept": 2.0})
    simulator = abc.from_model(normal, formula, data, prior, "data", time="t", **level)
    assert_allclose(simulator.run(np.random.default_rng(0), rho), [[4.5, 6, 5], [-6, -6, 8]], atol=1e-6)


def test_parameters_outside_a_model_are_rejected():
    prior = {"Intercept": 0.0, "psi": stats.uniform(-3, 6)}  # the variance is 1 + psi
    simulator = abc.from_model(poisson_normal, "y ~ 1", {"y": [0.0, 2.0]}, prior, "data")
    assert -1 < abc.rejection(simulator, 2000, tolerance=100).draws.psi.min() < -0.9


def test_smc_reaches_an_exact_match():
    posterior, exact = (
        abc.smc(counts("poisson", stats.gamma(2)), 1e6, particles=5000, tolerance=0),
        stats.gamma(20, 0, 1 / 11),
    )
    error = 4 * exact.std() / posterior.effective_size**0.5
    assert_allclose([posterior.mean().theta, posterior.std().theta], [exact.mean(), exact.std()], atol=error)
    assert_allclose(posterior.interval(0.2).loc["theta"], exact.interval(0.8), atol=2 * error)


def test_smc_finds_two_parameters_under_a_vague_prior():
    prior = {"Intercept": stats.Uniform(a=-100, b=100), "sigma": stats.loguniform(0.01, 100)}
    posterior = abc.smc(abc.from_model(normal, "y ~ 1", {"y": VALUES}, prior), 400_000).adjusted()
    spread = np.sqrt(9 * VALUES.var(ddof=1) / stats.chi2.ppf([0.9, 0.1], 9))
    exact = [stats.t.interval(0.8, 9, 1.3, stats.sem(VALUES)), spread]
    assert_allclose(posterior.interval(0.2), exact, atol=0.1)
    assert posterior.simulations <= 400_000
    panels = posterior.plot()
    assert [panel.get_xlabel() for panel in panels] == ["Intercept", "sigma"]
    pyplot.close("all")


def test_smc_reaches_a_tolerance_that_is_loose_in_one_summary():
    simulator = gaussian(lambda y: np.c_[y[:, 0], y.mean(axis=1)])
    posterior = abc.smc(simulator, tolerance=[50, 0.03])
    assert_allclose(posterior.tolerance, [50, 0.03])
    assert_allclose([posterior.mean().theta, posterior.std().theta], [13 / 10.25, 10.25**-0.5], atol=0.04)


def test_learnt_summaries_find_the_mean_among_the_raw_data():
    raw = gaussian(None)
    plain, learnt = (abc.rejection(simulator, 50_000, keep=1000) for simulator in (raw, abc.learn_summaries(raw)))
    assert_allclose([learnt.mean().theta, learnt.std().theta], [13 / 10.25, 10.25**-0.5], atol=0.04)
    assert plain.std().theta > 1.3 * 10.25**-0.5


@pytest.mark.parametrize("prior", [stats.uniform(0, 1.2), stats.truncnorm(-np.inf, 1.2), stats.expon(1.2)])
def test_the_adjustment_stays_within_the_prior(prior):
    posterior = abc.rejection(gaussian(prior=prior), 20_000, keep=4000)
    exact = abc.rejection(gaussian(prior=prior), 200_000, keep=2000).mean().theta
    adjusted = posterior.adjusted()
    assert prior.support()[0] < adjusted.draws.theta.min() < adjusted.draws.theta.max() < prior.support()[1]
    assert abs(adjusted.mean().theta - exact) < min(0.03, abs(posterior.mean().theta - exact))


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 5))
def test_the_seed_decides_and_threads_do_not(seed, threads):
    for method, keywords in ((abc.rejection, {"keep": 50}), (abc.smc, {"particles": 200})):
        first, second, third = (
            method(gaussian(), 30_000, seed=s, threads=n, **keywords)
            for s, n in ((seed, 1), (seed, threads), (seed + 1, 1))
        )
        assert first.draws.equals(second.draws)
        assert np.array_equal(first.weights, second.weights)
        assert not first.draws.equals(third.draws)


def test_keeping_the_nearest_is_rejection_at_their_distance():
    nearest = abc.rejection(simulator := gaussian(), 4000, keep=100)
    assert len(nearest.draws) == 100
    assert nearest.draws.equals(abc.rejection(simulator, 4000, tolerance=nearest.tolerance).draws)


def test_one_data_set_at_a_time_with_a_discrete_prior_and_failures():
    def simulate(rng, size, p):
        return [] if size == 7 else rng.choice([0, 1], size, p=[1 - p, p]).nonzero()[0].tolist()

    simulator = abc.Simulator(simulate, {"size": stats.randint(1, 9), "p": 0.5}, [0, 1, 2], lambda y: np.log(len(y)))
    posterior = abc.rejection(simulator, 10_000, tolerance=0)
    exact = stats.binom.pmf(3, sizes := np.array([3, 4, 5, 6, 8]), 0.5)
    assert_allclose(posterior.draws["size"].value_counts(normalize=True)[sizes], exact / exact.sum(), atol=0.04)
    assert posterior.plot().get_xlabel() == "size"
    pyplot.close("all")
    with pytest.raises(OptionError, match="continuous priors, and that of 'size'"):
        abc.smc(simulator)


def test_data_that_the_prior_cannot_produce():
    simulator = gaussian(prior=stats.uniform(-9, 1))
    with pytest.raises(ConvergenceError, match="No draw was accepted in 1,000 simulations"):
        abc.rejection(simulator, 1000, tolerance=0.1)
    with pytest.raises(ConvergenceError, match="the tolerance had come down only to"):
        abc.smc(simulator, 10_000, tolerance=0.1)
    with pytest.warns(StratalikWarning, match="one side of the observed value"):
        abc.rejection(simulator, 5000)


def from_counts(module=poisson, formula="y ~ 1", **prior):
    return abc.from_model(module, formula, {"y": COUNTS, "id": COUNTS % 2}, {"Intercept": stats.norm()} | prior)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gaussian(np.mean), OptionError, "must give a line for each data set"),
        (lambda: gaussian(lambda y: np.array([y.mean(axis=1), y.std(axis=1)])), OptionError, "along the first axis"),
        (lambda: gaussian(lambda y: np.log(y).mean(axis=1)), DataError, "observed data must be finite"),
        (lambda: gaussian(prior=stats.norm), OptionError, "The prior of 'theta' must be"),
        (lambda: gaussian(prior=stats.norm(0, -1)), OptionError, "valid parameters"),
        (lambda: abc.rejection(gaussian(), tolerance=1, keep=5), OptionError, "not both"),
        (lambda: abc.rejection(gaussian(), tolerance=[1, 2]), OptionError, "one for each of the 1 summaries"),
        (lambda: abc.rejection(gaussian(), 10, keep=11), OptionError, "keep must be a whole number from 1 to 10"),
        (lambda: abc.rejection(gaussian(), 100, keep=5).adjusted(), OptionError, "Keep more draws"),
        (lambda: abc.rejection(poisson), OptionError, "abc.from_model"),
        (lambda: from_counts(formula="y ~ id"), OptionError, "no distribution for 'id'"),
        (lambda: from_counts(rate=1.0), OptionError, "The prior names 'rate'"),
        (lambda: from_counts(normal, sigma=stats.norm()), OptionError, "its prior runs from -inf to inf"),
        (lambda: from_counts(negbin, size=stats.expon()), OptionError, "no sufficient statistics"),
        (lambda: from_counts(formula="y ~ 1 | id"), OptionError, "effects= gives"),
        (lambda: abc.choose({"a": gaussian(), "b": gaussian()}), OptionError, "Give summary="),
        (lambda: abc.choose({"a": gaussian(), "b": from_counts()}, summary=np.sum), OptionError, "same observed data"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_statistics_that_repeat_each_other_still_tell_the_scale():
    y = np.random.default_rng(5).normal(100, 1, 30)
    prior = {"Intercept": stats.uniform(90, 20), "sigma": stats.uniform(0.1, 5)}
    posterior = abc.smc(abc.from_model(normal, "y ~ 1", {"y": y}, prior), 100_000)
    exact = np.sqrt(30 * y.var() / stats.chi2.ppf(0.5, 28))  # the posterior median under these flat priors
    assert posterior.quantile(0.5)["sigma"] == pytest.approx(exact, rel=0.1)


def test_draws_from_a_censored_model_are_censored():
    y = np.maximum(np.random.default_rng(0).normal(-0.5, 1.0, 200), 0.0)
    prior = {"Intercept": stats.uniform(-2, 4), "sigma": 1.0}
    model = abc.from_model(tobit, "y ~ 1", {"y": y}, prior, lambda draws: draws.mean(axis=1), batched=True)
    matching = optimize.brentq(lambda mu: mu * stats.norm.cdf(mu) + stats.norm.pdf(mu) - y.mean(), -2, 2)
    assert abc.rejection(model, 4_000, keep=100, threads=1).mean()["Intercept"] == pytest.approx(matching, abs=0.05)
