"""The ``stratalik`` command: generate, show and fit."""

import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from ..runtime.errors import OptionError, StratalikError
from . import catalogue

app = typer.Typer(
    help="Likelihood inference with a nuisance parameter in every stratum.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)

ModelArgument = Annotated[str, typer.Argument(help=f"A model file, or one of: {', '.join(catalogue.names())}.")]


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

    print(derive.show(derive.load_model(catalogue.declaration_path(model)), latex=latex), end="")


def _file_option(description: str, **limits: Any) -> Any:
    return typer.Option(help=description, rich_help_panel="Reading the file", **limits)


@app.command()
def fit(
    model: ModelArgument,
    data: Annotated[str, typer.Argument(help="A CSV, TSV, Parquet, Excel or Stata file, or - for standard input.")],
    formula: Annotated[str, typer.Argument(help="As in 'y ~ x1 + log(x2) | id'. It is run as Python code.")],
    method: Annotated[
        str, typer.Option(help="auto, conditional, projected, integrated, modified or profile.")
    ] = "auto",
    plug_in: Annotated[str, typer.Option(help="fixed_point, mle, or values as x=0.5,shape=2.")] = "fixed_point",
    weight_function: Annotated[str, typer.Option(help="auto, constant or fitted.")] = "auto",
    integration: Annotated[str, typer.Option(help="auto, exact, quadrature or laplace.")] = "auto",
    vcov: Annotated[str, typer.Option(help="auto, model or sandwich.")] = "auto",
    cluster: Annotated[str | None, typer.Option(help="The column to cluster standard errors by.")] = None,
    offset: Annotated[str | None, typer.Option(help="A column to add to the predictor.")] = None,
    time: Annotated[str | None, typer.Option(help="The column that orders each stratum's rows, for lag().")] = None,
    columns: Annotated[str | None, typer.Option(help="The model's declared columns, as trials=n.")] = None,
    selected: Annotated[
        bool | None, typer.Option(help="Whether strata were kept according to their responses.")
    ] = None,
    compare: Annotated[bool, typer.Option("--compare", help="Show maximum likelihood beside the estimates.")] = False,
    partial_effects: Annotated[bool, typer.Option("--partial-effects", help="Add average partial effects.")] = False,
    threads: Annotated[int | None, typer.Option(help="All cores by default.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object in place of the table.")] = False,
    delimiter: Annotated[str | None, _file_option("One character, or tab. Found from the header by default.")] = None,
    decimal: Annotated[str | None, _file_option("The decimal mark. Giving it allows thousands separators.")] = None,
    encoding: Annotated[str | None, _file_option("As in cp1252 or utf-16. UTF-8 by default.")] = None,
    sheet: Annotated[str | None, _file_option("The name of the workbook's sheet.")] = None,
    skip_rows: Annotated[int, _file_option("Lines to pass over before looking for the header.", min=0)] = 0,
    missing: Annotated[list[str] | None, _file_option("Text that means a missing value. May be repeated.")] = None,
    text: Annotated[list[str] | None, _file_option("A column to read as text. May be repeated.")] = None,
) -> None:
    """Fit a model to a data file.

    Example: `stratalik fit probit panel.csv "y ~ x | id"`
    """
    from ..runtime.data.formula import parse
    from .reading import ReadOptions, read_table

    options = ReadOptions(
        delimiter="\t" if delimiter in ("tab", r"\t") else delimiter,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        skip_rows=skip_rows,
        missing=missing or (),
        text=text or (),
    )
    fitter, parsed = catalogue.fitter(model), parse(formula)
    bound = _pairs("--columns", columns) if columns else {}
    declared = [bound.get(name, name) for name in fitter.MODEL.columns]
    needed = [*parsed.sources, *declared, *filter(None, [offset, time])]
    ids = [*parsed.strata, *filter(None, [cluster])]
    result = fitter.fit(
        formula,
        read_table(data, needed, ids, options),
        method=method,
        plug_in=_numbers("--plug-in", plug_in) if "=" in plug_in else plug_in,
        weight_function=weight_function,
        integration=integration,
        vcov=vcov,
        cluster=cluster,
        offset=offset,
        time=time,
        columns=bound,
        selected=selected,
        threads=threads,
    )
    effects = result.partial_effects() if partial_effects else None
    if as_json:
        tables = {"params": result.params.to_dict(), "bse": result.bse.to_dict()}
        tables |= {} if effects is None else {"partial_effects": effects.to_dict("index")}
        print(json.dumps({"method": result.method, **tables, "llf": result.llf, "nobs": result.nobs}))
    else:
        print(result.summary(compare=compare))
        if effects is not None:
            print(f"\nAverage partial effects\n{effects.to_string(float_format='{:.4g}'.format)}")


def _pairs(option: str, text: str) -> dict[str, str]:
    pairs = [item.rpartition("=") for item in text.split(",")]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise OptionError(f"{option} takes name=value pairs separated by commas, not {text!r}.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _numbers(option: str, text: str) -> dict[str, float]:
    pairs = _pairs(option, text)
    try:
        return {name: float(value) for name, value in pairs.items()}
    except ValueError as error:
        raise OptionError(f"{option} takes a number for each name, not {text!r}.") from error


def main() -> None:
    """Run the command. A wrong option exits with 2, and any other error with 1."""
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except StratalikError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, OptionError) else 1)
