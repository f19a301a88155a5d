"""How far a sensor reads from its usual place just now: a running mean that restarts at a jump."""

import math
from dataclasses import dataclass
from typing import Final

from fusion.trust.outliers import GATE

# Averaging over this many readings shows a shift of half the noise, and still follows a drift closely.
SHIFT_MEMORY: Final = 20.0
# Strays in a row, and in the same place, that make a jump. Fewer may be spikes.
JUMP_RUN: Final = 3
# Strays are in the same place if they differ by noise and this share of their size, for a sensor that is still moving.
JUMP_SLACK: Final = 0.5


@dataclass(slots=True)
class Shift:
    """A residual here is what remains once `mean` is taken off."""

    mean: float = 0.0
    variance: float = 0.0  # of `mean`, from noise alone
    count: float = 0.0
    run: int = 0
    stray: float = 0.0  # the mean residual of the present run
    jumped_at: float = -math.inf

    def follow(self, residual: float, noise: float, memory: float) -> float:
        """Averages a residual in, clipped at the gate. Returns the step taken."""
        self.count += 1
        rate = 1 / min(self.count, memory)
        limit = GATE * math.sqrt(noise + self.variance)
        step = rate * max(-limit, min(limit, residual))
        self.mean += step
        self.variance = (1 - rate) * (1 - rate) * self.variance + rate * rate * noise
        return step

    def note(self, residual: float, noise: float, is_stray: bool) -> None:
        """Counts the run of strays."""
        if not is_stray:
            self.run = 0
        elif self.run and abs(residual - self.stray) < GATE * math.sqrt(noise) + JUMP_SLACK * abs(self.stray):
            self.run += 1
            self.stray += (residual - self.stray) / self.run
        else:
            self.run, self.stray = 1, residual

    def jump(self, time: float, noise: float) -> None:
        """Starts afresh from the run of strays."""
        self.mean += self.stray
        self.count, self.variance = float(self.run), noise / self.run
        self.run, self.jumped_at = 0, time
