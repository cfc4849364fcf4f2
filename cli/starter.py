"""The model file that ``stratalik new`` writes."""

import keyword
from pathlib import Path

from ..runtime.errors import GenerationError, OptionError

_TEXT = '''\
"""The density of one row, given its stratum's effect. As written it is a Weibull: replace that with yours.

    stratalik check {name}.py      test the declaration and its compiled code
    stratalik show {name}.py       print what is derived from it
    stratalik generate {name}.py   write fitters/{name}.py, to import and fit
"""

from sympy import exp

from stratalik.derive import Model, Parameter, Predictor, Response

# A support is "real", "positive", "unit", "binary", "count", an interval (a, b) or range(k).
y = Response("y", support="positive")

# The stratum's effect + x'beta + offset. It takes every real value, so the link goes in the density.
eta = Predictor("eta")

# Parameters are common to all strata. Column is for known data, Effect for a further parameter of
# each stratum, and Lag(y) for the previous response.
shape = Parameter("shape", support="positive")

# Write it as a textbook would, with its normalising constant. log_density= is the alternative.
hazard = (y * exp(-eta)) ** shape
model = Model("{name}", density=shape / y * hazard * exp(-hazard))

# For censored times, import Censoring and Column too, and add to the Model:
#     censoring=Censoring(event=Column("event", "binary"))
'''


def write_starter(path: Path) -> Path:
    path = path if path.suffix == ".py" else path.with_name(f"{path.name}.py")
    if not path.stem.isidentifier() or keyword.iskeyword(path.stem):
        raise OptionError(f"{path.stem!r} could not be imported. Use letters, digits and underscores, as in my_model.")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(_TEXT.format(name=path.stem))
    except OSError as error:
        raise GenerationError(f"Cannot write {path}: {error.strerror}.") from error
    return path
