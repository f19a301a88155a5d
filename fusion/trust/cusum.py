"""Page's CUSUM test with hysteresis: its alarm is raised fast and cleared slowly."""

from dataclasses import dataclass
from typing import Final

# Evidence is a log-likelihood ratio, in nats. A sound sensor reaches this level about once in e¹⁵ readings.
ALARM: Final = 15.0
# Any one reading may be a spike, and those come as often as one in e³ = 20. So an alarm takes five readings.
MOST_FOR: Final = 3.0
# A faulty sensor often passes through the truth, so clearing one takes twenty.
MOST_AGAINST: Final = 1.0
CEILING: Final = 20.0


@dataclass(slots=True)
class Cusum:
    evidence: float = 0.0
    raised: bool = False
    since: float = 0.0  # when the evidence began to build

    def weigh(self, time: float, evidence: float) -> None:
        """Adds one reading's log-likelihood ratio of faulty to sound."""
        if self.evidence == 0:
            self.since = time
        total = self.evidence + max(-MOST_AGAINST, min(MOST_FOR, evidence))
        self.evidence = max(0.0, min(CEILING, total))
        if total >= ALARM:
            self.raised = True
        elif total <= 0:
            self.raised = False
