"""Cumulative models, against likelihoods and scores written out with SciPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from helpers import gradient, hessian
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from stratalik.derive import Categorical, Categories, Parameter, Predictor, Vector, build, check, show
from stratalik.generated import ordered_logit, ordered_probit, probit
from stratalik.runtime import (
    DataError,
    DeclarationError,
    IdentificationError,
    InfiniteEstimateError,
    OptionError,
)
from stratalik.runtime.results import load_fit

FORMULA = "y ~ x1 + x2 | id"
NODES = np.linspace(-9.0, 11.0, 101)


def panel(strata=60, rows=5, cuts=(0.0, 0.8, 1.8), seed=0):
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(strata), rng.choice(rows, strata) if isinstance(rows, range) else rows)
    effect = rng.normal(0.0, 0.8, strata)[ids]
    x1, x2 = 0.7 * rng.normal(size=ids.size) + 0.4 * effect, rng.integers(0, 2, ids.size)
    y = np.searchsorted(cuts, effect + cuts[-1] / 2 + 0.7 * x1 - 0.4 * x2 + rng.normal(size=ids.size))
    return pd.DataFrame({"id": ids, "y": y, "x1": x1, "x2": x2})


def chances(eta, cuts, cdf=special.ndtr):
    """Along a new last axis."""
    below = cdf(np.r_[0.0, cuts] - np.asarray(eta)[..., None])
    return np.maximum(np.diff(below, prepend=0.0, append=1.0), 1e-300)


def observed(values, y):
    return values[..., np.arange(len(y)), y]


def strata_of(data):
    return [(g[["x1", "x2"]].to_numpy(), g.y.to_numpy()) for _, g in data.groupby("id")]


@pytest.fixture(scope="module")
def data():
    return panel(rows=range(2, 7))


@pytest.fixture(scope="module")
def fit(data):
    return ordered_probit.fit(FORMULA, data)


@pytest.mark.parametrize(("model", "cdf"), [(ordered_probit, special.ndtr), (ordered_logit, special.expit)])
def test_profile_is_the_fit_with_dummies(model, cdf):
    data = panel(12, 8, (0.0, 0.5, 1.0, 1.6, 2.0))
    data = data[data.groupby("id").y.transform(lambda y: y.max() > 0 and y.min() < 5)]
    codes, x, y = pd.factorize(data.id)[0], data[["x1", "x2"]].to_numpy(), data.y.to_numpy()

    def loglik(theta):
        return np.log(observed(chances(x @ theta[:2] + theta[6:][codes], theta[2:6], cdf), y)).sum()

    start = np.r_[0, 0, 0.5, 1, 1.5, 2, np.ones(codes.max() + 1)]
    best = optimize.minimize(lambda t: -loglik(t), start, jac=lambda t: -gradient(loglik, t), tol=1e-8).x
    found = model.fit(FORMULA, data, method="profile")
    assert list(found.params.index) == ["x1", "x2", "cut[1|2]", "cut[2|3]", "cut[3|4]", "cut[4|5]"]
    np.testing.assert_allclose(found.params, best[:6], atol=2e-6)
    np.testing.assert_allclose(found.effects.effect, best[6:], atol=2e-6)
    errors = np.sqrt(np.diag(np.linalg.inv(-hessian(loglik, best, 1e-3))))
    np.testing.assert_allclose(np.r_[found.bse, found.effects.se], errors, rtol=2e-4)
    assert found.llf == pytest.approx(loglik(best), abs=1e-8)


def test_no_strata_is_an_ordinary_model(data):
    x, y = np.c_[np.ones(len(data)), data[["x1", "x2"]]], data.y.to_numpy()

    def loglik(theta):
        return np.log(observed(chances(x @ theta[:3], theta[3:]), y)).sum()

    def slopes(theta):
        return gradient(lambda h: chances(x @ theta[:3] + h * theta[1], theta[3:]).mean(axis=0), [0.0])[0]

    found = ordered_probit.fit("y ~ x1 + x2", data)
    psi, covariance = found.params.to_numpy(), found.cov_params().to_numpy()
    np.testing.assert_allclose(gradient(loglik, psi), 0.0, atol=1e-5)
    np.testing.assert_allclose(covariance, np.linalg.inv(-hessian(loglik, psi)), atol=1e-6)
    table, jacobian = found.partial_effects()[:4], gradient(slopes, psi)
    np.testing.assert_allclose(table.effect, slopes(psi), atol=1e-6)
    np.testing.assert_allclose(table.se, np.sqrt(np.diag(jacobian.T @ covariance @ jacobian)), rtol=1e-3)
    jacobian = gradient(lambda theta: chances(x[0] @ theta[:3], theta[3:]), psi)
    errors = found.predict(data[:1], interval=True)["se"].iloc[0]
    np.testing.assert_allclose(errors, np.sqrt(np.diag(jacobian.T @ covariance @ jacobian)), rtol=1e-5)
    limit = found.conf_int(method="likelihood", of="cut[1|2]").lower.iloc[0]
    held = optimize.minimize(lambda rest: -loglik(np.insert(rest, 3, limit)), np.delete(psi, 3), tol=1e-9)
    assert 2 * (found.llf + held.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def projected_scores(data, psi, weight, law):
    """Each stratum's score less its regression on S and V over all its outcomes, averaged over the effect."""
    step, found = 1e-3, []
    for x, y in strata_of(data):
        outcomes, centred = np.indices([4] * len(y)).reshape(len(y), -1).T, x - x.mean(axis=0)

        def likelihood(theta, shift=0.0, x=centred, outcomes=outcomes):
            each = law(NODES[:, None] + shift + x @ theta[:2], theta[2:])
            return each[:, np.arange(len(x)), outcomes].prod(axis=2)

        mass, up, down = likelihood(psi), likelihood(psi, step), likelihood(psi, -step)
        root, seen = np.sqrt(mass + 1e-200), np.flatnonzero((outcomes == y).all(axis=1))[0]
        basis = np.stack([(up - down) / (2 * step), (up - 2 * mass + down) / step**2], axis=2) / root[..., None]
        scores = gradient(likelihood, psi).transpose(1, 2, 0) / root[..., None]
        left = (scores - basis @ np.linalg.pinv(basis) @ scores) * root[..., None]
        heights = weight.pdf(NODES)
        found.append(heights @ left[:, seen] / (heights @ mass[:, seen]))
    return np.array(found)


