"""Beta response with a logit mean, and variance mean * (1 - mean) / (1 + precision)."""

from sympy import beta, exp

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y", support="unit")
eta = Predictor("eta")
precision = Parameter("precision", support="positive")

mean = exp(eta) / (1 + exp(eta))
a, b = mean * precision, (1 - mean) * precision
model = Model("beta", density=y ** (a - 1) * (1 - y) ** (b - 1) / beta(a, b), mean=mean)
