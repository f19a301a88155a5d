"""A sensor's quick errors: its noise, its rounding, and the share of its readings that are wild."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.kinds.level.running import LONG, MEMORY, RECENT, clip

# A Gaussian's changes have their lower quartile at 0.45 standard deviations.
SD_PER_QUARTILE: Final = 2.0
# Huber's scale estimator: squared standard scores are clipped here, which leaves a Gaussian's with this mean.
HUBER_CLIP: Final = 6.25
HUBER_MEAN: Final = 0.97
# Where the recent squared standard scores, less their usual mean, leave this band, the noise itself has changed.
TOO_QUIET: Final = -0.8
TOO_LOUD: Final = 2.5
# It is then learned at this rate, since noise that grows with the value changes as quickly as the signal.
QUICK_RATE: Final = 0.3
# One in 18 of a Gaussian's changes is this many times below its standard deviation.
CALM: Final = 10.0
# Where this share of them are, wild readings have been learned as noise.
MOSTLY_CALM: Final = 0.4
# A new sensor has earned no belief, and none is ever taken as perfect, or as more wrong than right.
FIRST_SPIKE_RATE: Final = 0.15
LEAST_SPIKE_RATE: Final = 0.005
MOST_SPIKE_RATE: Final = 0.3
# Rounding leaves at least this many steps in a sensor's range. A larger step is a switch between two states.
LEAST_STEPS: Final = 10.0


@dataclass(slots=True)
class Noise:
    variance: float = 0.0
    changes: float = 0.0
    trend: float = 0.0  # the recent mean of the pulls on `variance`
    calm: float = 0.0  # the recent share of changes that were far below the noise
    step: float = 0.0  # the least change
    grain: float = 0.0  # the part of it that is rounding
    spike_rate: float = FIRST_SPIKE_RATE
    opening: list[float] = field(default_factory=list)  # the first changes, in order of size

    def hear(self, change: float, span: float, is_opening: bool) -> None:
        """`span` is the width of all that has been read."""
        if change:
            self.changes += 1
            self.calm += ((1.0 if CALM * CALM * change * change < self.variance else 0.0) - self.calm) / (2 * RECENT)
            if self.calm > MOSTLY_CALM:
                self.variance /= 2
            self.step = min(self.step or math.inf, change)
        self.grain = min(self.step, span / LEAST_STEPS)
        if is_opening:
            self.opening = sorted([*self.opening, change])
            guess = SD_PER_QUARTILE * self.opening[(len(self.opening) - 1) // 4]
            self.variance = guess * guess
        elif self.opening:
            self.opening = []

    def learn(self, error: float, expected: float, own: float, weight: float) -> None:
        """One step of maximum likelihood. The error has the variance `expected`, of which `own` is this sensor's."""
        pull = min(error * error / expected, HUBER_CLIP) - HUBER_MEAN
        self.trend += (pull - self.trend) / RECENT
        rate = 1 / min(self.changes / 2 + 1, MEMORY)
        if not TOO_QUIET < self.trend < TOO_LOUD:
            rate = max(rate, QUICK_RATE)
        self.variance = max(0.0, self.variance + weight * own * math.sqrt(own / expected) * pull * rate)

    def count_spikes(self, spikes: float, count: int) -> None:
        """Takes one true reading, which came after so many wild ones."""
        rate = self.spike_rate + (spikes - (1 + spikes) * self.spike_rate) / min(float(count), LONG)
        self.spike_rate = clip(rate, LEAST_SPIKE_RATE, MOST_SPIKE_RATE)

    def raise_to(self, least: float) -> None:
        self.variance = max(self.variance, least)