def require_projected_root(found, data, weight, law):
    psi = found.params.to_numpy()
    scores = projected_scores(data, psi, weight, law)
    bread = np.linalg.inv(gradient(lambda at: projected_scores(data, at, weight, law).sum(axis=0), psi, 2e-3).T)
    np.testing.assert_allclose(bread @ scores.sum(axis=0) / found.bse, 0.0, atol=1e-3)
    np.testing.assert_allclose(np.sqrt(np.diag(bread @ scores.T @ scores @ bread.T)), found.bse, rtol=3e-3)


def test_the_projected_score_and_its_sandwich():
    data, weight = panel(45, range(2, 4), seed=1), stats.norm(1.0, 1.2)
    found = ordered_probit.fit(FORMULA, data, method="projected", weight_function=weight, vcov="sandwich")
    require_projected_root(found, data, weight, chances)


def test_the_integrated_and_modified_likelihoods():
    data, plug_in, psi = panel(10, 5, seed=2), np.array([0.6, -0.3, 0.7, 1.9]), np.array([0.8, -0.5, 0.9, 1.6])
    integrated = modified = 0.0

    def logs(x, theta, effect):
        return np.log(chances(effect + x @ theta[:2], theta[2:]))

    def slopes(x, theta, effect):
        eta = effect + x @ theta[:2]
        densities = stats.norm.pdf(np.r_[-np.inf, 0.0, theta[2:], np.inf] - eta[:, None])
        return -np.diff(densities) / chances(eta, theta[2:])

    def mode(x, y, theta):
        return optimize.brentq(lambda effect: observed(slopes(x, theta, effect), y).sum(), -4.0, 5.0, xtol=1e-13)

    for x, y in (stratum for stratum in strata_of(data) if stratum[1].max() > 0 and stratum[1].min() < 3):
        x, top, top0 = x - x.mean(axis=0), mode(x - x.mean(axis=0), y, psi), mode(x - x.mean(axis=0), y, plug_in)
        heights = []
        for phi in np.arange(-3.0, 5.0, 0.25):
            law = np.exp(logs(x, plug_in, phi))
            effect = optimize.brentq(lambda at: (law * slopes(x, psi, at)).sum(), phi - 1, phi + 1)  # noqa: B023
            heights.append(observed(logs(x, psi, effect), y).sum())
        integrated += special.logsumexp(heights) + np.log(0.25)
        curvature = gradient(lambda at: observed(slopes(x, psi, at), y).sum(), [top])[0]  # noqa: B023
        crossed = (np.exp(logs(x, plug_in, top0)) * slopes(x, plug_in, top0) * slopes(x, psi, top)).sum()
        modified += observed(logs(x, psi, top), y).sum() + np.log(-curvature) / 2 - np.log(crossed)
    for method, expected in (("integrated", integrated), ("modified", modified)):
        found = ordered_probit.fit(FORMULA, data, method=method, plug_in=plug_in)
        assert found.loglik(psi) == pytest.approx(expected, abs=1e-5)
        curvature = -hessian(found.loglik, found.params.to_numpy(), 5e-3)
        np.testing.assert_allclose(found.bse, np.sqrt(np.diag(np.linalg.inv(curvature))), rtol=2e-3)
        np.testing.assert_allclose(gradient(found.loglik, found.params.to_numpy()), 0.0, atol=1e-4)


