"""What unchanged readings say: a coarse resolution, or a stuck sensor."""

import math
from dataclasses import dataclass
from typing import Final

from fusion.trust.shift import JUMP_RUN
from fusion.trust.suspicion import CONVICTION

REPEAT_MEMORY: Final = 200.0
# A run of repeats this unlikely, in nats, is no longer taken as a measurement.
UNLIKELY_RUN: Final = 7.0
# "The others moved" means by more than a step, and then by this many standard deviations.
LEAST_MOVE: Final = 2.0


@dataclass(slots=True)
class Repeats:
    value: float = math.nan
    run: int = 0  # repeats of `value` so far
    since: float = 0.0
    estimate_then: float = 0.0
    changes: int = 0
    mean_run: float = 0.0
    least_change: float = math.inf
    lowest: float = math.inf
    highest: float = -math.inf
    stuck: bool = False

    def hear(self, time: float, value: float, estimate: float) -> None:
        if value == self.value:
            self.run += 1
            return
        if not math.isnan(self.value):
            self.changes += 1
            self.least_change = min(self.least_change, abs(value - self.value))
            if not self.stuck:
                self.mean_run += (self.run - self.mean_run) / min(float(self.changes), REPEAT_MEMORY)
        self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)
        self.value, self.run, self.since, self.estimate_then, self.stuck = value, 0, time, estimate, False

    def resolution(self) -> float:
        """The least change seen, once the values show a lattice; two values alone may be a switch. Else 0."""
        is_lattice = self.changes >= JUMP_RUN and self.highest - self.lowest > 1.5 * self.least_change
        return self.least_change if is_lattice else 0.0

    def improbability(self) -> float:
        """Of the present run, in nats. Run lengths have a heavy tail, since a signal can rest: (1 + n/m)^−a."""
        if self.run == 0 or self.changes == 0:
            return 0.0
        usual = self.mean_run + 1 / min(float(self.changes), REPEAT_MEMORY)
        return JUMP_RUN * math.log(1 + self.run / usual)

    def is_frozen(self) -> bool:
        return self.stuck or self.improbability() > UNLIKELY_RUN

    def test(self, estimate: float, step: float, variance: float) -> None:
        """Stuck is unchanged while the others moved. `variance` is what would explain a difference from them."""
        if self.run < JUMP_RUN or self.stuck:
            return
        moved = max(0.0, abs(estimate - self.estimate_then) - step) / math.sqrt(variance)
        self.stuck = moved > LEAST_MOVE and self.improbability() + moved * moved / 2 > CONVICTION
