"""A sensor's present offset from the signal, and its run of readings that were not believed."""

import math
from dataclasses import dataclass
from typing import Final

from fusion.kinds.level.running import RECENT

# Errors whose recent mean has a square above this share of their variance lean one way by 2.5 standard deviations.
LEANING: Final = 3 / RECENT
# The nats that a sensor can gather by insisting: enough to outweigh the odds against a jump, once.
MOST_INSISTENCE: Final = 9.0
# A longer run of refused readings is one episode, and counts as no more spikes than this.
LONGEST_SPIKE: Final = 3.0


@dataclass(slots=True)
class Offset:
    """A Kalman filter on reading − signal."""

    mean: float = 0.0
    variance: float = 0.0
    lean: float = 0.0  # the recent mean of its errors

    def learn(self, error: float, expected: float, noise: float) -> None:
        gain = self.variance / expected
        self.mean += gain * error
        self.lean += (error - self.lean) / RECENT
        reopened = noise * (self.lean * self.lean / expected - LEANING)
        self.variance = max(self.variance * (1 - gain), reopened)

    def restart(self, mean: float, variance: float) -> None:
        self.mean, self.variance, self.lean = mean, variance, 0.0

    def follow(self, by: float, slack: float) -> None:
        self.mean += by
        self.variance += slack


@dataclass(slots=True)
class Dissent:
    """The refused readings since the last one that was taken as true."""

    run: float = 0.0
    insistence: float = 0.0  # the log odds against so many spikes to one side
    error: float = 0.0
    leap: float = 0.0  # the largest change of that error, in standard deviations

    def refuse(self, error: float, expected: float, spike_rate: float) -> None:
        earlier = self.insistence if error * self.error > 0 else 0.0
        self.insistence = min(MOST_INSISTENCE, earlier - math.log(spike_rate))
        self.leap = max(self.leap, abs(error - self.error) / math.sqrt(expected))
        self.run, self.error = min(self.run + 1, LONGEST_SPIKE), error

    def persists(self) -> bool:
        return self.insistence >= MOST_INSISTENCE

    def end(self) -> None:
        self.run = self.insistence = self.error = self.leap = 0.0
