"""The bounded queue between the daemon and one sink."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Final

from fusion.engine.record import FORGOTTEN, Event, Record

# Seconds of output at the highest rates, and a few megabytes.
BACKLOG: Final = 5_000
# Several fleets of the default limit, all forgotten at once.
MOST_FORGOTTEN: Final = 50_000


def _is_a_state(item: Record | Event) -> bool:
    """A record says what an estimate is now, and so does the event that it was forgotten."""
    return isinstance(item, Record) or item.status == FORGOTTEN


def newest_only(items: Sequence[Record | Event]) -> list[Record | Event]:
    """Every event, and each estimate's last record unless it was forgotten since."""
    last = {item.estimate: item for item in items if _is_a_state(item)}
    return [item for item in items if isinstance(item, Event) or last[item.estimate] is item]


class BoundedOutbox:
    """Never makes the daemon wait. Past its backlog it drops superseded records, then the oldest events."""

    def __init__(self) -> None:
        self._items: list[Record | Event] = []
        self._limit = BACKLOG
        self._ready = asyncio.Event()
        self.flushed = asyncio.Event()  # set while the sink has come back for more, and there is none
        self.flushed.set()

    def extend(self, items: Iterable[Record | Event]) -> None:
        self._items += items
        if len(self._items) > self._limit:
            events = [item for item in self._items if not _is_a_state(item)][-BACKLOG:]
            states = {item.estimate: item for item in self._items if _is_a_state(item)}
            # A fleet whose keys never repeat could otherwise fill memory with these while a sink is down.
            forgotten = [item for item in states.values() if isinstance(item, Event)][-MOST_FORGOTTEN:]
            self._items = [*events, *forgotten, *(item for item in states.values() if isinstance(item, Record))]
            self._limit = len(self._items) + BACKLOG
        if self._items:
            self._ready.set()
            self.flushed.clear()

    async def take(self) -> Sequence[Record | Event]:
        if not self._items:
            self.flushed.set()
        await self._ready.wait()
        self._ready.clear()
        items, self._items, self._limit = self._items, [], BACKLOG
        return items
