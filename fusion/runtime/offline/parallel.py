"""Replays many estimates on many workers, with the output of a single process.

The log is cut into stretches of time, and each stretch is divided by estimate. A task takes saved beliefs and
readings, and returns outputs and saved beliefs. So memory is bounded by a stretch, and a lost task is only run again.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any, Final, TypeAlias

from fusion.engine.derived import with_derived
from fusion.engine.fleet import fleet_of
from fusion.engine.manager import BeliefManager
from fusion.engine.observation import Observation
from fusion.engine.record import Event, Output, Record, log_order
from fusion.engine.timeline import cell_of
from fusion.runtime.config import Config
from fusion.runtime.offline.making import briefly
from fusion.runtime.offline.replay import tallied
from fusion.runtime.offline.workers import Workers
from fusion.runtime.tally import Tally

# A second or more of work for each of several workers, and some tens of megabytes of records.
STRETCH: Final = 50_000
# Saving and restoring a belief costs a few readings, so each estimate should have many more in a stretch.
READINGS_PER_ESTIMATE: Final = 25

_Beliefs: TypeAlias = dict[str, Any]
_Result: TypeAlias = tuple[list[Output], _Beliefs]


def replay_in_parallel(
    observations: Iterable[Observation], config: Config, tally: Tally, workers: Workers, brief: bool = False
) -> Iterator[Record | Event]:
    """Takes routed observations, in order of time."""
    return tallied(with_derived(config.to_engine(), _replayed(observations, config, workers, brief)), tally)


def _replayed(observations: Iterable[Observation], config: Config, workers: Workers, brief: bool) -> Iterator[Output]:
    windows = {estimate.window for estimate in config.own_estimates().values()}
    running: list[Future[_Result]] = []
    # The next stretch is read, and the last one written, while the workers are busy.
    for readings, until in _stretches(observations, windows):
        results = [task.result() for task in running]
        beliefs = {name: belief for _, saved in results for name, belief in saved.items()}
        running = []
        counts = dict.fromkeys(beliefs, 0) | {name: len(own) for name, own in readings.items()}
        for names in divide(counts, config, workers.count):
            saved = {name: beliefs[name] for name in names if name in beliefs}
            own = [reading for name in names for reading in readings.get(name, ())]
            running.append(workers.submit(_replay_part, part_of(config, names), saved, own, until, brief))
        yield from _merged(results)
    yield from _merged([task.result() for task in running])


def _stretches(
    observations: Iterable[Observation], windows: set[float]
) -> Iterator[tuple[dict[str, list[Observation]], float]]:
    """Readings by estimate, and the time at which they end. No instant is cut in two."""
    readings: dict[str, list[Observation]] = {}
    count, last = 0, 0.0
    for reading in observations:
        is_long = count >= STRETCH and count >= READINGS_PER_ESTIMATE * len(readings)
        if is_long and all(cell_of(reading.time, window) != cell_of(last, window) for window in windows):
            yield readings, reading.time
            readings, count = {}, 0
        readings.setdefault(reading.estimate or "", []).append(reading)
        count, last = count + 1, reading.time
    if readings:
        yield readings, last


def _limits(config: Config) -> dict[str, int]:
    return {name: estimate.fleet.limit for name, estimate in config.estimates.items() if estimate.placeholders()}


def part_of(config: Config, names: Iterable[str]) -> Config:
    """The entries that declare these estimates. They have no shard, since only this one's readings are routed."""
    fleets = _limits(config)
    entries = {entry: config.estimates[entry] for entry in (fleet_of(name, fleets) or name for name in names)}
    return Config.model_construct(estimates=entries)


def divide(counts: Mapping[str, int], config: Config, count: int) -> list[list[str]]:
    """Parts with about equal numbers of readings. A fleet that might fill up stays whole, to decide who is let in."""
    limits = _limits(config)
    by_entry: dict[str, list[str]] = {}
    for name in sorted(counts):
        by_entry.setdefault(fleet_of(name, limits) or name, []).append(name)
    groups: list[list[str]] = []
    for entry, names in by_entry.items():
        groups += [names] if len(names) > limits.get(entry, 1) else [[name] for name in names]
    sized = [(sum(1 + counts[name] for name in names), names) for names in groups]
    parts: list[tuple[int, list[str]]] = [(0, []) for _ in range(min(count, len(groups)))]
    for size, names in sorted(sized, reverse=True):
        load, part = parts[0]
        part += names
        heapq.heapreplace(parts, (load + size, part))
    return [part for _, part in parts]


def _replay_part(config: Config, beliefs: _Beliefs, readings: list[Observation], until: float, brief: bool) -> _Result:
    specs = briefly(config.to_engine(), brief)
    manager = BeliefManager(specs, {**BeliefManager(specs).save(), "estimates": beliefs})
    outputs = [*manager.replay(sorted(readings, key=lambda reading: reading.time)), *manager.advance(until)]
    return sorted(outputs, key=log_order), manager.save()["estimates"]


def _merged(results: list[_Result]) -> Iterator[Output]:
    return heapq.merge(*(outputs for outputs, _ in results), key=log_order)
