"""Puts readings in their place in event time, rolling the belief back where one comes late."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, Final

from fusion.engine.estimator import Estimator
from fusion.engine.observation import Observation
from fusion.engine.plain import from_plain, to_plain

# Saving the state costs a few updates. This spacing makes that negligible and keeps a rollback short.
CHECKPOINT_SPACING: Final = 64
# Bounds memory and the cost of a rollback, however fast readings come and however long `lateness` is.
MOST_OPEN_INSTANTS: Final = 10_000


@dataclass(slots=True)
class Instant:
    """Readings that count as simultaneous. `before` is the saved state that they were applied to, if it was kept."""

    cell: float
    time: float
    readings: list[Observation]
    before: Any = None


def _canonical(readings: list[Observation]) -> list[Observation]:
    """One order for any arrival order, so that sums give the same bits. Exact repeats are dropped."""
    by_sensor = {reading.sensor: reading for reading in readings}
    if len(by_sensor) == len(readings):
        return [by_sensor[sensor] for sensor in sorted(by_sensor)]
    distinct = {(r.sensor, r.time, repr((r.value, r.sd, r.trust, r.covariance))): r for r in readings}
    return [distinct[key] for key in sorted(distinct)]


class Timeline:
    """An estimator, and the recent instants that a late reading may still change."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self.window = estimator.spec.window
        self.instants: list[Instant] = []
        self.newest = -math.inf
        self.closed = -math.inf  # the last cell that can no longer be reopened
        self.since_checkpoint = 0

    def cell(self, time: float) -> float:
        return float(math.floor(time / self.window)) if self.window else time

    def is_too_late(self, time: float) -> bool:
        cell = self.cell(time)
        if cell <= self.closed:
            return True
        return time < self.newest - self.estimator.spec.lateness and cell != self.cell(self.newest)

    def add(self, readings: list[Observation]) -> int:
        """Applies readings that share a cell and are not too late. Returns how many were new."""
        cell = self.cell(readings[0].time)
        instants = self.instants
        if not instants or cell > instants[-1].cell:
            instant = self._instant(cell, readings)
            if not instants or self.since_checkpoint >= CHECKPOINT_SPACING:
                instant.before, self.since_checkpoint = self.estimator.save(), 0
                self._close_old_instants()
            instants.append(instant)
            self.since_checkpoint += 1
            self.estimator.update(instant.time, instant.readings)
            self.newest = instant.time
            return len(instant.readings)

        index = bisect_left(instants, cell, key=lambda instant: instant.cell)
        joins = instants[index].cell == cell
        known = instants[index].readings if joins else []
        revised = self._instant(cell, known + readings)
        if len(revised.readings) > len(known):
            revised.before = self._rewind(index)
            instants[index : index + joins] = [revised]
            self._reapply(index)
        return len(revised.readings) - len(known)

    def _instant(self, cell: float, readings: list[Observation]) -> Instant:
        return Instant(cell, max([reading.time for reading in readings]), _canonical(readings))

    def _rewind(self, index: int) -> Any:
        """Returns the estimator to just before an instant, and gives that state."""
        start = index
        while self.instants[start].before is None:
            start -= 1
        self.estimator.load(self.instants[start].before)
        for instant in self.instants[start:index]:
            self.estimator.update(instant.time, instant.readings)
        return self.instants[index].before if start == index else self.estimator.save()

    def _reapply(self, index: int) -> None:
        first = self.instants[index]
        for instant in self.instants[index:]:
            if instant is not first and instant.before is not None:
                instant.before = self.estimator.save()
            self.estimator.update(instant.time, instant.readings)
        self.newest = self.instants[-1].time

    def _first_needed(self) -> int:
        """The last checkpoint that precedes every instant that may still change."""
        if not self.instants:
            return 0
        horizon = self.cell(self.newest - self.estimator.spec.lateness)
        index = bisect_left(self.instants, horizon, key=lambda instant: instant.cell)
        index = max(index, len(self.instants) - MOST_OPEN_INSTANTS)
        while self.instants[index].before is None:
            index -= 1
        return index

    def _close_old_instants(self) -> None:
        keep = self._first_needed()
        if keep:
            self.closed = self.instants[keep - 1].cell
            del self.instants[:keep]

    def seal(self) -> None:
        """Makes the past final, so that no rollback can undo a change made to the estimator directly."""
        if self.instants:
            self.closed = self.instants[-1].cell
            self.instants = []

    def save(self) -> dict[str, Any]:
        """The present state, and what a rollback needs."""
        keep = self._first_needed()
        open_instants = self.instants[keep:]
        return {
            "state": self.estimator.save(),
            "times": to_plain([self.newest, self.instants[keep - 1].cell if keep else self.closed]),
            "window": self.window,
            "before": open_instants[0].before if open_instants else None,
            "instants": [to_plain(instant.readings) for instant in open_instants],
        }

    def load(self, saved: dict[str, Any]) -> None:
        self.estimator.load(saved["state"])
        self.newest, self.closed = from_plain(saved["times"])
        instants = from_plain(saved["instants"])
        sensors = self.estimator.spec.sensors
        if saved["window"] != self.window or any(r.sensor not in sensors for readings in instants for r in readings):
            # The open instants were formed under other declarations, so they cannot be applied again.
            self.instants, self.closed = [], self.cell(self.newest) if self.newest > -math.inf else -math.inf
            return
        self.instants = [self._instant(self.cell(readings[0].time), readings) for readings in instants]
        self.since_checkpoint = len(self.instants)
        if self.instants:
            self.instants[0].before = saved["before"]
