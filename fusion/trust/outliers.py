"""The soft weight that discounts a spike."""

import math
from dataclasses import dataclass
from typing import Final

# Gaussian noise strays this many standard deviations once in 16,000 readings, so the gate costs it nothing.
GATE: Final = 4.0
GATE_SQUARED: Final = GATE * GATE
# Readings over which the share of spikes is averaged, and what is assumed before and at the least.
SPIKE_MEMORY: Final = 200.0
FIRST_SPIKE_RATE: Final = 0.01
LEAST_SPIKE_RATE: Final = 0.002
_CERTAIN_ODDS: Final = 30.0


def inlier_weight(squared_score: float) -> float:
    """The chance that a reading is Gaussian noise and no spike, from its squared standard score. ½ at the gate."""
    log_odds = (squared_score - GATE_SQUARED) / 2
    return 0.0 if log_odds > _CERTAIN_ODDS else 1 / (1 + math.exp(log_odds))


@dataclass(slots=True)
class Reliability:
    """The share of a sensor's readings that are spikes."""

    spike_rate: float = FIRST_SPIKE_RATE

    def learn(self, weight: float) -> None:
        self.spike_rate += (1 - weight - self.spike_rate) / SPIKE_MEMORY

    def refund(self, readings: int) -> None:
        """Its last readings were no spikes after all."""
        self.spike_rate = max(0.0, self.spike_rate - readings / SPIKE_MEMORY)

    def credit(self) -> float:
        """How unlikely it is, in nats, that a given reading is a spike."""
        return -math.log(max(self.spike_rate, LEAST_SPIKE_RATE))
