"""Adjacent-category odds on 0, 1 and 2: a canonical effect beside a common parameter."""

from sympy import exp

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y", support=range(3))
eta = Predictor("eta")
middle = Parameter("middle")

model = Model("three_levels", density=exp(y * eta + middle * y * (2 - y)) / (1 + exp(eta + middle) + exp(2 * eta)))
