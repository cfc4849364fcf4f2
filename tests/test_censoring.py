"""Censoring and truncation, against SciPy's laws and brute force."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import gradient
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from typer.testing import CliRunner

from stratalik.cli.main import app
from stratalik.generated import tobit, weibull
from stratalik.runtime import DataError, OptionError
from stratalik.runtime.data.choosing import choose
from stratalik.runtime.data.formula import parse
from stratalik.runtime.data.sample import Roles

FORMULA = "y ~ x | id"


def design(strata, rows=4, seed=0):
    rng = np.random.default_rng(seed)
    ids, effect = np.arange(strata * rows) // rows, rng.normal(size=strata)
    x = rng.normal(size=ids.size) + 0.5 * effect[ids]
    return pd.DataFrame({"id": ids, "x": x}), effect[ids] + 0.5 * x, rng


def amounts(strata, seed=0):
    data, eta, rng = design(strata, seed=seed)
    data["upper"] = np.where(rng.random(eta.size) < 0.3, np.nan, rng.uniform(1, 3, eta.size))
    return data.assign(y=np.fmin(np.maximum(eta + 0.8 * rng.normal(size=eta.size), 0), data.upper))


def times(strata, seed=0):
    data, eta, rng = design(strata, seed=seed)
    drawn, data["end"] = np.exp(eta) * rng.weibull(1.5, eta.size), rng.uniform(0, 5, eta.size)
    return data.assign(y=np.minimum(drawn, data.end), event=1 * (drawn < data.end))


def projected_score(rows, psi, law, nodes, weight):
    """From the definition. ``law(eta, common, row)`` gives log-likelihoods and measures: its own, then all others'."""
    h, total, mass = 1e-3, 0.0, 0.0
    for effect in nodes:
        own, grams = [], []
        for row in rows.assign(x=rows.x - rows.x.mean()).itertuples():

            def ell(shift=0.0, common=psi[1], row=row, effect=effect):
                return law(effect + psi[0] * row.x + shift, common, row)[0]

            s = (ell(h) - ell(-h)) / (2 * h)
            v = (ell(h) - 2 * ell() + ell(-h)) / h**2 + s**2
            parts = np.array([s, v, row.x * s, (ell(0, psi[1] + 1e-5) - ell(0, psi[1] - 1e-5)) / 2e-5])
            own.append([ell()[0], *parts[:, 0], s[0] ** 2])
            grams.append((parts[:, 1:] * np.exp(ell()[1:]) * law(0, 1, row)[1]) @ parts[:, 1:].T)
        loglik, s, v, *scores, squares = np.sum(own, axis=0)
        gram, informations = np.sum(grams, axis=0), np.array(grams)[:, 0, 0]
        gram[1, 1] += 2 * (informations.sum() ** 2 - informations @ informations)
        score = scores - gram[2:, :2] @ np.linalg.solve(gram[:2, :2], [s, v + s * s - squares])
        total, mass = total + score * np.exp(loglik) * weight.pdf(effect), mass + np.exp(loglik) * weight.pdf(effect)
    return total / mass


def test_the_projected_score_takes_known_limits_exactly():
    nodes, weights = np.polynomial.legendre.leggauss(60)

    def law(eta, sigma, row):
        top = 12.0 if np.isnan(row.upper) else row.upper
        y, normal = (
            np.r_[row.y, 0.0, top, top * (nodes + 1) / 2],
            lambda z: -(z**2) / 2 - np.log(sigma * np.sqrt(2 * np.pi)),
        )
        z = (y - eta) / sigma
        ell = np.where(y == 0, special.log_ndtr(z), np.where(y == top, special.log_ndtr(-z), normal(z)))
        return ell, np.r_[1.0, 1.0, top * weights / 2]

    data, weight = amounts(8), stats.norm(0.3, 0.7)
    fit = tobit.fit(FORMULA, data, method="projected", weight_function=weight)
    grid = np.arange(-3.5, 4.1, 0.2)
    scores = [projected_score(rows, fit.params.to_numpy(), law, grid, weight) for _, rows in data.groupby("id")]
    assert_allclose(np.sum(scores, axis=0) / np.abs(scores).sum(axis=0), 0, atol=2e-5)


