"""Prediction from a fitted Gaussian field."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from ..arguments import require_choice, require_whole
from ..composite.neighbours import searchable, tree
from ..composite.result import CompositeFit
from ..composite.sites import Sites, coordinates
from ..data import frames
from ..data.formula import variables
from ..data.new_rows import require_rowwise
from ..data.predictors import total_offset
from ..errors import DataError, OptionError
from ..figures import as_text, axes
from ..threads import run_all
from ..wording import listed
from .dense import Dense
from .operators import MOST_NEIGHBOURS

if TYPE_CHECKING:
    from .gaussian import GaussianObjective

NEIGHBOURS = 60

_ALL_ROWS_UP_TO = 2000
_AT_ONCE = 1 << 18  # covariances
_JITTER = 1e-12
_PIXELS = 120  # along the longer side of a map


class FieldFit(CompositeFit):
    """The fit of a Gaussian field, which can also predict."""

    def predict(self, new: Any = None, neighbours: int | None = None) -> pd.DataFrame:
        """Kriging at the rows of ``new``, which has the coordinates and covariates, or else at the rows of the fit.

        ``mean`` predicts x'beta + offset + field, ``variance`` is its error's, and ``observation_variance`` adds the
        nugget. They allow for the estimation of the coefficients, and not of the covariance. A row with a missing
        value gets NaN. A field of up to 2,000 rows or a cluster of up to 200 is used whole, and otherwise the 60
        nearest rows, or as many as ``neighbours``.
        """
        sites = self._objective.sites
        terms = (*sites.formula.terms, *sites.formula.offsets)
        needed = [*(name for term in terms for name in variables(term)), *sites.coords, *filter(None, [sites.cluster])]
        whole = frames.select(sites.frame if new is None else new, needed)
        complete = whole.notna().all(axis=1).to_numpy()
        frame, found = whole[complete], np.full((len(whole), 3), np.nan)
        if len(frame):
            codes = np.zeros(len(frame), int)
            if sites.cluster is not None:
                if isinstance(frame[sites.cluster].iloc[0], str) != isinstance(sites.cluster_labels[0], str):
                    raise DataError(f"{sites.cluster!r} holds text in one table and numbers in the other.")
                codes = sites.cluster_labels.get_indexer(frame[sites.cluster])
            X, offset = _design(sites, frame), total_offset(sites.formula, frame)
            found[complete] = self._krige(coordinates(frame, sites.coords), codes, X, neighbours)
            found[complete, 0] += 0.0 if offset is None else offset
        return pd.DataFrame(found, whole.index, ["mean", "variance", "observation_variance"])

    def plot_map(self, new: Any = None, value: str = "mean", ax: Any = None) -> Any:
        """Map the kriging ``"mean"`` or its ``"sd"`` over two coordinates, with the sites of the data as dots.

        Without ``new``, it is the field alone on a grid, since the covariates are known only at the sites. With it, it
        is the prediction at each of its rows. The Matplotlib axes are returned.
        """
        require_choice("value", value, ("mean", "sd"))
        sites = self._objective.sites
        if len(sites.coords) != 2 or (new is None and sites.cluster is not None):
            raise OptionError("A map needs two coordinates and, if there are clusters, the rows of one as new=.")
        if new is None:
            low, sides = sites.points.min(0), np.maximum(np.ptp(sites.points, axis=0), sites.extent / 20)
            lines = [
                a + np.linspace(0, side, round(_PIXELS * side / sides.max()))
                for a, side in zip(low, sides, strict=True)
            ]
            points = np.stack(np.meshgrid(*lines), -1).reshape(-1, 2)
            found = self._krige(points, np.zeros(len(points), int), np.zeros((len(points), sites.X.shape[1])), None)
        else:
            found = self.predict(new).to_numpy()
            points = frames.select(new, sites.coords).to_numpy(float, na_value=np.nan)
        heights, ax = found[:, 0] if value == "mean" else np.sqrt(found[:, 1]), axes(ax)
        across, up = np.unique(points[:, 0], return_inverse=True), np.unique(points[:, 1], return_inverse=True)
        if len(across[0]) * len(up[0]) <= 10 * len(points) and np.isfinite(points).all():  # a grid, perhaps with holes
            image = np.full((len(up[0]), len(across[0])), np.nan)
            image[up[1], across[1]] = heights
            painted = ax.pcolormesh(across[0], up[0], image, shading="nearest")
        else:
            painted = ax.scatter(*points.T, c=heights, s=min(40.0, 40_000 / len(points)), linewidths=0)
        if len(sites) <= _ALL_ROWS_UP_TO:
            ax.scatter(*sites.points.T, s=4, color="black", linewidths=0)
        subject = f"field in {sites.response}" if new is None else sites.response
        ax.figure.colorbar(
            painted, ax=ax, label=as_text(f"{'Kriged' if value == 'mean' else 'Kriging sd of'} {subject}")
        )
        ax.set(xlabel=as_text(sites.coords[0]), ylabel=as_text(sites.coords[1]), aspect="equal")
        return ax

    def _krige(self, points: np.ndarray, codes: np.ndarray, X: np.ndarray, neighbours: int | None) -> np.ndarray:
        objective = cast("GaussianObjective", self._objective)
        sites, field, p = objective.sites, objective.field, objective.parameters.coefficients
        theta, data = self._psi[p:], objective.prepared(self._psi)
        if neighbours is not None:
            require_whole("neighbours", neighbours, 1, MOST_NEIGHBOURS)
        if neighbours is None and len(sites) <= _ALL_ROWS_UP_TO and sites.cluster is None:
            dense, cost = Dense(field, theta, sites.points, _JITTER), len(sites)
            if not dense.is_definite:
                raise DataError("The fitted covariance of all the sites is not positive definite. Give neighbours=.")
            white = dense.whitened(data)

            def explain(part: np.ndarray) -> np.ndarray:
                shared = dense.whitened(field.between(theta, points[part, None], sites.points, 0.0)[0].T)
                return np.column_stack([shared.T @ white, (shared**2).sum(0)])
        else:
            largest = int(sites.sizes.max())
            count = min(neighbours or (largest if largest <= MOST_NEIGHBOURS else NEIGHBOURS), largest)
            search, targets, cost = tree(searchable(sites)), searchable(sites, points, codes), count**2

            def explain(part: np.ndarray) -> np.ndarray:
                near = search.query(targets[part], count)[1].reshape(len(part), count)
                linked = sites.clusters[near] == codes[part, None]
                among = field.among(theta, sites.points[near])[0] * (1 + _JITTER * np.eye(count))
                among *= sites.clusters[near][:, None] == sites.clusters[near][..., None]
                shared = linked * field.between(theta, points[part, None], sites.points[near], 0.0)[0]
                weights = np.linalg.solve(among, shared[..., None])
                return np.column_stack([(weights * data[near]).sum(1), (weights[..., 0] * shared).sum(1)])

        parts = np.array_split(np.arange(len(points)), min(1 + len(points) * cost // _AT_ONCE, len(points)))
        found = np.concatenate(run_all(explain, parts, objective.threads))
        whole, smooth = (field.variance(theta, len(sites.coords), with_nugget)[0] for with_nugget in (True, False))
        lever = X - found[:, :p]
        variance = smooth - found[:, p + 1] + (lever @ self._covariance.matrix[:p, :p] * lever).sum(1)
        mean = X @ self._psi[:p] + found[:, p]
        return np.column_stack([mean, np.maximum(variance, 0.0), np.maximum(variance + whole - smooth, 0.0)])


def _design(sites: Sites, frame: pd.DataFrame) -> np.ndarray:
    """The covariates of new rows, coded as in the fit."""
    require_rowwise(sites.formula, sites.terms, sites.frame)
    terms, columns = sites.terms, {"Intercept": np.ones(len(frame))}
    for name in terms.categorical:
        if unseen := list(frame[name][~frame[name].isin(sites.frame[name].unique())].unique()):
            raise DataError(f"The fit has no coefficient for {listed(unseen)} of {name!r}.")
    for name in dict.fromkeys(name for term in sites.formula.terms for name in variables(term)):
        columns |= terms.depending_on(name, frame)
    return np.column_stack([np.empty((len(frame), 0)), *(columns[name] for name in terms.columns)])
