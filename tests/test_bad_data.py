"""Unusable input raises an error that names the cause, and awkward input is fitted."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import CATALOGUE, panel
from numpy.testing import assert_allclose

from stratalik.generated import binomial, gamma, logit, negbin, normal, poisson, probit
from stratalik.runtime import (
    ConvergenceError,
    DataError,
    IdentificationError,
    InfiniteEstimateError,
    OptionError,
    SurveyDesign,
)
from stratalik.runtime.estimation import newton

FORMULA = "y ~ x1 + x2 | id"


@pytest.fixture
def data():
    return panel("logit", strata=150)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ X1 | id", "no column 'X1'. Did you mean 'x1'"),
        ("y ~ x1 | firm", "no column 'firm'. The columns are 'id', 'y'"),
        ("y ~ np.log(wage) | id", "no column 'wage'"),
        ("y ~ x1 | id | x2", r"one '~' and then at most one '\|'"),
        ("y ~ x1 | id | x2", "one '~' and then one '|'"),
        ("y ~ x1 + (x2 | id", "Cannot read|one '~'"),
        ("~ x1 | id", "exactly one response"),
        ("y ~ x1 |", "After '|'"),
        ("y ~ x1^2 | id", r"write I\(x1\^2\)"),
        ("y ~ y + x1 | id", "also a covariate"),
        ("y ~ 1 | id", "nothing to estimate"),
        ("y ~ nonesuch(x1) | id", "nonesuch"),
        ("y ~ np.log(x2) | id", r"'np.log\(x2\)' is -inf in row \d+"),
        ("y ~ np.sqrt(x1) | id", r"'np.sqrt\(x1\)' is nan in row \d+"),
        ("y ~ x1 + offset(log(x2)) | id", "The offset .* is -inf"),
        ("y ~ C(x1) | id", "expands to 749 columns, and the limit is 500"),
        ("x1 ~ x2 | id", "The response 'x1' must be 0 or 1 for the logit model, but row 0 is"),
    ],
)
def test_bad_formulas(data, formula, message):
    with pytest.raises(DataError, match=message):
        logit.fit(formula, data)


@pytest.mark.parametrize(
    ("module", "value", "message"),
    [
        (poisson, -1, "0 or more"),
        (negbin, 0.5, "whole number from 0 up"),
        (gamma, 0, "finite number above 0"),
        (binomial, 5, "whole number from 0 to 'trials'"),
        (normal, np.inf, "is inf in row 17"),
        (normal, "yes", "must be numeric, but row 17 is 'yes'"),
    ],
)
def test_a_response_outside_its_support(module, value, message):
    data = panel(module.MODEL.name).astype({"y": object})
    data.loc[17, "y"] = value
    with pytest.raises(DataError, match=message):
        module.fit(FORMULA, data)


def test_a_stray_word_never_becomes_dummies(data):
    data["x1"] = data.x1.round(1).astype(object)
    data.loc[12, "x1"] = "n/a"
    with pytest.raises(DataError, match="Column 'x1' holds numbers as text: row 12 is 'n/a'"):
        logit.fit(FORMULA, data)


def test_absorbed_covariates_are_named(data):
    data = data.assign(born=1950 + 0.1 * data.id, year=data.index % 5 + 2000)
    with pytest.raises(
        IdentificationError, match=r"Cannot estimate 'born': constant within each of the \d+ strata of 'id'"
    ):
        logit.fit("y ~ x1 + born | id", data)
    with pytest.raises(IdentificationError, match=r"'age': within .* a linear combination of 'year'\."):
        logit.fit("y ~ x1 + year + age | id", data.assign(age=data.year - data.born))


def test_data_without_information(data):
    with pytest.raises(IdentificationError, match="'y' does not vary"):
        logit.fit(FORMULA, data.assign(y=data.id % 2))
    with pytest.raises(IdentificationError, match="'y' does not vary"):
        gamma.fit(FORMULA, data.assign(y=data.id + 0.5))
    with pytest.raises(IdentificationError, match="single row"):
        normal.fit(FORMULA, data.assign(id=data.index))
    with pytest.raises(DataError, match="no rows"):
        logit.fit(FORMULA, data[:0])
    with pytest.raises(DataError, match="'x1' in 750"):
        logit.fit(FORMULA, data.assign(x1=np.nan))


def test_rows_with_missing_values_are_dropped_and_listed(data):
    gaps = data.astype({"id": float, "x2": "Int64"})
    gaps.loc[3, "id"], gaps.loc[8, "x2"], gaps.loc[9, "y"] = np.nan, None, np.nan
    fit = logit.fit(FORMULA, gaps)
    assert list(fit.dropped[0].rows) == [3, 8, 9]
    assert_allclose(fit.params, logit.fit(FORMULA, data.drop(index=[3, 8, 9])).params, rtol=1e-9)
    assert fit.nobs + sum(len(omission.rows) for omission in fit.dropped) == len(data)


def test_equal_counts_are_informative():
    data = panel("poisson")
    data.loc[data.id == 0, "y"], data.loc[data.id == 1, "y"] = 3, 0
    (omission,) = poisson.fit(FORMULA, data).dropped
    assert 1 in omission.strata
    assert 0 not in omission.strata


@pytest.mark.parametrize("method", ["auto", "integrated", "profile"])
@pytest.mark.parametrize("module", [logit, probit, poisson, negbin], ids=lambda module: module.MODEL.name)
def test_separation_is_named(module, method):
    data = panel(module.MODEL.name, strata=150)
    data["flag"] = (data.y == 0) & (data.index % 7 == 0)
    with pytest.raises(InfiniteEstimateError, match=r"with 'flag' towards -infinity\."):
        module.fit("y ~ x1 + flag | id", data, method=method)
    with pytest.raises(InfiniteEstimateError, match=r"'x2' towards infinity, 'mixed' towards -infinity\."):
        module.fit("y ~ x1 + x2 + mixed | id", data.assign(mixed=data.x2 + data.flag), method=method)


def test_counts_without_overdispersion_give_the_poisson_fit():
    data = panel("binomial", strata=300)
    fit, limit = negbin.fit(FORMULA, data), poisson.fit(FORMULA, data)
    assert fit.params["size"] == np.inf
    assert_allclose([fit.params[:2], fit.bse[:2]], [limit.params, limit.bse], rtol=1e-4)
    assert_allclose(fit.predict(), limit.predict(), rtol=1e-4)
    assert_allclose(fit.partial_effects()[["effect", "se"]], limit.partial_effects()[["effect", "se"]], rtol=2e-3)


def test_a_corrected_size_exists_where_the_uncorrected_one_does_not():
    data = panel("negbin", strata=400, rows=2, spread=0.3).assign(y=lambda frame: frame.y.clip(upper=4))
    assert negbin.fit(FORMULA, data, method="profile").params["size"] == np.inf
    assert 1 < negbin.fit(FORMULA, data).params["size"] < 30


def test_no_convergence_raises(data, monkeypatch):
    monkeypatch.setattr(newton, "MOST_ITERATIONS", 2)
    with pytest.raises(ConvergenceError, match=r"did not converge: 'x1'"):
        logit.fit(FORMULA, data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mle"}, "method must be one of"),
        ({"method": "profile", "plug_in": "mle"}, "plug_in applies only"),
        ({"method": "profile", "integration": "laplace"}, "integration applies only"),
        ({"method": "integrated", "plug_in": [1.0]}, "one value for each"),
        ({"vcov": "model", "cluster": "id"}, "cannot go with"),
        ({"threads": 0}, "threads must be"),
        ({"columns": {"trials": "n"}}, "declares no column 'trials'"),
    ],
)
def test_options_that_cannot_be_honoured(data, options, message):
    with pytest.raises(OptionError, match=message):
        logit.fit(FORMULA, data, **options)


def test_bad_arrays_and_tables(data):
    with pytest.raises(DataError, match="x1 has 750, y has 749"):
        logit.fit_arrays(data.y[1:], data.x1, data.id)
    with pytest.raises(OptionError, match="use fit in place of fit_arrays"):
        logit.fit_arrays(data.y, data.x1, data.id, design=SurveyDesign("w"))
    with pytest.raises(DataError, match="must be a data frame"):
        logit.fit(FORMULA, data.to_numpy())
    with pytest.raises(DataError, match="2 columns named 'x1'"):
        logit.fit("y ~ x1 | id", data.rename(columns={"x2": "x1"}))
    with pytest.raises(DataError, match="'size' has the name of a parameter"):
        negbin.fit("y ~ size | id", data.assign(size=data.x1))


@pytest.mark.parametrize("name", CATALOGUE)
def test_long_strata_agree_with_maximum_likelihood(name, fitter):
    data = panel(name, strata=3, rows=3000)
    default, profile = (fitter(name).fit(FORMULA, data, method=method) for method in ("auto", "profile"))
    assert (abs(default.params - profile.params) < 0.1 * profile.bse).all()
    assert_allclose(default.bse, profile.bse, rtol=0.01)


@pytest.mark.parametrize("method", ["auto", "integrated"])
@pytest.mark.parametrize("name", ["logit", "probit", "cloglog"])
def test_outlying_covariates(name, method, fitter):
    """Rows that an outlier makes certain carry nothing, so pushing it further out changes nothing."""
    data = panel(name, strata=200, rows=6)
    far = (data.index % 50 == 0) * (2 * data.y - 1)
    near, distant = (
        fitter(name).fit(FORMULA, data.assign(x1=data.x1 + size * far), method="profile") for size in (1e2, 1e5)
    )
    assert_allclose(near.params, distant.params, rtol=1e-6)
    corrected = fitter(name).fit(FORMULA, data.assign(x1=data.x1 + 300 * far), method=method)
    assert abs(corrected.params["x1"] - 0.7) < 3 * corrected.bse["x1"]


def test_separation_without_strata(data):
    with pytest.raises(InfiniteEstimateError, match="'x2' towards infinity, 'mixed' towards -infinity"):
        logit.fit("y ~ x1 + x2 + mixed", data.assign(mixed=data.x2 + ((data.y == 0) & (data.index % 7 == 0))))


def test_separation_by_a_level_names_it(data):
    data["k"] = np.where((data.y == 1) & (data.index % 9 == 0), "rare", np.array(["a", "b"])[data.index % 2])
    with pytest.raises(InfiniteEstimateError, match=r"'k\[T.rare\]' towards infinity"):
        probit.fit("y ~ x1 + k | id", data)


@pytest.mark.parametrize("term", ["np.log(x1)", "center(x1)", "I(x1)", "x1:x2", "I(x1^2)"])
def test_a_stray_word_inside_a_term(data, term):
    data["x1"] = data.x1.abs().round(1).astype(object).mask(data.index == 12, "n/a")
    with pytest.raises(DataError, match="row 12 is 'n/a'"):
        logit.fit(f"y ~ {term} | id", data)


@pytest.mark.parametrize("column", ["a", "b", "g", "h", "w", "n", "o"])
def test_a_missing_id_cluster_weight_or_offset_is_never_a_level(data, column):
    data = data.assign(a=(data.id // 10).astype(str), b=data.id % 10, g=data.id // 2, h=data.id % 50, w=2, n=3, o=0.1)
    keywords = {"cluster": ["g", "h"], "sampling_weights": "w", "freq_weights": "n", "offset": "o"}
    gaps = data.index % 11 == 0
    fit = logit.fit("y ~ x1 | a^b", data.assign(**{column: data[column].mask(gaps)}), **keywords)
    assert list(fit.dropped[0].rows) == list(data.index[gaps])
    assert fit.dropped[0].reason == f"with a missing value in {column}"
    assert_allclose(fit.tidy().iloc[0, 1:3], logit.fit("y ~ x1 | a^b", data[~gaps], **keywords).tidy().iloc[0, 1:3])


@pytest.mark.parametrize("cause", ["missing", "weightless", "constant", "single"])
def test_an_emptied_level_loses_its_column_and_says_so(cause):
    module = gamma if cause == "single" else poisson
    data = panel(module.MODEL.name).assign(k=lambda d: np.array(["b", "c"])[d.index % 2], n=1)
    extra = {
        "missing": {"x1": np.nan},
        "weightless": {"n": 0},
        "constant": {"y": 0, "id": -1},
        "single": {"id": [-1, -2]},
    }
    whole = pd.concat([data, data[:2].assign(k="a", **extra[cause])], ignore_index=True)
    fit = module.fit("y ~ x1 + k | id", whole, freq_weights="n")
    assert fit.params.to_dict() == pytest.approx(module.fit("y ~ x1 + k | id", data).params.to_dict())
    assert "No row is left where k is 'a', so that has no coefficient. The reference level is 'b'." in fit.notes
    assert fit.predict(whole)[-2:].isna().all()


def test_an_empty_cell_of_an_interaction():
    data = panel("poisson", rows=8).assign(a=lambda d: d.index % 2, b=lambda d: d.index % 3)
    seen = (data.a == 0) | (data.b < 2)
    fit = poisson.fit("y ~ C(a) * C(b) | id", data[seen])
    assert len(fit.params) == 4
    assert "No row has the levels of 'C(a)[T.1]:C(b)[T.2]'" in " ".join(fit.notes)
    assert (fit.predict(data).isna() == ~seen).all()
    with pytest.raises(DataError, match="a level that is in no row"):
        fit.partial_effects()


@pytest.mark.parametrize("term", ["C(x2, levels=[0])", "C(np.log(x2 - 0.5))"])
def test_a_value_outside_a_term_s_levels_is_not_the_reference(data, term):
    with pytest.raises(DataError, match="has no level for row"):
        logit.fit(f"y ~ x1 + {term} | id", data)


@pytest.mark.parametrize("method", ["auto", "integrated", "profile"])
def test_zero_cells_and_an_empty_arm_need_no_correction(method):
    rng = np.random.default_rng(0)
    trials = pd.DataFrame(
        {"id": np.arange(40) // 2, "x": np.arange(40) % 2, "trials": 30, "y": rng.binomial(30, 0.04, 40)}
    )
    empty = pd.DataFrame({"id": [20, 20, 21, 21], "x": [0, 1, 0, 1], "trials": [0, 25, 0, 0], "y": [0, 3, 0, 0]})
    fit, expected = (binomial.fit("y ~ x | id", d, method=method) for d in (pd.concat([trials, empty]), trials))
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-5)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x1 + label", "The term 'label' expands to 19,999 columns, and the limit is 500.*belongs first after"),
        ("C(id + 1)", "expands to 19,999 columns"),
        ("I(id.astype(str))", "expands to 19,999 columns"),
        ("C(id % 300) + C(id % 301)", r"widest term is 'C\(id % 301\)', expands to 599"),
        ("C(id % 30):C(id % 31)", "expands to 870 columns"),
        ("poly(x1, 5000)", "expands to 5,000 columns"),
        ("bs(x1, df=100000)", "expands to 100,000 columns"),
        ("*".join(f"I(x1 + {n})" for n in range(40)), "multiply out to over"),
        (f"({' + '.join(f'I(x1 + {n})' for n in range(30))})^9", "multiply out to over"),
    ],
    ids=lambda text: text[:20],
)
def test_too_many_columns_are_refused_before_they_take_memory(terms, message):
    data = panel("logit", strata=20_000, rows=2).assign(label=lambda d: "unit" + d.id.astype(str))
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match=message):
            logit.fit(f"y ~ {terms} | id", data)
        assert tracemalloc.get_traced_memory()[1] < 30e6  # 500 columns would take 160e6
    finally:
        tracemalloc.stop()


def test_exact_enumeration_has_a_limit():
    data = panel("logit", strata=40).assign(trials=10**7, y=lambda d: 4 * 10**6 + 1000 * d.x2 + d.index)
    with pytest.raises(OptionError, match="the limit is 2,000,000"):
        binomial.fit(FORMULA, data, method="conditional")


def test_columns_that_hold_no_usable_values(data):
    for column, message in [
        ([[1]] * len(data), "neither numbers nor labels"),
        (data.x1 * 1j, "complex numbers"),
        (pd.Timestamp("2020-01-01") + pd.to_timedelta(data.index, "D"), "dates or times"),
    ]:
        with pytest.raises(DataError, match=message):
            logit.fit(FORMULA, data.assign(x1=column))
    with pytest.raises(DataError, match="must be numeric, but row 0 is"):
        logit.fit(FORMULA, data.assign(y=pd.Categorical(np.where(data.y, "yes", "no"))))
    with pytest.raises(OptionError, match="offset must be the name of a column, not Series"):
        logit.fit(FORMULA, data, offset=data.x2)
