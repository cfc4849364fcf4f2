"""The clock, the check on answers, and the row that every section reports."""

import math
import time
from dataclasses import dataclass, field

PATIENCE = 0.4  # seconds for which a quick call is repeated


@dataclass
class Row:
    case: dict[str, str]  # what was timed
    figures: dict[str, float] = field(default_factory=dict)
    margins: dict[str, float] = field(default_factory=dict)  # for each figure with a target; below 1 is a miss

    def at_least(self, name, value, target):
        self.figures[name], self.margins[name] = value, value / target

    def at_most(self, name, value, target):
        self.figures[name], self.margins[name] = value, target / value

    @property
    def margin(self):
        return min(self.margins.values(), default=math.inf)


def least(call, clock=time.process_time, runs=2):
    """The least time of several runs. Any compilation must be over."""
    times = []
    while len(times) < runs or sum(times) < PATIENCE:
        started = clock()
        call()
        times.append(clock() - started)
    return min(times)


def require_agreement(fit, theirs, source, within=0.05):
    """Stop unless every estimate in ``theirs`` is ``within`` so many standard errors of the fit's."""
    for name, value in theirs.items():
        if not abs(fit.params[name] - value) <= within * fit.bse[name]:
            raise SystemExit(f"{name} is {fit.params[name]:.8g} here and {value:.8g} by {source}. Nothing is timed.")