def test_two_categories_are_a_probit(data):
    binary = data.assign(y=1 * (data.y > 1))
    ours, theirs = (model.fit(FORMULA, binary) for model in (ordered_probit, probit))
    pd.testing.assert_frame_equal(ours.tidy(), theirs.tidy(), rtol=1e-5, atol=1e-5)
    assert (ours.llf, ours.nobs) == (pytest.approx(theirs.llf), theirs.nobs)
    np.testing.assert_allclose(ours.predict()[1], theirs.predict(), atol=1e-7)
    columns = ["effect", "se"]
    np.testing.assert_allclose(ours.partial_effects()[columns][1::2], theirs.partial_effects()[columns], rtol=1e-5)
    posterior = ours.predict(effects="posterior", interval=True).xs(1, axis=1, level=1)[["probability", "se"]]
    np.testing.assert_allclose(posterior, theirs.predict(effects="posterior", interval=True)[["mean", "se"]], atol=1e-6)


def test_the_default_recovers_an_eleven_point_scale_and_its_partial_effects():
    cuts = np.cumsum([0.0, 0.3, 0.3, 0.4, 0.3, 0.5, 0.4, 0.5, 0.6, 0.5])
    data, truth = panel(2500, 4, cuts), np.r_[0.7, -0.4, cuts[1:]]
    found, uncorrected = (ordered_probit.fit(FORMULA, data, method=method) for method in ("auto", "profile"))
    assert (found.method, found.params.index[-1]) == ("projected", "cut[9|10]")
    assert (abs(found.params - truth) < 3 * found.bse).all()
    assert uncorrected.params.iloc[-1] > truth[-1] + 10 * found.bse.iloc[-1]
    # Over the effects, the latent variable is normal given x2: its variance is 1 + 0.7**4 + (0.8 * 1.28)**2.
    sd = np.sqrt(1.0 + 0.7**4 + (0.8 * 1.28) ** 2)
    at = [chances((cuts[-1] / 2 - 0.4 * x2) / sd, cuts[1:] / sd) for x2 in (0, 1)]
    table = found.partial_effects().loc[[f"x2 on P(y = {c})" for c in range(11)]]
    assert (abs(table.effect - (at[1] - at[0])) < 3.5 * table.se).all()
    assert table.effect.sum() == pytest.approx(0.0, abs=1e-8)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(-50, 50), st.integers(1, 9))
def test_labels_row_order_and_direction_change_nothing(seed, first, gap):
    data = panel(50, seed=seed)
    found = ordered_probit.fit(FORMULA, data).params.to_numpy()
    turned = ordered_probit.fit(FORMULA, data.assign(y=first - gap * data.y**2).sample(frac=1, random_state=seed))
    # The weight's components are laid out from the first cutpoint, so turning the scale round moves them a little.
    np.testing.assert_allclose(
        (turned.params - [*-found[:2], found[3] - found[2], found[3]]) / turned.bse, 0, atol=0.02
    )
    assert list(turned.categories) == [first - gap * c**2 for c in (3, 2, 1, 0)]


