"""Wald and likelihood-ratio tests of several restrictions, inside one fit: its sample, plug-in and weight are held."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from ..errors import ConvergenceError, DataError, OptionError
from ..estimation.estimate import Estimate
from ..estimation.newton import solve
from ..estimation.passes import Evaluation
from ..matrices import inverse
from .covariance import Covariance, curvature_covariance
from .restrictions import Quantities

_SINGULAR = 1e-10  # an eigenvalue of a correlation matrix
_MOST_TANGENTS = 60


@dataclass(frozen=True)
class JointTest:
    """Statistics that are chi-squared on ``df`` degrees of freedom under the hypothesis."""

    restrictions: tuple[str, ...]
    df: int
    wald: float
    lr: float | None = None  # rescaled to the covariance in use
    df_denominator: float = math.inf  # finite if each statistic over ``df`` is referred to an F distribution
    df_ratio: float = math.inf  # the same for ``lr``

    @property
    def wald_pvalue(self) -> float:
        """That of the Wald statistic, ``wald``."""
        return self._pvalue(self.wald, self.df_denominator)

    @property
    def lr_pvalue(self) -> float | None:
        """That of the likelihood-ratio statistic, ``lr``; None after ``wald_test``."""
        return None if self.lr is None else self._pvalue(self.lr, self.df_ratio)

    def _pvalue(self, statistic: float, denominator: float) -> float:
        if denominator == math.inf:
            return float(chdtrc(self.df, statistic))
        return float(fdtrc(self.df, denominator, statistic / self.df))

    def __repr__(self) -> str:
        shown = dict.fromkeys(self.restrictions)
        lines = [f"Test of {', '.join(shown)}"]
        for name, value, below in (
            ("Wald", self.wald, self.df_denominator),
            ("likelihood ratio", self.lr, self.df_ratio),
        ):
            if value is not None:
                tail = "" if below == math.inf else f", from F({self.df}, {below:g})"
                lines.append(
                    f"  {name:16}  chi2({self.df}) = {value:8.4f}   p = {self._pvalue(value, below):.4g}{tail}"
                )
        return "\n".join(lines)


def wald_test(psi: np.ndarray, covariance: Covariance, null: Quantities) -> JointTest:
    se = np.sqrt(np.diag(covariance.matrix))
    gaps, jacobian = null.linearised(psi, se)
    if _is_singular((jacobian * se) @ (jacobian * se).T):
        raise OptionError(f"One of these restrictions follows from the others, or contradicts them: {null.labels}.")
    if _is_singular(variance := jacobian @ covariance.matrix @ jacobian.T) or gaps.size > covariance.df:
        raise DataError(f"The {covariance.description} has too few groups to test {gaps.size} restrictions at once.")
    return JointTest(null.labels, gaps.size, float(gaps @ inverse(variance) @ gaps), None, covariance.df)


def joint_test(estimate: Estimate, covariance: Covariance, null: Quantities) -> JointTest:
    """The likelihood ratio is rescaled as by Pace, Salvan and Sartori (2011).

    The factor is the score statistic under the covariance in use over that under the curvature. Both matrices are
    taken at the estimate, so for one parameter this is the square of the signed root.
    """
    test = wald_test(estimate.psi, covariance, null)
    if test.wald < 1e-6:  # the two agree here, and the difference of log-likelihoods is mostly rounding
        return replace(test, lr=test.wald, df_ratio=covariance.ratio_df)
    curvature = curvature_covariance(estimate)
    at, jacobian = _restricted(estimate, curvature, null)
    step = jacobian @ curvature @ at.score
    robust, naive = (step @ inverse(jacobian @ matrix @ jacobian.T) @ step for matrix in (covariance.matrix, curvature))
    return replace(
        test, lr=float(2.0 * max(estimate.peak.loglik - at.loglik, 0.0) * robust / naive), df_ratio=covariance.ratio_df
    )


def _is_singular(matrix: np.ndarray) -> bool:
    size = np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    return bool(np.linalg.eigvalsh(matrix / np.outer(size, size))[0] < _SINGULAR)


def _restricted(estimate: Estimate, curvature: np.ndarray, null: Quantities) -> tuple[Evaluation, np.ndarray]:
    """The maximum under the restrictions, and their Jacobian there. Curved ones are followed by their tangents."""
    from scipy.linalg import qr

    at, se = estimate.peak, np.sqrt(np.diag(curvature))
    gaps, jacobian = null.linearised(at.psi, se)
    for _ in range(_MOST_TANGENTS):
        precision = inverse(jacobian @ curvature @ jacobian.T)
        free = at.psi + se != at.psi
        free[tied := qr(jacobian * se, mode="r", pivoting=True)[1][: gaps.size]] = False
        # The curvature predicts the free parameters, but is trusted only for a few standard errors.
        shift = -curvature @ jacobian.T @ precision @ gaps * min(1.0, 4.0 / math.sqrt(gaps @ precision @ gaps + 1e-300))
        shift[tied] -= np.linalg.solve(jacobian[:, tied], gaps + jacobian @ shift)
        basis = np.eye(se.size)
        basis[np.ix_(tied, free)] = -np.linalg.solve(jacobian[:, tied], jacobian[:, free])
        plane, tangent = _Plane(estimate.curve, at.psi + shift, basis), jacobian
        at = plane.outside(solve(plane, plane.origin, at, free))  # type: ignore[arg-type]
        gaps, jacobian = null.linearised(at.psi, se)
        turn = np.sqrt(np.diag(precision)) @ np.abs(jacobian - tangent) * se
        if gaps @ precision @ gaps < 1e-12 and turn.max() < 1e-4:
            return at, jacobian
    raise ConvergenceError(f"No maximum was found under {', '.join(null.labels)}. wald_test needs none.")


@dataclass(frozen=True)
class _Plane:
    """An objective in coordinates where moving a free parameter drags the tied ones along."""

    objective: Any
    origin: np.ndarray
    basis: np.ndarray

    def __getattr__(self, name: str) -> Any:
        return getattr(self.objective, name)

    def __call__(self, theta: np.ndarray, *rest: Any) -> Evaluation:
        return self._inside(self.objective(self._point(theta), *rest), theta)

    def checked(self, theta: np.ndarray, *rest: Any) -> Evaluation:
        return self._inside(self.objective.checked(self._point(theta), *rest), theta)

    def outside(self, at: Evaluation) -> Evaluation:
        return replace(at, psi=self._point(at.psi), score=np.linalg.solve(self.basis.T, at.score))

    def _point(self, theta: np.ndarray) -> np.ndarray:
        return self.origin + self.basis @ (theta - self.origin)

    def _inside(self, at: Evaluation, theta: np.ndarray) -> Evaluation:
        with np.errstate(all="ignore"):
            information = self.basis.T @ at.information @ self.basis
            return replace(at, psi=theta, score=at.score @ self.basis, information=information)
