"""Poisson count with mean exp(eta)."""

from sympy import exp, factorial

from stratalik.derive import Model, Predictor, Response

y = Response("y", support="count")
eta = Predictor("eta")

mean = exp(eta)
model = Model("poisson", density=mean**y * exp(-mean) / factorial(y))