def test_the_projected_score_averages_over_the_law_of_random_limits():
    """Rows are lost at two times, so the estimated law has two points and needs no grouping."""
    data, eta, rng = design(8, seed=1)
    drawn, end = np.exp(eta) * rng.weibull(1.5, eta.size), rng.choice([0.6, 2.0, np.inf], eta.size)
    data, weight = data.assign(y=np.minimum(drawn, end), event=1 * (drawn < end)), stats.norm(0.0, 0.5)
    lasting = stats.ecdf(stats.CensoredData.right_censored(data.y, data.event == 1)).sf.evaluate([0.6, 2.0])
    nodes, weights = np.polynomial.legendre.leggauss(80)
    edges = np.log([1e-9, 0.6, 2.0, 300.0])
    y = np.exp(edges[:-1, None] + np.diff(edges)[:, None] * (nodes + 1) / 2)
    measure = np.r_[
        -np.diff(lasting, prepend=1), (y * np.outer(np.diff(edges) * np.r_[1, lasting], weights / 2)).ravel()
    ]

    def law(eta, shape, row):
        at, events = np.r_[row.y, 0.6, 2.0, y.ravel()], np.r_[row.event, 0, 0, np.ones(y.size)]
        hazard = (at * np.exp(-eta)) ** shape
        return events * np.log(shape * hazard / at) - hazard, measure

    fit = weibull.fit(FORMULA, data, method="projected", weight_function=weight)
    grid = np.arange(-3.0, 3.1, 0.12)
    scores = [projected_score(rows, fit.params.to_numpy(), law, grid, weight) for _, rows in data.groupby("id")]
    assert_allclose(np.sum(scores, axis=0) / np.abs(scores).sum(axis=0), 0, atol=2e-5)


@pytest.mark.parametrize(
    ("module", "data", "columns", "truth"),
    [
        (tobit, amounts(1500), {}, [0.5, 0.8]),
        (weibull, times(1500), {}, [0.5, 1.5]),
        (weibull, times(1500).drop(columns="event"), {"limit": "end"}, [0.5, 1.5]),
    ],
)
def test_the_default_removes_the_bias(module, data, columns, truth):
    fit, uncorrected = (module.fit(FORMULA, data, columns=columns, method=method) for method in ("auto", "profile"))
    assert (abs(fit.params - truth) < 3 * fit.bse).all()
    assert abs(uncorrected.params.iloc[1] - truth[1]) > 8 * uncorrected.bse.iloc[1]
    assert ("Kaplan-Meier" in str(fit.summary())) == ("event" in data)
    drawn = fit.simulate(seed=0)
    hidden = [
        (t.y == 0) if module is tobit else t.get("event", t.y < t.end) == 0
        for t in (data, data.assign(**pd.DataFrame(drawn)))
    ]
    assert hidden[1].mean() == pytest.approx(hidden[0].mean(), abs=0.02)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans())
def test_kaplan_meier_matches_scipy_and_weights_are_repeats(seed, is_tied):
    data = times(12, seed)
    data = data.assign(y=np.ceil(data.y * 2) / 2 if is_tied else data.y, w=1 + np.arange(len(data)) % 3)
    censored = choose(weibull.MODEL, parse(FORMULA), data, Roles(freq_weights="w"), True).censored
    repeated = data.loc[data.index.repeat(data.w)]
    earlier = repeated.y - 1e-9 * repeated.event  # an event comes before a loss at the same time
    expected = stats.ecdf(stats.CensoredData.right_censored(earlier, repeated.event == 1)).sf
    at, _, lasting = censored.kaplan_meier
    assert_allclose(lasting, expected.evaluate(at), atol=1e-6)
    assert censored.law[:, 1].sum() == pytest.approx(1.0)


def test_with_nothing_censored_there_is_a_marginal_likelihood():
    data = times(40).assign(event=1)
    fits = [weibull.fit(FORMULA, table) for table in (data, data.drop(columns="event"))]
    assert [fit.method for fit in fits] == ["conditional"] * 2
    assert "no column is bound to 'event'" in str(fits[1].summary()).replace("\n ", "")
    distant = weibull.fit(FORMULA, data, columns={"limit": 1e30}, method="projected", weight_function="constant")
    assert_allclose(distant.params, fits[0].params, rtol=0.01)


def test_a_distant_origin_censors_no_more_rows():
    data = amounts(300)
    moved = tobit.fit(FORMULA, data.assign(y=data.y + 1e6, upper=data.upper + 1e6), columns={"lower": 1e6})
    assert_allclose(moved.params, tobit.fit(FORMULA, data).params, rtol=1e-4)


def test_the_tobit_mean_is_that_of_the_recorded_response():
    data = amounts(30)
    fit = tobit.fit(FORMULA, data)
    eta, sigma, top = fit.predict(kind="link"), fit.params["sigma"], data.upper.fillna(50.0)
    excess = lambda limit: sigma * stats.norm.pdf(z := (eta - limit) / sigma) + sigma * z * stats.norm.cdf(z)  # noqa: E731
    with np.errstate(invalid="ignore"):
        expected = np.where(np.isinf(eta), np.where(eta > 0, top, 0.0), excess(0.0) - excess(top))
    assert_allclose(fit.predict(data), expected, atol=1e-7)


