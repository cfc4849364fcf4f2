"""Gamma response with mean exp(eta) and variance mean**2 / shape."""

from sympy import exp, gamma

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y", support="positive")
eta = Predictor("eta")
shape = Parameter("shape", support="positive")

rate = shape * exp(-eta)
model = Model("gamma", density=rate**shape * y ** (shape - 1) * exp(-rate * y) / gamma(shape))
