"""Student t response with centre eta, scale sigma and df degrees of freedom."""

from sympy import gamma, pi, sqrt

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y")
eta = Predictor("eta")
sigma = Parameter("sigma", support="positive")
df = Parameter("df", support="positive")

z = (y - eta) / sigma
constant = gamma((df + 1) / 2) / (gamma(df / 2) * sqrt(pi * df) * sigma)
model = Model("student", density=constant * (1 + z**2 / df) ** (-(df + 1) / 2), mean=eta)
