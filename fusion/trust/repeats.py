"""What unchanged readings say: a coarse resolution, a value that is sent again, or a stuck sensor."""

import math
from dataclasses import dataclass
from typing import Final

from fusion.trust.cusum import ALARM
from fusion.trust.shift import JUMP_RUN

REPEAT_MEMORY: Final = 200.0
# A run of repeats this unlikely, in nats, is no longer taken as a measurement.
UNLIKELY_RUN: Final = 7.0
# "The others moved" means by more than a step, and then by this many standard deviations.
LEAST_MOVE: Final = 2.0
# Another sensor that has moved may itself be faulty, so each gives at most this evidence, in nats.
ASTRAY: Final = 4.0
# On a lattice, a change below this many steps is one step.
ONE_STEP: Final = 1.5
# A double has no more significant digits, so a number that needs more decimals was not rounded.
MOST_DECIMALS: Final = 17


def rounding_variance(step: float) -> float:
    """That of a uniform distribution over one step."""
    return step * step / 12


def written_step(value: float) -> float:
    """The coarsest decimal or binary step that gives this number: the only scale of a signal that never changed."""
    decimals = next((places for places in range(MOST_DECIMALS) if round(value, places) == value), MOST_DECIMALS)
    return max(math.pow(10.0, -decimals), 1 / value.as_integer_ratio()[1])


@dataclass(slots=True)
class Repeats:
    value: float = math.nan
    change: float = 0.0  # the size of the last reading's change
    run: int = 0  # repeats of `value` so far
    since: float = 0.0
    estimate_then: float = 0.0
    changes: int = 0
    mean_run: float = 0.0
    least_change: float = math.inf
    mean_change: float = 0.0
    single_steps: float = 0.0  # the share of changes that equal an earlier least change
    lowest: float = math.inf
    highest: float = -math.inf
    stuck: bool = False

    def hear(self, time: float, value: float, estimate: float) -> None:
        if value == self.value:
            self.run, self.change = self.run + 1, 0.0
            return
        if not math.isnan(self.value):
            self.changes += 1
            self.change = change = abs(value - self.value)
            memory = min(float(self.changes), REPEAT_MEMORY)
            is_single = self.changes == 1 or 1 / ONE_STEP < change / self.least_change < ONE_STEP
            self.single_steps += (float(is_single) - self.single_steps) / memory
            self.mean_change += (change - self.mean_change) / memory
            self.least_change = min(self.least_change, change)
            if not self.stuck:
                self.mean_run += (self.run - self.mean_run) / memory
        self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
        self.value, self.run, self.since, self.estimate_then, self.stuck = value, 0, time, estimate, False

    def resolution(self) -> float:
        """The least change seen, once the values show a lattice; two values alone may be a switch. Else 0."""
        is_lattice = self.changes >= JUMP_RUN and self.highest - self.lowest > ONE_STEP * self.least_change
        return self.least_change if is_lattice else 0.0

    def improbability(self) -> float:
        """Of the present run, in nats. Run lengths have a heavy tail, since a signal can rest: (1 + n/m)^−a."""
        if self.run == 0:
            return 0.0
        usual = self.mean_run + 1 / min(max(1.0, self.changes), REPEAT_MEMORY)
        return JUMP_RUN * math.log(1 + self.run / usual)

    def is_frozen(self) -> bool:
        return self.stuck or self.improbability() > UNLIKELY_RUN

    def test(self, estimate: float, apart: float, step: float, variance: float, others: float = math.inf) -> None:
        """Stuck is unchanged while `others` moved and left it `apart`. `variance` would explain a difference."""
        if self.run < JUMP_RUN or self.stuck:
            return
        step = step or (self.least_change if self.changes else written_step(self.value))
        moved = max(0.0, min(abs(estimate - self.estimate_then), abs(apart)) - step) / math.sqrt(variance)
        evidence = self.improbability() + min(moved * moved / 2, others * ASTRAY)
        self.stuck = moved > LEAST_MOVE and evidence > ALARM
