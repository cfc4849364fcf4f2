"""Successes in a known number of trials, each with log odds eta."""

from sympy import binomial, exp

from stratalik.derive import Column, Model, Predictor, Response

trials = Column("trials", support="count")
y = Response("y", support=(0, trials))
eta = Predictor("eta")

p = 1 / (1 + exp(-eta))
model = Model("binomial", density=binomial(trials, y) * p**y * (1 - p) ** (trials - y))
