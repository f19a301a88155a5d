"""Tells a switch that is polled, and looks afresh each time, from one whose reports only repeat or change its value."""

import math
from dataclasses import dataclass, field
from typing import Final

# Gaps and changes remembered: enough to tell a sensor that is polled at random times.
_MEMORY: Final = 200
# A polled sensor's changes follow the same gaps as its repeats. A change at a random moment within a heartbeat has a
# mean log gap that is shorter by 1. The threshold is half way between the two.
_OFF_SCHEDULE: Final = 0.5
_STANDARD_ERRORS: Final = 2.0  # by which it must be passed, where the gaps are random
# Independent errors make half of the changes ones that the next reading undoes. Errors that last make few.
_FEW_UNDONE: Final = 0.25


@dataclass(slots=True)
class Moments:
    mean: float = 0.0
    count: int = 0
    variance: float = 0.0

    def add(self, value: float) -> None:
        self.count = min(self.count + 1, _MEMORY)
        step = value - self.mean
        self.mean += step / self.count
        self.variance += (step * (value - self.mean) - self.variance) / self.count


@dataclass(slots=True)
class Schedule:
    """Gaps are averaged as logs, so that an outage counts for little."""

    before_change: Moments = field(default_factory=Moments)
    before_repeat: Moments = field(default_factory=Moments)
    undone: Moments = field(default_factory=lambda: Moments(0.5, 2))  # Laplace's rule
    just_changed: bool = False

    def hear(self, gap: float, changed: bool) -> None:
        if gap > 0:
            (self.before_change if changed else self.before_repeat).add(math.log(gap))
            if self.just_changed:
                self.undone.add(float(changed))
            self.just_changed = changed

    def reports_changes(self) -> bool:
        """Until its first change, a switch is taken to be polled."""
        change, repeat = self.before_change, self.before_repeat
        if not (change.count and repeat.count):
            return change.count > 0
        error = math.sqrt(repeat.variance * (1 / change.count + 1 / repeat.count))
        return abs(change.mean - repeat.mean) > _OFF_SCHEDULE + _STANDARD_ERRORS * error

    def has_lasting_errors(self) -> bool:
        return self.undone.mean < _FEW_UNDONE
