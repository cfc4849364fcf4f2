"""A mixture with a valley between its modes that no search would cross."""

from sympy import exp, pi, sqrt

from stratalik.derive import Model, Parameter, Predictor, Response

y, eta, share = Response("y"), Predictor("eta"), Parameter("share", support="unit")

density = share * exp(-((y - eta) ** 2) / 2) + (1 - share) * exp(-((y - eta - 40) ** 2) / 2)
model = Model("two_normals", density / sqrt(2 * pi))
