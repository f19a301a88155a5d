"""What a sensor's error is usually like: a steady offset, a gain, and how far it scatters and wanders about them."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.kinds.level.running import LONG, MEMORY, TINY, clip, square

# A slope is shrunk to none unless its t² is above this. Successive errors are far from independent, so it is high.
SIGNIFICANT: Final = 20.0
# With no reference, gains are learned within this factor of the others'.
LARGEST_GAIN: Final = 2.0
# A sensor that shows less than this share of the movement has no gain to speak of: it does not move.
LEAST_RESPONSE: Final = 0.3


@dataclass(slots=True)
class Moments:
    """Of the error e and the signal x. The means have their own memory, and the rest at least a long one."""

    count: float = 0.0
    x: float = 0.0
    e: float = 0.0
    xx: float = 0.0
    xe: float = 0.0
    ee: float = 0.0

    def learn(self, x: float, e: float, weight: float, memory: float) -> None:
        self.count += weight
        dx, de, rate = x - self.x, e - self.e, weight / min(self.count, memory)
        self.x += rate * dx
        self.e += rate * de
        kept, rate = 1 - rate, weight / min(self.count, max(LONG, memory))
        self.xx += rate * (kept * dx * dx - self.xx)
        self.xe += rate * (kept * dx * de - self.xe)
        self.ee += rate * (kept * de * de - self.ee)

    def slope(self) -> float:
        t_squared = self.count * (self.xe / (self.xx + TINY)) * (self.xe / (self.ee + TINY))
        if t_squared <= SIGNIFICANT:
            return 0.0
        return (1 - SIGNIFICANT / t_squared) * self.xe / (self.xx + TINY)


@dataclass(slots=True)
class Baseline:
    slow: Moments = field(default_factory=Moments)
    fast: Moments = field(default_factory=Moments)
    wander: float = 0.0  # the variance of the smoothed error

    def slope(self) -> float:
        """Gain − 1. It shows at both time scales, whereas drift shows only at the slow one and lag at the fast."""
        slow, fast = self.slow.slope(), self.fast.slope()
        return clip(clip(0.0, min(slow, fast), max(slow, fast)), 1 / LARGEST_GAIN - 1, LARGEST_GAIN - 1)

    def responds(self) -> bool:
        return self.slow.xe >= (LEAST_RESPONSE - 1) * self.slow.xx

    def error_at(self, level: float, slope: float) -> float:
        return self.slow.e + slope * (level - self.slow.x)

    def recent_error_at(self, level: float, slope: float) -> float:
        return self.fast.e + slope * (level - self.fast.x)

    def shift(self, by: float) -> None:
        """The level from which errors are measured has moved the other way."""
        self.slow.e, self.fast.e = self.slow.e + by, self.fast.e + by

    def guess(self, error: float) -> None:
        """Stands until something has been learned."""
        if not self.slow.count:
            self.slow.e = error

    def learn(self, level: float, error: float, smooth: float, weight: float, slow_weight: float) -> None:
        self.slow.learn(level, error, slow_weight, math.inf)
        self.fast.learn(level, error, weight, MEMORY)
        self.wander += weight * (square(smooth - self.fast.e) - self.wander) / min(self.fast.count, LONG)
