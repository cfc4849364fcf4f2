"""Several fits side by side."""

import fnmatch
import glob
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import require_choice, require_whole
from ..errors import OptionError
from ..wording import suggestion
from .layout import Table, fixed, number
from .plots import plot_intervals
from .reports import Reports

BELOW = {"se": "Standard errors", "z": "Wald statistics", "pvalue": "p-values", "interval": "Intervals"}

Fits = Sequence[Any] | Mapping[str, Any]


def fit_table(
    fits: Fits,
    *,
    keep: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    ratios: bool = False,
    below: str = "se",
    stars: Sequence[float] = (0.1, 0.05, 0.01),
    digits: int = 3,
    alpha: float = 0.05,
) -> Table:
    """A column for each fit. Print the result, or call ``as_markdown``, ``as_latex``, ``as_html`` or ``save``.

    Parameters
    ----------
    fits
        A list, or a dict from headings. Each is a fit, a saved fit or a table of partial effects.
    keep, drop
        Parameters or whole terms, in which ``*`` matches anything. ``keep`` sets the order too.
    labels
        Names to show in place of the parameters' own. They stay text in every format.
    ratios
        Show odds or rate ratios in place of coefficients.
    below
        What goes in brackets: ``"se"``, ``"z"``, ``"pvalue"``, or an ``"interval"`` with coverage 1 - alpha.
    stars
        A star is given for each of these that the p-value is under.
    """
    require_choice("below", below, tuple(BELOW))
    require_whole("digits", digits, 0, 16)
    if not (isinstance(stars, list | tuple) and all(isinstance(p, float) and 0 < p < 1 for p in stars)):
        raise OptionError(f"stars must be a list of p-values, as in [0.05, 0.01], or empty, not {stars!r}.")
    named, labels = _named(fits), labels or {}
    tables = [_estimates(fit, ratios, alpha) for fit in named.values()]
    body = []
    for name in _rows(list(named.values()), tables, keep, drop):
        cells = [_cells(table.loc[name], below, stars, digits) if name in table.index else ("", "") for table in tables]
        body += [[str(labels.get(name, name)), *(top for top, _ in cells)], ["", *(under for _, under in cells)]]
    facts = [_facts(fit) for fit in named.values()]
    titles = [title for title in max(facts, key=len) if any(column.get(title) for column in facts)]
    footer = [[title, *(str(labels.get(c.get(title, ""), c.get(title, ""))) for c in facts)] for title in titles]
    notes = [f"{f'{100 * (1 - alpha):g}% intervals' if below == 'interval' else BELOW[below]} in brackets."]
    if ratios:
        kinds = dict.fromkeys(table.columns[0] for table in tables)
        notes.insert(0, f"Coefficients are shown as the {' or '.join(kind for kind in kinds if 'ratio' in kind)}.")
    if stars:
        notes.append(", ".join(f"{'*' * n} p < {p:g}" for n, p in enumerate(sorted(stars, reverse=True), 1)) + ".")
    return Table(["", *named], body, footer, [" ".join(notes)])


def plot_fits(
    fits: Fits,
    *,
    keep: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    ratios: bool = False,
    alpha: float = 0.05,
    ax: Any = None,
) -> Any:
    """Draw the estimates of several fits with their intervals, and return the axes. See ``fit_table``."""
    named = _named(fits)
    tables = [_estimates(fit, ratios, alpha) for fit in named.values()]
    names = pd.Index(_rows(list(named.values()), tables, keep, drop))
    chosen = [table.loc[names.intersection(table.index)].rename(index=labels or {}) for table in tables]
    return plot_intervals(dict(zip(named, chosen, strict=True)), alpha, ratios, ax)


def _named(fits: Fits) -> dict[str, Any]:
    if not (isinstance(fits, Mapping | list | tuple) and fits):
        raise OptionError(f"Give a list of fits, or a dict of them under their headings, not {fits!r:.80}.")
    if isinstance(fits, Mapping):
        return {str(name): fit for name, fit in fits.items()}
    return {f"({place})": fit for place, fit in enumerate(fits, 1)}


