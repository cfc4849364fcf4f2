"""Fits as JSON. A file holds names and numbers only, and nothing in it is ever run."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import require_choice
from ..data.checks import Omission
from ..errors import DataError, OptionError
from ..inference.covariance import Covariance
from ..parameters import Parameters
from ..support import Support
from .record import Record
from .reports import Reports

FORMAT, VERSION = "stratalik fit", 1
_SAVED_ALPHA = 0.05  # of the limits that cannot be found again without the data


def to_json(fit: Reports, dropped: tuple[Omission, ...], effects: pd.DataFrame | None) -> str:
    parameters, covariance = fit._parameters, fit._covariance
    common = list(zip(parameters.names, parameters.supports, strict=True))[parameters.coefficients :]
    content = {
        "format": FORMAT,
        "version": VERSION,
        **asdict(fit._record),
        "names": parameters.names,
        "params": fit.params.to_dict(),
        "cov_params": fit.cov_params().to_numpy().tolist(),
        "cov_type": covariance.kind,
        "cov_description": covariance.description,
        "df": covariance.df,
        "common": {name: [support.lower, support.upper] for name, support in common},
        "further_coefficients": parameters.further,
        "limits_at_end": {parameters.names[j]: ends for j, ends in fit._limits_at_end(_SAVED_ALPHA).items()},
        "terms": fit._terms,
        "ratio": fit._ratio,
        "dropped": [{"reason": left.reason, "rows": left.rows, "strata": left.strata} for left in dropped],
        "effects": None
        if effects is None
        else {"strata": effects.index, "columns": [[name, column.tolist()] for name, column in effects.items()]},
    }
    members = (f" {json.dumps(key)}: {json.dumps(plain(value))}" for key, value in content.items())
    return "{\n" + ",\n".join(members) + "\n}\n"


def plain(value: Any) -> Any:
    """In JSON's own types. It has no infinity or NaN, so those are written as text, as are labels such as dates."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | pd.Index):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    is_plain = math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)
    return value if is_plain else str(value)


@dataclass(frozen=True, repr=False, eq=False)
class _Stored:
    record: Record
    parameters: Parameters
    params: np.ndarray
    terms: dict[str, list[str]]
    ratio: str | None
    effects: pd.DataFrame | None
    limits_at_end: dict[int, tuple[float, float]]


class SavedFit(Reports):
    """What a fit reported. It has no data, so it cannot predict or evaluate a likelihood."""

    def __init__(self, stored: _Stored, covariance: Covariance, dropped: tuple[Omission, ...]) -> None:
        self._stored, self._covariance, self.dropped = stored, covariance, dropped
        record = stored.record
        self.model, self.method, self.llf = record.model, record.method, record.llf
        self.nobs, self.nstrata = record.nobs, record.nstrata

    @property
    def params(self) -> pd.Series:
        return self._labelled(self._stored.params.copy())

    @property
    def effects(self) -> pd.DataFrame:
        """``Fit.effects``, as it was saved."""
        if self._stored.effects is None:
            raise OptionError("This fit was saved without stratum effects.")
        return self._stored.effects.copy()

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """Wald intervals with coverage 1 - alpha."""
        require_choice("For a saved fit, method", method, ("wald",))
        return self.tidy(alpha).set_index("term").rename_axis(None)[["lower", "upper"]]

    def _limits_at_end(self, alpha: float) -> dict[int, tuple[float, float]]:
        return self._stored.limits_at_end if alpha == _SAVED_ALPHA else {}

    @property
    def _record(self) -> Record:
        return self._stored.record

    @property
    def _ratio(self) -> str | None:
        return self._stored.ratio

    @property
    def _parameters(self) -> Parameters:
        return self._stored.parameters

    @property
    def _terms(self) -> dict[str, list[str]]:
        return self._stored.terms

    @property
    def _psi(self) -> np.ndarray:
        return _working(self._stored.parameters, self._stored.params)

    @property
    def _boundary(self) -> tuple[str, ...]:
        return tuple(name for name, value in zip(self._parameters.names, self._psi, strict=True) if np.isinf(value))


def load_fit(path: str | PathLike[str]) -> SavedFit:
    """Read a file that ``Fit.save`` wrote."""
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise DataError(f"Cannot read {str(path)!r}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"{str(path)!r} is not JSON: {error}.") from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise DataError(f"{str(path)!r} is not a saved fit. Write one with fit.save(), or stratalik fit --save.")
    if (version := content.get("version")) != VERSION:
        raise DataError(f"{str(path)!r} has format version {version!r}, and this stratalik reads version {VERSION}.")
    try:
        return _restored(content)
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise DataError(f"The saved fit {str(path)!r} is damaged: {cause}.") from error


def _restored(content: dict[str, Any]) -> SavedFit:
    """Nothing depends on the order of an object's keys, which other programs may change."""
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Record)} | {"notes": list}
    for key, kind in (kinds | {"cov_type": str, "cov_description": str, "ratio": str | None}).items():
        if kind in (int, float) and isinstance(content[key], int | float):
            content[key] = int(content[key]) if kind is int else float(content[key])
        if not isinstance(content[key], kind):
            raise ValueError(f"{key} is {content[key]!r:.40}")
    content["notes"] = tuple(map(str, content["notes"]))
    record, names = Record(**{key: content[key] for key in kinds}), list(content["names"])
    values = np.array([float(content["params"][name]) for name in names])
    ends = {name: content["common"][name] for name in names if name in content["common"]}
    common = {name: Support(float(lower), float(upper)) for name, (lower, upper) in ends.items()}
    if (further := content.get("further_coefficients", 0)) not in range(len(names) - len(common) + 1):
        raise ValueError(f"further_coefficients is {further!r:.40}")
    parameters = Parameters.of(names[: len(names) - len(common)], common, int(further))
    psi, matrix, df = _working(parameters, values), np.array(content["cov_params"], float), float(content["df"])
    if list(parameters.names) != names or matrix.shape != (len(names),) * 2:
        raise ValueError("names, common and cov_params do not list the same parameters")
    inside = np.isfinite(psi)
    slopes, used = np.where(inside, parameters.slopes(np.where(inside, psi, 0.0)), 1.0), np.outer(inside, inside)
    matrix = np.where(used, matrix, 0.0) / np.outer(slopes, slopes)
    if np.isnan(psi).any() or not (np.isfinite(matrix).all() and (np.diag(matrix) >= 0).all() and df > 0):
        raise ValueError("an estimate, a variance or df is outside its range")
    terms = {term: list(map(str, members)) for term, members in content["terms"].items()}
    dropped = tuple(
        Omission(str(left["reason"]), _index(left["rows"]), None if left["strata"] is None else _index(left["strata"]))
        for left in content["dropped"]
    )
    if (effects := content["effects"]) is not None:
        columns = {name: np.array(column, int if name == "rows" else float) for name, column in effects["columns"]}
        effects = pd.DataFrame(columns, _index(effects["strata"]))
    limits = {names.index(name): (float(a), float(b)) for name, (a, b) in content.get("limits_at_end", {}).items()}
    stored = _Stored(record, parameters, values, terms, content["ratio"], effects, limits)
    return SavedFit(stored, Covariance(content["cov_type"], matrix, content["cov_description"], df=df), dropped)


def _working(parameters: Parameters, values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        pairs = zip(parameters.supports, values, strict=True)
        return np.array([support.working(value) for support, value in pairs])


def _index(labels: list[Any]) -> pd.Index:
    return pd.Index([tuple(label) if isinstance(label, list) else label for label in labels])
