"""Ordered categories with proportional odds: P(y <= c) = 1 / (1 + exp(eta - cut[c])). The first cutpoint is 0."""

from sympy import exp

from stratalik.derive import Categorical, Categories, Parameter, Predictor, Vector

y = Categories("y", ordered=True)
eta = Predictor("eta")
cut = Vector(Parameter("cut"))

model = Categorical("ordered_logit", cdf=1 / (1 + exp(eta - cut[y])))
