"""Textbook densities that are nowhere in the library, each awkward in its own way: generate and check them.

python benchmarks/awkward_models.py [NAME ...]
"""

import sys
import time

from sympy import (
    Abs,
    Min,
    Piecewise,
    asinh,
    atan,
    beta,
    binomial,
    erf,
    erfc,
    exp,
    factorial,
    gamma,
    log,
    pi,
    sqrt,
    stats,
)

from stratalik.derive import Censoring, Column, Model, Parameter, Predictor, Response, Truncation, build, check
from stratalik.runtime import StratalikError

eta = Predictor("eta")
real, positive, unit, count, binary = (Response("y", name) for name in ("real", "positive", "unit", "count", "binary"))
sigma, shape, share = Parameter("sigma", "positive"), Parameter("shape", "positive"), Parameter("share", "unit")
z, event = (real - eta) / sigma, Column("event", "binary")


def phi(u):
    return exp(-(u**2) / 2) / sqrt(2 * pi)


def kumaraswamy():
    """Its mass can lie closer to 1 than a double can."""
    return {"density": shape * exp(eta) * unit ** (shape - 1) * (1 - unit**shape) ** (exp(eta) - 1)}


def log_link_normal():
    """A nonlinear mean, whose effect is infinite in a stratum of negative responses."""
    return {"density": phi((real - exp(eta)) / sigma) / sigma}


def skew_normal():
    """The information is singular where the search would start."""
    return {"density": phi(z) * (1 + erf(Parameter("slant") * z / sqrt(2))) / sigma}


def beta_binomial():
    trials, p = Column("trials", "count"), 1 / (1 + exp(-eta))
    y, a, b = Response("y", (0, trials)), shape * p, shape * (1 - p)
    return {"density": binomial(trials, y) * beta(y + a, trials - y + b) / beta(a, b)}


def laplace():
    """A kink at every row."""
    return {"density": exp(-Abs(z)) / (2 * sigma)}


def two_piece_normal():
    """The curvature jumps."""
    return {"density": 2 * Piecewise((phi(z), real < eta), (phi(z / shape), True)) / (sigma * (1 + shape))}


def contaminated_normal():
    """A mixture with a bounded share, and several modes."""
    return {"density": ((1 - share) * phi(z) + share * phi(z / 5) / 5) / sigma}


def two_poissons():
    """A mixture whose modes are far apart at large counts."""
    low, high = (rate**count * exp(-rate) / factorial(count) for rate in (exp(eta), 5 * exp(eta)))
    return {"density": share * low + (1 - share) * high}


def johnson():
    """Heavy tails, through an inverse hyperbolic function."""
    return {"density": shape * phi(shape * asinh(z)) / (sigma * sqrt(1 + z**2))}


def ex_gaussian():
    """A huge exponential times a tiny erfc."""
    return {"density": exp(shape**2 / 2 - shape * z) * erfc((shape - z) / sqrt(2)) * shape / (2 * sigma)}


def cauchit():
    """A link with polynomial tails."""
    p = 1 / 2 + atan(eta) / pi
    return {"density": p**binary * (1 - p) ** (1 - binary)}


def censored_gamma():
    """The incomplete gamma function, and its derivatives in the shape."""
    rate = shape * exp(-eta)
    density = rate**shape * positive ** (shape - 1) * exp(-rate * positive) / gamma(shape)
    return {"density": density, "censoring": Censoring(event=event)}


def piecewise_exponential():
    """The density jumps, and is censored."""
    hazard = exp(eta) * Piecewise((1, positive < 1), (shape, True))
    survival = exp(-exp(eta) * (Min(positive, 1) + shape * (positive - Min(positive, 1))))
    return {"density": hazard * survival, "cdf": 1 - survival, "censoring": Censoring(event=event)}


def truncated_poisson():
    """A count that is truncated below and censored above."""
    density = exp(eta * count - exp(eta)) / factorial(count)
    return {"density": density, "truncation": Truncation(left=0), "censoring": Censoring(right=Column("top"))}


def grouped_lognormal():
    """From sympy.stats, with intervals and delayed entry."""
    limits = {"censoring": Censoring(until=Column("until")), "truncation": Truncation(left=Column("entry"))}
    return {"density": stats.LogNormal("y", eta, sigma), **limits}


def gompertz():
    """The parameter is entangled with the effect."""
    return {"log_density": eta + shape * positive - exp(eta) * (exp(shape * positive) - 1) / shape}


def birnbaum_saunders():
    root = sqrt(positive * exp(-eta))
    return {"log_density": log((root + 1 / root) / (2 * shape * positive) * phi((root - 1 / root) / shape))}


MODELS = (
    *(
        kumaraswamy,
        log_link_normal,
        skew_normal,
        beta_binomial,
        laplace,
        two_piece_normal,
        contaminated_normal,
        johnson,
    ),
    *(ex_gaussian, cauchit, censored_gamma, piecewise_exponential, truncated_poisson, grouped_lognormal, gompertz),
    *(birnbaum_saunders, two_poissons),
)

if __name__ == "__main__":
    for declare in (declare for declare in MODELS if declare.__name__ in sys.argv[1:] or not sys.argv[1:]):
        start = time.process_time()
        try:
            module = build(model := Model(declare.__name__, **declare()))
            generated, checks = time.process_time(), check(model, module)
        except StratalikError as error:
            print(f"{declare.__name__}: FAILED: {error}", flush=True)
            continue
        print(
            f"{model.name}: generated in {generated - start:.0f} s, checked in {time.process_time() - generated:.0f} s",
            flush=True,
        )
        print(checks.findings[-1].detail if checks.passed else checks, flush=True)
