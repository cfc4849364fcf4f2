"""Weibull time with survival exp(-(y / exp(eta))**shape), so that a log hazard ratio is -shape times a coefficient.

A time is censored on the right where event is 0, or at its limit, if every row's is known.
"""

from sympy import exp, oo

from stratalik.derive import Censoring, Column, Model, Parameter, Predictor, Response

y = Response("y", support="positive")
eta = Predictor("eta")
shape = Parameter("shape", support="positive")
censoring = Censoring(event=Column("event", "binary", default=1), right=Column("limit", default=oo))

hazard = (y * exp(-eta)) ** shape  # cumulative
model = Model("weibull", density=shape / y * hazard * exp(-hazard), censoring=censoring)
