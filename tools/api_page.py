"""Print docs/api.md from the docstrings of the public names. A name that has none is an error."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property, partial
from importlib import import_module
from typing import Any

_HEAD = """\
# API reference

`make generate` writes this page from the docstrings. [Fitting](fitting.md) and [Results](results.md) have examples."""

# The methods of these classes are the functions of a generated module.
_MODULES = {
    "A generated module": "runtime.fitter.Fitter",
    "A categorical model's module": "runtime.categorical.fitter.CategoricalFitter",
    "A random field's or a composite model's module": "runtime.composite.fitter.Fitter",
}
_PACKAGES = ["runtime", *(f"runtime.{name}" for name in ("results", "survey", "composite", "abc"))]
_PACKAGES += ["derive", "derive.composite", "derive.equations"]
# Classes that calls return, and that nobody needs to import.
_RETURNED = {
    "runtime.categorical.results.CategoricalFit": "a categorical model's `fit`",
    "runtime.fields.kriging.FieldFit": "a Gaussian field's `fit`",
    "runtime.results.summary.Summary": "`summary`",
    "runtime.inference.hypothesis.ParameterTest": "`CompositeFit.test`",
    "runtime.higher_order.scalar.Test": "`Fit.test`",
    "runtime.inference.joint.JointTest": "`wald_test`, `joint_test` and `test_nested`",
    "runtime.composite.ratio.RatioTest": "`CompositeFit.ratio_test`",
    "runtime.higher_order.exact.ExactDistribution": "`Fit.exact_distribution`",
    "runtime.inference.posterior.Posterior": "`Fit.posterior`",
    "runtime.simulation.study.Study": "`study`",
    "runtime.survey.results.WaldEstimates": "the `fit` of declared equations",
    "runtime.survey.statistics.Statistics": "a design's `total`, `mean` and `ratio`",
    "runtime.survey.longitudinal.GEE": "`gee`",
    "runtime.empirical.results.EmpiricalLikelihood": "`empirical_likelihood`",
    "runtime.empirical.results.RatioTest": "the tests of an `EmpiricalLikelihood`",
    "derive.battery.Checks": "`check`",
}
_CALLED = ("SurveyDesign", "Simulator")  # the runtime's other classes are only returned or raised
_INTERNAL = ("SurveyDesign.fit", "Simulator.datasets", "Simulator.run", "Simulator.summarised_by")

_wrapped = partial(textwrap.fill, width=120, break_on_hyphens=False, break_long_words=False)


def _find(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"stratalik.{module}"), name)


def _entry(level: int, name: str, function: Any, docstring: str | None) -> Iterator[str]:
    """A heading, with the signature if there is a ``function``, and the docstring."""
    if not docstring or re.fullmatch(r"\w+\(.*\)", docstring):  # a dataclass is given its signature for one
        raise SystemExit(f"{name} has no docstring.")
    call = name
    if function is not None:
        given = inspect.signature(function).parameters.values()
        call += str(inspect.Signature([p.replace(annotation=p.empty) for p in given if p.name not in ("self", "cls")]))
    if len(call) <= 80:
        yield f"{'#' * level} `{call}`"
    else:
        yield f"{'#' * level} `{name}(...)`"
        yield _wrapped(call, width=100, initial_indent=" " * 4, subsequent_indent=" " * 8)
    yield from _paragraphs(inspect.cleandoc(docstring))


def _paragraphs(docstring: str) -> Iterator[str]:
    """From NumPy's style to Markdown."""
    text, *sections = re.split(r"^(\w+)\n-+\n", docstring, flags=re.MULTILINE)
    yield _markdown(text)
    item = re.compile(r"^(\S.*)\n((?: +.*\n?)+)", re.MULTILINE)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            yield f"```pycon\n{body.strip()}\n```"
            continue
        lead = "Raises " if title == "Raises" else ""
        lines = (f"- {lead}`{names}`: {_markdown(' '.join(words.split()))}" for names, words in item.findall(body))
        yield "\n".join(_wrapped(line, subsequent_indent="  ") for line in lines)
        yield _markdown(item.sub("", body))


def _markdown(text: str) -> str:
    pieces = text.strip().split("``")
    return "`".join(piece if n % 2 else piece.replace("*", r"\*") for n, piece in enumerate(pieces))


def _members(level: int, kind: type, prefix: str, owners: dict[Any, str]) -> Iterator[str]:
    """Its public methods and properties. One that is among the ``owners``' members is only named."""
    own = [base for base in reversed(kind.__mro__) if base.__module__.startswith("stratalik.")]
    members = {name: member for base in own for name, member in vars(base).items() if not name.startswith("_")}
    shared, entries = dict[str, list[str]](), list[str]()
    for name in sorted(members, key=str.lower):
        is_method = inspect.isfunction(member := inspect.unwrap(members[name]))
        if prefix + name in _INTERNAL or not (is_method or isinstance(member, property | cached_property)):
            continue
        if member in owners:
            shared.setdefault(owners[member], []).append(f"`{name}`")
        else:
            owners[member] = f"`{kind.__name__}`" if prefix else "any generated module"
            entries += _entry(level, prefix + name, member if is_method else None, inspect.getdoc(getattr(kind, name)))
    yield from (_wrapped(f"As for {owner}: {', '.join(names)}.") for owner, names in shared.items())
    yield from entries


def _export(name: str, value: Any, owners: dict[Any, str]) -> Iterator[str]:
    if inspect.isfunction(value):
        yield from _entry(3, name, value, value.__doc__)
    elif hasattr(value, "nargs"):  # a SymPy function
        yield from _entry(3, name, None, value.__doc__)
    else:
        is_declared = value.__module__.startswith("stratalik.derive.")
        maker = value.__init__ if inspect.isfunction(value.__init__) else value.__new__
        yield from _entry(3, name, maker if is_declared or name in _CALLED else None, value.__doc__)
        yield from () if is_declared else _members(4, value, f"{name}.", owners)


def _page() -> Iterator[str]:
    owners: dict[Any, str] = {}
    yield _HEAD
    for title, path in _MODULES.items():
        yield f"## {title}"
        yield from _members(3, _find(path), "", owners)
    yield "## A module of declared equations"
    equations = _find("runtime.empirical.equations.CompiledEquations")
    for method in (equations.fit, equations.fit_formula):  # it has one of the two, under this name
        yield from _entry(3, "fit", method, method.__doc__)
    seen = set()
    for package in _PACKAGES:
        yield f"## `stratalik.{package}`"
        for name in import_module(f"stratalik.{package}").__all__:
            if (value := _find(f"{package}.{name}")) not in seen:
                seen.add(value)
                yield from _export(name, value, owners)
    yield "## What calls return"
    for path, source in _RETURNED.items():
        kind = _find(path)
        yield from _entry(3, kind.__name__, None, kind.__doc__)
        yield f"It comes from {source}."
        yield from _members(4, kind, f"{kind.__name__}.", owners)


if __name__ == "__main__":
    print("\n\n".join(filter(None, _page())))
