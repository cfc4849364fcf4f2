"""Poisson count with mean exp(eta), replaced by 0 with a chance whose logit is the predictor inflation."""

from sympy import Eq, Piecewise, exp, factorial

from stratalik.derive import Model, Predictor, Response

y = Response("y", support="count")
eta = Predictor("eta")
inflation = Predictor("inflation", effect=False)

share, rate = 1 / (1 + exp(-inflation)), exp(eta)
poisson = (1 - share) * rate**y * exp(-rate) / factorial(y)
density = Piecewise((share + poisson, Eq(y, 0)), (poisson, True))
model = Model("zero_inflated_poisson", density=density, mean=(1 - share) * rate)
