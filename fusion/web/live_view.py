"""What the live page knows: every estimate's latest record, and the past of as many as fit in memory."""

import heapq
import math
from collections import Counter, OrderedDict
from dataclasses import replace
from typing import Any, Final

from fusion.engine.observation import Observation
from fusion.engine.record import FORGOTTEN, Event, Record
from fusion.runtime.config import Config
from fusion.web.episodes import rank
from fusion.web.history import Budget, History, displayed

# A record is shared with the engine while its estimate lives, so this bounds only what a fleet leaves behind.
MOST_ESTIMATES: Final = 20_000
# A past takes about 50 kB for each sensor.
MOST_HISTORIES: Final = 32
# More than this are found by searching, not by scrolling.
MOST_LISTED: Final = 50
# A column is a 128th of its age, which is some 5 pixels at the far end of any span.
KEPT_COLUMNS: Final = 128
SENT: Final = Budget(columns=600)
# The spans that the page offers, in seconds, and how many records make one worth showing first.
SPANS: Final = (60.0, 600.0, 3600.0, math.inf)
ENOUGH_RECORDS: Final = 300


class LiveView:
    """A past is kept for the first estimates to appear, for those that get into trouble, and for those looked at."""

    def __init__(self, config: Config, memory: float) -> None:
        self._config = config
        self._budget = Budget(KEPT_COLUMNS, memory=memory)
        self._latest: OrderedDict[str, Record] = OrderedDict()  # the longest silent first
        self._histories: OrderedDict[str, History] = OrderedDict()  # the first to be dropped first
        self._watched: set[str] = set()

    def hear(self, reading: Observation) -> None:
        history = self._history(reading.estimate or "", wanted=False)
        if history is not None:
            history.hear(reading)

    def note(self, output: Record | Event) -> None:
        if isinstance(output, Event) and output.status == FORGOTTEN:
            self._forget(output.estimate)
            return
        troubled = isinstance(output, Event) and output.status not in ("ok", "starting", "stale", "degraded")
        history = self._history(output.estimate, wanted=troubled)
        if history is not None:
            history.note(output)
        if isinstance(output, Record):
            self._latest[output.estimate] = output
            self._latest.move_to_end(output.estimate)
            if len(self._latest) > MOST_ESTIMATES:
                self._forget(next(iter(self._latest)))

    def _forget(self, name: str) -> None:
        self._latest.pop(name, None)
        self._histories.pop(name, None)
        self._watched.discard(name)

    def _history(self, name: str, wanted: bool) -> History | None:
        if name in self._histories:
            return self._histories[name]
        full = len(self._histories) >= MOST_HISTORIES
        settings = self._config.find_estimate(name) if wanted or not full else None
        if settings is None:
            return None
        if full:
            dropped = min(self._histories, key=self._worth)
            del self._histories[dropped]
            self._watched.discard(dropped)
        history = self._histories[name] = History(name, settings, self._budget)
        if name in self._latest:
            history.note(self._latest[name])
        return history

    def _worth(self, name: str) -> tuple[bool, int]:
        latest = self._latest.get(name)
        return name in self._watched, -rank("ok" if latest is None or latest.value is None else latest.status)

    def overview(self, search: str) -> dict[str, Any]:
        """The estimates whose names hold `search`. Where not all fit, the worst come first."""
        search = search.casefold()
        found = [record for name, record in self._latest.items() if search in name.casefold()]
        crowded = len(self._latest) > MOST_LISTED
        listed = heapq.nsmallest(MOST_LISTED, found, key=lambda r: (rank(r.status) if crowded else 0, r.estimate))
        return {
            "counts": dict(sorted(Counter(r.status for r in self._latest.values()).items(), key=lambda c: rank(c[0]))),
            "found": len(found),
            "estimates": [displayed(replace(record, sensors={})) for record in listed],
        }

    def detail(self, name: str, span: float | None) -> dict[str, Any] | None:
        """With no `span`, the shortest that has enough to look at."""
        history = self._history(name, wanted=True) if name in self._latest else None
        if history is None:
            return None
        self._watched.add(name)
        self._histories.move_to_end(name)
        if span is None:
            times = [] if history.values is None else history.values.times
            needed = history.end - times[-ENOUGH_RECORDS] if len(times) >= ENOUGH_RECORDS else math.inf
            span = next(span for span in SPANS if span >= needed)
        return {**history.export(SENT, span), "span": span if span < math.inf else None}
