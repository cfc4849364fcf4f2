"""A categorical model's derivation, for people to read."""

import sympy as sp

from ..kinds import Equation, Section, sections_of
from ..names import Names
from ..report import legend, unconstrain
from .cumulative import link_of
from .declaration import Categorical
from .odds import log_odds


@sections_of.register
def _sections(model: Categorical) -> list[Section]:
    return _cumulative(model) if model.is_cumulative else _odds(model)


def _opening(model: Categorical, name: str, remark: str) -> Section:
    y, supports = model.response, "".join(f" {p} is {p.support.describe()}." for p in model.parameters)
    kind = "ordered categories" if y.ordered else "categories"
    remark = f"{y} numbers the data's {kind} from 0. {remark}{supports}"
    return Section(f"Model {model.name}", remark, (Equation(name, rf"\text{{{name}}}", model.expression),))


def _cumulative(model: Categorical) -> list[Section]:
    link, y, eta, (cut,) = link_of(model, Names()), model.response, model.predictor, model.vectors
    declared = {c.symbol: unconstrain(c.declared, c.declared.support) for c in link.density.channels}
    below, above = (e.xreplace(declared | {link.density.eta: sp.Symbol("u", real=True)}) for e in link.density.outcomes)
    slopes = [sp.factor_terms(above.diff(symbol)) for symbol in (sp.Symbol("u", real=True), *model.parameters)]
    logs = (
        Equation("log G(u)", r"\log G(u)", above),
        Equation("log (1 - G(u))", r"\log (1 - G(u))", below),
        *(
            Equation(f"d log G / d{name}", rf"\partial \log G / \partial {sp.latex(sp.Symbol(name))}", slope)
            for name, slope in zip(("u", *map(str, model.parameters)), slopes, strict=True)
        ),
    )
    return [
        _opening(model, "cdf", f"{eta} = effect + x'beta + offset. The cutpoints increase, and {cut}[0] is 0."),
        Section(
            "Chances",
            f"G(u) is the chance of exceeding a cutpoint that lies u below {eta}, in the stable form that is compiled. "
            f"A category's chance is G({eta} - {cut}[{y} - 1]) - G({eta} - {cut}[{y}]), taken in the smaller tail.",
            logs,
        ),
        Section(
            "Structure",
            "Expectations are sums over the categories. A stratum that is always in the lowest category, or always in "
            "the highest, has an infinite effect. The default is the projected score under a fitted weight.",
        ),
        *legend([equation.value for equation in logs]),
    ]


def _odds(model: Categorical) -> list[Section]:
    found, y, eta = log_odds(model), model.response, model.predictor
    remark = f"{eta} = effect + x'beta + offset."
    if found.has_predictors:
        remark = f"{eta}[0] is 0, and each other {eta}[{y}] = effect[{y}] + x'beta[{y}] + offset."
    remark += f" {found.vector}[0] and {found.vector}[1] are 0." if found.vector else ""
    names = {name: name + f"[{y}]" * (name in map(str, model.vectors)) for name in found.terms}
    terms = tuple(
        Equation(f"multiplier of {names[name]}", rf"\text{{multiplier of }} {sp.latex(sp.Symbol(name))}", term)
        for name, term in list(found.terms.items())[1:]
    )
    statistic = "each category's count" if found.has_predictors else f"the sum of {found.terms[eta.name]}"
    return [
        _opening(model, "odds", f"{remark} A category's chance is its odds over the sum of all the odds."),
        Section(
            "Log-odds",
            "They are linear in the unknowns.",
            (Equation("constant", r"\text{constant}", found.terms["(constant)"]), *terms),
        ),
        Section(
            "Structure",
            f"The effects are canonical, and {statistic} in a stratum is sufficient for them. So there is a "
            "conditional likelihood, which is free of the effects, and that is the default.",
        ),
    ]
