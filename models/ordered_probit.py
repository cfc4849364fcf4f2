"""Ordered categories with P(y <= c) = Phi(cut[c] - eta). The stratum effect absorbs the first cutpoint."""

from sympy import erf, sqrt

from stratalik.derive import Categorical, Categories, Parameter, Predictor, Vector

y = Categories("y", ordered=True)
eta = Predictor("eta")
cut = Vector(Parameter("cut"))

model = Categorical("ordered_probit", cdf=(1 + erf((cut[y] - eta) / sqrt(2))) / 2)
