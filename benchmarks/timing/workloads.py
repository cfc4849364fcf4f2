"""The data that are timed. Every frame has columns y and id, and covariates from x1 on."""

import importlib
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from panels import dynamic_panel, regression_panel

SHARED = Path(__file__).resolve().parents[3] / "shared"
DYNAMIC = "dynamic probit"


@dataclass(frozen=True)
class Workload:
    model: str
    frame: pd.DataFrame
    terms: list[str]  # in R's spelling
    keywords: dict = field(default_factory=dict)
    strata: str = " | id"

    @property
    def module(self):
        return importlib.import_module(f"stratalik.generated.{self.model}")

    @property
    def formula(self):
        return f"y ~ {' + '.join(self.terms)}{self.strata}".replace("y_lag", "lag(y)")

    def fit(self, threads=1, **keywords):
        fit = self.module.fit(self.formula, self.frame, threads=threads, **self.keywords, **keywords)
        fit.bse  # noqa: B018
        return fit


def of(family, frame, further=()):
    terms = [*frame.filter(regex=r"^x\d"), *further]
    if family == DYNAMIC:
        return Workload("probit", frame, ["y_lag", *terms], {"time": "t"})
    return Workload(family, frame, terms)


def balanced(family, size, rows=8, covariates=5):
    panel = dynamic_panel if family == DYNAMIC else partial(regression_panel, family)
    return of(family, panel(size // rows, rows, covariates))


def unequal(family, size):
    """Sizes with a Pareto tail: most strata have 2 to 5 rows, and the longest has about a tenth of them all."""
    strata = size // 18
    rows = (2 * (strata / np.arange(1, strata + 1)) ** 0.99).astype(int)
    return of(family, regression_panel(family, strata, np.random.default_rng(0).permutation(rows), 5))


def time_dummies(family, size):
    frame = regression_panel(family, size // 31, 31, 5)
    return of(family, frame.assign(t=frame.index % 31), ["factor(t)"])


def messy(family, size):
    """Shuffled rows, text ids, and a covariate with four levels."""
    frame = regression_panel(family, size // 8, 8, 4).sample(frac=1, random_state=0, ignore_index=True)
    region = np.random.default_rng(0).choice(["north", "south", "east", "west"], len(frame))
    return of(family, frame.assign(id="firm-" + frame.id.astype(str), region=region), ["region"])


SHAPES = {
    "2 rows a stratum": partial(balanced, rows=2),
    "100 rows a stratum": partial(balanced, rows=100),
    "5,000 rows a stratum": partial(balanced, rows=5000),
    "very unequal strata": unequal,
    "1 covariate": partial(balanced, covariates=1),
    "50 covariates": partial(balanced, covariates=50),
    "30 time dummies": time_dummies,
    "shuffled, text ids": messy,
}

_PSID = ("LFP", "ID", "TIME", ["KID1", "KID2", "KID3", "log(INCH)", "AGE"])
REAL = {  # the families, the response, the stratum, the time and the covariates
    "psid": (("logit", "probit", DYNAMIC), *_PSID),
    "wagepan": (("logit", "probit"), "union", "nr", "year", ["married", "exper"]),
    "patents": (("poisson", "negbin"), "patent", "firm", "year", ["rdexp", "spil"]),
    "empluk": (("gamma",), "emp", "firm", "year", ["log(wage)", "log(capital)"]),
    "infert": (("logit",), "case", "set", None, ["spontaneous", "induced"]),
}


def real(family, name):
    data, (_, response, stratum, time, covariates) = pd.read_csv(SHARED / f"data/{name}.csv"), REAL[name]
    columns = {f"x{j}": data.eval(code) for j, code in enumerate(covariates, 1)}
    frame = pd.DataFrame({"id": data[stratum], "y": data[response], **columns})
    if family == DYNAMIC:
        frame = frame.assign(t=data[time], y_lag=frame.groupby("id").y.shift())
    return of(family, frame)
