"""Models declared by their odds, against sums over every outcome."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from helpers import gradient, hessian
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from stratalik.derive import Categorical, Categories, Parameter, Predictor, Vector, build, check, show
from stratalik.generated import logit, multinomial_logit
from stratalik.runtime import DeclarationError, IdentificationError, InfiniteEstimateError, OptionError
from stratalik.runtime.results import load_fit

FORMULA = "y ~ x1 + x2 | id"


def panel(strata=60, rows=5, count=3, seed=0):
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(strata), rng.choice(rows, strata) if isinstance(rows, range) else rows)
    effects = rng.normal(0.0, 0.7, (strata, count))[ids]
    x1, x2 = rng.normal(size=ids.size) + 0.5 * effects[:, 1], rng.integers(0, 2, ids.size)
    odds = effects + log_odds(np.c_[x1, x2], np.cos(np.arange(2 * count - 2)))
    return pd.DataFrame({"id": ids, "y": (odds + rng.gumbel(size=odds.shape)).argmax(axis=1), "x1": x1, "x2": x2})


def log_odds(x, psi):
    return np.c_[np.zeros(len(x)), x @ np.reshape(psi, (-1, x.shape[1])).T]


def conditional(data, odds, statistic):
    """Each stratum's log-likelihood among all the outcomes with its own statistic."""
    strata = []
    for _, g in data.groupby("id"):
        y = g.y.to_numpy()
        peers = [z for z in product(range(data.y.max() + 1), repeat=len(g)) if statistic(z) == statistic(y)]
        strata.append((g[["x1", "x2"]].to_numpy(), np.array([y, *peers])))

    def logliks(psi):
        sums = (odds(x, psi)[np.arange(len(x)), outcomes].sum(axis=1) for x, outcomes in strata)
        return np.array([values[0] - np.logaddexp.reduce(values[1:]) for values in sums])

    return logliks


def require_maximum(found, logliks):
    psi = found.params.to_numpy()
    scores, bread = gradient(logliks, psi), np.linalg.inv(hessian(lambda at: logliks(at).sum(), psi))
    assert found.llf == pytest.approx(logliks(psi).sum(), abs=1e-8)
    np.testing.assert_allclose(scores.sum(axis=1), 0.0, atol=1e-5)
    expected = -bread if found.cov_type == "model" else bread @ scores @ scores.T @ bread
    np.testing.assert_allclose(found.cov_params(), expected, atol=2e-5)


@pytest.fixture(scope="module")
def data():
    return panel(rows=range(1, 7))


@pytest.mark.parametrize(("count", "rows", "vcov"), [(3, range(1, 7), "model"), (6, 4, "sandwich")])
def test_the_conditional_likelihood(count, rows, vcov):
    data = panel(70, rows, count)
    found = multinomial_logit.fit(FORMULA, data, method="conditional", vcov=vcov)
    assert list(found.params.index[:4]) == ["x1[1]", "x2[1]", "x1[2]", "x2[2]"]
    require_maximum(found, conditional(data, log_odds, sorted))


@pytest.mark.parametrize("method", ["auto", "profile"])
def test_two_categories_are_a_logit(data, method):
    binary = data.assign(y=1 * (data.y == 1), o=data.x1**2 / 4, n=1 + data.index % 2, w=1 + data.id % 3)
    keywords = {"method": method, "offset": "o", "freq_weights": "n", "sampling_weights": "w"}
    ours, theirs = (model.fit(FORMULA, binary, **keywords) for model in (multinomial_logit, logit))
    np.testing.assert_allclose(
        np.r_[ours.params, ours.bse, ours.llf], np.r_[theirs.params, theirs.bse, theirs.llf], 1e-5
    )
    np.testing.assert_allclose(ours.effects, theirs.effects, atol=1e-4)
    np.testing.assert_allclose(ours.predict()[1], theirs.predict(), atol=1e-6)


