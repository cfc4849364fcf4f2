"""The Poisson-Lindley count. It is no exponential family, so its expectations are generated sums over y."""

from sympy import exp

from stratalik.derive import Model, Predictor, Response

y = Response("y", support="count")
eta = Predictor("eta")

rate = exp(-eta)
model = Model("lindley_count", density=rate**2 * (y + rate + 2) / (rate + 1) ** (y + 3))
