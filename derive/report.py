"""A model's derivation for people to read, as text or LaTeX."""

import inspect
import textwrap
from itertools import combinations_with_replacement

import sympy as sp

from . import report_pivots
from .codegen.contents import derivation_of
from .declaration import Model
from .derivation import Derivation
from .kinds import Declaration, Equation, Section, sections_of
from .report_orthogonal import orthogonal_sections
from .symbolic.density import Channel, unconstrain
from .symbolic.functions import Expectation, Primitive, Total, unless_impossible
from .symbolic.limited import Limited
from .symbolic.predictors import levels
from .symbolic.structure import INDEX, INDEX0, PHI


def show(model: Declaration, *, latex: bool = False) -> str:
    """The derivations behind a model's kernels. The LaTeX is a fragment that needs amsmath."""
    return "\n\n".join(map(_as_latex if latex else _as_text, sections_of(model))) + "\n"


@sections_of.register
def _sections(model: Model) -> list[Section]:
    derivation = derivation_of(model)
    sections = _Report(derivation.complete or derivation).sections()
    sections += [] if derivation.complete is None else [_Report(derivation).limits()]
    return [*sections, *legend([equation.value for section in sections for equation in section.equations])]


class _Report:
    def __init__(self, derivation: Derivation) -> None:
        self.derivation, self.density, self.model = derivation, derivation.density, derivation.density.model
        density = self.density
        self.declared: dict[sp.Symbol, sp.Expr] = {density.y: self.model.response, **density.roles}
        self.declared[density.draw] = unconstrain(self.model.response, density.support)
        for channel in density.channels:
            role = channel.declared
            self.declared[channel.symbol] = unconstrain(role, role.support)
            self.declared[channel.plug_in] = unconstrain(sp.Symbol(f"{role.name}0", **role.assumptions0), role.support)

    def sections(self) -> list[Section]:
        model, channels = self.model, self.density.channels[not self.model.predictors :]
        ell, pairs = self._shown(self.density.log_density), list(combinations_with_replacement(channels, 2))
        roles = (model.response, *model.effects, *model.parameters, *model.columns)
        supports = "; ".join(f"{role.name} is {role.support.describe()}" for role in roles)
        given = Equation("l" if model.is_log else "f", r"\ell" if model.is_log else "f", model.expression)
        return [
            Section(f"Model {model.name}", f"{self._predictor()}{supports}.", (given, *self._weight())),
            Section("Log-density", "In the stable form that is compiled.", (Equation("l", r"\ell", ell),)),
            Section("Scores", "", tuple(_indexed("l", r"\ell", [c], ell.diff(c.declared)) for c in channels)),
            Section(
                "Hessian", "", tuple(_indexed("l", r"\ell", [a, b], ell.diff(a.declared, b.declared)) for a, b in pairs)
            ),
            Section(
                "Expected information", "", tuple(_indexed("i", "i", [a, b], self._information(a, b)) for a, b in pairs)
            ),
            *(self._zse(channel) for channel in self.density.effects),
            *self._statistic(),
            *self._orthogonal(),
            Section("Structure", " ".join(self._facts())),
            *(report_pivots.sections(self.derivation, self._shown) if self.derivation.structure.is_regular else ()),
        ]

    def limits(self) -> Section:
        density, y = self.density, self.model.response
        assert isinstance(density, Limited)
        below, above = map(self._shown, density.tails)
        rows = {
            1: "log S at its value" + " less 1" * density.step,
            -1: "log F at its value",
            2: "the log of the change in F",
        }
        kinds = {1: "on the right", -1: "on the left", 2: "to an interval"}
        facts = ["The above holds where nothing is hidden. F is the distribution function, and S = 1 - F."]
        facts += [f"A row that is censored {kinds[side]} has {rows[side]} for l." for side in density.sides]
        facts += ["Each row's l is less the log of the chance of escaping truncation."] * (density.log_seen != 0)
        facts += [f"E is then taken numerically over the {y} between the limits, and exactly at them."]
        facts += ["Unknown limits are averaged over their Kaplan-Meier law."] * density.is_random
        facts += ["There is no conditional or marginal likelihood, so the default is the projected score."]
        tails = (Equation("log F", r"\log F", below), Equation("log S", r"\log S", above))
        return Section("Censoring and truncation", " ".join(facts), tails)

    def _predictor(self) -> str:
        if not self.model.predictors:
            return ""
        eta, rho = self.model.predictors[0], self.derivation.lag_parameter
        lag = f" + {rho} * (the previous {self.model.response})" if rho else ""
        main = f"{eta} = {'effect' if eta.effect else 'intercept'} + xb, where xb = x'beta + offset{lag}; "
        starts = {"effect": "an effect", "intercept": "an intercept", "scale": "no intercept"}
        further = levels(self.density).items()
        return main + "".join(f"{name} has a formula of its own, with {starts[level]}; " for name, level in further)

    def _weight(self) -> list[Equation]:
        weight = self.model.weight
        return [Equation("weight", r"\text{weight}", weight)] if isinstance(weight, sp.Expr) else []

    def _statistic(self) -> list[Section]:
        statistic, joint = self.model.statistic, self.derivation.joint
        if statistic is None or joint is None:
            return []
        remark = (
            f"{statistic.column} is observed too, independently of {self.model.response}. Its log-density adds to l, "
            f"and its g to the ZSE equation for {statistic.effect}."
        )
        if joint.known:
            remark += f" In data with no {statistic.size}, {statistic.effect} is known to equal it."
        if joint.functions:
            remark += (
                f" {statistic.effect} is part of a normal variance, so there is a corrected restricted likelihood."
            )
        equations = (
            Equation("l", r"\ell", self._shown(joint.log_density)),
            Equation("g", "g", self._shown(joint.zse_term)),
        )
        return [Section(f"The statistic {statistic.column}", remark, equations)]

    def _orthogonal(self) -> list[Section]:
        return orthogonal_sections(self.derivation, self._shown) if self.density.is_single_index else []

    def _shown(self, expression: sp.Expr) -> sp.Expr:
        expression = expression.replace(unless_impossible, unless_impossible.definition)
        return expression.replace(Expectation, lambda h, *_: sp.Function("E")(h)).xreplace(self.declared)

    def _information(self, a: Channel, b: Channel) -> sp.Expr:
        """Minus the mean second derivative, on the declared scale."""
        slope_a, slope_b = a.value.diff(a.symbol), b.value.diff(b.symbol)
        mean = self.derivation.expectations.of(lambda ell: -(ell.diff(a.symbol) / slope_a).diff(b.symbol).expand())
        if mean.has(Expectation):
            return -sp.Function("E")(self._shown(self.density.log_density).diff(a.declared, b.declared))
        return sp.factor_terms(self._shown(mean / slope_b))

    def _zse(self, channel: Channel) -> Section:
        eta, solution, expectations = (
            channel.declared,
            self.derivation.structure.zse_solution,
            self.derivation.expectations,
        )
        if channel.symbol != self.density.eta:
            remark = f"Likewise for {eta}, on its working scale."
            return Section(
                f"ZSE equation for {eta}",
                remark,
                (Equation("g", "g", self._shown(expectations.mean_score(channel.symbol))),),
            )
        remark = (
            f"The effect that goes with phi sets the sum of g over a stratum's rows to zero. g is the mean score "
            f"in {eta} when the data are drawn at the plug-in, marked 0, with {eta}0 = phi + xb0."
        )
        equations = [Equation("g", "g", self._shown(expectations.zse_term))]
        if self.density.lag or self.derivation.lag_parameter:
            solution, remark = None, f"{remark} It is averaged over the lag, along paths drawn at the plug-in."
        if solution is not None:
            total, size = sp.Function("sum"), sp.Symbol("m")
            solved = self._shown(solution).replace(Total, lambda term: size if term == 1 else total(sp.powsimp(term)))
            named = {PHI: sp.Symbol("phi"), INDEX: sp.Symbol("xb"), INDEX0: sp.Symbol("xb0")}
            equations.append(Equation("effect", r"\text{effect}", solved.xreplace(named)))
            remark += " In its closed-form solution, m is the number of rows."
        return Section("ZSE equation", remark, tuple(equations))

    def _facts(self) -> list[str]:
        structure, support, y = self.derivation.structure, self.density.support, self.model.response
        if not self.density.effects:
            return ["There is no stratum effect."]
        if not self.density.is_single_index:
            group = " The effects shift and scale the response, so the invariant weight is constant."
            return [
                "The ZSE equations are solved together, numerically." + group * (structure.invariant_weight is not None)
            ]
        if self.derivation.lag_parameter:
            return ["The lag is a covariate, so the model takes the same kernels as one with lag() in its formula."]
        if structure.levels_off:
            facts = ["The likelihood levels off as the effect grows, so its integral with a constant weight diverges."]
        elif structure.zse_is_shift:
            facts = ["The effect is phi plus a constant, so the integrated likelihood needs no plug-in."]
        else:
            facts = ["The ZSE equation is solved numerically, except at the fixed point, where the effect is phi."]
        if structure.has_several_modes:
            facts.append("A stratum's likelihood can have several modes, so each is looked for.")
        if structure.roughness:
            facts.append("The likelihood is in pieces, so the integral over the effect is split where they meet.")
        if structure.exact_likelihood:
            facts.append(f"There is a {structure.exact_likelihood} likelihood, which is free of the effects.")
        if self.derivation.expectations.zse_term.has(Expectation):
            facts.append(f"E is taken by {'summation' if support.integer else 'quadrature'} over {y}.")
        ends = [f"always {0 if end == 'lower' else self._shown(self.density.upper)}" for end in structure.certain_ends]
        if ends:
            facts.append(f"A stratum in which {y} is {' or '.join(ends)} has no information and is set aside.")
        return facts


