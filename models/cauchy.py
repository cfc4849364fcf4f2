"""Cauchy response with median eta and scale sigma."""

from sympy import pi

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y")
eta = Predictor("eta")
sigma = Parameter("sigma", support="positive")

z = (y - eta) / sigma
model = Model("cauchy", density=1 / (pi * sigma * (1 + z**2)))