def test_labelled_categories(data, fit, tmp_path):
    labels = ["poor", "fair", "good", "great"]
    text = data.assign(y=np.array(labels)[data.y])
    levelled = text.assign(y=pd.Categorical(text.y, ["none", *labels], ordered=True))
    for formula, table in ((FORMULA, levelled), (f"C(y, levels={labels}) ~ x1 + x2 | id", text)):
        found = ordered_probit.fit(formula, table)
        np.testing.assert_allclose(found.params, fit.params)
        assert list(found.params.index[2:]) == ["cut[fair|good]", "cut[good|great]"]
    assert set(found.simulate(seed=0)) == set(found.predict().columns) == set(labels)
    assert "poor < fair < good < great" in str(found.summary())
    found.save(tmp_path / "fit.json")
    assert str(load_fit(tmp_path / "fit.json").summary()) == str(found.summary())
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(found)).predict(), found.predict())
    assert found.combine("cut[good|great] - cut[fair|good]").estimate.iloc[0] == pytest.approx(
        fit.params.diff().iloc[3]
    )
    with pytest.raises(DataError, match="needs an order for the categories of 'y'"):
        ordered_probit.fit(FORMULA, text)
    with pytest.raises(DataError, match="is 'great', which"):
        ordered_probit.fit(f"C(y, levels={labels[:3]}) ~ x1 | id", text)


def test_offsets_weights_and_arrays(data, fit):
    moved = ordered_probit.fit(FORMULA, data.assign(o=0.5 * data.x1), offset="o")
    np.testing.assert_allclose(moved.params + np.array([0.5, 0, 0, 0]), fit.params, atol=1e-4)
    np.testing.assert_allclose(ordered_probit.fit_arrays(data.y, data[["x1", "x2"]], data.id).params, fit.params)
    counted = data.assign(n=1 + data.index % 3)
    weighted = ordered_probit.fit(FORMULA, counted, freq_weights="n")
    repeated = ordered_probit.fit(FORMULA, counted.loc[counted.index.repeat(counted.n)])
    pd.testing.assert_frame_equal(weighted.tidy(), repeated.tidy(), atol=1e-4)


