"""Effects, predictions and residuals, against regressions with a dummy for each stratum, and closed forms."""

import numpy as np
import pandas as pd
import polars
import pytest
from helpers import CATALOGUE, LAWS, panel
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from test_lags import dynamic

from stratalik.generated import ar1, binomial, heteroscedastic_normal, logit, normal, poisson, probit
from stratalik.runtime import DataError, OptionError

FORMULA, Z = "y ~ x1 + x2 | id", stats.norm.ppf(0.975)


def labelled(name, **shape):
    data = panel(name, **shape)
    extra = {"k": np.array(list("abc"))[data.index % 3], "size": 1.0 + data.index % 4}
    return data.assign(id="unit " + data.id.astype(str), **extra).sample(frac=1, random_state=0)


def test_they_are_those_of_a_regression_with_dummies():
    data = labelled("poisson", strata=20, rows=9, spread=0.2)
    fit = poisson.fit("y ~ x1 + x2 + offset(log(size)) | id", data, method="profile")
    design = np.column_stack([pd.get_dummies(data.id)[fit.effects.index], data.x1, data.x2]).astype(float)
    b, offset = np.zeros(22), np.log(data["size"].to_numpy())
    for _ in range(30):
        mean = np.exp(design @ b + offset)
        b += (cov := np.linalg.inv(design.T * mean @ design)) @ design.T @ (data.y - mean)
    assert_allclose(fit.effects[["effect", "se"]], np.column_stack([b, np.sqrt(np.diag(cov))])[:20], rtol=1e-5)
    se, found = np.sqrt(np.diag(design @ cov @ design.T)), fit.predict(data, interval=True)
    assert found.index.equals(data.index)
    assert_allclose(found, np.column_stack([mean, mean * se, mean * np.exp(-Z * se), mean * np.exp(Z * se)]), rtol=1e-5)
    assert_allclose(fit.predict(kind="link"), np.log(mean), atol=1e-6)
    assert_allclose(fit.predict(data.drop(columns="id"), "index"), design[:, 20:] @ b[20:] + offset, atol=1e-6)


@pytest.mark.parametrize("name", CATALOGUE)
def test_effects_maximise_the_likelihood_at_the_corrected_estimates(name, fitter):
    data = panel(name, strata=100)
    fit = fitter(name).fit(FORMULA, data)
    index, common = data[["x1", "x2"]] @ fit.params[:2], fit.params[2:]

    def height(eta, y):
        law = LAWS[name](eta, *common)
        return law.logpmf(y) if hasattr(law, "logpmf") else law.logpdf(y)

    for label, effect in fit.effects.effect[np.isfinite(fit.effects.effect)][:3].items():
        rows = data.id == label
        best = optimize.minimize_scalar(lambda a, rows=rows: -height(a + index[rows], data.y[rows]).sum(), (-1, 0))
        assert effect == pytest.approx(best.x, abs=1e-5)
    eta = (index + fit.effects.effect[data.id].to_numpy())[lambda values: np.isfinite(values)]
    law, y = LAWS[name](eta, *common), data.y[eta.index]
    assert_allclose(fit.predict(data)[eta.index], law.mean(), rtol=1e-7, atol=1e-9)
    assert_allclose(fit.residuals()[eta.index], y - law.mean(), atol=1e-7)
    assert_allclose(fit.residuals("pearson")[eta.index], (y - law.mean()) / law.std(), atol=1e-6)
    assert_allclose(
        fit.residuals("score")[eta.index], (height(eta + 1e-5, y) - height(eta - 1e-5, y)) / 2e-5, atol=1e-5
    )
    with np.errstate(all="ignore"):
        link = {"normal": y, "binomial": special.logit(y / 4)}.get(name, np.log(y))
        saturated = 0.0 if y.max() == 1 else height(np.clip(link, -35, 35), y)
    deviance = np.sign(y - law.mean()) * np.sqrt(2 * (saturated - height(eta, y)))
    assert_allclose(fit.residuals("deviance")[eta.index], deviance, atol=1e-5)


def test_a_constant_stratum_has_an_infinite_effect_and_a_certain_response():
    data = panel("binomial", spread=3.0)
    fit, totals = binomial.fit(FORMULA, data), data.groupby("id").y.sum()
    for total, effect in ((0, -np.inf), (20, np.inf)):
        assert set(fit.effects.effect[totals == total]) == {effect}
        rows = data[data.id.map(totals) == total]
        assert set(fit.predict(rows.assign(trials=9))) == {9 * total / 20}
        assert set(fit.residuals("deviance")[rows.index]) == {0}
    assert_allclose(fit.predict(data.drop(columns="trials"), "link"), special.logit(fit.predict() / 4))


