"""The local canonical parameter phi, and the determinants of it that Q is made of."""

import math
from functools import cached_property

import numpy as np

from ..errors import ConvergenceError
from ..remote import add, mapped
from ..rows import Values
from ..wording import listed
from .climbing import Point, Split
from .design import ByChannel, ByPair, Rows
from .directions import directions
from .effects import Profiled


class Canonical:
    """phi is the derivative of the log-likelihood along V, or in Skovgaard's version its covariance with the score.

    The two agree in an exponential family. A count outside one has only the second.
    """

    def __init__(self, rows: Rows, peak: Point, skovgaard: bool) -> None:
        self.rows, self.peak, self.held = rows, peak, channels_at(rows, peak)
        functions = rows.model.functions
        self.by_covariance = "score_covariances" in functions and (skovgaard or "sample_slope" not in functions)
        self.units = 1 / np.sqrt(peak.information.diagonal())
        sign, log_size, _, jacobian = self._without_effects(peak)
        self.sign, log_rest = np.linalg.slogdet(jacobian * self.units)
        self.sign *= sign
        log_information = np.linalg.slogdet(peak.information * self.units * self.units[:, None])[1]
        self.log_scale = (log_information + _log_determinant(peak)) / 2 - log_size - log_rest
        if not math.isfinite(self.log_scale):
            raise ConvergenceError(
                "r* is undefined: at the estimate, the responses do not move in a different way with each parameter."
            )

    @cached_property
    def directions(self) -> np.ndarray:
        rows = self.rows
        speeds = directions(rows.model, rows.columns, self.held, rows.y)
        if (unknown := ~np.isfinite(speeds).all(axis=0)).any():
            labels = rows.sample.frame.index[rows.positions][unknown]
            raise ConvergenceError(
                f"The pivot of the {rows.model.name} model cannot be differentiated in rows {listed(labels, 5)}. "
                "Declare a pivot= that can, or use method='skovgaard'."
            )
        return speeds

    @np.errstate(all="ignore")
    def departure(self, at: Split) -> tuple[float, float]:
        """The sign of Q and the log of its size, which with many strata is beyond floating point."""
        sign, log_size, change, jacobian = self._without_effects(at.point)
        units = np.delete(self.units, at.m)
        rest_sign, log_rest = np.linalg.slogdet(np.insert(jacobian @ at.basis * units, at.m, change, axis=1))
        log_nuisance = np.linalg.slogdet(at.nuisance * units * units[:, None])[1] + _log_determinant(at.point)
        sign *= self.sign * rest_sign * np.sign(at.across[at.m])
        return float(sign), float(self.log_scale + log_size + log_rest - log_nuisance / 2)

    @np.errstate(all="ignore")
    def _without_effects(self, point: Point) -> tuple[float, float, np.ndarray, np.ndarray]:
        """Eliminate the effects from phi(estimate) - phi and from its Jacobian, whose blocks give a determinant."""
        rows, (changes, slopes) = self.rows, self._rows_at(point)
        change = rows.common_total(changes)
        if not rows.strata.size:
            return 1.0, 0.0, change * self.units, rows.common_block(slopes) * self.units[:, None]
        common, top, left, own = rows.blocks(slopes)
        signs, log_sizes = np.linalg.slogdet(own)
        if not (known := np.isfinite(log_sizes)).all():
            strata = rows.sample.strata.describe(rows.strata[~known])
            raise ConvergenceError(f"r* is undefined: the responses of {strata} do not move with their effects.")
        solved = np.linalg.solve(own, np.concatenate([left, rows.own_total(changes)[..., None]], axis=2))
        rest = (np.c_[common, change] - np.einsum("ske,sel->kl", top, solved, optimize=True)) * self.units[:, None]
        return signs.prod(), log_sizes.sum(), rest[:, -1], rest[:, :-1]

    def _rows_at(self, point: Point) -> tuple[ByChannel, ByPair]:
        """Each row's part of phi(estimate) - phi, and of the Jacobian, in the channels."""
        rows, channels = self.rows, channels_at(self.rows, point)
        if self.by_covariance:
            means = rows.evaluate("score_covariances", channels, self.held)
            if not all(np.isfinite(values).all() for values in means.values()):
                raise ConvergenceError("r* is undefined: the expectations in Skovgaard's version are not finite.")
            return lambda a: -means[f"{a}"], lambda a, b: means[f"{a},{b}"]
        slope, speeds = self._first_slope, self.directions
        at = slope if point is self.peak else rows.evaluate("sample_slope", channels)
        fall = slope["value"] - at["value"]
        return lambda a: speeds[a] * fall, lambda a, b: speeds[a] * at[f"d{b}"]

    @cached_property
    def _first_slope(self) -> dict[str, np.ndarray]:
        return self.rows.evaluate("sample_slope", self.held)


@mapped(add)
def expected_information(rows: Rows, psi: np.ndarray) -> np.ndarray:
    """Of an ordinary model. It is the Jacobian of Skovgaard's phi where the data are drawn at ``psi`` too."""
    channels = rows.channels(psi)
    if "score_covariances" in rows.model.functions:
        means = rows.evaluate("score_covariances", channels)
        return rows.common_block(lambda a, b: means[f"{a},{b}"])
    speeds, slopes = (rows.evaluate(name, channels) for name in ("directions", "sample_slope"))
    return rows.common_block(lambda a, b: speeds[f"d{a}"] * slopes[f"d{b}"])


def channels_at(rows: Rows, point: Point) -> list[Values]:
    return rows.channels(point.psi, point.effects if isinstance(point, Profiled) else None)


def _log_determinant(point: Point) -> float:
    return point.log_determinant if isinstance(point, Profiled) else 0.0
