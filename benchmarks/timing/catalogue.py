"""Every model in ``stratalik.generated``, by every method, entry point and follow-up call that it has."""

import json
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from panels import regression_panel

from stratalik.runtime import OptionError, StratalikError
from stratalik.runtime.compiled import CompiledModel

from .measuring import Row, least, require_agreement
from .races import CATALOGUE
from .resources import python
from .workloads import Workload, messy

_STRATA, _SITES = 5_000, 400
_METHODS = ("auto", "profile", "modified", "integrated", "orthogonal", "conditional", "projected")
_LIKELIHOODS = ("auto", "vecchia", "block", "pairwise")
_SLOPES = {"x1": 0.5, "x2": -0.3, "x3": 0.2, "x4": -0.1, "x5": 0.1}
_FOLLOW_UPS = {
    "likelihood interval": lambda fit, _: fit.conf_int(method="likelihood", of=fit.params.index[1]),
    "r* interval": lambda fit, _: fit.conf_int(method="rstar", of=fit.params.index[1]),
    "partial effects": lambda fit, _: fit.partial_effects(),
    "predict": lambda fit, frame: fit.predict(frame),
    "with intervals": lambda fit, frame: fit.predict(frame, interval=True),
    "simulate": lambda fit, _: fit.simulate(seed=0),
}


def methods(wanted, _):
    for work in _workloads(wanted, has_strata=True):
        row, default = Row({"model": work.model}), work.fit()
        for method in _METHODS:
            _time(row, method, partial(work.fit, method=method))
        frame, model = work.frame, work.module.MODEL
        arrays = frame.y.to_numpy(), frame[work.terms].to_numpy(), frame.id.to_numpy() if work.strata else None
        keywords = {name: frame[column].to_numpy() for name, column in work.keywords.items()}
        keywords["columns"] = {name: frame[name].to_numpy() for name in model.columns if name in frame}
        from_arrays = partial(work.module.fit_arrays, *arrays, threads=1, **keywords)
        require_agreement(default, from_arrays().params, "fit_arrays", 1e-6)
        _time(row, "arrays", from_arrays)
        row.figures["command"] = _command(work, default)
        yield row


def follow_ups(wanted, _):
    large = (messy(name, 1_000_000) for name in ("logit", "probit", "poisson") if wanted(f"{name}, large"))
    for work in chain(_workloads(wanted, has_strata=True), large):
        row, fit = Row({"model": work.model + ", large" * ("region" in work.terms)}), work.fit()
        for name, call in _FOLLOW_UPS.items():  # a copy of a fit has nothing cached
            _time(row, name, lambda call=call, fit=fit, work=work: call(replace(fit), work.frame))
        yield row


def fields(wanted, _):
    for work in _workloads(wanted, has_strata=False):
        row, default = Row({"model": work.model}), work.fit()
        for likelihood in _LIKELIHOODS:
            _time(row, likelihood, partial(work.fit, likelihood=likelihood))
        _time(row, "simulate", partial(default.simulate, 0))
        row.figures["command"] = _command(work, default)
        yield row


def _time(row, name, call):
    """Leave out what the model does not have, and say what fails."""
    try:
        with suppress(OptionError):
            call()
            row.figures[name] = least(call, runs=1)
    except StratalikError as error:
        print(f"{row.case['model']}, {name}: {error}")


def _command(work, fit):
    with tempfile.TemporaryDirectory() as folder:
        work.frame.to_csv(Path(folder, "data.csv"), index=False)
        options = [f"--{name}={one}" for name, value in work.keywords.items() for one in np.atleast_1d(value)]
        command = "fit", work.model, "data.csv", work.formula, "--json", "--threads=1", *options
        seconds, printed = python(folder, "-m", "stratalik.cli", *command)
    require_agreement(fit, json.loads(printed)["params"], "the command line", 1e-4)
    return seconds


def _workloads(wanted, has_strata):
    for name in filter(wanted, CATALOGUE):
        work = Workload(name, regression_panel("normal", _STRATA, 8, 5).drop(columns="y"), list(_SLOPES))
        if isinstance(work.module.MODEL, CompiledModel) == has_strata:
            yield _with_strata(work) if has_strata else _on_sites(work)


def _with_strata(work):
    """Responses are drawn from the model itself, so most new ones need nothing here."""
    model, rng = work.module.MODEL, np.random.default_rng(0)
    frame = work.frame.assign(t=work.frame.index % 8, trials=10)
    is_timed, has_effects = model.lag_parameter or "lag" in model.supplied, model.predictor == "effect" or model.effects
    work = replace(work, frame=frame, keywords={"time": "t"} if is_timed else {}, strata=" | id" if has_effects else "")
    if work.model in _BY_HAND:
        return _BY_HAND[work.model](work, rng)
    params = _SLOPES | {name: support.declared(0.7) for name, support in model.parameters.items()}
    params |= {model.lag_parameter: 0.5} if model.lag_parameter else {}
    params |= {f"{name}:Intercept": -1.0 for name in model.further}
    params |= {} if model.predictor == "effect" else {"Intercept": 3.0}
    effects = 0.7 * rng.standard_normal(_STRATA) if has_effects else None
    if model.effects:
        effects = {"effect": effects} | {name: law.declared(0.5 * effects) for name, law in model.effects.items()}
    y = work.module.simulate(work.formula, frame, params, effects, seed=0, **work.keywords)
    return replace(work, frame=frame.assign(y=y))


def _in_categories(work, rng):
    frame = work.frame
    latent = frame[work.terms] @ list(_SLOPES.values()) + np.sin(frame.id) + rng.logistic(size=len(frame))
    return replace(work, frame=frame.assign(y=np.digitize(latent, [-1.5, 0.0, 1.5])))


def _studies(work, rng):
    frame = work.frame[:_STRATA].assign(id=range(_STRATA), df=20.0, var=0.5 * rng.chisquare(20, _STRATA) / 20)
    return replace(work, frame=frame.assign(y=frame[work.terms] @ list(_SLOPES.values()) + rng.normal(size=_STRATA)))


_BY_HAND = dict.fromkeys(("ordered_logit", "ordered_probit", "multinomial_logit"), _in_categories)
_BY_HAND["meta_normal"] = _studies


def _on_sites(work):
    east, north = np.random.default_rng(0).random((2, _SITES))
    frame = work.frame[:_SITES].assign(east=east, north=north)
    work = replace(work, frame=frame, terms=["x1"], strata="", keywords={"coords": ["east", "north"]})
    known = {"Intercept": 0.3, "x1": 0.5, "sill": 1.0, "range": 0.1, "nugget": 0.1, "rate": 8.0, "power": 1.2}
    prepared = work.module.prepare(work.formula, frame.assign(y=frame.index % 2), **work.keywords)
    params = {name: known[name.partition("[")[0]] for name in prepared.names}
    return replace(work, frame=frame.assign(y=prepared.simulate(params, 1)))
