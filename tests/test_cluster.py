"""Fits on a cluster of worker processes, each against the same fit in this process."""

import importlib.util
import json
import os
import pickle
import signal
import socket
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars
import psutil
import pytest
from cluster_helpers import assert_same_fit, assert_same_table, local_client
from distributed import Client
from helpers import panel
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from typer.testing import CliRunner

from stratalik.cli.main import app
from stratalik.generated import (
    heteroscedastic_normal,
    logit,
    meta_normal,
    multinomial_logit,
    negbin,
    normal,
    ordered_probit,
    poisson,
    probit,
    weibull,
    zero_inflated_poisson,
)
from stratalik.runtime import ClusterError, DataError, OptionError, StratalikError, SurveyDesign, abc
from stratalik.runtime.cluster import pieces, tables
from stratalik.runtime.remote import pieces_of
from stratalik.runtime.results import load_fit

FORMULA = "y ~ x1 + x2 | id"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with local_client(env={"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("workers"))}) as client:
        yield client


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(tables, "PIECE_ROWS", (1, 10**6))


@pytest.fixture
def both(client):
    def fit(module, formula, data, source=None, **keywords):
        here = module.fit(formula, data, threads=1, **keywords)
        there = module.fit(formula, data if source is None else source, client=client, **keywords)
        assert_same_fit(there, here)
        return there, here

    return fit


def rich(name, strata=400, rows=range(2, 9), seed=0):
    """A panel in shuffled order, with a time, a text factor, clusters and weights."""
    data, rng = panel(name, strata, rows, seed), np.random.default_rng(seed)
    data = data.assign(t=data.groupby("id").cumcount(), g=rng.choice(list("bca"), len(data)), firm=data.id // 7)
    data = data.assign(w=1.0 + data.id % 5, n=rng.integers(0, 4, len(data)), z=rng.normal(size=len(data)))
    return data.sample(frac=1, random_state=seed).reset_index(drop=True)


def as_parquet(data, folder, files=3):
    for number, rows in enumerate(np.array_split(np.arange(len(data)), files)):
        data.iloc[rows].to_parquet(folder / f"part{number}.parquet", index=False)
    return folder


def test_every_server_listens_on_loopback_alone(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    hosts = [link.laddr.ip for process in processes for link in process.net_connections() if link.status == "LISTEN"]
    assert len(hosts) >= 6
    assert set(hosts) == {"127.0.0.1"}


def test_the_default_with_a_pilot_a_fitted_weight_and_strata_across_files(both, tmp_path):
    data = rich("probit", 15_500, range(3, 7))
    there, here = both(probit, FORMULA, data, as_parquet(data, tmp_path))
    assert here._problem.pilot is not None
    assert "fitted weight" in here.notes[0]
    assert pieces_of(there._problem).count == 2


@pytest.mark.parametrize(
    ("module", "law", "formula", "keywords"),
    [
        (logit, "logit", "y ~ x2 | id", {"sampling_weights": "w"}),  # identical strata are packed once
        (probit, "probit", "y ~ lag(y) + x1 | id", {"time": "t"}),
        (poisson, "poisson", "I(y / 3) ~ x1 + offset(z / 9) | id + t", {"cluster": ["firm", "g"]}),
        (negbin, "negbin", "y ~ scale(x1) + poly(z, 2) + bs(t, knots=[2]) + g:C(x2) | id", {}),
        (heteroscedastic_normal, "normal", "y ~ x1 | id[t]", {}),
        (zero_inflated_poisson, "negbin", FORMULA, {"formulas": {"inflation": "~ center(z)"}}),
    ],
    ids=lambda value: getattr(value, "__name__", "").rpartition(".")[2] or None,
)
@pytest.mark.filterwarnings("ignore:The standard errors rest")
def test_options_and_models(both, module, law, formula, keywords):
    both(module, formula, rich(law), **keywords)


def test_censoring_has_one_law_for_all_pieces(both):
    data = rich("weibull_hazard")
    limit = np.exp(data.z).round(1) + 0.1
    there, _ = both(weibull, FORMULA, data.assign(y=np.minimum(data.y, limit), event=1 * (data.y < limit)))
    assert "Kaplan-Meier" in there.summary().as_text()


def test_categories_are_agreed(both):
    data = rich("binomial")
    there, here = both(ordered_probit, "y ~ x1 | id", data.assign(y=data.y // 2))
    assert_same_table(there.partial_effects(), here.partial_effects())
    both(multinomial_logit, "y ~ x1 | id", data.assign(y=data.y // 2))
    rare = data.assign(y=np.where((data.id == 3) & (data.t == 0), "d", data.y.map(dict(enumerate("aabcc")))))
    there, here = both(multinomial_logit, "y ~ 1", rare)
    assert list(there.categories) == list("abcd")
    assert_same_table(there.predict(), here.predict())


def test_a_sample_selected_on_the_outcome_is_noticed(both):
    data = rich("probit", 600)
    there, _ = both(probit, FORMULA, data[data.groupby("id").y.transform("std") > 0])
    assert "taken as selected" in there.summary().as_text()


def test_what_is_in_one_piece_alone_holds_for_all(both):
    data = rich("logit")
    constant = data.id[data.groupby("id").y.transform("sum") == 0].iloc[0]
    data["g"] = np.select([data.id == constant, (data.id == 4) & (data.t == 1)], ["lost", "a"], data.g)
    data["h"] = pd.Categorical(np.where(data.z > 0, "high", "low"), ["unused", "low", "high"])
    data.loc[data.id == 8, "x1"], data.loc[data.id == 9, "n"] = np.nan, 0
    data = data.assign(id="no. " + data.id.astype(str)).mask(data.id == 10)
    there, here = both(logit, "y ~ x1 + g + h | id", data, dd.from_pandas(data, 5, sort=False), freq_weights="n")
    assert list(there.params.index) == ["x1", "g[T.b]", "g[T.c]", "h[T.high]"]
    assert len(here.dropped) == 5
    for ours, theirs in zip(there.dropped, here.dropped, strict=True):
        assert (ours.reason, list(ours.rows)) == (theirs.reason, list(theirs.rows))
        assert theirs.strata is None or list(ours.strata) == sorted(theirs.strata)


def test_a_period_is_as_long_as_in_the_whole_table(both, monkeypatch):
    """Only one stratum has odd times, so a piece without it would take two steps as one."""
    data = rich("normal", 30, 30)
    data = data[(data.t % 2 == 0) | (data.id == 5)]
    monkeypatch.setattr(tables, "PIECE_ROWS", (1, 120))
    there, _ = both(normal, "y ~ lag(x1) | id", data, time="t")
    assert (there.nobs, there.nstrata) == (29, 1)


def test_no_cut_of_the_data_changes_the_fit(both, monkeypatch):
    """With so many pieces, some have no informative stratum."""
    data = rich("poisson", 30, range(1, 9))
    data["y"] *= data.id < 15
    monkeypatch.setattr(tables, "PIECE_ROWS", (1, 20))
    there, _ = both(poisson, FORMULA, data, polars.from_pandas(data))
    assert pieces_of(there._problem).count > 2


def test_large_ids_stay_apart_in_parquet_with_one_missing(both, tmp_path):
    data = rich("logit", 100)
    data["id"] = (data.id + 2**60).astype("Int64").mask(data.index == 0)
    both(logit, FORMULA, data, str(as_parquet(data, tmp_path)))


def test_what_follows_a_fit(both, tmp_path):
    data = rich("poisson", 150)
    there, here = both(poisson, "y ~ x1 + I(x1**2) + g | id", data.set_axis(data.index * 2))
    new = data[:6].assign(id=[0, 1, 2, 3, 4, -1])
    for call in (
        lambda fit: fit.conf_int(method="likelihood", of="x1"),
        lambda fit: fit.partial_effects(),
        lambda fit: fit.effects,
        lambda fit: fit.predict(),
        lambda fit: fit.predict(new, interval=True),
        lambda fit: fit.residuals("deviance"),
    ):
        assert_same_table(call(there), call(here))
    for call in (lambda fit: fit.test("x1", 0.5).r, lambda fit: fit.joint_test("g").lr):
        assert_allclose(call(there), call(here), rtol=1e-8)
    assert there.summary(compare=True).as_text() == here.summary(compare=True).as_text()
    there.save(tmp_path / "fit.json")
    assert load_fit(tmp_path / "fit.json").summary().as_text() == here.summary().as_text()
    with pytest.raises(DataError, match="no effect for -1 of"):
        there.predict(new, unseen="error")
    for call in (
        there.simulate,
        there.estimate_bias,
        there.directions,
        there.median_unbiased,
        lambda: there.predict(effects="posterior"),
        lambda: there.test_nested("y ~ x1 | id"),
        lambda: there.test("x1").rstar,
    ):
        with pytest.raises(OptionError, match="all the rows in one process"):
            call()
    with pytest.raises(OptionError, match="cannot be pickled"):
        pickle.dumps(there)


def test_the_summary_outlives_the_client(client):
    data = rich("logit", 100)
    with Client(client.scheduler.address, set_as_default=False) as brief:
        there = logit.fit_arrays(data.y, data[["x1", "x2"]], data.id, client=brief)
    assert_same_fit(there, logit.fit_arrays(data.y, data[["x1", "x2"]], data.id))
    assert there.conf_int().notna().all(axis=None)
    with pytest.raises(ClusterError, match="closed"):
        there.conf_int(method="likelihood")


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("y ~ x1 + firm | id", {}),
        ("y ~ x1 + before | id", {}),  # a lag, by a time that the formula does not name
        ("y ~ x3 | id", {}),
        ("y ~ lag(x1, 20) | id", {"time": "t"}),
    ],
)
def test_errors_are_those_of_one_process(client, formula, keywords):
    data = rich("logit", 300, 8)
    data["before"] = data.sort_values("t").groupby("id").y.shift()
    with pytest.raises(StratalikError) as here:
        logit.fit(formula, data, **keywords)
    with pytest.raises(type(here.value)) as there:
        logit.fit(formula, dd.from_pandas(data, 2, sort=False), client=client, **keywords)
    assert str(there.value) == str(here.value)


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("y ~ I(x1 - x1.mean()) | id", {}, "uses other rows' values"),
        ("y ~ bs(x1, df=5) | id", {}, "knots="),
        ("x1 ~ x2 | id", {}, r"row \d+ is .* one of 2 pieces"),
        (FORMULA, {"cluster": "g"}, "must lie in one cluster"),
        (FORMULA, {"client": "tcp://127.0.0.1:1"}, "must be a dask.distributed.Client"),
        (FORMULA, {"data": "absent.parquet"}, "no such file"),
        (FORMULA, {"data": __file__}, "as Parquet"),
        (FORMULA, {"data": "absent.parquet", "client": None}, "needs client="),
        (FORMULA, {"data": "absent.parquet", "plug_in": "bootstrap"}, "a frame in memory"),
        (FORMULA, {"design": SurveyDesign("w", units="firm")}, "has none"),
    ],
)
def test_refusals(client, formula, keywords, message):
    with pytest.raises(StratalikError, match=message):
        logit.fit(formula, **{"data": rich("logit", 100), "client": client, **keywords})


def test_a_meta_analysis_is_refused(client):
    with pytest.raises(OptionError, match="all the rows in one process"):
        meta_normal.fit("y ~ 1 | z", rich("normal", 5).assign(var=1.0), client=client)


def test_rows_that_went_to_disk_serve_as_well(client, both):
    there, here = both(negbin, FORMULA, rich("binomial", 100))
    assert there.params["size"] == np.inf
    client.run(lambda dask_worker: [dask_worker.data.evict() for _ in list(dask_worker.data.fast)] and None)
    assert all(client.run(lambda dask_worker: len(dask_worker.data.disk)).values())
    assert_allclose(there.loglik([0.5, 0.0, 2.0]), here.loglik([0.5, 0.0, 2.0]), rtol=1e-12)


def test_a_users_module_reaches_workers_that_cannot_import_it(client, both, fitter):
    module = fitter("loglogistic")
    folder = os.path.dirname(os.path.dirname(module.__file__))
    client.run(lambda: folder in sys.path and sys.path.remove(folder))
    assert not any(client.run(importlib.util.find_spec, "user_fitters").values())
    both(module, FORMULA, rich("loglogistic"), method="profile")
    files = client.run(lambda: [m.__file__ for name, m in list(sys.modules.items()) if "loglogistic" in name])
    for worker, home in client.run(lambda: os.environ["XDG_CACHE_HOME"]).items():
        assert all(file.startswith(home) for file in files[worker])
    assert any(files.values())


def test_a_pass_sends_the_same_few_bytes_whatever_the_rows(client, monkeypatch):
    sizes, gather, pack = [], pieces.Workers.gather, pieces.pack
    fits = [logit.fit(FORMULA, rich("logit", strata), client=client) for strata in (300, 3000)]
    monkeypatch.setattr(pieces, "pack", lambda work: sizes.append(len((found := pack(work))[0])) or found)
    monkeypatch.setattr(pieces.Workers, "gather", lambda *a: sizes.extend(map(len, found := gather(*a))) or found)
    for fit in fits:
        fit.loglik([0.5, 0.0])
    assert len(sizes) == 6  # for each fit, one message and two replies
    assert sizes[:3] == sizes[3:]
    assert max(sizes) < 2_500


def test_replicates_are_those_of_one_process(client):
    data = rich("normal", 60, 4)
    arguments, keywords = (FORMULA, data, [0.5, -0.5, 2.0], 0.0), {"replications": 110, "methods": "auto"}
    there, here = normal.study(*arguments, client=client, **keywords), normal.study(*arguments, processes=1, **keywords)
    assert_same_table(there.estimates, here.estimates, 1e-12)
    fit = normal.fit(FORMULA, data)
    assert_same_table(fit.estimate_bias(6, client=client), fit.estimate_bias(6), 1e-12)
    counts = rich("negbin", 100, 12)
    for keywords in ({"plug_in": "bootstrap"}, {"design": SurveyDesign("w", units="id").bootstrap(10)}):
        assert_same_fit(negbin.fit(FORMULA, counts, client=client, **keywords), negbin.fit(FORMULA, counts, **keywords))


def test_abc_draws_are_those_of_one_process(client):
    simulator = abc.from_model(poisson, "y ~ 1", {"y": [1, 3, 2, 0]}, {"Intercept": stats.norm()})
    own = abc.Simulator(lambda rng, mean: rng.normal(mean), {"mean": stats.norm()}, 0.3)
    for call in (
        lambda **where: abc.rejection(simulator, 20_000, **where),
        lambda **where: abc.smc(own, 600, particles=50, **where),
    ):
        assert_array_equal(call(client=client).draws, call(threads=1).draws)
    with pytest.raises(OptionError, match="not both"):
        abc.rejection(own, client=client, threads=2)


def test_the_command_line(client, tmp_path):
    data = rich("logit", 100)
    data.to_csv(tmp_path / "panel.csv", index=False)
    (folder := tmp_path / "parts").mkdir()

    def run(path, *options, address=client.scheduler.address):
        return CliRunner().invoke(app, ["fit", "logit", str(path), FORMULA, "--scheduler", address, *options])

    assert "as Parquet: No files" in str(run(folder).exception)
    for path in (as_parquet(data, folder), tmp_path / "panel.csv"):
        found = json.loads(run(path, "--json").stdout)
        assert_allclose(list(found["params"].values()), logit.fit(FORMULA, data).params, rtol=1e-9)
    assert "leave out file options" in str(run(folder, "--decimal", ",").exception)
    for address in ("", "tcp://127.0.0.1:port"):
        assert "not a scheduler's address" in str(run(folder, address=address).exception)
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        assert isinstance(run(folder, address=f"tcp://127.0.0.1:{deaf.getsockname()[1]}").exception, ClusterError)


def test_a_worker_killed_in_the_middle_costs_only_time(client, both, tmp_path, monkeypatch):
    data, passes, killed, pack = rich("probit", 250), [], [], pieces.pack

    def pack_and_kill(work):
        message, needs = pack(work)
        passes.extend([1] * (b"_sweep" in message))
        if len(passes) == 6 and not killed:
            (holder, *_), *_ = client.who_has(needs[0].futures).values()
            os.kill(pid := client.run(os.getpid, workers=[holder])[holder], signal.SIGKILL)
            killed.append(pid)
        return message, needs

    monkeypatch.setattr(pieces, "pack", pack_and_kill)
    both(probit, FORMULA, data, as_parquet(data, tmp_path), cluster="firm")
    assert len(passes) > 6
    assert killed[0] not in client.run(os.getpid).values()
