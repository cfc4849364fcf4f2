"""Print the coefficients of the rational function behind the normal distribution primitives.

It approximates d(z) = pdf(z) / (1 - cdf(z)) - z on z >= 0 in relative error, by iteratively
reweighted linear least squares in 60-digit arithmetic. Run: python tools/fit_normal_tail.py
"""

import mpmath as mp

DEGREE = 10  # of the numerator; the denominator has one more, because d(z) falls like 1 / z
POINTS = 240


def hazard_excess(z):
    return mp.npdf(z) / mp.ncdf(-z) - z


def fit():
    angles = [mp.pi * (k + 0.5) / POINTS for k in range(POINTS)]
    grid = [4 * (1 - mp.cos(angle)) / (1 + mp.cos(angle)) for angle in angles]
    target = [hazard_excess(z) for z in grid]
    scale = [(1 + z / 4) ** (DEGREE + 1) for z in grid]
    for _ in range(6):
        rows = [
            [z**k / (d * q) for k in range(DEGREE + 1)] + [-(z**k) / q for k in range(1, DEGREE + 2)]
            for z, d, q in zip(grid, target, scale, strict=True)
        ]
        solution = list(mp.qr_solve(mp.matrix(rows), mp.matrix([1 / q for q in scale]))[0])
        numerator, denominator = solution[DEGREE::-1], [*solution[:DEGREE:-1], 1]
        scale = [mp.polyval(denominator, z) for z in grid]
    error = max(abs(mp.polyval(numerator, z) / (q * d) - 1) for z, d, q in zip(grid, target, scale, strict=True))
    return numerator, denominator, error


if __name__ == "__main__":
    mp.mp.dps = 60
    numerator, denominator, error = fit()
    print("numerator", tuple(map(float, numerator)))
    print("denominator", tuple(map(float, denominator)))
    print("largest relative error", mp.nstr(error, 3))
