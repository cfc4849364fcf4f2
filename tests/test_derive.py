"""Declarations, the derivation and the intermediate representation, without compiling anything."""

import ast

import pytest
import sympy as sp
from helpers import CATALOGUE, ROOT
from sympy import Eq, Piecewise, cosh, erfc, exp, factorial, log, pi, sqrt, stats, tanh

from stratalik.derive import (
    Censoring,
    Column,
    Model,
    Parameter,
    Predictor,
    Response,
    Truncation,
    load_model,
    module_source,
    show,
)
from stratalik.derive.codegen.lower import kernel
from stratalik.derive.derivation import derive
from stratalik.derive.symbolic.functions import Expectation, Total, log1pexp, log_ndtr, plain
from stratalik.derive.symbolic.likelihoods import Likelihoods
from stratalik.derive.symbolic.paths import Independent
from stratalik.derive.symbolic.structure import INDEX, INDEX0, PHI
from stratalik.runtime import DeclarationError

eta, scale = Predictor("eta"), Parameter("scale", support="positive")
real, positive, binary, count = (Response("y", support=kind) for kind in ("real", "positive", "binary", "count"))
gaussian = exp(-((real - eta) ** 2) / 2) / sqrt(2 * pi)


def catalogue(name):
    return derive(load_model(ROOT / f"models/{name}.py"), ())


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Model("m", density=gaussian * sp.Symbol("k")), "undeclared symbols: k"),
        (lambda: Model("m", density=gaussian * (1 + sp.sin(real - eta))), "uses sin"),
        (lambda: Model("m", density=exp(-sp.Abs(real - exp(eta))) / 2), "only where the predictor shifts"),
        (lambda: Model("m", density=Piecewise((gaussian / 2, real > eta), (3 * gaussian / 2, True))), "jumps as"),
        (
            lambda: Model("m", density=gaussian, censoring=Censoring(left=0), cdf=sp.erfc(eta - real) / 2),
            "not the distribution",
        ),
        (lambda: Model("m", density=gaussian * (real - eta) ** 2, censoring=Censoring(left=0)), "Declare it with cdf="),
        (lambda: Model("m", density=gaussian, censoring=Censoring(event=Column("e"))), "support is 'binary'"),
        (lambda: Model("m", density=gaussian, truncation=Truncation(left="0")), "a number or a Column"),
        (lambda: Model("m", density=stats.Pareto("y", exp(eta), 2)), "needs a fixed interval"),
        (lambda: Model("m", density=gaussian * sp.Function("f")(real)), "uses f"),
        (lambda: Model("m", density=exp(-((real - eta) ** 2) / 2)), r"integrates to 2\.506628, not 1, at eta = "),
        (lambda: Model("m", density=exp(count * eta) / factorial(count)), "sums to .*, not 1"),
        (lambda: Model("m", density=gaussian.subs(real, positive)), "integrates to 0.*above 0"),
        (lambda: Model("m", density=eta * exp(-eta * positive)), "not a positive number at y = .*, eta = -"),
        (lambda: Model("m", density=Piecewise((gaussian, real > 0), (2 * gaussian, True))), "integrates to 1.3"),
        (lambda: Model("m", density=gaussian.subs(eta, eta + Predictor("b"))), "give main=True to one of b, eta"),
        (lambda: Model("m", density=gaussian * Parameter("y")), "two different symbols named 'y'"),
        (lambda: Model("m", density=gaussian, mean=2 * eta), "not the mean of its density"),
        (lambda: Model("m", density="exp(-y)"), "must be a SymPy expression"),
        (lambda: Model("m", density=gaussian, log_density=log(gaussian)), "exactly one of"),
        (lambda: Model("my model", density=gaussian), "a name is letters"),
        (lambda: Model("class", density=gaussian), "could not be imported"),
        (lambda: Parameter("a'); import os #"), "a name is letters"),
        (lambda: Response("y", support="natural"), "cannot have support 'natural'"),
        (lambda: Parameter("k", support="count"), "must vary continuously"),
    ],
)
def test_bad_declarations(declare, message):
    with pytest.raises(DeclarationError, match=message):
        module_source(declare())


@pytest.mark.parametrize(
    "declaration",
    [
        {"density": exp(binary * eta) / (1 + exp(eta))},
        {"log_density": binary * eta - log(1 + exp(eta))},
        {"density": 1 / (1 + exp((1 - 2 * binary) * eta))},
        {"density": binary / (1 + exp(-eta)) + (1 - binary) * (1 - 1 / (1 + exp(-eta)))},
        {"density": Piecewise((exp(eta) / (1 + exp(eta)), Eq(binary, 1)), (1 / (1 + exp(eta)), True))},
        {"density": (1 + (2 * binary - 1) * tanh(eta / 2)) / 2},
        {"density": exp((binary - 0.5) * eta) / (2 * cosh(eta / 2))},
    ],
)
def test_every_way_of_writing_a_logit_gives_one_stable_form(declaration):
    density = derive(Model("m", **declaration), ()).density
    assert density.outcomes == (-log1pexp(density.eta), -log1pexp(-density.eta))


