"""Print docs/catalogue.md from the declarations in models/."""

import ast
import textwrap
from pathlib import Path

from stratalik.derive import Model, load_model

_HEAD = """\
# The catalogue

Import any of these from `stratalik.generated`, or name it to `stratalik fit`. `stratalik show NAME` prints its
derivation. `eta` is the stratum's effect + x'beta + offset. `make generate` writes this page from the declarations, and
[Estimators](estimators.md#every-catalogue-model) has each model's default method, bias and coverage.
"""
_PAGES = {"categorical": "categorical.md", "composite": "composite.md"}


def _describe(role) -> str:
    default = getattr(role, "default", None)
    is_limit = default is not None and not role.support.integer and role.support.lower < 0
    values = "a limit" if is_limit else role.support.describe()
    return f"`{role.name}`, {values}" + ("" if default is None else f" (by default {default:g})")


def _entry(path: Path) -> str:
    model = load_model(path)
    lines = [f"## [`{model.name}`](../models/{path.name})", "", textwrap.fill(_prose(path), 120), ""]
    if not isinstance(model, Model):
        page = next(page for package, page in _PAGES.items() if package in type(model).__module__)
        return "\n".join([*lines, f"See [{page.removesuffix('.md')} models]({page}).", ""])
    groups = {
        "Response": [model.response],
        "Parameters": model.parameters,
        "Each stratum's own": model.effects,
        "Columns": [role for role in (*model.columns, *model.limits.values()) if type(role).__name__ == "Column"],
    }
    lines += [f"- {title}: {'; '.join(map(_describe, roles))}" for title, roles in groups.items() if roles]
    lines += [f"- Further predictor: `{predictor.name}`" for predictor in model.predictors[1:]]
    return "\n".join([*lines, f"- {'Log-density' if model.is_log else 'Density'}: `{model.expression}`", ""])


def _prose(path: Path) -> str:
    return " ".join((ast.get_docstring(ast.parse(path.read_text("utf-8"))) or "").split()).replace("*", r"\*")


if __name__ == "__main__":
    print("\n".join([_HEAD, *map(_entry, sorted(Path(__file__).parents[1].glob("models/[a-z]*.py")))]), end="")
