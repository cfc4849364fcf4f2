"""Look for a second mode, which r* knows nothing of. This is a search along lines, and no proof that there is none."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ..errors import ConvergenceError
from ..matrices import inverse
from ..parameters import Parameters
from ..remote import add, mapped
from .canonical import channels_at
from .climbing import Point, Surface, climb
from .design import Rows, gradient_of, hessian_of
from .effects import Profiled
from .profile import SeveralModes

_NEGLIGIBLE = math.log(1000.0)  # a mode this far below the estimate changes no p-value that matters
_DEEPEST = 200.0  # valley that the search crosses
_MOST_ROWS = 10_000  # beyond these, a second mode in the common parameters lies behind a deeper valley than that
_DISTANCES = 1.4 ** np.arange(40)  # in standard errors


def require_one_mode(rows: Rows, surface: Surface, peak: Point, parameters: Parameters) -> None:
    if isinstance(peak, Profiled) and _is_suspect(rows, peak) and (split := _split_strata(rows, peak)).any():
        strata = rows.sample.strata.describe(rows.strata[split])
        raise SeveralModes(f"r* is undefined: the likelihood has several modes in the effect of {strata}.")
    for other in other_modes(rows, surface, peak):
        gap = other.loglik - peak.loglik
        level = "as high as" if abs(gap) < 1e-6 else f"{math.exp(min(gap, 700.0)):.3g} times as high as"
        raise SeveralModes(
            f"r* is undefined: the likelihood has several modes. At {parameters.describe(other.psi)} "
            f"it is {level} at the estimate."
        )


@mapped(any)
def _is_suspect(rows: Rows, peak: Point) -> bool:
    """Whether a row can be written off as an outlier: by a convex log-likelihood, or by its stratum's own spread."""
    if rows.model.effects:
        return True
    hessian = hessian_of(rows.evaluate("log_density", channels_at(rows, peak)))
    return any((hessian(a, a) > 0).any() for a in ([0] if rows.model.predictor else range(rows.width)))


@mapped(add)
def _size(rows: Rows) -> int:
    return rows.y.size


def other_modes(rows: Rows, surface: Surface, peak: Point) -> Iterator[Point]:
    """Walk along each parameter's ridge, and climb from wherever the likelihood starts to rise again."""
    if _size(rows) > _MOST_ROWS or not _is_suspect(rows, peak):
        return
    covariance = inverse(peak.information)
    ridges = covariance / np.sqrt(covariance.diagonal())[:, None]
    for direction in (*ridges, *-ridges):
        was_rising = False
        for distance in _DISTANCES:
            point = surface(peak.psi + distance * direction, peak)
            if not (point.is_valid and point.loglik > peak.loglik - _DEEPEST):
                break
            if (is_rising := bool(point.score @ direction > 0)) and not was_rising:
                with suppress(ConvergenceError):  # a slope that leads to no maximum is no mode
                    other = climb(surface, point).point
                    gap = other.psi - peak.psi
                    if gap @ peak.information @ gap > 1e-4 and other.loglik > peak.loglik - _NEGLIGIBLE:
                        yield other
            was_rising = is_rising


@np.errstate(all="ignore")
def _split_strata(rows: Rows, peak: Profiled) -> np.ndarray:
    """The strata whose likelihood rises again, to near its top, as their first effect moves away."""
    at = rows.evaluate("log_density", channels_at(rows, peak))
    tops, errors = rows.by_stratum(at["value"]), (-rows.own_block(hessian_of(at))[:, 0, 0]) ** -0.5
    split = np.zeros(tops.size, bool)
    for side in (-1.0, 1.0):
        for distance in _DISTANCES:
            effects = peak.effects.copy()
            effects[:, 0] += side * distance * errors
            at = rows.evaluate("log_density", rows.channels(peak.psi, effects))
            falls = tops - rows.by_stratum(at["value"])
            rises = side * rows.own_total(gradient_of(at))[:, 0] * errors > 1e-6
            split |= (falls < 0) | (rises & (falls < _NEGLIGIBLE))
            if not (falls < _DEEPEST).any():
                break
    return split
