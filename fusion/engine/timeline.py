"""Puts readings in their place in event time, rolling the belief back where one comes late."""

import math
from bisect import bisect_left
from typing import Final

from fusion.engine.estimator import Checkpoint, Estimator
from fusion.engine.observation import Observation

# Copying the state costs several updates. This many readings between copies make that small, and a rollback short.
CHECKPOINT_SPACING: Final = 64
# Bounds memory and the cost of a rollback, however fast readings come and however long `lateness` is.
MOST_OPEN_INSTANTS: Final = 10_000


class Instant:
    """Readings that count as simultaneous. `before` is the state that they were applied to, if it was kept."""

    def __init__(self, cell: float, readings: list[Observation]) -> None:
        self.cell = cell
        self.readings = _canonical(readings)
        self.time = -math.inf
        for reading in readings:
            self.time = max(self.time, reading.time)
        self.before: Checkpoint | None = None


def cell_of(time: float, window: float) -> float:
    return float(math.floor(time / window)) if window else time


def _identity(reading: Observation) -> tuple[str, float, str]:
    notes = reading.sd, reading.trust, reading.covariance, reading.provenance, reading.offline
    return reading.sensor, reading.time, repr((reading.value, notes))


def _repeats(readings: list[Observation], known: list[Observation]) -> list[Observation]:
    seen = {_identity(reading) for reading in known}
    repeats = []
    for reading in readings:
        if _identity(reading) in seen:
            repeats.append(reading)
        seen.add(_identity(reading))
    return repeats


def _canonical(readings: list[Observation]) -> list[Observation]:
    """One order for any arrival order, so that sums give the same bits. Exact repeats are dropped."""
    if all(readings[index - 1].sensor < readings[index].sensor for index in range(1, len(readings))):
        return readings
    by_sensor = {reading.sensor: reading for reading in readings}
    if len(by_sensor) == len(readings):
        return [by_sensor[sensor] for sensor in sorted(by_sensor)]
    by_moment = {(reading.sensor, reading.time): reading for reading in readings}
    if len(by_moment) == len(readings):
        return [by_moment[moment] for moment in sorted(by_moment)]
    distinct = {_identity(reading): reading for reading in readings}
    return [distinct[key] for key in sorted(distinct)]


class Timeline:
    """An estimator, and the recent instants that a late reading may still change."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self.window = estimator.spec.window
        self.lateness = estimator.spec.lateness
        self.instants: list[Instant] = []
        self.newest = -math.inf
        self.closed = -math.inf  # the time of the last instant that can no longer be reopened
        self.closable = math.inf  # past this time, the second checkpoint makes the first needless
        self.since_checkpoint = 0  # readings
        self.unrevised = math.inf  # the first cell with a reading that the estimator has not seen

    def cell(self, time: float) -> float:
        return cell_of(time, self.window)

    def is_too_late(self, time: float) -> bool:
        if time <= self.closed:
            return True
        return time < self.newest - self.lateness and self.cell(time) != self.cell(self.newest)

    def is_new(self, time: float) -> bool:
        return not self.instants or self.cell(time) > self.instants[-1].cell

    def add(self, readings: list[Observation], is_final: bool) -> list[Observation]:
        """Takes readings that share a cell and are not too late. Returns those that were repeats.

        A new instant is applied at once. Readings that are late, or join an instant, wait for `revise`.
        `is_final` promises that no later call will go back, which spares the checkpoints.
        """
        cell = self.cell(readings[0].time)
        instants = self.instants
        if self.is_new(readings[0].time):
            instant = Instant(cell, readings)
            if is_final:
                self.seal()
                self.closed = instant.time
            else:
                instant.before = self._checkpoint_if_due()
                instants.append(instant)
            self._apply(instant)
            self.newest = instant.time
            if instant.before is not None or self.newest > self.closable:
                self._close_old_instants()
            return [] if len(instant.readings) == len(readings) else _repeats(readings, [])

        index = self._index(cell)
        joins = instants[index].cell == cell
        known = instants[index].readings if joins else []
        revised = Instant(cell, known + readings)
        if len(revised.readings) > len(known):
            # The first instant's checkpoint is also that of one which goes before it.
            revised.before = instants[index].before if joins or not index else None
            instants[index : index + joins] = [revised]
            self.unrevised = min(self.unrevised, cell)
            self.newest = instants[-1].time
        return [] if len(revised.readings) == len(known) + len(readings) else _repeats(readings, known)

    def _index(self, cell: float) -> int:
        return bisect_left(self.instants, cell, key=lambda instant: instant.cell)

    def waits(self) -> bool:
        return self.unrevised < math.inf

    def span_of_long_rollback(self) -> float:
        """The seconds that `revise` would go back, or 0 if it has few readings to apply again."""
        index = self._index(self.unrevised)
        count = 0
        for instant in self.instants[index : index + CHECKPOINT_SPACING + 1]:
            count += len(instant.readings)
        return self.newest - self.instants[index].time if count > CHECKPOINT_SPACING else 0.0

    def revise(self) -> None:
        """Rolls back once for all the readings that wait, and keeps a checkpoint there for the next late one."""
        index = self._index(self.unrevised)
        self.unrevised = math.inf
        first = self.instants[index]
        first.before, self.since_checkpoint = self._rewind(index), 0
        for instant in self.instants[index:]:
            if instant is not first:
                instant.before = self._checkpoint_if_due()
            self._apply(instant)
        self._close_old_instants()

    def _checkpoint_if_due(self) -> Checkpoint | None:
        if self.instants and self.since_checkpoint < CHECKPOINT_SPACING:
            return None
        self.since_checkpoint = 0
        return self.estimator.checkpoint()

    def _apply(self, instant: Instant) -> None:
        self.estimator.update(instant.time, instant.readings)
        self.since_checkpoint += len(instant.readings)

    def _rewind(self, index: int) -> Checkpoint:
        """Returns the estimator to just before an instant, and gives that state."""
        start = index
        while (before := self.instants[start].before) is None:
            start -= 1
        self.estimator.rollback(before)
        if start == index:
            return before
        for instant in self.instants[start:index]:
            self.estimator.update(instant.time, instant.readings)
        if self._has_checkpoint_near(start, index):
            self.instants[start].before = None
        return self.estimator.checkpoint()

    def _has_checkpoint_near(self, before: int, index: int) -> bool:
        """Whether an instant `before` this place has one that is within the spacing of `index`."""
        count = 0
        while index and count < CHECKPOINT_SPACING:
            index -= 1
            if index < before and self.instants[index].before is not None:
                return True
            count += len(self.instants[index].readings)
        return False

    def first_needed(self) -> int:
        """The last checkpoint that precedes every instant that may still change."""
        if not self.instants:
            return 0
        index = max(self._index(self.cell(self.newest - self.lateness)), len(self.instants) - MOST_OPEN_INSTANTS)
        if self.waits():
            index = min(index, self._index(self.unrevised))
        while self.instants[index].before is None:
            index -= 1
        return index

    def _close_old_instants(self) -> None:
        keep = self.first_needed()
        if keep:
            self.closed = self.instants[keep - 1].time
            del self.instants[:keep]
        self.closable = math.inf
        for index in range(1, len(self.instants)):
            if self.instants[index].before is not None:
                self.closable = self.instants[index - 1].time + self.lateness
                break

    def seal(self) -> None:
        """Makes the past final, so that no rollback can undo a change made to the estimator directly."""
        if self.instants:
            self.closed = self.newest
            self.instants, self.closable = [], math.inf
