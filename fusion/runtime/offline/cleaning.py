"""The one path from observations to rows, for `fusion replay` and `fusion.fuse` alike."""

import contextlib
import gc
import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Final, Protocol, TypeVar

from fusion.engine.observation import Observation
from fusion.engine.record import Event, Record
from fusion.runtime.config import Config
from fusion.runtime.offline.parallel import replay_in_parallel
from fusion.runtime.offline.replay import replay, tallied
from fusion.runtime.offline.resampling import Grid, on_grid
from fusion.runtime.offline.rows import Row, SensorCells
from fusion.runtime.offline.sorting import in_time_order
from fusion.runtime.offline.spool import Backlog
from fusion.runtime.offline.stretch import Stretch
from fusion.runtime.offline.workers import Workers
from fusion.runtime.tally import Tally

Timed = TypeVar("Timed", Observation, Record | Event)
Hearing = Callable[[Iterable[Observation]], Iterable[Observation]]

# About 20 MB of records are sorted at once.
_RUN_LENGTH: Final = 20_000
_OBJECTS_BETWEEN_COLLECTIONS: Final = 50_000


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """A replay holds thousands of readings and makes no cycles of them, so frequent collections find nothing."""
    before = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


class Follower(Protocol):
    def following(self, outputs: Iterable[Record | Event]) -> Iterator[Record | Event]: ...


class Watcher(Follower, Protocol):
    """Sees the readings go by as well, as a report does."""

    def hearing(self, observations: Iterable[Observation]) -> Iterator[Observation]: ...


class Journal(Protocol):
    def replay(self, tally: Tally, hearing: Hearing | None = None) -> Iterator[Record | Event]: ...

    def observations(self, tally: Tally) -> Iterator[Observation]: ...


@dataclass(frozen=True, slots=True, kw_only=True)
class Wanted:
    """What is to be written."""

    smooth: bool = False
    stretch: Stretch = field(default_factory=Stretch)
    grid: Grid | None = None
    is_table: bool = False
    with_sensors: bool = False


@dataclass(frozen=True, slots=True)
class Cleaning:
    """`since` and `until` are the times of the wanted stretch. All that came before is still learned from."""

    config: Config
    wanted: Wanted
    since: float = -math.inf
    until: float = math.inf
    report: Watcher | None = None
    faults: Follower | None = None

    def of_log(self, seen: Iterable[Observation], tally: Tally, workers: Workers | None = None) -> Iterator[Row]:
        """Takes observations in order of time."""
        readings: Backlog[Observation] = Backlog()
        if self.wanted.with_sensors:
            seen = readings.keeping(seen)
        workers = None if workers is None or workers.executor is None else workers
        if self.wanted.smooth:
            outputs = self._smoothed(seen, tally, workers)
        elif workers is None:
            outputs = replay(self._hearing(seen), self.config, tally, self._is_brief())
        else:
            outputs = replay_in_parallel(self._hearing(seen), self.config, tally, workers, self._is_brief())
        return self._rows(outputs, readings)

    def _is_brief(self) -> bool:
        """Whether nothing reads the sensors' reports."""
        return self.wanted.is_table and not (self.wanted.with_sensors or self.report or self.faults)

    def _smoothed(self, seen: Iterable[Observation], tally: Tally, workers: Workers | None) -> Iterator[Record | Event]:
        """No record comes until the whole log is read, but a report is to hear each reading beside its record."""
        # They import numpy, which a plain replay can do without.
        from fusion.runtime.offline.hindsight import smoothed
        from fusion.runtime.offline.parallel_smoothing import smooth_in_parallel

        heard: Backlog[Observation] = Backlog()
        if self.report is not None:
            seen = heard.keeping(seen)
        if workers is None:
            found = smoothed(self.config.to_engine(), seen, self._is_brief())
        else:
            found = smooth_in_parallel(seen, self.config, workers, self._is_brief())
        outputs = tallied(found, tally)
        if self.report is None:
            return outputs
        both: Iterable[Record | Event | Observation] = heapq.merge(
            outputs, self._hearing(heard), key=attrgetter("time")
        )
        return (item for item in both if not isinstance(item, Observation))

    def of_journal(self, journal: Journal, tally: Tally, workers: Workers | None = None) -> Iterator[Row]:
        """A daemon's readings and records are in the order in which they came, which need not be that of time."""
        if self.wanted.smooth:
            return self.of_log(_in_order(journal.observations(tally)), tally, workers)
        readings: Backlog[Observation] = Backlog()

        def hearing(seen: Iterable[Observation]) -> Iterable[Observation]:
            return self._hearing(readings.keeping(seen) if self.wanted.with_sensors else seen)

        outputs = journal.replay(tally, hearing if self.report or self.wanted.with_sensors else None)
        if self.wanted.grid is not None or self.wanted.with_sensors:
            outputs = _in_order(outputs)
        return self._rows(outputs, _in_order(readings))

    def _hearing(self, seen: Iterable[Observation]) -> Iterable[Observation]:
        return seen if self.report is None else self.report.hearing(seen)

    def _rows(self, outputs: Iterable[Record | Event], readings: Iterable[Observation]) -> Iterator[Row]:
        since, until, grid = self.since, self.until, self.wanted.grid
        for follower in filter(None, (self.report, self.faults)):
            outputs = follower.following(outputs)
        if grid is not None:
            outputs = on_grid(outputs, grid, since, until, self.wanted.smooth, self._is_steady)
        sensors = None
        if self.wanted.with_sensors:
            sensors = SensorCells(readings, self.config, holds=grid is not None)
        for output in outputs:
            if isinstance(output, Record) and since <= output.time < until:
                yield output, None if sensors is None else sensors.of(output)

    def _is_steady(self, estimate: str) -> bool:
        """Within a deadband, silence means "unchanged"."""
        entry = self.config.find_estimate(estimate)
        return entry is not None and any(sensor.deadband is not None for sensor in entry.sensors.values())


def _in_order(items: Iterable[Timed]) -> Iterator[Timed]:
    return (item for _, item in in_time_order(((item.time, item) for item in items), _RUN_LENGTH))