def test_profile_is_the_fit_with_dummies():
    data = panel(8, 9, seed=1)
    x, y, ids = data[["x1", "x2"]].to_numpy(), data.y.to_numpy(), data.id.to_numpy()
    occurs = pd.crosstab(ids, y).to_numpy() > 0
    free = occurs & (occurs.cumsum(axis=1) > 1)

    def logs(theta):
        effects = np.where(occurs, 0.0, -np.inf)
        effects[free] = theta[4:]
        return special.log_softmax(log_odds(x, theta[:4]) + effects[ids], axis=1)

    def loglik(theta):
        return logs(theta)[np.arange(y.size), y].sum()

    best = optimize.minimize(
        lambda t: -loglik(t), np.zeros(4 + free.sum()), jac=lambda t: -gradient(loglik, t), tol=1e-8
    ).x
    found, covariance = multinomial_logit.fit(FORMULA, data, method="profile"), np.linalg.inv(-hessian(loglik, best))
    np.testing.assert_allclose(found.params, best[:4], atol=1e-5)
    np.testing.assert_allclose(found.cov_params(), covariance[:4, :4], atol=1e-4)
    np.testing.assert_allclose(found.predict(), np.exp(logs(best)), atol=1e-5)
    effects = found.effects[["effect[1]", "effect[2]"]].to_numpy()
    assert not occurs.all()
    assert ((effects == -np.inf) == ~occurs[:, 1:]).all()
    has_base = np.broadcast_to(occurs[:, :1], free.shape)[free]
    np.testing.assert_allclose(effects[free[:, 1:]], np.where(has_base, best[4:], np.inf), atol=1e-5)
    errors = found.effects[["se[1]", "se[2]"]].to_numpy()[free[:, 1:]]
    np.testing.assert_allclose(errors[has_base], np.sqrt(np.diag(covariance))[4:][has_base], rtol=1e-3)
    jacobian = gradient(lambda theta: np.exp(logs(theta)), best)
    expected = np.sqrt(np.einsum("itc,ij,jtc->tc", jacobian, covariance, jacobian))
    np.testing.assert_allclose(found.predict(interval=True)["se"].fillna(0.0), expected, atol=1e-4)


def test_no_strata_is_an_ordinary_model(data):
    x, y = np.c_[np.ones(len(data)), data[["x1", "x2"]]], data.y.to_numpy()
    found = multinomial_logit.fit("y ~ x1 + x2", data)
    require_maximum(found, lambda psi: special.log_softmax(log_odds(x, psi), axis=1)[np.arange(y.size), y])

    def effects(psi):
        def mean(shift):
            return special.softmax(log_odds(x + shift, psi), axis=1).mean(axis=0)

        return np.r_[gradient(mean, np.zeros(3))[1], mean((1 - x) * [0, 0, 1]) - mean(-x * [0, 0, 1])]

    table, jacobian = found.partial_effects(), gradient(effects, found.params.to_numpy())
    np.testing.assert_allclose(table.effect, effects(found.params.to_numpy()), atol=1e-6)
    np.testing.assert_allclose(table.se, np.sqrt(np.diag(jacobian.T @ found.cov_params() @ jacobian)), rtol=1e-3)


def test_long_strata_are_approximated_well():
    data = panel(8, 400, 2)
    ours, exact = multinomial_logit.fit(FORMULA, data), logit.fit(FORMULA, data)
    assert "saddlepoint approximation" in str(ours.notes)
    np.testing.assert_allclose((ours.params.to_numpy() - exact.params) / exact.bse, 0.0, atol=1e-3)
    np.testing.assert_allclose(np.r_[ours.bse, ours.llf], np.r_[exact.bse, exact.llf], rtol=1e-3)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.permutations(["bus", "car", "rail", "walk"]), st.sampled_from([1e-6, 1.0, 1e7]))
def test_the_base_and_the_units_change_nothing(seed, labels, unit):
    data = panel(80, 6, 4, seed)
    found = multinomial_logit.fit(FORMULA, data)
    other = multinomial_logit.fit(FORMULA, data.assign(y=np.array(labels)[data.y], x1=unit * data.x1)[::-1])
    slopes = pd.Series([0.0, *found.params[::2]], labels)
    np.testing.assert_allclose(unit * other.params[::2], (slopes - slopes["bus"])[["car", "rail", "walk"]], atol=1e-6)
    np.testing.assert_allclose(other.predict().loc[data.index, labels], found.predict(), atol=1e-6)


def test_an_outlying_covariate_does_not_underflow():
    data = panel(70, 4)
    data.loc[:3, ["x1", "y"]] = [[900.0, 1], [700.0, 1], [650.0, 0], [-2000.0, 2]]
    found, psi = multinomial_logit.fit(FORMULA, data), np.array([1.0, 0.5, -0.4, -1.0])
    assert found.loglik(psi) == pytest.approx(conditional(data, log_odds, sorted)(psi).sum(), abs=1e-8)


