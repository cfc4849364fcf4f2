"""A normal response about its predictor, whose coefficients a restricted likelihood can eliminate."""

import sympy as sp

from .density import Density
from .functions import plain


def precision(density: Density) -> sp.Expr | None:
    """One over the variance of the response on its working scale, if it is normal there with the predictor as mean.

    The mean may be shifted by columns, but not by a parameter.
    """
    if density.support.integer or density.lag or density.where is not sp.true or not density.model.predictors:
        return None
    law, probes, eta, draw = density.draw_log_density, density.probes, density.eta, density.draw
    found = -law.diff(eta).diff(eta)
    if found == 0 or not probes.agree(found, at_zero := found.xreplace({eta: sp.S.Zero, draw: sp.S.Zero})):
        return None
    shift = sp.simplify(plain(law.diff(eta) / found)) - (draw - eta)
    return (
        None
        if sp.expand(shift).has(draw, *(channel.symbol for channel in density.channels))
        else sp.simplify(plain(at_zero))
    )
