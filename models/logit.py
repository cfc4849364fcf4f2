"""Binary response with P(y = 1) = 1 / (1 + exp(-eta))."""

from sympy import exp

from stratalik.derive import Model, Predictor, Response

y = Response("y", support="binary")
eta = Predictor("eta")

p = 1 / (1 + exp(-eta))
model = Model("logit", density=p**y * (1 - p) ** (1 - y))
