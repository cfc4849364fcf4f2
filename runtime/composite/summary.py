"""The text of ``CompositeFit.summary``."""

import math
import textwrap
from typing import TYPE_CHECKING

from ..results.summary import Summary, coefficient_columns, table
from ..wording import listed

if TYPE_CHECKING:
    from .result import CompositeFit


def summarise(fit: "CompositeFit", alpha: float) -> Summary:
    objective, sites = fit._objective, fit._objective.sites
    columns = coefficient_columns(fit.tidy(alpha), alpha, "z" if fit._godambe.df == math.inf else "t")
    header, *rows = table(fit.likelihood.names, columns)
    width = len(header)
    left = {"Dep. Variable:": sites.response, "Model:": fit.model, "Likelihood:": fit.method}
    right = {"No. Observations:": f"{fit.nobs:,}", "Log-Likelihood:": f"{fit.llf:.3f}", "CLIC:": f"{fit.clic:.3f}"}
    first, second = (
        [f"{title} {value:>{room - len(title) - 1}}" for title, value in facts.items()]
        for facts, room in ((left, (width - 3) // 2), (right, (width - 2) // 2))
    )
    notes = [f"Components: {objective.scheme.description}.", *objective.remarks(fit._psi)]
    notes.append(f"Covariance: {fit._godambe.description}.")
    if objective.options.fixed:
        notes.append(f"Held as given: {listed(objective.options.fixed)}.")
    if fit.boundary:
        notes.append(f"On a boundary, and taken as known in the other standard errors: {listed(fit.boundary)}.")
    notes += [f"Left out: {omission}." for omission in fit.dropped]
    parts: tuple[list[str], ...] = (
        ["Composite Likelihood Results".center(width).rstrip()],
        list(map("   ".join, zip(first, second, strict=True))),
    )
    parts += (
        [header, "-" * width, *map(str.rstrip, rows)],
        [textwrap.fill(n, width, subsequent_indent="  ") for n in notes],
    )
    return Summary(f"\n{'=' * width}\n".join("\n".join(part) for part in parts))
