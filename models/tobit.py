"""Normal response with mean eta, recorded at lower (0 unless given) if it is below that, and at upper if above."""

from sympy import exp, oo, pi, sqrt

from stratalik.derive import Censoring, Column, Model, Parameter, Predictor, Response

y = Response("y")
eta = Predictor("eta")
sigma = Parameter("sigma", support="positive")
censoring = Censoring(left=Column("lower", default=0), right=Column("upper", default=oo))

z = (y - eta) / sigma
model = Model("tobit", density=exp(-(z**2) / 2) / (sqrt(2 * pi) * sigma), censoring=censoring)
