"""A log-logistic duration with median exp(eta). The whole of a model is its density."""

from sympy import exp

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y", support="positive")
eta = Predictor("eta")  # stratum effect + x'beta + offset
shape = Parameter("shape", support="positive")  # common to all strata

odds = (y * exp(-eta)) ** shape
model = Model("loglogistic", density=shape / y * odds / (1 + odds) ** 2)