def test_tests_draws_and_files(data, tmp_path):
    text = data.assign(y=np.array(["own", "rent", "share"])[data.y])
    found = multinomial_logit.fit("C(y, levels=['rent', 'own', 'share']) ~ x1 + x2 | id", text, vcov="model")
    smaller = multinomial_logit.fit("C(y, levels=['rent', 'own', 'share']) ~ x1 | id", text)
    assert list(found.ratios().index) == ["x1[own]", "x2[own]", "x1[share]", "x2[share]"]
    for test in (found.test_nested(smaller), found.joint_test("x2")):
        assert (test.df, test.lr) == (2, pytest.approx(2 * (found.llf - smaller.llf)))
    drawn = found.simulate(seed=0)
    assert set(zip(text.id, drawn, strict=True)) <= set(zip(text.id, text.y, strict=True))
    found.save(tmp_path / "fit.json")
    assert str(load_fit(tmp_path / "fit.json").summary()) == str(found.summary())
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(found)).effects, load_fit(tmp_path / "fit.json").effects)
    design = pd.DataFrame({"id": np.arange(20_000) // 4, "x": 1.0})
    drawn = multinomial_logit.simulate(
        "y ~ x | id", design, [0.5, -1], {"a": 0.2, "c": 1.5}, categories=list("bac"), seed=0
    )
    assert stats.chisquare(drawn.value_counts()[list("bac")], 20_000 * special.softmax([0, 0.7, 0.5])).pvalue > 0.01


def test_refusals(data):
    with pytest.raises(InfiniteEstimateError, match=r"'x2\[2\]' towards infinity"):
        multinomial_logit.fit(FORMULA, data.assign(x2=data.x2 | (data.y == 2)))
    with pytest.raises(IdentificationError, match="both among 0, 1, 2 and among 3, 4, 5"):
        multinomial_logit.fit(FORMULA, data.assign(y=data.y + 3 * (data.id % 2)))
    with pytest.raises(IdentificationError, match="Cannot estimate 'x2' for 2"):
        multinomial_logit.fit(FORMULA, data.assign(x2=data.x2 * (data.groupby("id").y.transform("max") < 2)))
    with pytest.raises(OptionError, match="is fitted by method 'conditional'"):
        multinomial_logit.fit(FORMULA, data, method="projected")
    with pytest.raises(OptionError, match="takes no slopes"):
        multinomial_logit.fit("y ~ x1 | id[x2]", data)
    with pytest.raises(OptionError, match="says nothing of the stratum effects"):
        multinomial_logit.fit(FORMULA, data).partial_effects()


Y, ETA, LEVEL = Categories("y", ordered=True), Predictor("eta"), Vector(Parameter("level"))


def test_a_declared_adjacent_categories_logit(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    declared = Categorical("adjacent", odds=sp.exp(Y * ETA - LEVEL[Y]) / (1 + Y))
    module, data, scores = build(declared), panel(50, range(1, 6), 4), np.arange(4)

    def odds(x, psi):
        return np.outer(x @ psi[:2], scores) - np.r_[0, 0, psi[2:]] - np.log1p(scores)

    found = module.fit(FORMULA, data, vcov="model")
    assert (found.method, list(found.params.index)) == ("conditional", ["x1", "x2", "level[2]", "level[3]"])
    require_maximum(found, conditional(data, odds, sum))
    fitted = (found.predict() @ scores).groupby(data.id).sum()
    np.testing.assert_allclose(fitted, data.groupby("id").y.sum(), atol=1e-8)
    assert check(declared, module).passed
    assert "the sum of y in a stratum is sufficient" in " ".join(show(declared).split())


@pytest.mark.parametrize(
    ("odds", "message"),
    [
        (sp.exp(LEVEL[Y] * ETA), "must be linear in eta, level"),
        (sp.exp(Vector(ETA)[Y] + LEVEL[Y]), "more unknowns than can be told apart"),
        (sp.exp(sp.sqrt(Y) * ETA), "whole numbers that rise"),
        (sp.exp(Y * ETA) * (3 - Y), "positive number for every y"),
    ],
)
def test_declarations_that_are_refused(odds, message):
    with pytest.raises(DeclarationError, match=message):
        show(Categorical("m", odds=odds))
