"""A sequential test with hysteresis (Page's CUSUM), which sets a sensor aside fast and takes it back slowly."""

from dataclasses import dataclass
from typing import Final

# Evidence is a log-likelihood ratio, in nats. A sound sensor reaches this level about once in e¹⁵ readings.
CONVICTION: Final = 15.0
# Any one reading may be a spike, and those come as often as one in e³ = 20. So a conviction takes five readings.
MOST_FOR: Final = 3.0
# A faulty sensor often passes through the truth, so an acquittal takes twenty.
MOST_AGAINST: Final = 1.0
CEILING: Final = 20.0


@dataclass(slots=True)
class Suspicion:
    evidence: float = 0.0
    raised: bool = False
    since: float = 0.0  # when the evidence began to build

    def weigh(self, time: float, evidence: float) -> None:
        """Adds one reading's log-likelihood ratio of faulty to sound."""
        if self.evidence == 0:
            self.since = time
        total = self.evidence + max(-MOST_AGAINST, min(MOST_FOR, evidence))
        self.evidence = max(0.0, min(CEILING, total))
        if total >= CONVICTION:
            self.raised = True
        elif total <= 0:
            self.raised = False
