"""Exponential time with mean exp(eta).

A time is censored on the right where event is 0, or at its limit, if every row's is known.
"""

from sympy import exp, oo

from stratalik.derive import Censoring, Column, Model, Predictor, Response

y = Response("y", support="positive")
eta = Predictor("eta")
censoring = Censoring(event=Column("event", "binary", default=1), right=Column("limit", default=oo))

model = Model("exponential", density=exp(-eta - y * exp(-eta)), censoring=censoring)
