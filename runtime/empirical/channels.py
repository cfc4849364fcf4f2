"""Estimating functions whose terms depend on the coefficients only through a linear predictor."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..categorical.model import CategoricalModel
from ..compiled import CompiledModel
from ..data.sample import Sample
from ..errors import OptionError
from ..rows import Values, evaluate, second
from ..wording import listed
from .functions import Terms


def as_lines(columns: Iterable[np.ndarray], size: int) -> np.ndarray:
    return np.array(list(columns), float).reshape(-1, size)


def channels_at(psi: np.ndarray, covariates: np.ndarray, offset: np.ndarray | None) -> list[Values]:
    eta = psi[: len(covariates)].dot(covariates)
    return [eta if offset is None else eta + offset, *psi[len(covariates) :]]


def terms_of(
    equations: np.ndarray | Sequence[Sequence[np.ndarray]], covariates: np.ndarray, instruments: np.ndarray
) -> Terms:
    """From each equation with its derivatives in the channels. The first, the residual, multiplies the instruments."""
    (residual, *slopes), *others = equations

    def jacobian(weights: np.ndarray) -> np.ndarray:
        def block(factors: np.ndarray, by_predictor: np.ndarray, *by_parameters: np.ndarray) -> np.ndarray:
            return np.column_stack([factors * by_predictor @ covariates.T, *(factors @ s for s in by_parameters)])

        return np.vstack([block(instruments * weights, *slopes), *(block(weights[None], *g[1:]) for g in others)])

    return Terms(np.vstack([instruments * residual, *(g[0] for g in others)]), jacobian)


def scores(model: CompiledModel, sample: Sample, channels: list[Values]) -> list[list[np.ndarray]]:
    """A model's score in each channel, with its derivatives."""
    found, numbers = evaluate(model, "log_density", sample.columns, channels, sample.y), range(len(channels))
    return [[found[f"d{a}"], *(second(found, a, b) for b in numbers)] for a in numbers]


def compiled_model(module: Any) -> CompiledModel:
    if not isinstance(model := getattr(module, "MODEL", None), CompiledModel):
        raise OptionError(f"Give a generated module, as from 'from stratalik.generated import logit', not {module!r}.")
    if isinstance(model, CategoricalModel):
        raise OptionError(f"This needs a numeric response, and that of {model.name} is categorical.")
    if model.further:
        raise OptionError(f"This needs a model with one predictor, and {model.name} also has {listed(model.further)}.")
    if model.statistic:
        raise OptionError(f"This needs one observation in a row, and {model.name} also has {model.statistic.column!r}.")
    return model
