"""The spells in which a sensor, or an estimate, was not sound."""

from collections import deque
from dataclasses import dataclass, field
from typing import Final

# More spells than this could not be told apart on a chart.
MOST_SPELLS: Final = 100
# A reason fades as the sensor recovers, so a spell keeps the one from within this much of its lowest trust.
NEAR_LOWEST: Final = 0.02
# How a reason ends once the fault has passed. It no longer says what the fault was.
RECOVERING: Final = "on probation"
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
    _gravest: Spell | None = None
    _ended_total: float = 0.0

    def begin(self, time: float, status: str, reason: str) -> None:
        self.finish(time)
        self.current = Spell(status, reason, time)
        self.spells.append(self.current)
        self.count += 1

    def finish(self, time: float) -> None:
        if self.current is not None:
            self.current.end = time
            self._ended_total += self.current.length(time)
            self._gravest, self.current = self.gravest(time), None

    def explain(self, status: str, reason: str | None, trust: float) -> None:
        spell = self.current
        if spell is None or status != spell.status or not reason or reason.endswith(RECOVERING):
            return
        if trust <= spell.lowest_trust + NEAR_LOWEST:
            spell.reason, spell.lowest_trust = reason, min(trust, spell.lowest_trust)

    def total(self, now: float) -> float:
        return self._ended_total + (0.0 if self.current is None else self.current.length(now))

    def gravest(self, now: float) -> Spell:
        """A fault before a silence, what goes on before what has passed, and then the longest."""
        spells = filter(None, (self._gravest, self.current))
        return max(spells, key=lambda spell: (spell.status != "stale", spell.end is None, spell.length(now)))

    def silence_within(self, spell: Spell, now: float) -> float:
        """The seconds of another's spell in which this one was stale."""
        start, end = spell.start, spell.start + spell.length(now)
        stale = (own for own in self.spells if own.status == "stale")
        return sum(max(0.0, min(end, own.start + own.length(now)) - max(start, own.start)) for own in stale)