def test_predictions_and_draws(data, fit):
    eta = fit.predict(kind="link").to_numpy()
    np.testing.assert_allclose(fit.predict(), chances(eta, fit.params.iloc[2:]), atol=1e-12)
    assert np.isinf(eta).any()
    assert fit.predict(data[:2].assign(id=[0, -1])).isna().to_numpy().tolist() == [[False] * 4, [True] * 4]
    design = pd.DataFrame({"id": np.arange(20_000) // 4, "x": 1.0})
    drawn = ordered_probit.simulate("y ~ x | id", design, [0.5, 0.4, 1.5], 0.2, categories=list("zyxw"), seed=0)
    counts = drawn.value_counts()[list("zyxw")]
    assert stats.chisquare(counts, 20_000 * chances(0.7, [0.4, 1.5])).pvalue > 0.01


def test_a_middle_category_far_in_a_tail():
    data = panel(3000, 4)
    data.loc[:1, ["x1", "y"]] = [[80.0, 1], [-80.0, 2]]
    found = ordered_probit.fit("y ~ x1 + x2", data)
    psi, y = np.array([0.9, 0.7, -0.4, 0.8, 1.8]), data.y.to_numpy()
    eta, edges = (0.9 + 0.7 * data.x1 - 0.4 * data.x2).to_numpy(), np.r_[-np.inf, 0.0, psi[3:], np.inf]
    low, high = np.sort([np.where(eta > 0, 1, -1) * (edges[y + side] - eta) for side in (0, 1)], axis=0)
    exact = special.log_ndtr(high) + np.log1p(-np.exp(special.log_ndtr(low) - special.log_ndtr(high)))
    assert exact[:2].max() < -1500
    assert found.loglik(psi) == pytest.approx(exact.sum(), rel=1e-12)


def test_cutpoints_keep_their_order(data):
    found, name = ordered_probit.fit(FORMULA, data, method="profile"), "cut[2|3]"
    value = found.params["cut[1|2]"] / 2
    held = optimize.minimize(lambda t: -found.loglik([t[0], t[1], value * special.expit(t[2]), value]), np.zeros(3))
    assert found.test(name, value).r ** 2 == pytest.approx(2 * (found.llf + held.fun), rel=1e-6)
    with pytest.raises(OptionError, match="above the first cutpoint"):
        found.test(name, 0.0)
    with pytest.raises(OptionError, match="must increase"):
        ordered_probit.simulate(FORMULA, data, [0.7, -0.4, 2.0, 1.0], 0.0)


def test_a_sample_without_its_constant_strata_is_noticed():
    data = panel(1500, 3, (0.0, 0.5))
    kept = data[data.groupby("id").y.transform(lambda y: y.max() > 0 and y.min() < 2)]
    assert "fitted weight" in str(ordered_probit.fit(FORMULA, data).notes)
    assert "taken as selected on the outcome" in str(ordered_probit.fit(FORMULA, kept).notes)


@pytest.mark.parametrize(
    ("change", "keywords", "error", "message"),
    [
        (lambda d: d.assign(y=d.x1), {}, DataError, "takes 2 to 50 categories"),
        (lambda d: d.assign(y=3), {}, DataError, "takes 2 to 50 categories"),
        (lambda d: d.assign(y=d.y.where(d.id > 0, -1)), {}, IdentificationError, "is -1 only in strata that"),
        (lambda d: d.assign(y=(d.y > 1) + d.id % 2), {}, IdentificationError, "both below and above 1"),
        (lambda d: d.assign(x2=d.y == 3), {}, InfiniteEstimateError, "'x2' towards infinity"),
        (lambda d: d.assign(x2=d.groupby("id").y.shift()), {}, OptionError, "lagged response 'x2'"),
        (lambda d: pd.concat([d.assign(id=0)] * 600), {}, DataError, "the limit is 125,000"),
        (lambda d: d, {"method": "conditional"}, OptionError, "no conditional"),
        (lambda d: d, {"method": "orthogonal"}, OptionError, "no orthogonal effect"),
    ],
)
def test_refusals(data, change, keywords, error, message):
    with pytest.raises(error, match=message):
        ordered_probit.fit(FORMULA, change(data), **keywords)


Y, ETA, CUT = Categories("y", ordered=True), Predictor("eta"), Vector(Parameter("cut"))


def test_a_declared_link_with_a_shape(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    declared = Categorical("skewed", cdf=(1 + sp.exp(ETA - CUT[Y])) ** -Parameter("power", "positive"))
    module = build(declared)
    assert check(declared, module).passed
    assert "log G(u)" in show(declared)
    design, weight = panel(120, 3, seed=3), stats.norm(1.0, 1.5)
    data = design.assign(y=module.simulate(FORMULA, design, [3.0, -1.5, 1.5, 3.0, 1.0], weight, seed=1))
    found = module.fit(FORMULA, data, method="projected", weight_function=weight, vcov="sandwich")
    scores = projected_scores(
        data, found.params.to_numpy(), weight, lambda eta, t: chances(eta, t[:2], lambda u: special.expit(u) ** t[2])
    )
    np.testing.assert_allclose(scores.sum(axis=0) / np.sqrt((scores**2).sum(axis=0)), 0.0, atol=1e-3)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Categorical("m", cdf=1 / (1 + sp.exp(CUT[Y] - ETA))), "must rise from 0 to 1"),
        (lambda: Categorical("m", cdf=1 / (1 + sp.exp(2 * ETA - CUT[Y]))), r"function of cut\[y\] - eta"),
        (lambda: Categorical("m", cdf=1 / (1 + sp.exp(ETA - Y))), "one Vector of cutpoints"),
        (lambda: Categorical("m", cdf=CUT[Y + 1] - ETA), "Categories symbol itself"),
        (lambda: Categorical("m", cdf=(1 + (CUT[Y] - ETA) / (1 + abs(CUT[Y] - ETA))) / 2), "with no pieces"),
        (lambda: Categorical("m"), "exactly one of cdf= and odds="),
    ],
)
def test_declarations_that_are_refused(declare, message):
    with pytest.raises(DeclarationError, match=message):
        show(declare())
