"""What a summary says of a fit beside its estimates, as plain values that can be saved."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..wording import counted, listed
from .estimates import Estimates


@dataclass(frozen=True)
class Record:
    model: str
    method: str
    formula: str
    response: str
    strata: str  # the factors after the bar; empty in an ordinary model
    cluster: str
    nobs: int
    nstrata: int
    shortest: int  # stratum
    longest: int
    llf: float
    notes: tuple[str, ...]


def record(fit: Estimates) -> Record:
    sample = fit._problem.sample
    sizes, formula = sample.sizes[fit._problem.design.numbers], sample.written or sample.formula
    slopes = f"[{', '.join(formula.slopes)}]" if formula.slopes else ""
    ways = [sample.cluster, sample.second_way.name if sample.second_way else None]
    return Record(
        fit.model,
        fit.method,
        formula.text,
        sample.response,
        " + ".join([sample.strata.name + slopes, *formula.crossed]),
        ", ".join(filter(None, ways)),
        fit.nobs,
        fit.nstrata,
        int(sizes.min()),
        int(sizes.max()),
        float(fit.llf),
        (*_on_the_method(fit), *_on_the_sample(fit, int((sizes == 1).sum()))),
    )


def _on_the_method(fit: Estimates) -> Iterator[str]:
    found, sample = fit._estimate, fit._problem.sample
    yield f"Estimator: {found.description}" + (f", because {found.reason}." if found.reason else ".")
    if found.selected and found.method == "projected":
        how = "as stated" if fit._options.selected else "since it has far fewer constant strata than expected"
        yield f"The sample is taken as selected on the outcome, {how}."
    for name in fit._boundary:
        limit = f"{fit.params[name]:g}".replace("inf", "infinity")
        yield (
            f"The likelihood is highest with {name} at {limit}, the end of its range, so it has no standard error. "
            "The other estimates are those of the model's limit there."
        )
    if sample.lag is not None:
        how = "is" if sample.lag.was_declared else "equals the previous response, so it is fitted as"
        yield f"{sample.lag.name} {how} a lagged response. Other covariates are taken as strictly exogenous."
    elif not sample.is_ordinary:
        yield "Covariates are taken as strictly exogenous."
    for name, part in sample.formula.further.items():
        beside = ", and an effect for each stratum" * sample.further[name].has_effect
        beside += (
            ", with no intercept, since that would only rescale the main coefficients" * sample.further[name].is_scale
        )
        yield f"The formula for {name} is {part.text}{beside}."
    for name in sample.formula.crossed:
        yield f"The effects of {name} are ordinary coefficients, with no correction."
    if sample.is_fractional:
        yield f"{sample.response} is not always a whole number, so only its mean is taken from the model."
    yield f"Covariance: {fit._covariance.description}."


def _on_the_sample(fit: Estimates, single: int) -> Iterator[str]:
    sample, roles = fit._problem.sample, fit._problem.sample.roles
    if roles.freq_weights:
        yield f"Each row counts {roles.freq_weights} times."
    if roles.sampling_weights and fit.cov_type != "design":
        yield f"Each {'row' if sample.is_ordinary else 'stratum'} has the sampling weight {roles.sampling_weights}."
    yield from (f"{'Left out' if left.strata is None else 'No information in'}: {left}." for left in fit._omissions)
    yield from sample.notes
    if single and sample.has_effect:
        common = fit._parameters.names[fit._parameters.coefficients :]
        is_moved = common and (fit.method in ("profile", "modified") or fit._options.integration == "laplace")
        yield (
            f"{counted(single, 'stratum has', 'strata have')} one row. Such a row is counted, but tells nothing of the "
            + (f"coefficients. By this method it does move {listed(common)}." if is_moved else "coefficients.")
        )
