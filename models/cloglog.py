"""Binary response with P(y = 1) = 1 - exp(-exp(eta)): a proportional hazard observed in discrete time."""

from sympy import exp

from stratalik.derive import Model, Predictor, Response

y = Response("y", support="binary")
eta = Predictor("eta")

p = 1 - exp(-exp(eta))
model = Model("cloglog", density=p**y * (1 - p) ** (1 - y))
