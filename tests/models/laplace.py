"""Its likelihood has a kink at every row."""

from sympy import Abs, exp

from stratalik.derive import Model, Parameter, Predictor, Response

y, eta, scale = Response("y"), Predictor("eta"), Parameter("scale", support="positive")

model = Model("laplace", density=exp(-Abs(y - eta) / scale) / (2 * scale))
