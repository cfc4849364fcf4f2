"""Normal response with mean eta and standard deviation sigma."""

from sympy import exp, pi, sqrt

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y", support="real")
eta = Predictor("eta")
sigma = Parameter("sigma", support="positive")

model = Model("normal", density=exp(-(((y - eta) / sigma) ** 2) / 2) / (sigma * sqrt(2 * pi)))
