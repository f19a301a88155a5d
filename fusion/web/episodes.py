"""The episodes in which a sensor, or an estimate, was not sound."""

from collections import deque
from dataclasses import dataclass, field
from typing import Final

# More episodes than this could not be told apart on a chart.
MOST_EPISODES: Final = 100
# A reason fades as the sensor recovers, so an episode keeps the one from within this much of its lowest trust.
NEAR_LOWEST: Final = 0.02
# How a reason ends once the fault has passed. It no longer says what the fault was.
RECOVERING: Final = "on probation"
# Worst first. An unknown status ranks as a conflict.
_RANKS: Final = {"conflict": 0, "degraded": 1, "stale": 2, "starting": 3, "ok": 4}


def rank(status: str) -> int:
    """Orders estimates by how much they need a look. A fleet's departed members are stale, so they do not lead."""
    return _RANKS.get(status, 0)


@dataclass(slots=True)
class Episode:
    status: str
    reason: str
    start: float
    end: float | None = None
    lowest_trust: float = 1.0

    def length(self, now: float) -> float:
        return (now if self.end is None else self.end) - self.start


@dataclass(slots=True)
class Episodes:
    """`recent` are the latest ones; the other fields cover the whole run."""

    first: float
    recent: deque[Episode] = field(default_factory=lambda: deque(maxlen=MOST_EPISODES))
    current: Episode | None = None
    count: int = 0
    _worst: Episode | None = None
    _ended_total: float = 0.0

    def begin(self, time: float, status: str, reason: str) -> None:
        self.finish(time)
        self.current = Episode(status, reason, time)
        self.recent.append(self.current)
        self.count += 1

    def finish(self, time: float) -> None:
        if self.current is not None:
            self.current.end = time
            self._ended_total += self.current.length(time)
            self._worst, self.current = self.worst(time), None

    def explain(self, status: str, reason: str | None, trust: float) -> None:
        episode = self.current
        if episode is None or status != episode.status or not reason or reason.endswith(RECOVERING):
            return
        if trust <= episode.lowest_trust + NEAR_LOWEST:
            episode.reason, episode.lowest_trust = reason, min(trust, episode.lowest_trust)

    def total(self, now: float) -> float:
        return self._ended_total + (0.0 if self.current is None else self.current.length(now))

    def worst(self, now: float) -> Episode:
        """A fault before a silence, what goes on before what has passed, and then the longest."""
        kept = filter(None, (self._worst, self.current))
        return max(kept, key=lambda episode: (episode.status != "stale", episode.end is None, episode.length(now)))

    def silence_within(self, episode: Episode, now: float) -> float:
        """The seconds of another's episode in which this one was stale."""
        start, end = episode.start, episode.start + episode.length(now)
        stale = (own for own in self.recent if own.status == "stale")
        return sum(max(0.0, min(end, own.start + own.length(now)) - max(start, own.start)) for own in stale)
