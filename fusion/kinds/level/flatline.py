"""Whether a sensor that repeats itself while the others change is stuck."""

from dataclasses import dataclass
from typing import Final

from fusion.kinds.level.running import LONG, square

# A sensor is as likely stuck as not at this many times its usual run of repeats, and may be named at twice that.
PATIENCE: Final = 3.0
# One run counts as no more than this many usual ones, so that having been stuck does not become a habit.
LONGEST_RUN: Final = 10.0
# Beyond this many times the patience, the odds are high enough.
SUREST: Final = 20.0


@dataclass(slots=True)
class Flatline:
    repeats: float = 0.0  # of the present value, while the others changed
    habit: float = 1.0  # the run that a random reading falls in
    runs: float = 1.0  # the readings behind `habit`
    since: float = 0.0
    level: float = 0.0  # the signal at that time
    is_stuck: bool = False

    def end(self, time: float, level: float) -> None:
        """The value has changed."""
        run = min(self.repeats + 1, LONGEST_RUN * self.habit)
        self.runs += run - self.runs / LONG
        self.habit += (run - self.habit) * run / self.runs
        self.repeats, self.since, self.level, self.is_stuck = 0.0, time, level, False

    def extend(self) -> None:
        self.repeats += 1

    def judge(self, is_out: bool) -> None:
        """A sensor that repeats itself is stuck only once it is also out of line with the others."""
        self.is_stuck = self.is_stuck or (is_out and self.repeats > 2 * PATIENCE * self.habit)

    def odds(self) -> float:
        return square(square(min(self.repeats / (PATIENCE * self.habit), SUREST)))