def _estimates(fit: Any, ratios: bool, alpha: float) -> pd.DataFrame:
    """The estimate, then se, z, pvalue, lower and upper."""
    if isinstance(fit, pd.DataFrame) and {"se", "z", "pvalue", "lower", "upper"} < set(fit) and not ratios:
        table = fit.set_index("term") if "term" in fit else fit
        return table.drop(columns="contrast", errors="ignore")
    if isinstance(fit, Reports):
        table = fit.tidy(alpha).set_index("term")
        if not ratios:
            return table
        exponentials = fit.ratios(alpha)
        return pd.concat([exponentials, table[len(exponentials) :].set_axis(exponentials.columns, axis=1)])
    if all(hasattr(fit, name) for name in ("params", "bse", "conf_int")) and not ratios:  # a fit of another kind
        limits, missing = np.asarray(fit.conf_int(alpha)), np.full(len(fit.params), np.nan)
        tests = {"z": getattr(fit, "tvalues", missing), "pvalue": getattr(fit, "pvalues", missing)}
        return pd.DataFrame(
            {"estimate": fit.params, "se": fit.bse, **tests, "lower": limits[:, 0], "upper": limits[:, 1]}
        )
    raise OptionError(f"Cannot take {'ratios' if ratios else 'estimates'} from a {type(fit).__name__}.")


def _rows(fits: list[Any], tables: list[pd.DataFrame], keep: Sequence[str] | None, drop: Sequence[str]) -> list[str]:
    """Coefficients in order of first appearance, then any intercept and the common parameters."""
    reports = [fit for fit in fits if isinstance(fit, Reports)]
    common = {name for fit in reports for name in fit._parameters.names[fit._parameters.coefficients :]}
    names = sorted(
        dict.fromkeys(name for table in tables for name in table.index),
        key=lambda name: (name in common, name == "Intercept"),
    )

    def matches(patterns: Sequence[str]) -> list[str]:
        found = []
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            members = {pattern, *(name for fit in reports for name in fit._terms.get(pattern, ()))}
            wildcard = "*".join(map(glob.escape, pattern.split("*")))  # brackets are common in names
            exact = [name for name in names if name in members]
            if not (matched := exact or [name for name in names if fnmatch.fnmatchcase(name, wildcard)]):
                raise OptionError(
                    f"No fit has a parameter or a term {pattern!r}. {suggestion(pattern, names, 'names')}"
                )
            found += matched
        return list(dict.fromkeys(found))

    dropped = matches(drop)
    return [name for name in (names if keep is None else matches(keep)) if name not in dropped]


def _cells(row: pd.Series, below: str, stars: Sequence[float], digits: int) -> tuple[str, str]:
    """Fixed decimals, unless they would hide the standard error."""
    shown = number if row["se"] < 10.0**-digits or row["se"] >= 1e5 else fixed
    under = shown(row["se"], digits) if below == "se" else fixed(row.get(below, np.nan), digits)
    if below == "interval" and not np.isnan(row["lower"]):
        under = f"{shown(row['lower'], digits)}, {shown(row['upper'], digits)}"
    return shown(row.iloc[0], digits) + "*" * sum(row["pvalue"] < p for p in stars), f"({under})" if under else ""


def _facts(fit: Any) -> dict[str, str]:
    """No log-likelihood is shown, since those of two fits cannot be compared."""
    if not isinstance(fit, Reports):
        has_count = (hasattr(type(fit), "nobs") or "nobs" in vars(fit)) and pd.api.types.is_number(fit.nobs)
        return {"Observations": f"{fit.nobs:,.0f}"} if has_count else {}
    record = fit._record
    return {
        "Response": record.response,
        "Model": record.model,
        "Method": record.method if record.strata else "",
        "Effects": record.strata,
        "Covariance": f"by {record.cluster}" if fit.cov_type == "cluster" else fit.cov_type,
        "Strata": f"{record.nstrata:,}" if record.strata else "",
        "Observations": f"{record.nobs:,}",
    }
