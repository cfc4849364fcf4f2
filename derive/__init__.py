"""From a declared density to the source of its fitter."""

from .battery import check
from .categorical import Categorical, Categories, Vector
from .censoring import Censoring, Truncation
from .declaration import Model
from .driver import generate, load_model, module_source
from .loading import build
from .report import show
from .roles import Column, Effect, First, Lag, Parameter, Predictor, Response
from .statistic import Statistic

__all__ = [
    "Categorical",
    "Categories",
    "Censoring",
    "Column",
    "Effect",
    "First",
    "Lag",
    "Model",
    "Parameter",
    "Predictor",
    "Response",
    "Statistic",
    "Truncation",
    "Vector",
    "build",
    "check",
    "generate",
    "load_model",
    "module_source",
    "show",
]
