"""Binary response with P(y = 1) = Phi(eta), the standard normal distribution function."""

from sympy import erf, sqrt

from stratalik.derive import Model, Predictor, Response

y = Response("y", support="binary")
eta = Predictor("eta")

p = (1 + erf(eta / sqrt(2))) / 2
model = Model("probit", density=p**y * (1 - p) ** (1 - y))
