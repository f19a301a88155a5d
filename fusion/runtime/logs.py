"""Several logs as one stream in order of time, in bounded memory.

A first pass finds each log's faults, its sensors and whether it is in order, before anything is written. A short log
is then kept. A long one is read again as it is used, and goes through a sort on disk only if it is out of order.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, repeat
from operator import attrgetter, le
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeAlias

from fusion.runtime.adapters import LogOptions, Message, Readings, Sample
from fusion.runtime.errors import InputError
from fusion.runtime.logfile import LogFile
from fusion.runtime.sorting import by_time, in_time_order
from fusion.runtime.tally import Tally

# Over all logs, this many readings (about 5 MB from a table) are kept from the first pass.
KEPT_READINGS: Final = 50_000
# Ten times the largest fleet that one process serves. More means that something else was taken for the names.
MOST_SENSORS: Final = 1_000_000
_BATCH: Final = 2_000
_EXAMPLES: Final = 4


class Origin(NamedTuple):
    file: str
    units: Mapping[str, str]


# time, name, value, sd, trust, line, origin. With no origin, the value is a whole `Sample` or `Message`.
Entry: TypeAlias = tuple[float, str, Any, float | None, float, int, Origin | None]
_Batch: TypeAlias = Readings | list[Sample | Message]


def as_sample(entry: Entry) -> Sample | Message:
    time, name, value, sd, trust, line, origin = entry
    if origin is None:
        return value  # type: ignore[no-any-return]
    return Sample(value, time, sd, trust, origin.units.get(name), name=name, place=f"{origin.file} line {line}")


@dataclass(slots=True)
class LoggedSensor:
    """`example` is a number if any of its values is one, and else any value."""

    count: int = 0
    unit: str | None = None
    example: Any = None

    @property
    def numeric(self) -> bool:
        return isinstance(self.example, float | int) and not isinstance(self.example, bool)


@dataclass(slots=True)
class _Log:
    file: LogFile
    prefix: str = ""
    names: set[str] = field(default_factory=set)
    count: int = 0
    first: float = math.inf
    last: float = -math.inf
    ordered: bool = True
    kept: list[_Batch] | None = field(default_factory=list)


class _SilentTally(Tally):
    def skip(self, cause: str, place: str = "", detail: str = "") -> None:
        """The first pass has reported it."""


class Logs:
    """`sensors` are the names that the logs hold, and `topics` has some messages of each topic that they hold.

    `count` is the number of readings and messages, from the time `first` to `last`.
    """

    def __init__(self, options: LogOptions, tally: Tally) -> None:
        self.sensors: dict[str, LoggedSensor] = {}
        self.topics: dict[str, list[Message]] = {}
        self.count = 0
        self.first, self.last = math.inf, -math.inf
        self._options, self._tally = options, tally
        self._logs: list[_Log] = []

    def samples(self) -> Iterator[Sample | Message]:
        """Everything, in order of time. Each call starts again."""
        return map(as_sample, self.entries())

    def entries(self) -> Iterator[Entry]:
        """The same as plain tuples, for speed."""
        # Logs that follow one another, such as a file for each day, share a lane and are opened in turn.
        lanes: list[list[_Log]] = []
        for log in sorted((log for log in self._logs if log.count), key=attrgetter("first")):
            lane = next((lane for lane in lanes if lane[-1].last <= log.first), None)
            if lane is None:
                lanes.append([log])
            else:
                lane.append(log)
        streams = [chain.from_iterable(map(self._in_order, lane)) for lane in lanes]
        return streams[0] if len(streams) == 1 else iter(heapq.merge(*streams, key=by_time))

    def share_a_file(self, name: str, other: str) -> bool:
        return any(name in log.names and other in log.names for log in self._logs)

    def add(self, path: Path, progress: Callable[[int], None]) -> None:
        log = _Log(LogFile(path))
        if self._options.by_file or any(name.startswith(_prefix(path)) for name in self._options.wanted):
            log.prefix = _prefix(path)
        for batch in _read(log, self._options, self._tally):
            times = batch.times if isinstance(batch, Readings) else [_time_of(item) for item in batch]
            log.ordered = log.ordered and log.last <= times[0] and all(map(le, times, islice(times, 1, None)))
            earliest, latest = (times[0], times[-1]) if log.ordered else (min(times), max(times))
            log.first, log.last = min(log.first, earliest), max(log.last, latest)
            log.count += len(times)
            self.count += len(times)
            if log.kept is not None and self.count <= KEPT_READINGS:
                log.kept.append(batch)
            else:
                log.kept = None
            self._survey(batch, log.names)
            if len(self.sensors) + len(self.topics) > MOST_SENSORS:
                raise InputError(f"{log.file.name}: more than {MOST_SENSORS:,} sensors, the limit; split the log")
            progress(self.count)
        self.first, self.last = min(self.first, log.first), max(self.last, log.last)
        if not log.count:
            self._options.notice(f"{log.file.name} has no readings")
        self._tell_of_namesakes(log)
        self._logs.append(log)

    def _tell_of_namesakes(self, log: _Log) -> None:
        for other in self._logs:
            if max(log.first, other.first) < min(log.last, other.last) and (shared := log.names & other.names):
                self._options.notice(
                    f"{other.file.name} and {log.file.name} both have {min(shared)!r} over the same time, and it is "
                    "taken for one sensor; if each file has sensors of its own, add --by-file"
                )
                return

    def _survey(self, batch: _Batch, names: set[str]) -> None:
        if isinstance(batch, Readings):
            unsettled = set()
            for name, count in Counter(batch.names).items():
                names.add(name)
                if not self._meet(name, count, batch.units.get(name)).numeric:
                    unsettled.add(name)
            for name, value in zip(batch.names, batch.values, strict=True) if unsettled else ():
                if name in unsettled and value is not None:
                    self.sensors[name].example = value
                    if self.sensors[name].numeric:
                        unsettled.remove(name)
            return
        for item in batch:
            if isinstance(item, Message):
                # The first few and the latest show a topic's fields well enough.
                self.topics.setdefault(item.topic, [])[_EXAMPLES - 1 :] = [item]
                continue
            names.add(item.name)
            sensor = self._meet(item.name, 1, item.unit)
            if item.value is not None and not sensor.numeric:
                sensor.example = item.value

    def _meet(self, name: str, count: int, unit: str | None) -> LoggedSensor:
        sensor = self.sensors.get(name) or self.sensors.setdefault(name, LoggedSensor())
        sensor.count += count
        sensor.unit = sensor.unit or unit
        return sensor

    def _in_order(self, log: _Log) -> Iterator[Entry]:
        quietly = replace(self._options, notice=lambda text: None)
        batches = _read(log, quietly, _SilentTally()) if log.kept is None else log.kept
        # A log that is still being written is taken as far as the first pass saw it.
        entries = islice(chain.from_iterable(_entries(batch, log.file.name) for batch in batches), log.count)
        return entries if log.ordered else in_time_order(entries)


def read_logs(
    paths: Sequence[Path],
    options: LogOptions | None = None,
    tally: Tally | None = None,
    progress: Callable[[int], None] = lambda count: None,
) -> Logs:
    """Checks each log, and raises `InputError` for one that cannot be read. `progress` hears the count so far."""
    logs = Logs(options or LogOptions(), tally or Tally())
    for path in paths:
        logs.add(path, progress)
    return logs


def _time_of(item: Sample | Message) -> float:
    time = item.received if isinstance(item, Message) else item.time
    if time is None:
        raise InputError("a log's reader gave a sample with no time")
    return time


def _prefix(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem + ":"


def _read(log: _Log, options: LogOptions, tally: Tally) -> Iterator[_Batch]:
    def renamed(item: Readings | Sample | Message) -> Readings | Sample | Message:
        if isinstance(item, Readings):
            names = {name: log.prefix + name for name in set(item.names)}
            units = {names[name]: item.units[name] for name in names if name in item.units}
            return replace(item, names=[names[name] for name in item.names], units=units)
        return replace(item, name=log.prefix + item.name) if isinstance(item, Sample) else item

    items = log.file.read(options, tally)
    return _batches(map(renamed, items) if log.prefix else items)


def _batches(items: Iterable[Readings | Sample | Message]) -> Iterator[_Batch]:
    loose: list[Sample | Message] = []
    for item in items:
        if loose and (isinstance(item, Readings) or len(loose) == _BATCH):
            yield loose
            loose = []
        if not isinstance(item, Readings):
            loose.append(item)
        elif item.times:
            yield item
    if loose:
        yield loose


def _entries(batch: _Batch, file: str) -> Iterable[Entry]:
    if isinstance(batch, Readings):
        sds, trusts, origins = batch.sds or repeat(None), batch.trusts or repeat(1.0), repeat(Origin(file, batch.units))
        return zip(batch.times, batch.names, batch.values, sds, trusts, batch.lines, origins, strict=False)
    return [(_time_of(i), i.topic if isinstance(i, Message) else i.name, i, None, 1.0, 0, None) for i in batch]
