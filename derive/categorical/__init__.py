"""Models of a response whose categories the data decide, with a cutpoint or a predictor for each."""

from . import contents as contents  # registers the declaration with the generator
from . import report as report
from .declaration import Categorical, Categories, Vector

__all__ = ["Categorical", "Categories", "Vector"]
