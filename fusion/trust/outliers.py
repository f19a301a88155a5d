"""The soft weight that discounts a spike."""

import math
from dataclasses import dataclass
from typing import Final

# Gaussian noise strays this many standard deviations once in 16,000 readings, so the gate costs it nothing.
GATE: Final = 4.0
GATE_SQUARED: Final = GATE * GATE
# Readings over which the share of spikes is averaged, and what is assumed before.
SPIKE_MEMORY: Final = 200.0
FIRST_SPIKE_RATE: Final = 0.01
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
