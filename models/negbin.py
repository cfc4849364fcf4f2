"""Negative binomial count with mean exp(eta) and variance mean + mean**2 / size."""

from sympy import exp, factorial, gamma

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y", support="count")
eta = Predictor("eta")
size = Parameter("size", support="positive")

p = size / (size + exp(eta))
model = Model("negbin", density=gamma(y + size) / (gamma(size) * factorial(y)) * p**size * (1 - p) ** y)
