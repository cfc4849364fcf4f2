"""Unordered categories, each with odds exp(eta[c]) against the first, and with its own coefficients and effect."""

from sympy import exp

from stratalik.derive import Categorical, Categories, Predictor, Vector

y = Categories("y")
eta = Vector(Predictor("eta"))

model = Categorical("multinomial_logit", odds=exp(eta[y]))
