"""Whether a sensor is still there: its reporting period, its silences and its unusable readings."""

import math
from dataclasses import dataclass
from typing import Final

# A sensor that loses a third of its messages misses this many periods in a row less than once in a thousand.
TIMEOUT_PERIODS: Final = 5.0
# Gaps remembered: enough to average over jitter, few enough to follow a change of rate.
PERIOD_MEMORY: Final = 30
# One unusable reading is a glitch, like a spike. This many in a row are a fault, and as many good ones end it.
INVALID_RUN: Final = 3


@dataclass(slots=True)
class Presence:
    heard: float = -math.inf  # the last reading of any sort
    usable: float = -math.inf  # the last reading that was evidence
    expected_since: float = math.inf  # from when it could have been heard
    offline: bool = False  # as it reported itself
    gaps: int = 0
    mean_gap: float = 0.0
    mean_square_gap: float = 0.0
    invalid: bool = False
    invalid_since: float = 0.0
    contrary_run: int = 0  # readings in a row that speak against `invalid` as it stands
    last_gap: float = 0.0

    def period(self) -> float:
        """The gap that a random moment falls in, E[g²]/E[g], so that bursts do not shorten it. 0 until known."""
        return self.mean_square_gap / self.mean_gap if self.mean_gap > 0 else 0.0

    def silent_since(self) -> float:
        return self.expected_since if self.heard == -math.inf else self.heard

    def hear(self, time: float, valid: bool) -> None:
        if -math.inf < self.heard < time and not self.offline:
            self._learn_gap(time - self.heard)
        self.heard, self.offline = time, False
        if valid != self.invalid:
            self.contrary_run = 0
            return
        if not valid and self.contrary_run == 0:
            self.invalid_since = time
        self.contrary_run += 1
        if self.contrary_run == INVALID_RUN:
            self.invalid, self.contrary_run = not self.invalid, 0

    def _learn_gap(self, gap: float) -> None:
        # An outage is not a period. But two long gaps in a row are a change of rate.
        if self.gaps >= INVALID_RUN:
            gap, self.last_gap = min(gap, max(2 * TIMEOUT_PERIODS * self.period(), self.last_gap)), gap
        self.gaps = min(self.gaps + 1, PERIOD_MEMORY)
        self.mean_gap += (gap - self.mean_gap) / self.gaps
        self.mean_square_gap += (gap * gap - self.mean_square_gap) / self.gaps
