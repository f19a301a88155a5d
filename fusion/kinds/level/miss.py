"""What the calibrated sensors miss of the reference, carried from one of its readings to the next."""

import math
from dataclasses import dataclass
from typing import Final

from fusion.kinds.level.running import MEMORY, TINY, clip, square

# A miss is at most this much alike from one comparison to the next.
MOST_ALIKE: Final = 0.98
# One this many standard deviations from the expected one has changed at once.
SURPRISE: Final = 3.0
# The first misses are those of a line not yet learned, so they are forgotten this many times as fast as in a mean.
YOUTH: Final = 5.0


@dataclass(slots=True)
class Miss:
    """Reference − calibrated sensors: a Kalman filter on a process that fades as AR(1)."""

    at: float = -math.inf
    mean: float = 0.0
    variance: float = 0.0
    last: float = 0.0
    power: float = 0.0  # the mean square of what was seen
    echo: float = 0.0  # the mean product of successive ones
    jitter: float = 0.0  # half the mean square of their differences
    gap: float = 0.0  # the mean time between them
    count: float = 0.0

    def bound(self, noise: float) -> float:
        """A slow reference takes the signal's movement for noise. But its noise is within what the miss changes by."""
        return clip(self.jitter, TINY, noise) if self.count >= YOUTH else noise

    def forecast(self, time: float, noise: float) -> tuple[float, float]:
        lasting = max(self.power - noise, self.power / 2)
        alike = clip(self.echo / (lasting + TINY), 0.0, MOST_ALIKE)
        steps = (time - self.at) / (self.gap + TINY)
        kept = math.pow(alike, min(steps, 1 / TINY)) if self.count else 0.0
        return kept * self.mean, kept * kept * self.variance + (1 - kept * kept) * lasting

    def learn(self, time: float, seen: float, noise: float) -> None:
        mean, variance = self.forecast(time, noise)
        self.count += 1
        rate = max(1 / MEMORY, YOUTH / (self.count + YOUTH - 1))
        self.power += rate * (seen * seen - self.power)
        self.echo += rate * (seen * self.last - self.echo)
        if self.count > 1:
            self.jitter += rate * (square(seen - self.last) / 2 - self.jitter)
            self.gap += (time - self.at - self.gap) / min(self.count - 1, MEMORY)
        variance = max(variance, square(seen - mean) - SURPRISE * SURPRISE * noise)
        gain = variance / (variance + noise + TINY)
        self.at, self.last, self.mean, self.variance = time, seen, mean + gain * (seen - mean), gain * noise
