"""Exponential times from sympy.stats, seen only at visits, and only for those who lasted until they entered."""

from sympy import exp, stats

from stratalik.derive import Censoring, Column, Model, Predictor, Truncation

model = Model(
    "visited",
    stats.Exponential("y", exp(-Predictor("eta"))),
    censoring=Censoring(until=Column("until")),
    truncation=Truncation(left=Column("entry", default=0)),
)
