"""Recognise a declared lag that is only one more term of the predictor."""

import sympy as sp

from ..declaration import Model
from ..roles import Lag
from .functions import plain

_VALUES = (0.37, 0.83, 0.61, 0.23, 0.12, 0.44, 0.58)


def without_linear_lag(model: Model) -> tuple[Model, str | None]:
    """If the lag enters only as eta + rho * lag: the model without it, and the name of rho.

    The lag is then a covariate like one written in a formula, and takes the same kernels.
    """
    lag = next((column for column in model.columns if isinstance(column, Lag)), None)
    if lag is None or not model.predictors or model.weight is not None or model.limits:
        return model, None
    eta, written = model.predictors[0], model.expression
    for rho in (parameter for parameter in model.parameters if parameter.support == eta.support):
        rest = written.subs(rho, 0)
        if not rest.has(lag) and _agree(written, rest.subs(eta, eta + rho * lag)):
            given = {"log_density" if model.is_log else "density": rest, "where": model.where.subs(rho, 0)}
            helps = {"mean": model.mean, "pivot": model.pivot}
            return Model(
                model.name, **given, **{k: e.subs(rho, 0) for k, e in helps.items() if e is not None}
            ), rho.name
    return model, None


def _agree(first: sp.Expr, second: sp.Expr) -> bool:
    symbols = sorted(first.free_symbols, key=str)
    for shift in range(3):
        point = {
            s: min(shift + 1, 1 if s.support.upper == 1 else 3)
            if s.support.integer
            else s.support.declared(_VALUES[(k + shift) % len(_VALUES)])
            for k, s in enumerate(symbols)
        }
        a, b = (complex(plain(e).evalf(30, subs=point)) for e in (first, second))
        if not abs(a - b) <= 1e-12 * abs(a):
            return False
    return True
