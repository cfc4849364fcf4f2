"""What is done for speed leaves the answers as they were, and the benchmark refuses answers that differ."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, panel
from numpy.testing import assert_allclose

from stratalik.generated import poisson, probit
from stratalik.runtime.estimation import passes

sys.path.insert(0, str(ROOT / "benchmarks"))
from panels import short_panel
from timing import page
from timing.measuring import Row, require_agreement


@pytest.mark.parametrize(
    ("design", "rows", "lagged"), [("normal", 2, False), ("wide", 8, False), ("lognormal", 5, False), ("rare", 6, True)]
)
def test_the_rule_for_many_strata_agrees_with_the_fine_one(design, rows, lagged, monkeypatch):
    data, formula, _ = short_panel("probit", design, 1_500, rows, lagged)
    quick = probit.fit(formula, data, time="t")
    monkeypatch.setattr(passes, "_MANY_UNDER_MIXTURE", np.inf)
    fine = probit.fit(formula, data, time="t")
    assert 0 < (np.abs(quick.params - fine.params) / fine.bse).max() < 2e-3
    assert_allclose(quick.bse, fine.bse, rtol=1e-3)


def test_a_sandwich_summed_in_parts_is_the_whole_one():
    data, terms = panel("poisson", strata=9_000, rows=3), ["x1", "x2"]
    fit, by_id = poisson.fit("y ~ x1 + x2 | id", data), lambda values: values.groupby(data.id)
    chance = np.exp(data[terms] @ fit.params).pipe(lambda odds: odds / by_id(odds).transform("sum"))
    centred = data[terms] - by_id(data[terms].mul(chance, axis=0)).transform("sum")
    information = centred.T @ centred.mul(chance * by_id(data.y).transform("sum"), axis=0)
    moves = by_id(centred.mul(data.y, axis=0)).sum().to_numpy() @ np.linalg.inv(information)
    leverage = np.einsum("ij,jk,ik->i", moves, np.linalg.inv(moves.T @ moves), moves)
    assert_allclose(fit.cov_params(), moves.T @ (moves / np.sqrt(1 - leverage)[:, None]), rtol=2e-5)


@pytest.mark.parametrize("model", [probit, poisson])
def test_a_fit_frees_its_rows_without_the_garbage_collector(model):
    model.fit("y ~ x1 | id", data := panel(model.MODEL.name)).partial_effects()  # compiling collects
    gc.disable()
    try:
        (fit := model.fit("y ~ x1 | id", data)).partial_effects()
        rows = weakref.ref(fit._problem.design.parts[0].shard.rows)
        del fit
        assert rows() is None
    finally:
        gc.enable()


def test_a_new_process_loads_its_kernels_without_the_compiler(tmp_path):
    (data := panel("probit")).to_csv(tmp_path / "panel.csv")
    expected = probit.fit("y ~ x1 | id", data).params["x1"]
    script = (
        "import sys, pandas; from stratalik.generated import probit; "
        "fit = probit.fit('y ~ x1 | id', pandas.read_csv('panel.csv')); "
        "print(fit.params['x1'], 'numba.np.arraymath' in sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    estimate, has_imported = printed.stdout.split()
    assert (float(estimate), has_imported) == (pytest.approx(expected), "False")


def test_the_benchmark_stops_at_answers_that_differ():
    fit = poisson.fit("y ~ x1 | id", panel("poisson"))
    require_agreement(fit, fit.params + 0.04 * fit.bse, "a peer")
    for theirs in (fit.params + 0.06 * fit.bse, pd.Series({"x1": np.nan})):
        with pytest.raises(SystemExit, match="by a peer"):
            require_agreement(fit, theirs, "a peer")


def test_the_benchmark_puts_a_miss_first_and_rewrites_only_its_table(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "PAGE", tmp_path / "speed.md")
    page.PAGE.write_text("<!-- a -->\nold\n<!-- end -->\ntext\n<!-- b -->\nkept\n<!-- end -->\n")
    met, missed = Row({"model": "met"}), Row({"model": "missed"})
    met.at_least("ratio", 4.0, 3.0), missed.at_least("ratio", 2.0, 3.0)
    page.write("a", [met, missed])
    table = "| model | ratio |\n| --- | ---: |\n| missed | **2** |\n| met | 4 |\n"
    assert page.PAGE.read_text() == f"<!-- a -->\n\n{table}\n<!-- end -->\ntext\n<!-- b -->\nkept\n<!-- end -->\n"
