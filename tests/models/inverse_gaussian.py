"""Its likelihood levels off as the mean grows, so the integral with a constant weight diverges."""

from sympy import exp, pi, sqrt

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y", support="positive")
eta = Predictor("eta")
shape = Parameter("lambda", support="positive")

mean = exp(eta)
model = Model(
    "inverse_gaussian", density=sqrt(shape / (2 * pi * y**3)) * exp(-shape * (y - mean) ** 2 / (2 * mean**2 * y))
)
