"""Which programs a model gets, given its structure.

A kernel is named after the method that the runtime asks for. Where two methods coincide, one name is an alias.
"""

from dataclasses import dataclass, field, replace

import sympy as sp

from .calculus import Jacobian
from .expectation import Expectations
from .likelihoods import Likelihoods
from .orthogonal import Orthogonal
from .paths import Independent, LinearMean, Observed, lagged_paths
from .program import Program
from .projection import projection_programs
from .structure import Structure


@dataclass
class Repertoire:
    programs: list[Program] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)
    recursions: list[Independent] = field(default_factory=list)  # the paths that have a ZSE equation
    flows: list[Likelihoods] = field(default_factory=list)  # those whose Cox-Reid equation is integrated numerically

    def alias(self, name: str, target: str, suffix: str) -> None:
        """Give a program, and its closed form if it has one, another name."""
        present = {program.name for program in self.programs}
        self.aliases |= {name + end: target + end for end in (suffix, f"_exact{suffix}") if target + end in present}


def repertoire(expectations: Expectations, structure: Structure, orthogonal: Orthogonal | None) -> Repertoire:
    density, found = expectations.density, Repertoire()
    independent = Independent(expectations)
    if not density.model.effects:
        found.programs.append(Likelihoods(independent, structure).ordinary())
    if not density.is_single_index:
        return found
    found.programs += Likelihoods(independent, structure).profile()
    lagged = lagged_paths(expectations)
    if lagged is None:
        found.programs += Likelihoods(Observed(expectations), structure).adjusted()
    _add_fixed_weights(
        found, Likelihoods(Observed(expectations) if density.lag else independent, structure), orthogonal
    )
    for paths in filter(None, [lagged] if density.lag else [independent, lagged]):
        _add_zse(found, Likelihoods(paths, structure), orthogonal)
        found.programs += [] if density.lag else projection_programs(paths, structure.certain_ends)
    return _for_pieces(found, structure.roughness) if structure.roughness else found


def _for_pieces(found: Repertoire, roughness: str) -> Repertoire:
    """Keep the programs that a jump in the curvature or the slope leaves valid.

    A jump's own part of a derivative is in no formula, so where a score has one its derivative is left to differences.
    """
    fixed = ("flat", "declared", "orthogonal")
    stems = {"ordinary", "profile", "integrated_tied", "contrast", "constancy", *fixed}
    stems |= {"integrated", "projected"} if roughness == "bent" else set()
    differenced = fixed if roughness == "kinked" else ("integrated", "integrated_tied", "projected")
    programs = [
        replace(program, jacobian=Jacobian(), has_jacobian=False) if program.name in differenced else program
        for program in found.programs
        if program.name in stems
    ]
    return replace(found, programs=programs, aliases={a: b for a, b in found.aliases.items() if b in stems}, flows=[])


def _add_fixed_weights(found: Repertoire, likelihoods: Likelihoods, orthogonal: Orthogonal | None) -> None:
    """The integrals that take no expectation over the data."""
    structure, suffix = likelihoods.structure, likelihoods.paths.suffix
    is_zse = structure.zse_is_shift and not structure.levels_off
    if is_zse or likelihoods.density.written_weight is not None:
        name = "flat" if is_zse else "declared"
        found.programs += likelihoods.flat(name, "The log of the integral over the effect")
        if is_zse and likelihoods.density.written_weight is not None:
            found.alias("declared", "flat", suffix)
    if orthogonal is not None and is_zse and orthogonal.weight == 1:
        found.alias("orthogonal", "flat", suffix)
    elif orthogonal is not None:
        summary = "The log of the integral over the orthogonal effect"
        found.programs += likelihoods.flat("orthogonal", summary, orthogonal.weight)


def _add_zse(found: Repertoire, likelihoods: Likelihoods, orthogonal: Orthogonal | None) -> None:
    paths, suffix = likelihoods.paths, likelihoods.paths.suffix
    integrated, laplace = likelihoods.integrated(), likelihoods.laplace()
    found.recursions.append(paths)
    found.programs += [*integrated, *laplace, *likelihoods.modified()]
    if likelihoods.laplace_is_exact and not likelihoods.is_shift:
        found.aliases |= {program.name.replace("laplace", "integrated_exact"): program.name for program in laplace}
    # Every orthogonal likelihood has the score that the ZSE one has at its fixed point, under its own weight.
    if isinstance(paths, LinearMean) and likelihoods.structure.is_group_effect and likelihoods.laplace_is_exact:
        tied, summary = laplace[-1], "The log of the integral over the orthogonal effect, in closed form"
        value: sp.Expr = tied.value + paths.log_orthogonal_weight(tied.stratum)
        found.programs.append(replace(tied, name=f"orthogonal_exact{suffix}", summary=summary, value=value))
    elif (paths.channels or orthogonal is None) and len(paths.stratum().channels) == 2 and not paths.density.further:
        summary = "The log of the integral over an effect that is made orthogonal numerically, and its score"
        found.flows.append(likelihoods)
        found.programs.append(
            replace(
                integrated[-1],
                name=f"flow{suffix}",
                summary=summary,
                jacobian=Jacobian(),
                has_jacobian=False,
                weighting="flow",
            )
        )
