"""The spells in which a sensor, or an estimate, was not sound."""

from collections import deque
from dataclasses import dataclass, field
from typing import Final

# More spells than this could not be told apart on a chart.
MOST_SPELLS: Final = 100
# A reason fades as the sensor recovers, so a spell keeps the one from within this much of its lowest trust.
NEAR_LOWEST: Final = 0.02
# Worst first. An unknown status ranks as a conflict.
_RANKS: Final = {"conflict": 0, "degraded": 1, "stale": 2, "starting": 3, "ok": 4}


def rank(status: str) -> int:
    """Orders estimates by how much they need a look. A fleet's departed members are stale, so they do not lead."""
    return _RANKS.get(status, 0)


@dataclass(slots=True)
class Spell:
    status: str
    reason: str
    start: float
    end: float | None = None
    lowest_trust: float = 1.0

    def length(self, now: float) -> float:
        return (now if self.end is None else self.end) - self.start


@dataclass(slots=True)
class Troubles:
    """`spells` are the latest ones; the other fields cover the whole run."""

    first: float
    spells: deque[Spell] = field(default_factory=lambda: deque(maxlen=MOST_SPELLS))
    current: Spell | None = None
    count: int = 0
    _longest: Spell | None = None
    _ended_total: float = 0.0

    def begin(self, time: float, status: str, reason: str) -> None:
        self.finish(time)
        self.current = Spell(status, reason, time)
        self.spells.append(self.current)
        self.count += 1

    def finish(self, time: float) -> None:
        if self.current is not None:
            self._longest = self.longest(time)
            self._ended_total += self.current.length(time)
            self.current.end, self.current = time, None

    def explain(self, status: str, reason: str | None, trust: float) -> None:
        spell = self.current
        if spell is not None and reason and status == spell.status and trust <= spell.lowest_trust + NEAR_LOWEST:
            spell.reason, spell.lowest_trust = reason, min(trust, spell.lowest_trust)

    def total(self, now: float) -> float:
        return self._ended_total + (0.0 if self.current is None else self.current.length(now))

    def longest(self, now: float) -> Spell:
        return max(filter(None, (self._longest, self.current)), key=lambda spell: spell.length(now))