def test_new_rows_take_the_training_codes_and_what_is_unseen_is_never_the_reference():
    data = labelled("logit", strata=150, rows=8)
    fit = logit.fit("y ~ scale(x1) * k + poly(size, 2) + C(x2 > 0) | id", data)
    new = data[np.isfinite(fit.predict(kind="link")) & (data.k == "c")][:6]
    expected = fit.predict()[new.index].to_numpy()
    assert_allclose(fit.predict(polars.from_pandas(new.drop(columns="y"))), expected)
    new = new.set_axis([7] * 6).assign(k=["d", *"ccccc"], id=[new.id.iloc[0], "nobody", None, *new.id[3:]])
    new["x1"] = new.x1.mask(np.arange(6) == 3)
    assert_allclose(fit.predict(new), [np.nan] * 4 + list(expected[4:]))
    assert fit.predict(new, interval=True)[:4].isna().all(axis=None)
    assert fit.predict(new[2:4]).isna().tolist() == [True, True]
    assert fit.predict(new[:0]).empty
    for rows, message in [(new, "Row 7 has a level of 'k'"), (new[1:], "no effect for 'nobody' of 'id'")]:
        with pytest.raises(DataError, match=message):
            fit.predict(rows, unseen="error")
    with pytest.raises(DataError, match="text in one table and numbers in the other"):
        fit.predict(new.assign(id=1))
    with pytest.raises(DataError, match="no column 'size'"):
        fit.predict(new.drop(columns="size"))


@pytest.mark.parametrize("term", ["I(x1 - x1.mean())", "x1 + offset(x2 / x2.sum())", "I(x1.rank())"])
def test_a_term_that_new_rows_would_code_differently_is_refused(term):
    with pytest.raises(DataError, match="uses other rows"):
        poisson.fit(f"y ~ {term} | id", data := panel("poisson")).predict(data[:40])


