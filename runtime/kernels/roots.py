"""A safeguarded Newton search for the root of a decreasing function, eight problems at a time.

The caller owns the loop, because a kernel that took the function as an argument could not be cached::

    search = start_search(guess)
    while searching(search):
        value, slope = function(search.point)
        search = newton_update(search, value, slope, tolerance)
    root = solution(search)
"""

import math
from typing import NamedTuple

from ..simd.elementary import INF, NAN, exp, log, log1p
from ..simd.jit import inline, subroutine
from ..simd.lanes import Lanes, Mask, any_lane, maximum, minimum, splat, where

PRECISE = 1e-5  # the last step is taken unchecked, so the error is about the square of the tolerance
ROUGH = 0.03  # enough to centre nodes

_MOST_STEPS = 160


class Search(NamedTuple):
    point: Lanes
    low: Lanes  # the root lies between low and high
    high: Lanes
    step: Lanes  # the last one taken
    proposal: Lanes  # the size of the last Newton step, taken or not
    slope: Lanes
    done: Mask
    steps: int


@inline
def start_search(guess: Lanes) -> Search:
    point = where(abs(guess) < INF, guess, 0.0)
    return Search(point, splat(-INF), splat(INF), splat(0.0), splat(INF), splat(NAN), point > INF, 0)


@inline
def searching(search: Search) -> bool:
    return search.steps < _MOST_STEPS and any_lane(~search.done)


@inline
def solution(search: Search) -> Lanes:
    """The root, or NaN where none was found."""
    return where(search.done, search.point, NAN)


@inline
def _advance(search: Search, value: Lanes, slope: Lanes, close: Mask) -> Search:
    x, last = search.point, abs(search.step)
    rightwards = (value > 0.0) | (~(value <= 0.0) & (search.step < 0.0))  # after a NaN, go back
    low, high = where(rightwards, x, search.low), where(rightwards, search.high, x)
    newton = -value / slope
    usable = (slope < 0.0) & (slope > -INF) & (abs(newton) < INF)
    proposal = where(usable, abs(newton), INF)
    # On an exponential tail Newton's steps do not shrink: lengthen them until the root is passed, then bisect.
    slow = ~(proposal < 0.7 * search.proposal)
    stride = minimum(where(slow, maximum(proposal, 2.0 * last), proposal), maximum(8.0 * last, 4.0))
    inside = ~slow & (x + newton > low) & (x + newton < high)
    step = where(high - low < INF, where(inside, newton, 0.5 * (low + high) - x), where(rightwards, stride, -stride))
    exhausted = ((value == 0.0) & (slope == 0.0)) | ((high - low <= 1e-15 * abs(x)) & (abs(value) < INF))
    step = where(search.done | exhausted, 0.0, where(close & usable, newton, step))
    return Search(
        x + step, low, high, step, proposal, slope, search.done | exhausted | (close & usable), search.steps + 1
    )


@subroutine
def newton_update(search: Search, value: Lanes, slope: Lanes, tolerance: float) -> Search:
    """One step towards the root of a score whose derivative is ``slope``."""
    newton = abs(value / slope)
    gain = abs(value) * newton
    # A small gain is not enough where the likelihood is nearly flat: the slope must also be steady over the step.
    steady = abs(slope - search.slope) * newton <= tolerance * abs(slope * search.step)
    close = (steady & (gain <= tolerance * tolerance)) | ((newton < 1e-9) & (gain < 1e-18))
    return _advance(search, value, slope, close)


@subroutine
def start_reach(sd: Lanes, drop: float, farthest: float) -> Search:
    """Begin a search, on the log of the distance from the mode, for where a log-integrand has fallen by ``drop``.

    It goes no farther than ``farthest``.
    """
    return start_search(log(minimum(sd * (2.5 * drop) ** 0.5, farthest)))


@subroutine
def reach_update(search: Search, fall: Lanes, slope: Lanes, sd: Lanes, drop: float, farthest: float) -> Search:
    """One step of that search, given the fall so far and its derivative in the distance.

    Most falls are nearly a power of the distance, so Newton's method runs on the logs of both.
    """
    distance = exp(search.point)
    net = maximum(fall - log1p(0.1 * distance / sd), 1e-9)  # a long tail holds more mass for its height
    value, rate, room = log(drop / net), -distance * slope / net, math.log(farthest) - search.point
    is_capped = (value > 0.0) & ~((rate < 0.0) & (value < -rate * room)) & (room < INF)
    value = where(is_capped, room, value)
    rate = where(is_capped, -1.0, rate)  # near another mode it can be next to zero, and the last step is not checked
    return _advance(search, value, rate, abs(value) < minimum(-2.0 * rate, 0.25))
