"""Inverse Gaussian response with mean exp(eta) and variance mean**3 / shape."""

from sympy import exp, pi, sqrt

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y", support="positive")
eta = Predictor("eta")
shape = Parameter("shape", support="positive")

mean = exp(eta)
density = sqrt(shape / (2 * pi * y**3)) * exp(-shape * (y - mean) ** 2 / (2 * mean**2 * y))
model = Model("inverse_gaussian", density=density)
