"""A count that is never zero, and is recorded at 6 if it is more."""

from sympy import exp, factorial

from stratalik.derive import Censoring, Model, Predictor, Response, Truncation

y, eta = Response("y", support="count"), Predictor("eta")

density = exp(eta * y - exp(eta)) / factorial(y)
model = Model("top_coded", density, censoring=Censoring(right=6), truncation=Truncation(left=0))