def test_intervals_and_delayed_entry(fitter):
    data, eta, rng = design(1200)
    entry = rng.choice([0.0, 0.25, 0.5], eta.size)
    drawn = entry + rng.exponential(np.exp(eta))  # the law has no memory
    low = np.minimum(np.floor(4 * drawn) / 4, 4.0)
    is_exact = rng.random(eta.size) < 0.1
    data = data.assign(
        entry=entry,
        y=np.where(is_exact, drawn, low),
        until=np.where(is_exact, drawn, np.where(low < 4, low + 0.25, np.nan)),
    )

    def loglik(psi):
        law = stats.expon(scale=np.exp(psi[0] + psi[1] * data.x))
        within = law.sf(data.y) - law.sf(data.until.fillna(np.inf))
        return (np.log(np.where(is_exact, law.pdf(data.y), within)) - law.logsf(entry)).sum()

    pooled = fitter("visited").fit("y ~ x", data)
    assert pooled.llf == pytest.approx(loglik(pooled.params.to_numpy()), abs=1e-7)
    assert_allclose(pooled.cov_params() @ gradient(loglik, pooled.params.to_numpy()), 0, atol=1e-7)
    fit = fitter("visited").fit(FORMULA, data)
    assert abs(fit.params["x"] - 0.5) < 3 * fit.bse["x"]


def test_a_count_that_is_truncated_and_censored(fitter):
    data, eta, rng = design(25)
    rate = np.exp(eta + 1)
    data["y"] = np.minimum(stats.poisson.ppf(rng.uniform(np.exp(-rate), 1), rate), 6)
    fit = fitter("top_coded").fit(FORMULA, data, method="profile")

    def profile(beta):
        def fall(effect, rows):
            law = stats.poisson(np.exp(effect + beta * rows.x.to_numpy()))
            return -(np.where(rows.y == 6, law.logsf(5), law.logpmf(rows.y)) - law.logsf(0)).sum()

        varying = [rows for _, rows in data.groupby("id") if rows.y.max() > 1 and rows.y.min() < 6]
        return -sum(optimize.minimize_scalar(fall, (0, 1), args=(rows,)).fun for rows in varying)

    assert fit.llf == pytest.approx(profile(fit.params["x"]), abs=1e-7)
    assert fit.loglik([0.2]) == pytest.approx(profile(0.2), abs=1e-7)
    with pytest.raises(DataError, match="'y' is 0 in row 3, not above its truncation of 0"):
        fitter("top_coded").fit(FORMULA, data.assign(y=data.y.where(data.index != 3, 0)))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: tobit.fit(FORMULA, amounts(9).assign(y=lambda t: t.y - 1)),
            DataError,
            r"below its limit of 0, which columns=\{'lower'",
        ),
        (
            lambda: tobit.fit(FORMULA, amounts(9).assign(cap=0.5), columns={"upper": "cap"}),
            DataError,
            "above its limit of 0.5, in 'cap'",
        ),
        (
            lambda: tobit.fit(FORMULA, amounts(30).assign(y=lambda t: t.y + 1, upper=np.inf)),
            DataError,
            r"columns=\{'lower': 1.0\}",
        ),
        (lambda: weibull.fit(FORMULA, times(30).assign(limit=lambda t: t.y)), DataError, "leave the column out"),
        (lambda: tobit.fit(FORMULA, amounts(9), columns={"lower": 5}), DataError, "not above its left limit"),
        (lambda: tobit.fit(FORMULA, amounts(9), columns={"lower": [0]}), OptionError, "a column or a number"),
        (
            lambda: weibull.fit(FORMULA, times(9).assign(event=lambda t: t.event + 1)),
            DataError,
            "'event' must be 0 or 1",
        ),
        (lambda: weibull.fit(FORMULA, times(9).rename(columns={"event": "Event"})), DataError, "a column 'Event'"),
        (lambda: weibull.fit(FORMULA, times(9), columns={"event": "status"}), DataError, "no column 'status'"),
        (lambda: weibull.fit(FORMULA, times(60)).conf_int(method="rstar"), OptionError, "censored"),
        (lambda: weibull.fit(FORMULA, times(60)).partial_effects(), OptionError, "always censored"),
        (
            lambda: weibull.simulate(FORMULA, times(9), [1, 1], 0, columns={"event": "event"}),
            OptionError,
            "each row's limit",
        ),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_command_line_finds_optional_columns_and_takes_numbers(tmp_path):
    (data := amounts(40).assign(y=lambda t: t.y - 1, upper=lambda t: t.upper - 1)).to_csv(
        tmp_path / "a.csv", index=False
    )
    result = CliRunner().invoke(
        app, ["fit", "tobit", str(tmp_path / "a.csv"), FORMULA, "--columns", "lower=-1", "--json"]
    )
    assert json.loads(result.output)["params"] == pytest.approx(
        tobit.fit(FORMULA, amounts(40)).params.to_dict(), rel=1e-5
    )
    arrays = tobit.fit_arrays(data.y, data.x, data.id, columns={"lower": -1, "upper": data.upper})
    assert_allclose(arrays.params, list(json.loads(result.output)["params"].values()), rtol=1e-9)