def test_a_probit_written_with_erfc():
    density = derive(Model("m", density=erfc((1 - 2 * binary) * eta / sqrt(2)) / 2), ()).density
    assert density.outcomes == (log_ndtr(-density.eta), log_ndtr(density.eta))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("poisson", PHI + log(Total(exp(INDEX0))) - log(Total(exp(INDEX)))),
        ("gamma", PHI + log(Total(exp(INDEX0) * exp(-INDEX))) - log(Total(1))),
        ("normal", PHI + Total(INDEX0 - INDEX) / Total(1)),
        ("negbin", None),
        ("logit", None),
    ],
)
def test_closed_form_zse_solutions(name, expected):
    structure = catalogue(name).structure
    assert structure.zse_solution == expected
    assert structure.zse_is_shift == (expected is not None)


def test_the_paper_s_gamma_parameterisation():
    """With shape psi and rate lambda, De Bin, Sartori and Severini (2015) have phi = psi0 lambda / psi."""
    shape, rate = Parameter("shape", support="positive"), exp(eta)
    found = derive(Model("m", rate**shape * positive ** (shape - 1) * exp(-rate * positive) / sp.gamma(shape)), ())
    channel = found.density.channels[1]
    solution = found.structure.zse_solution.replace(Total, lambda term: term).subs({INDEX: 0, INDEX0: 0})
    assert sp.simplify(solution - (PHI + channel.symbol - channel.plug_in)) == 0


@pytest.mark.parametrize(
    ("name", "textbook"),
    [
        ("logit", lambda e: exp(e) / (1 + exp(e)) ** 2),
        ("probit", lambda e: exp(-(e**2)) / (2 * pi) / (erfc(e / sqrt(2)) * erfc(-e / sqrt(2)) / 4)),
        ("poisson", exp),
        ("negbin", lambda e, log_size: exp(e) / (1 + exp(e - log_size))),
        ("gamma", lambda e, log_shape: exp(log_shape)),
        ("normal", lambda e, log_sigma: exp(-2 * log_sigma)),
    ],
)
def test_expected_information_is_in_closed_form(name, textbook):
    found = catalogue(name)
    symbols = [channel.symbol for channel in found.density.channels]
    for quantity in (lambda ell: -ell.diff(symbols[0], 2), lambda ell: ell.diff(symbols[0]) ** 2):
        gap = plain(found.expectations.of(quantity)) - textbook(*symbols)
        assert abs(gap.subs(dict(zip(symbols, (0.7, -0.2), strict=False)))) < 1e-13


def test_structure_comes_from_the_density():
    ends = {name: catalogue(name).structure.certain_ends for name in ("cloglog", "binomial", "negbin", "gamma")}
    assert ends == {"cloglog": ("lower", "upper"), "binomial": ("lower", "upper"), "negbin": ("lower",), "gamma": ()}
    cauchy = derive(Model("m", density=1 / (pi * scale * (1 + ((real - eta) / scale) ** 2))), ())
    assert cauchy.structure.zse_is_shift
    assert cauchy.expectations.zse_term.has(Expectation)


def test_awkward_densities_are_accepted():
    nu, share = Parameter("nu", support="positive"), Response("y", support="unit")
    student = (
        sp.gamma((nu + 1) / 2) / sp.gamma(nu / 2) / sqrt(nu * pi) * (1 + (real - eta) ** 2 / nu) ** (-(nu + 1) / 2)
    )
    kumaraswamy = nu * exp(eta) * share ** (nu - 1) * (1 - share**nu) ** (exp(eta) - 1)
    assert [derive(Model("m", f), ()).structure.exact_likelihood for f in (student, kumaraswamy)] == ["marginal", None]


def test_work_is_hoisted_to_its_level_and_done_once():
    found = catalogue("negbin")
    programs = Likelihoods(Independent(found.expectations), found.structure).integrated()
    routine = kernel(next(p for p in programs if p.name == "integrated_tied")).routine
    text = lambda statements: " ".join(map(str, statements))  # noqa: E731
    at_nodes = text(statement for sweep in routine.sweeps for statement in sweep.body)
    assert "exp(log_size)" in text(routine.setup)
    assert "loggamma_step" in text(routine.prelude.body)
    assert "gamma(" not in at_nodes
    assert "gamma_step(" not in at_nodes
    assert at_nodes.count("log1pexp(") == at_nodes.count("expit(") == 2  # each at u and at -u


def test_awkward_names_stay_names():
    response, predictor = Response("work", support="count"), Predictor("exp")
    size, exposure = Parameter("λ", support="unit"), Column("lambda", support="positive")
    mean = exposure * exp(predictor)
    mass = (1 - size) * mean**response * exp(-mean) / factorial(response)
    source = module_source(
        Model("odd", density=Piecewise((size + (1 - size) * exp(-mean), Eq(response, 0)), (mass, True)))
    )
    stored = {
        node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store
    }
    assert {"work_2", "exp_2", "lambda_2", "logit_lamda"} <= stored
    assert "exp" not in stored
    assert 'parameters={"λ": Support(0.0, 1.0, integer=False)}' in source


@pytest.mark.parametrize("name", CATALOGUE)
def test_show(name):
    model = load_model(ROOT / f"models/{name}.py")
    text, latex = show(model), show(model, latex=True)
    for title in ("Scores", "Hessian", "Expected information", "ZSE equation"):
        assert title in text
        assert rf"\paragraph{{{title}}}" in latex
    assert latex.count("{") == latex.count("}")
    assert "log_" not in text.replace("log_ndtr", "").replace("log_cloglog", "").replace("cloglog_", "")


def test_show_gives_the_textbook_gamma():
    text = show(load_model(ROOT / "models/gamma.py"))
    assert "i[eta, eta] = shape\n" in text
    assert "effect = phi - log(m) + log(sum(exp(-xb + xb0)))" in text
