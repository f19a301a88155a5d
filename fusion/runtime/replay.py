"""Runs logs through the same router and engine as the daemon."""

import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from io import BufferedReader
from operator import attrgetter
from typing import Final

from fusion.engine.manager import BeliefManager
from fusion.engine.observation import Observation
from fusion.engine.record import Event, Record, Skipped
from fusion.runtime.adapters import LogOptions, LogReader, Message, Sample, installed, load_plugin
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError
from fusion.runtime.quantities import require_one_quantity
from fusion.runtime.routing import Router
from fusion.runtime.tally import Tally, log

HEAD_BYTES: Final = 65_536


def read_log(file: BufferedReader, name: str, options: LogOptions, tally: Tally) -> Iterator[Sample | Message]:
    """Reads a log with the reader that is surest of its content."""
    head = file.peek(HEAD_BYTES)
    readers: list[LogReader] = [load_plugin("fusion.logs", entry)() for entry in sorted(installed("fusion.logs"))]
    return max(readers, key=lambda reader: reader.recognises(head)).read(file, name, options, tally)


def default_config(entries: Sequence[Sample | Message], pattern: str | None) -> Config:
    """One estimate, `value`, of the log's sensors that match the pattern."""
    units = {e.name: e.unit for e in entries if isinstance(e, Sample) and isinstance(e.value, float | int)}
    taken = {name: units[name] for name in sorted(units) if fnmatch.fnmatchcase(name, pattern or "*")}
    if not units:
        raise InputError("the log has no numeric readings")
    if not taken:
        raise InputError(f"no sensor matches {pattern!r}; the log has {', '.join(sorted(units))}")
    require_one_quantity(taken)
    log.info("fusing %s", ", ".join(taken))
    sensors = {name: {"unit": unit} for name, unit in taken.items()}
    return Config.model_validate({"estimates": {"value": {"sensors": sensors}}})


def observations_in_order(entries: Iterable[Sample | Message], config: Config, tally: Tally) -> list[Observation]:
    router = Router(config, tally)
    observations: list[Observation] = []
    for entry in entries:
        observations += router.from_sample(entry) if isinstance(entry, Sample) else router.from_message(entry)
    if not observations:
        raise InputError(f"the log has no readings of the configured sensors: {', '.join(router.by_column)}")
    return sorted(observations, key=attrgetter("time"))


def replay(observations: Iterable[Observation], config: Config, tally: Tally) -> Iterator[Record | Event]:
    for output in BeliefManager(config.to_engine()).replay(observations):
        if isinstance(output, Skipped):
            tally.note(output)
        else:
            yield output
