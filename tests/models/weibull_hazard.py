"""Weibull with eta as the log hazard ratio. Its ZSE equation needs quadrature over y and a root at each node."""

from sympy import exp, log

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y", support="positive")
eta = Predictor("eta")
shape = Parameter("shape", support="positive")

model = Model("weibull_hazard", log_density=log(shape) + (shape - 1) * log(y) + eta - exp(eta) * y**shape)