def test_a_combined_id_and_a_second_factor():
    data = panel("poisson", strata=90).assign(a=lambda d: d.id // 9, b=lambda d: d.id % 9, year=lambda d: d.index % 5)
    fit = poisson.fit("y ~ x1 | a^b + year", data)
    assert fit.effects.index.names == ["a", "b"]
    for margin in ("id", "year"):
        assert_allclose(
            fit.predict(data[::-1]).groupby(data[margin]).sum(), data.y.groupby(data[margin]).sum(), rtol=1e-6
        )
    assert fit.predict(data.assign(year=9)).isna().all()


def test_lags_of_new_rows_keep_the_fit_s_period():
    data = dynamic(strata=150)
    fit = probit.fit("y ~ lag(y) + x1 | id", data, time="t")
    expected = fit.predict().reindex(data.index)
    assert_allclose(fit.predict(data[::-1])[data.index], expected)
    assert_allclose(fit.predict(data[["id", "x1"]].assign(**{"lag(y)": data.y_lag})), expected)
    assert fit.predict(data[data.t % 2 == 0]).isna().all()
    with pytest.raises(DataError, match="fall between the periods"):
        fit.predict(data.assign(t=data.t / 2))


def test_a_declared_lag():
    data = dynamic(binary=False).assign(level=lambda d: np.exp(d.y))
    fit = ar1.fit("log(level) ~ x1 | id", data, time="t")
    index = fit.params["x1"] * data.x1 + fit.params["rho"] * data.y_lag
    assert_allclose(fit.predict(data), index + (data.y - index).groupby(data.id).transform("mean"), atol=1e-7)


def test_several_effects():
    data = panel("normal", strata=12, rows=8).assign(t=lambda d: d.index % 8)
    fit, dummies = normal.fit("y ~ x1 | id[t]", data, vcov="model"), np.eye(12)[data.id]
    design = np.column_stack([dummies, dummies * data[["t"]].to_numpy(), data.x1])
    cov = np.linalg.inv(design.T @ design)
    b, se = cov @ design.T @ data.y, fit.params["sigma"] * np.sqrt(np.diag(cov))
    assert_allclose(fit.effects[["effect", "slope[t]"]].T, b[:24].reshape(2, 12), atol=1e-5)
    assert_allclose(fit.effects[["se", "se[t]"]].T, se[:24].reshape(2, 12), rtol=1e-3)
    found = fit.predict(data, interval=True)
    assert_allclose(found["mean"], design @ b, atol=1e-5)
    assert_allclose(found["se"], fit.params["sigma"] * np.sqrt(np.diag(design @ cov @ design.T)), rtol=1e-3)
    fit = heteroscedastic_normal.fit("y ~ x1 | id", data)
    assert_allclose(fit.effects["sigma"], (fit.residuals() ** 2).groupby(data.id).mean() ** 0.5, rtol=1e-5)
    assert_allclose(fit.residuals("pearson"), fit.residuals() / fit.effects["sigma"][data.id].to_numpy(), rtol=1e-6)
    with pytest.raises(OptionError, match="this fit has several"):
        fit.partial_effects()


def test_an_ordinary_model():
    data = panel("logit")
    fit, design = logit.fit("y ~ x1 + x2", data), np.column_stack([np.ones(len(data)), data.x1, data.x2])
    found = fit.predict(data[["x1", "x2"]], "link", interval=True)
    assert_allclose(found.link, design @ fit.params)
    assert_allclose(found.se, np.sqrt(np.diag(design @ fit.cov_params().to_numpy() @ design.T)))
    assert_allclose(logit.fit("y ~ 1", data).predict(data[:2]), [data.y.mean()] * 2)
    with pytest.raises(OptionError, match="no stratum effects"):
        _ = fit.effects


def test_intervals_for_effects_allow_for_overdispersion():
    rng = np.random.default_rng(0)
    effect, x = rng.normal(2, 0.5, 500), rng.normal(size=5000)
    data = pd.DataFrame({"id": np.arange(5000) // 10, "x": x})
    found = poisson.fit("y ~ x | id", data.assign(y=4 * rng.poisson(np.exp(effect[data.id] + 0.3 * x) / 4))).effects
    assert 0.92 < (abs(found.effect - effect) < Z * found.se).mean() < 0.975


def test_a_model_with_no_mean_predicts_its_link(fitter):
    fit = fitter("loglogistic").fit(FORMULA, data := panel("loglogistic"))
    assert (np.sign(fit.residuals("deviance")) == np.sign(np.log(data.y) - fit.predict(data, "link"))).all()
    with pytest.raises(OptionError, match="add mean="):
        fit.predict(data)
    with pytest.raises(OptionError, match="not linear in the response"):
        fitter("beta").fit(FORMULA, panel("beta")).residuals("pearson")


@pytest.mark.parametrize(("module", "mean"), [(probit, special.ndtr), (poisson, np.exp)], ids=["probit", "poisson"])
def test_the_posterior_is_near_that_under_the_true_law(module, mean):
    rng, name = np.random.default_rng(0), module.MODEL.name
    effect, x = rng.normal(-0.3, 0.7, 6000), rng.normal(size=(6000, 4))
    x += 3.0 - x.mean(axis=1, keepdims=True)
    y = LAWS[name](effect[:, None] + 0.5 * (x - 3)).rvs(random_state=rng)
    data = pd.DataFrame({"id": np.arange(24000) // 4, "x": x.ravel(), "y": y.ravel()})
    fit, nodes = module.fit("y ~ x | id", data), stats.norm.ppf((np.arange(150) + 0.5) / 150, -0.3, 0.7)
    masses = np.array([np.exp(LAWS[name](node + 0.5 * (x - 3)).logpmf(y).sum(axis=1)) for node in nodes])
    found = fit.predict(pd.DataFrame({"id": np.arange(6000), "x": 4.0}), effects="posterior", interval=True)
    oracle, truth = mean(nodes + 0.5) @ masses / masses.sum(axis=0), mean(effect + 0.5)
    guesses = (oracle, found["mean"], fit.predict(pd.DataFrame({"id": np.arange(6000), "x": 4.0})))
    least, shrunk, estimated = (np.mean((values - truth) ** 2) for values in guesses)
    assert shrunk < 1.04 * least < 0.8 * estimated
    assert 0.93 < ((found.lower < truth) & (truth < found.upper)).mean() < 0.985
    unseen = fit.predict(pd.DataFrame({"id": [0, -1, -2], "x": [4.0, 2.0, 4.0]}), effects="posterior", unseen="error")
    assert_allclose(unseen, [found["mean"][0], mean(nodes - 0.5).mean(), mean(nodes + 0.5).mean()], rtol=0.03)
