"""The linear restrictions that turn a fit's formula into a smaller one."""

from dataclasses import replace

import numpy as np

from ..compiled import CompiledModel
from ..data.formula import Formula
from ..data.predictors import Linear, joined, total_offset
from ..data.sample import Sample
from ..data.terms import Terms
from ..errors import OptionError
from ..estimation.effects import orthonormal
from ..wording import listed
from .restrictions import Quantities

_OUTSIDE = 1e-6  # the share of a column's length that the larger design may leave unexplained


def restrictions_to(model: CompiledModel, smaller: Formula, sample: Sample, names: tuple[str, ...]) -> Quantities:
    """Each smaller predictor must be one that the larger can take, however either is coded."""
    larger = sample.formula
    for part, label in (("response", "response"), ("strata", "strata"), ("slopes", "slopes within strata")):
        if str(getattr(smaller, part)) != str(getattr(larger, part)):
            raise OptionError(f"The smaller model must have the same {label} as this one.")
    if extra := [name for name in dict.fromkeys(smaller.variables) if name not in sample.frame]:
        raise OptionError(f"The smaller model is not nested in this one, which does not use {listed(extra)}.")
    main = Terms.of(smaller.terms, sample.frame, None if sample.has_effect else smaller.intercept)
    terms, further = joined(model, smaller, sample.frame, main)
    other = replace(sample, covariates=terms.columns, offset=total_offset(smaller, sample.frame), further=further)
    units = orthonormal(sample)
    (design, offset), (columns, moved) = _stacked(sample, units), _stacked(other, units)
    targets = np.column_stack([columns, gap := moved - offset])
    scale = np.linalg.norm(design, axis=0)
    loadings = np.linalg.lstsq(design / scale, targets, rcond=None)[0]
    left = np.linalg.norm(targets - design / scale @ loadings, axis=0)
    if (outside := left > _OUTSIDE * np.linalg.norm(targets, axis=0)).any():
        strangers = listed(np.array([*terms.columns, "its offset"], object)[outside])
        raise OptionError(f"The smaller model is not nested in this one, whose terms cannot make {strangers}.")
    spanned = loadings[:, :-1] / np.maximum(np.linalg.norm(loadings[:, :-1], axis=0), 1e-300)
    directions, sizes, _ = np.linalg.svd(np.column_stack([spanned, np.zeros(scale.size)]))
    normals = directions[:, (sizes > 1e-7).sum() :].T
    if not len(normals):
        raise OptionError("The two formulas describe the same model, so there is nothing to test.")
    involved = np.flatnonzero(np.abs(normals).max(axis=0) > 1e-7)
    is_plain = involved.size == len(normals) and not gap.any()
    labels = [f"{names[j]} = 0" for j in involved] if is_plain else ["the smaller formula"] * len(normals)
    return Quantities(tuple(labels), lambda psi: normals @ (psi[: scale.size] * scale - loadings[:, -1]))


def _stacked(sample: Sample, units: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The design and the offset, with one predictor's rows below another's."""
    from scipy.linalg import block_diag

    blocks = []
    for linear in sample.predictors:
        offset = np.zeros(sample.y.size) if linear.offset is None else linear.offset
        blocks.append(_within(sample, linear, units, [*sample.columns_of(linear), offset]))
    return block_diag(*(block[:, :-1] for block in blocks)), np.concatenate([block[:, -1] for block in blocks])


def _within(sample: Sample, linear: Linear, units: list[np.ndarray], columns: list[np.ndarray]) -> np.ndarray:
    """The informative rows, less what the predictor's stratum effects absorb. ``units`` span the slopes."""
    codes, rows = sample.strata.codes, sample.is_informative[sample.strata.codes]
    for unit in [] if linear.channel else units:
        columns = [values - unit * sample.means(unit * values)[codes] for values in columns]
    if linear.has_effect if linear.channel else sample.has_effect:
        columns = [values - sample.strata.first(values)[codes] for values in columns]
    return np.array([values[rows] for values in columns]).reshape(len(columns), rows.sum()).T
