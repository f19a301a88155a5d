"""Holds back the readings of an instant that others are about to join, since each that joins costs a rollback."""

import math
from operator import attrgetter
from typing import Final

from fusion.engine.observation import Observation
from fusion.engine.timeline import cell_of

# An instant that stays incomplete waits this many seconds. With the daemon's ticks that makes five records a second.
WAIT: Final = 0.05
# And this much longer for each of its readings, since a rollback applies them all again.
WAIT_PER_READING: Final = 0.001
# Readings of a window that lie further apart than this would each wait in vain.
LONGEST_GAP: Final = 0.2

_by_time: Final = attrgetter("time")


class Gathering:
    """Nothing is held until an instant has been joined. From then on each is expected to be as large as the last."""

    def __init__(self, window: float) -> None:
        self.window = window
        self.time = -math.inf  # of the newest instant
        self.count = 0  # its readings so far, held or not
        self.awaited = 0  # the count at which it is passed on
        self.held: list[Observation] = []
        self.due = math.inf  # when they are passed on anyway

    def passed(self, readings: list[Observation]) -> list[Observation]:
        """Takes readings in order of time, and gives those that are to be applied now."""
        ready: list[Observation] = []
        known = newest = cell_of(self.time, self.window) if self.count else -math.inf
        for reading in readings:
            cell = cell_of(reading.time, self.window)
            if cell < newest:
                ready.append(reading)
                continue
            if cell > newest:
                if self.held:
                    ready += self.release()
                newest, self.count, self.awaited = cell, 0, self.count if self.awaited > 1 else 0
            elif cell == known:
                self.awaited = 0 if reading.time > self.time + LONGEST_GAP else max(self.awaited, 2)
            self.time, self.count = max(self.time, reading.time), self.count + 1
            (self.held if self.awaited or self.held else ready).append(reading)
        if self.held and self.count >= self.awaited:
            ready += self.release()
            if self.awaited:  # if it grows still, it is applied again each time that it has doubled
                self.awaited = 2 * self.count - 1
        return ready

    def has_waited(self, now: float) -> bool:
        """The wait starts at the first call, since the caller's clock may be seconds from the readings' own."""
        self.due = min(self.due, now + WAIT + WAIT_PER_READING * self.count)
        return now > self.due

    def release(self) -> list[Observation]:
        held, self.held, self.due = self.held, [], math.inf
        if self.window:
            held.sort(key=_by_time)
        return held
