"""Make every piece of the data code a formula's terms as the whole table would: its levels, centres and scales."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec
from formulaic.errors import FactorEvaluationError
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval, stateful_transform

from ..errors import OptionError
from ..remote import ends, pooled, union
from .formula import display_name, variables
from .limits import require_few_columns


@stateful_transform
def _scale(data: Any, center: Any = True, scale: Any = True, ddof: float = 1, _state: Any = None) -> Any:
    x = np.asarray(data, float)
    rows, total = pooled((len(x), x.sum(axis=0)))
    center = total / rows if center is True else center
    scale = np.sqrt(pooled(((x - center) ** 2).sum(axis=0)) / (rows - ddof)) if scale is True else scale
    return TRANSFORMS["scale"](data, center, scale, ddof, _state=_state)


@stateful_transform
def _center(data: Any, _state: Any = None) -> Any:
    return _scale(data, scale=False, _state=_state)


@stateful_transform
def _standardize(x: Any, center: Any = True, rescale: Any = True, ddof: float = 0, _state: Any = None) -> Any:
    return _scale(x, center, rescale, ddof, _state=_state)


@stateful_transform
def _poly(x: Any, degree: int = 1, raw: bool = False, _state: Any = None) -> Any:
    """The three-term recurrence of orthogonal polynomials, with its sums over every row."""
    values, alpha, norms = np.asarray(x, float), dict[int, Any](), dict[int, Any]()
    last, current = np.zeros(len(values)), np.ones(len(values))
    for k in range(0 if raw else degree + 1):
        norms[k], moment = pooled((current @ current, values @ current**2))
        alpha[k] = moment / norms[k]
        last, current = current, (values - alpha[k]) * current - norms[k] / norms.get(k - 1, 1.0) * last
    _state.update({} if raw else {"alpha": alpha, "norms2": norms})
    return TRANSFORMS["poly"](x, degree, raw, _state=_state)


def _spline(name: str) -> Callable[..., Any]:
    @stateful_transform
    def bounded(x: Any, *args: Any, _state: Any = None, **keywords: Any) -> Any:
        lower, upper = pooled((np.min(x), np.max(x)), ends)
        given = {"lower_bound": lower, "upper_bound": upper} | {k: v for k, v in keywords.items() if v is not None}
        return TRANSFORMS[name](x, *args, _state=_state, **given)

    return bounded


_POOLING = {"scale": _scale, "center": _center, "standardize": _standardize, "poly": _poly}
_POOLING |= {name: _spline(name) for name in ("bs", "cr", "cs", "cc")}


def agreed(recipe: Any, frame: pd.DataFrame, data: pd.DataFrame, context: Mapping[str, Any]) -> ModelSpec:
    """The recipe with all that it would learn from the data already known. ``data`` is the ``frame`` standardised."""
    states, levels = dict[str, Any](), dict[str, pd.Index]()
    for factor in dict.fromkeys(factor for term in recipe for factor in term.factors):
        if factor.eval_method == Factor.EvalMethod.LITERAL:
            continue
        code, is_code = factor.expr, factor.eval_method == Factor.EvalMethod.PYTHON
        values = _evaluated(code, data, context, states) if is_code else data[code]
        kind = getattr(getattr(values, "__formulaic_metadata__", None), "kind", None)
        column = _as_table(values).iloc[:, 0]
        if kind is Factor.Kind.CATEGORICAL or column.dtype.kind == "O":
            require_few_columns(len(found := pd.Index(column.dropna().unique())) - 1, f"The term {code!r}")
            names = variables(Term([factor]))
            levels[code] = pooled_levels(found, frame[names[0]] if len(names) == 1 else column)
    coding = {code: (Factor.Kind.CATEGORICAL, {"categories": list(found)}) for code, found in levels.items()}
    return ModelSpec(formula=recipe, transform_state=states, encoder_state=coding, na_action="ignore")


def pooled_levels(own: pd.Index, source: pd.Series) -> pd.Index:
    """Every piece's levels: sorted, unless they are from a column whose categories have an order of their own."""
    levels = pooled(pd.Index(own.to_numpy()), union)
    if source.dtype == "category" and levels.isin(source.cat.categories).all():
        return source.cat.categories[source.cat.categories.isin(levels)]
    return pd.Categorical(levels).categories


def _evaluated(code: str, data: pd.DataFrame, context: Mapping[str, Any], states: dict[str, Any]) -> Any:
    """A factor's values. What its transforms learn is added to ``states``."""

    def evaluate(rows: pd.DataFrame, transforms: Mapping[str, Any]) -> Any:
        try:
            return stateful_eval(code, {**TRANSFORMS, **transforms, **context, **dict(rows.items())}, {}, states, None)
        except Exception as error:  # the user's code, which formulaic reports in these words
            cause = f"{type(error).__name__}: {error}"
            raise FactorEvaluationError(f"Unable to evaluate factor `{code}`. [{cause}]") from error

    known, table = len(states), _as_table(values := evaluate(data, _POOLING))
    if len(states) > known and not pooled(repr(states), lambda found: len(set(found)) == 1):
        raise OptionError(
            f"The term {display_name(code)!r} is fitted to the whole column, which on a cluster is in pieces. "
            "Give a spline its knots=, and no constraints."
        )
    lead = table.iloc[:, 0]  # a mean, a maximum or a rank shows when a row at one extreme is taken alone
    for row in {0, *(map(int, (lead.argmin(), lead.argmax())) if lead.dtype.kind in "biuf" and lead.count() else ())}:
        alone, wanted = (rows.to_numpy()[0] for rows in (_as_table(evaluate(data.iloc[[row]], {})), table.iloc[[row]]))
        if not (np.allclose(alone, wanted, 1e-9, 0.0, True) if wanted.dtype.kind == "f" else (alone == wanted).all()):
            raise OptionError(
                f"The term {display_name(code)!r} uses other rows' values, which on a cluster are in other pieces. "
                "Use center() or scale(), or put the term in a column of its own."
            )
    return values


def _as_table(values: Any) -> pd.DataFrame:
    values = getattr(values, "__wrapped__", values)
    if isinstance(values, dict):
        return pd.DataFrame({key: np.asarray(line) for key, line in values.items() if not str(key).startswith("__")})
    return pd.DataFrame(values if np.ndim(values) else [values])
