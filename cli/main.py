"""The ``stratalik`` command: fit and table for data, and new, check, show and generate for models."""

import gc
import inspect
import io
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from ..runtime.arguments import require_choice
from ..runtime.errors import OptionError, StratalikError
from ..runtime.estimation import options as choices
from ..runtime.progress import progress
from ..runtime.results import fit_table, load_fit
from ..runtime.results.layout import FORMATS
from ..runtime.results.tables import BELOW
from . import catalogue, output, starter

app = typer.Typer(
    help="Likelihood inference with a nuisance parameter in every stratum.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)

_DEFAULTS = vars(choices.Options())

ModelArgument = Annotated[str, typer.Argument(help=f"A model file, or one of: {', '.join(catalogue.names())}.")]


@app.command()
def new(name: Annotated[Path, typer.Argument(help="The model's name, which is also the file's.")]) -> None:
    """Write a commented model file to start from.

    Example: `stratalik new lifetime`
    """
    print(f"Wrote {starter.write_starter(name)}")


@app.command()
def check(model: ModelArgument) -> None:
    """Check a model's compiled code against its declaration, and its fit against a simulated panel.

    Example: `stratalik check lifetime.py`
    """
    from .. import derive

    with progress("Checking"):
        generated = catalogue.fitter(model) if model in catalogue.names() else None
        checks = derive.check(catalogue.declaration_path(model), generated)
    print(checks)
    raise typer.Exit(0 if checks.passed else 1)


@app.command()
def generate(
    models: Annotated[list[str], typer.Argument(help="Model files. They are run as Python code.")],
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("fitters"),
    check: Annotated[bool, typer.Option("--check", help="Write nothing, and fail if a module is out of date.")] = False,
) -> None:
    """Derive each model and write its fitter as a Python module.

    Example: `stratalik generate loglogistic.py --out fitters`
    """
    from .. import derive

    for path in derive.generate([catalogue.declaration_path(model) for model in models], out, check=check):
        print(f"{path} is up to date" if check else f"Wrote {path}")


@app.command()
def show(
    model: ModelArgument,
    latex: Annotated[bool, typer.Option("--latex", help="Print LaTeX, for use with amsmath.")] = False,
) -> None:
    """Print a model's scores, Hessian, expected information and ZSE equation.

    Example: `stratalik show negbin`
    """
    from .. import derive

    with progress("Deriving"):
        text = derive.show(derive.load_model(catalogue.declaration_path(model)), latex=latex)
    print(text, end="")


def _file_option(description: str, **limits: Any) -> Any:
    return typer.Option(help=description, rich_help_panel="Reading the file", **limits)


def _output_option(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Output")


def _survey_option(description: str) -> Any:
    return typer.Option(help=description, rich_help_panel="A survey design, with --sampling-weights")


def _field_option(description: str) -> Any:
    return typer.Option(help=description, rich_help_panel="Random fields")


def _one_of(values: Iterable[str], *more: str) -> str:
    *others, last = *values, *more
    return f"{', '.join(others)} or {last}."


Style = Annotated[str, _output_option(_one_of(FORMATS), "--format")]
Ratios = Annotated[bool, _output_option("Show odds or rate ratios.", "--ratios")]
Alpha = Annotated[float, _output_option("Intervals have coverage 1 - alpha.")]


@app.command()
def fit(
    model: ModelArgument,
    data: Annotated[str, typer.Argument(help="A CSV, TSV, Parquet, Excel or Stata file, or - for standard input.")],
    formula: Annotated[str, typer.Argument(help="As in 'y ~ x1 + log(x2) | id'. It is run as Python code.")],
    method: Annotated[str, typer.Option(help=_one_of(choices.METHODS))] = "auto",
    plug_in: Annotated[str, typer.Option(help=_one_of(choices.PLUG_INS, "values as x=0.5,shape=2"))] = "fixed_point",
    weight_function: Annotated[str, typer.Option(help=_one_of(choices.WEIGHTS))] = "auto",
    integration: Annotated[str, typer.Option(help=_one_of(choices.INTEGRATIONS))] = "auto",
    vcov: Annotated[str, typer.Option(help=_one_of(choices.COVARIANCES))] = "auto",
    cluster: Annotated[list[str] | None, typer.Option(help="A column to cluster by. Twice for two ways.")] = None,
    offset: Annotated[str | None, typer.Option(help="A column to add to the predictor.")] = None,
    time: Annotated[str | None, typer.Option(help="The column that orders each stratum's rows, for lag().")] = None,
    freq_weights: Annotated[str | None, typer.Option(help="A column that counts repeats of each row.")] = None,
    sampling_weights: Annotated[str | None, typer.Option(help="A column with each stratum's weight.")] = None,
    columns: Annotated[str | None, typer.Option(help="The model's declared columns, as trials=n.")] = None,
    formulas: Annotated[
        list[str] | None, typer.Option(help="A further predictor's formula, as 'zi ~ z1 + z2'. Once for each.")
    ] = None,
    selected: Annotated[
        bool | None, typer.Option(help="Whether strata were kept according to their responses.")
    ] = None,
    start: Annotated[str | None, typer.Option(help="Where maximum likelihood begins, as x=0.5,shape=2.")] = None,
    threads: Annotated[int | None, typer.Option(help="All cores by default.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="The address of a Dask scheduler. DATA may then be a folder of Parquet files.")
    ] = None,
    design_strata: Annotated[list[str] | None, _survey_option("A column of design strata.")] = None,
    design_units: Annotated[list[str] | None, _survey_option("The sampling units. Once for each stage.")] = None,
    design_population: Annotated[list[str] | None, _survey_option("Their counts. Once for each stage.")] = None,
    single_unit: Annotated[str | None, _survey_option("The rule for a design stratum with one unit.")] = None,
    coords: Annotated[list[str] | None, _field_option("A column that places a row. Once for each axis.")] = None,
    likelihood: Annotated[str | None, _field_option("As in full, block or pairwise.")] = None,
    cutoff: Annotated[float | None, _field_option("The greatest distance to a row's neighbours.")] = None,
    neighbours: Annotated[int | None, _field_option("Their greatest number.")] = None,
    blocks: Annotated[str | None, _field_option("The most rows in a block, or a column of blocks.")] = None,
    weights: Annotated[str | None, _field_option("cluster_size, to weight the likelihood's components.")] = None,
    fixed: Annotated[str | None, _field_option("Parameters to hold, as nugget=0.")] = None,
    window: Annotated[float | None, _field_option("The side of a window in subsampling.")] = None,
    draws: Annotated[int | None, _field_option("The number of draws in simulation.")] = None,
    seed: Annotated[int | None, _field_option("Their seed.")] = None,
    compare: Annotated[bool, _output_option("Show maximum likelihood beside the estimates.", "--compare")] = False,
    ratios: Ratios = False,
    partial_effects: Annotated[bool, _output_option("Add average partial effects.", "--partial-effects")] = False,
    test: Annotated[list[str] | None, _output_option("A hypothesis, as 'x1 = x2, x3 = 0'. May be repeated.")] = None,
    alpha: Alpha = 0.05,
    style: Style = "text",
    as_json: Annotated[bool, _output_option("Print one JSON object in place of the tables.", "--json")] = False,
    save: Annotated[Path | None, _output_option("A JSON file to keep the fit in, for stratalik table.")] = None,
    delimiter: Annotated[str | None, _file_option("One character, or tab. Found from the header by default.")] = None,
    decimal: Annotated[str | None, _file_option("The decimal mark. Giving it allows thousands separators.")] = None,
    encoding: Annotated[str | None, _file_option("As in cp1250. UTF-8, UTF-16 and cp1252 are recognised.")] = None,
    sheet: Annotated[str | None, _file_option("The name of the workbook's sheet.")] = None,
    skip_rows: Annotated[int, _file_option("Lines to pass over before looking for the header.", min=0)] = 0,
    missing: Annotated[list[str] | None, _file_option("Text that means a missing value. May be repeated.")] = None,
    text: Annotated[list[str] | None, _file_option("A column to read as text. May be repeated.")] = None,
) -> None:
    """Fit a model to a data file.

    Examples:

    `stratalik fit probit panel.csv "y ~ x + C(year) | id" --partial-effects`

    `stratalik fit logit pairs.xlsx "case ~ exposed | pair" --ratios`

    `stratalik fit poisson trade.dta "flow ~ rta | origin^partner + year" --cluster origin --cluster partner`

    `cat panel.csv | stratalik fit normal - "y ~ lag(y) | id" --time year --json`
    """
    from ..runtime.data.clusters import cluster_columns
    from ..runtime.data.formula import parse
    from ..runtime.data.predictors import with_further
    from .cluster import client_keyword, is_read_by_workers
    from .reading import IfPresent, ReadOptions, read_table

    options = ReadOptions(
        delimiter="\t" if delimiter in ("tab", r"\t") else delimiter,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        skip_rows=skip_rows,
        missing=missing or (),
        text=text or (),
    )
    wanted = output.Wanted(None if as_json and style == "text" else style, alpha, compare, ratios, partial_effects)
    if as_json and style != "text":
        raise OptionError("Give --json or --format, but not both.")
    if save and data != "-" and save.resolve() == Path(data).resolve():
        raise OptionError("--save names the data file. Give it a file of its own, as in fit.json.")
    with progress("Reading and fitting"):
        fitter, parsed = catalogue.fitter(model), parse(formula)
        if not hasattr(fitter, "MODEL"):
            raise OptionError(f"{model} declares estimating equations. Generate it, and fit it from Python.")
        bound = {k: _number_or_name(v) for k, v in _pairs("--columns", columns).items()} if columns else {}
        given: dict[str, Any] = {
            "method": method,
            "plug_in": _numbers("--plug-in", plug_in) if "=" in plug_in else plug_in,
            "weight_function": weight_function,
            "integration": integration,
            "vcov": vcov,
            "cluster": cluster[0] if cluster and len(cluster) == 1 else cluster or None,
            "offset": offset,
            "time": time,
            "columns": bound or None,
            "formulas": _formulas(formulas) if formulas else None,
            "freq_weights": freq_weights,
            "sampling_weights": sampling_weights,
            "selected": selected,
            "start": _numbers("--start", start) if start else None,
            "threads": threads,
            "coords": coords or None,
            "likelihood": likelihood,
            "cutoff": cutoff,
            "neighbours": neighbours,
            "blocks": int(blocks) if blocks and blocks.isdecimal() else blocks,
            "weights": weights,
            "fixed": _numbers("--fixed", fixed) if fixed else None,
            "window": window,
            "draws": draws,
            "seed": seed,
        }
        if design_strata or design_units or design_population or single_unit:
            from ..runtime.survey import SurveyDesign

            stages: Any = {"strata": design_strata, "units": design_units, "population": design_population}
            given["design"] = SurveyDesign(given.pop("sampling_weights"), single_unit=single_unit or "fail", **stages)
        keywords = _accepted(given, fitter)
        parsed = with_further(fitter.MODEL, parsed, given["formulas"]) if formulas else parsed
        optional = getattr(fitter.MODEL, "defaults", ())
        sources = [bound.get(name, IfPresent(name) if name in optional else name) for name in fitter.MODEL.columns]
        declared = [source for source in sources if isinstance(source, str)]
        needed = [*parsed.sources, *declared, *filter(None, [offset, time, freq_weights, sampling_weights])]
        needed += [*(coords or ()), *(design_population or ())]
        ids = [*parsed.strata, *(name for way in cluster_columns(cluster or None).values() for name in way)]
        ids += [*(design_strata or ()), *(design_units or ())]
        ids += [blocks] if blocks and not blocks.isdecimal() else []
        with client_keyword(scheduler, fitter) as client:
            is_path = is_read_by_workers(data, keywords := keywords | client, options)
            result = fitter.fit(formula, data if is_path else read_table(data, needed, ids, options), **keywords)
            report = output.report(result, wanted, test or [], save)
    print(report)


@app.command()
def table(
    fits: Annotated[list[Path], typer.Argument(help="Files from fit --save. Their names head the columns.")],
    keep: Annotated[list[str] | None, typer.Option(help="A parameter or term to show. May be repeated.")] = None,
    drop: Annotated[list[str] | None, typer.Option(help="One to leave out. In both, * matches anything.")] = None,
    below: Annotated[str, typer.Option(help=f"What goes in brackets: {_one_of(BELOW)}")] = "se",
    stars: Annotated[bool, typer.Option(help="Mark p-values under 0.1, 0.05 and 0.01.")] = True,
    digits: Annotated[int, typer.Option(help="The number of decimals.")] = 3,
    ratios: Ratios = False,
    alpha: Alpha = 0.05,
    style: Style = "text",
) -> None:
    """Print saved fits side by side.

    Example: `stratalik table short.json long.json --drop "C(year)" --format latex`
    """
    require_choice("--format", style, tuple(FORMATS))
    are_distinct = len({path.stem for path in fits}) == len(fits)
    named = {path.stem if are_distinct else str(path): load_fit(path) for path in fits}
    marks: dict[str, Any] = {} if stars else {"stars": ()}
    found = fit_table(
        named, keep=keep, drop=drop or (), ratios=ratios, below=below, digits=digits, alpha=alpha, **marks
    )
    print(getattr(found, f"as_{style}")())


def _accepted(given: dict[str, Any], fitter: ModuleType) -> dict[str, Any]:
    """The keywords that are not at their defaults. Each kind of model has its own."""
    keywords = {name: value for name, value in given.items() if value is not None and value != _DEFAULTS.get(name)}
    if foreign := [name for name in keywords if name not in inspect.signature(fitter.fit).parameters]:
        raise OptionError(f"--{foreign[0].replace('_', '-')} does not apply to the {fitter.MODEL.name} model.")
    return keywords


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _pairs(option: str, text: str) -> dict[str, str]:
    pairs = [item.rpartition("=") for item in re.split(r",(?![^(]*\))", text)]  # a name may be lag(x, 2)
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise OptionError(f"{option} takes name=value pairs separated by commas, not {text!r}.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _formulas(texts: list[str]) -> dict[str, str]:
    parts = [text.partition("~") for text in texts]
    found = {name.strip("= "): tilde + terms for name, tilde, terms in parts}
    if len(found) < len(texts) or not all(name and terms for name, terms in found.items()):
        raise OptionError("--formulas takes a predictor's name, '~' and its terms, as 'zi ~ z1 + z2', once for each.")
    return found


def _numbers(option: str, text: str) -> dict[str, float]:
    pairs = _pairs(option, text)
    try:
        return {name: float(value) for name, value in pairs.items()}
    except ValueError as error:
        raise OptionError(f"{option} takes a number for each name, not {text!r}.") from error


def main() -> None:
    """Run the command. A wrong option exits with 2, and any other error with 1."""
    gc.freeze()  # searching all that was imported for garbage, at exit too, takes longer than a small fit
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may have letters that a Windows console or file lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except StratalikError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, OptionError) else 1)
