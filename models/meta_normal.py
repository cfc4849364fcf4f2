"""Random-effects meta-analysis: each study's estimate is normal about a mean, with variance tau2 + sigma2.

sigma2 is the study's own sampling variance, and the column var estimates it on df degrees of freedom. With no df, var
is taken as known.
"""

from sympy import exp, gamma, oo, pi, sqrt

from stratalik.derive import Column, Effect, Model, Parameter, Predictor, Response, Statistic

y = Response("y", support="real")
mean = Predictor("mean", effect=False)
tau2 = Parameter("tau2", support="positive")
sigma2 = Effect("sigma2", support="positive")
var = Column("var", support="positive")
df = Column("df", support="positive", default=oo)

total = tau2 + sigma2
shape, scale = df / 2, 2 * sigma2 / df  # var is sigma2 * chi2(df) / df

model = Model(
    "meta_normal",
    density=exp(-((y - mean) ** 2) / (2 * total)) / sqrt(2 * pi * total),
    statistic=Statistic(var, density=(var / scale) ** shape * exp(-var / scale) / (var * gamma(shape))),
)
