from sympy import exp

from stratalik.derive import Model, Parameter, Predictor, Response

y = Response("y", support="positive")
eta = Predictor("eta")
shape = Parameter("shape", support="positive")

odds = (y * exp(-eta)) ** shape
model = Model("loglogistic", density=shape / y * odds / (1 + odds) ** 2)