def _indexed(text: str, latex: str, channels: list[Channel], value: sp.Expr) -> Equation:
    return Equation.indexed(text, latex, [channel.declared for channel in channels], value)


def legend(expressions: list[sp.Expr]) -> list[Section]:
    calls = {call.func: call for expression in expressions for call in expression.atoms(Primitive)}
    equations = []
    for function in sorted(calls, key=str):
        arguments = sp.symbols(list(inspect.signature(function.definition).parameters))
        call = function(*arguments)
        equations.append(Equation(str(call), sp.latex(call), function.definition(*arguments)))
    return [Section("Functions", "", tuple(equations))] if equations else []


def _as_text(section: Section) -> str:
    remark = textwrap.wrap(section.remark, 100, initial_indent="  ", subsequent_indent="  ")
    equations = [f"    {equation.text} = {equation.value}" for equation in section.equations]
    return "\n".join([section.title, *remark, *equations])


def _as_latex(section: Section) -> str:
    lines = [rf"\paragraph{{{section.title}}} {section.remark}".replace("_", r"\_").rstrip()]
    if section.equations:
        rows = " \\\\\n".join(f"  {equation.latex} &= {sp.latex(equation.value)}" for equation in section.equations)
        lines += [r"\begin{align*}", rows, r"\end{align*}"]
    return "\n".join(lines)
