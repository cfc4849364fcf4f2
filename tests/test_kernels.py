"""One battery for every model: compiled derivatives against the declaration, and against each other."""

import platform
import re
from dataclasses import replace

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from conftest import USER_MODELS
from helpers import CATALOGUE, LAWS, ROOT, TRIALS, gradient, log_density, panel
from numba import njit
from numpy.testing import assert_allclose

from stratalik.derive import load_model
from stratalik.runtime.estimation.passes import Objective
from stratalik.runtime.kernels import splat, table
from stratalik.runtime.simd.tables import allocate

MODELS = [*CATALOGUE, "beta", "inverse_gaussian", *sorted(USER_MODELS.keys() & LAWS.keys())]


def declared(name):
    """The declared log-density in mpmath, untouched by the derivation."""
    model = load_model(USER_MODELS.get(name, ROOT / f"models/{name}.py"))
    arguments = [model.response, *model.predictors, *model.parameters, *model.columns]
    function = sp.lambdify(arguments, model.expression, "mpmath")
    return (function if model.is_log else lambda *values: mp.log(function(*values))), len(model.columns)


@pytest.mark.parametrize("name", MODELS)
def test_effect_derivatives_match_the_declared_density_in_the_tails(name, fitter):
    module, (function, columns) = fitter(name), declared(name)
    curve, common = module.effect_curve, [1.7] * len(module.MODEL.parameters)
    # These two are declared as sums of terms of a few units that cancel in one tail, whichever way each is computed.
    rounding = 4e-15 if name in ("inverse_gaussian", "lindley_count") else 0.0

    @njit
    def evaluate(rows, work, psi, effect):
        view = table(work, 0)
        _, view[0, 1], view[0, 2] = curve(table(rows, 0), 1, view, 0, psi, splat(effect))

    for y in np.unique(panel(name, strata=2).y)[:4]:
        # At 6 the cloglog's probability of zero is already 1e-175.
        for eta in [-30.0, -8.0, -1.0, 0.3, 2.5, *([5.0] if name == "cloglog" else [8.0, 30.0])]:
            rows, work = allocate(1, 3), allocate(1, 3)
            rows[0, 0], rows[0, 1], rows[0, 2] = 1.0, y, TRIALS
            evaluate(rows, work, np.log(np.array(common)), eta)
            with mp.workdps(260):
                rest = [*map(mp.mpf, common), *[TRIALS] * columns]
                at = lambda value, y=y, rest=rest: function(mp.mpf(float(y)), value, *rest)  # noqa: E731
                expected = [float(mp.diff(at, eta, order, h=mp.mpf(10) ** -15)) for order in (1, 2)]
            # The second derivative is judged on the scale of the first, which it is always added to or divided into.
            assert_allclose(work[0, 1, 0], expected[0], rtol=1e-11, atol=rounding)
            assert_allclose(work[0, 2, 0], expected[1], rtol=1e-11, atol=rounding + 1e-14 * abs(expected[0]))


@pytest.mark.parametrize("name", MODELS)
def test_profile_loglik_keeps_its_constants(name, fitter):
    from scipy.optimize import minimize_scalar

    data = panel(name, strata=25, rows=range(4, 12))
    fit = fitter(name).fit("y ~ x1 + x2 | id", data, method="profile")
    beta, common = fit.params.to_numpy()[:2], fit.params.to_numpy()[2:]
    used = data.drop(index=[row for omission in fit.dropped for row in omission.rows])
    total = 0.0
    for _, rows in used.groupby("id"):
        index = rows[["x1", "x2"]].to_numpy() @ beta
        loss = lambda effect, y=rows.y, index=index: -log_density(name, y, effect + index, *common).sum()  # noqa: E731
        total -= minimize_scalar(loss, bounds=(-4, 4), method="bounded", options={"xatol": 1e-9}).fun
    assert fit.llf == pytest.approx(total, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "lag"),
    [
        *((name, "") for name in ("cloglog", "binomial", "negbin", "gamma", "lindley_count", "weibull_hazard")),
        *((name, " + lag(y)") for name in ("cloglog", "normal")),
    ],
)
def test_every_kernel_differentiates_itself(name, lag, fitter):
    """Away from the estimate and the plug-in, each score and information matches finite differences."""
    data = panel(name, strata=30, rows=range(2, 8)).assign(t=lambda frame: frame.groupby("id").cumcount())
    found = (
        fitter(name).fit(f"y ~ x1{lag} + x2 | id", data[data.index % 11 > 0], time="t", method="integrated")._estimate
    )
    problem, psi = found.problem, found.psi * 0.8 + 0.05
    # The rest are for other kinds of problem, and are checked with those.
    names = {kernel.removesuffix("_lagged") for kernel in problem.model.kernels}
    names -= {"contrast", "constancy", "ordinary", "flow", "several_at_mode", "several_integrated"}
    for kernel in sorted(filter(problem.kernel, names)):
        objective = Objective(problem, kernel)
        objective = replace(objective, plug_in=psi * 1.2 - 0.1) if objective.is_likelihood else objective
        at = objective.checked(psi)
        slopes = gradient(lambda point, objective=objective: objective.checked(point).score, psi, 1e-3)
        assert_allclose(at.information, -slopes.T, atol=2e-5 * abs(at.information).max(), err_msg=kernel)
        if objective.is_likelihood:
            slope = gradient(lambda point, objective=objective: objective.checked(point).loglik, psi, 1e-3)
            assert_allclose(at.score, slope, atol=2e-5 * abs(at.information).max(), err_msg=kernel)


def test_node_loops_are_vector_code(fitter):
    """In the assembly, the loops over rows at a node are packed arithmetic, and no library exp or log is called."""
    module = fitter("probit")
    module.fit("y ~ x1 | id", panel("probit"), method="integrated")
    fresh = njit(nogil=True, error_model="numpy")(module.integrated_tied.py_func)  # cached code cannot be inspected
    fresh.compile(signature := module.integrated_tied.signatures[0])
    assert not re.search(r"@(llvm\.)?(exp|erfc?|log1p)[.(]", fresh.inspect_llvm(signature))
    if platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("the instruction names below are x86's")
    parts = re.split(r"^(\.?LBB\w+):", fresh.inspect_asm(signature), flags=re.MULTILINE)
    ends = (
        (body, re.search(rf"\sj\w+\s+{label}\b", body)) for label, body in zip(parts[1::2], parts[2::2], strict=True)
    )
    loops = [body[: jump_back.start()] for body, jump_back in ends if jump_back]
    counts = [[len(re.findall(rf"(?:add|sub|mul|div)\d*{kind}d\s", loop)) for kind in "ps"] for loop in loops]
    scalar_in_row_loops = [scalar for packed, scalar in counts if packed > 80]
    assert scalar_in_row_loops
    assert not any(scalar_in_row_loops)
