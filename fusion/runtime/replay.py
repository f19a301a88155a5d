"""Runs logs through the same router and engine as the daemon."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from typing import Any, Final, TypeAlias

from fusion.engine.manager import BeliefManager
from fusion.engine.observation import Observation, Value
from fusion.engine.record import Event, Record, Skipped
from fusion.runtime.adapters import LogOptions, Message, Sample
from fusion.runtime.columns import Columns
from fusion.runtime.config import Config
from fusion.runtime.defaults import default_config as default_config
from fusion.runtime.errors import InputError
from fusion.runtime.headings import listed
from fusion.runtime.logs import Logs, as_sample
from fusion.runtime.routing import Router
from fusion.runtime.sorting import in_time_order
from fusion.runtime.tally import Tally, log
from fusion.runtime.units import Conversion

# sensor, estimate, how to interpret a value, its units, the values that mean no reading
_Shortcut: TypeAlias = tuple[str, str, Callable[[Any, Conversion], Value], Conversion, tuple[float | str, ...]]

_OF_OTHERS: Final = "of other sensors"


def options_for(config: Config | None, options: LogOptions) -> LogOptions:
    """Adds what a reader should know of the configuration."""
    if config is None:
        return options
    estimates = config.estimates.values()
    return replace(
        options,
        wanted={column for estimate in estimates for name in estimate.sensors for column in estimate.columns(name)},
        topics=Router(config, Tally()).topics,
        keys=[keys for estimate in estimates if (keys := estimate.placeholders())],
    )


def observations(logs: Logs, config: Config, tally: Tally) -> Iterator[Observation]:
    """What the configured sensors read, in order of time. Raises `InputError` at once if that is nothing."""
    router = Router(config, tally)
    columns = Columns(logs, router)
    for problem in columns.problems():
        log.warning("%s", problem)
    if columns.ignored:
        log.info("ignoring %s", listed(columns.ignored))
        count = sum(logs.sensors[name].count for name in columns.ignored)
        tally.read += count
        tally.skipped[_OF_OTHERS] += count
    routed = _routed(logs, router, columns, tally)
    if logs.topics:
        # Messages are decoded in the order of their arrival, but a payload may carry an earlier time.
        routed = map(itemgetter(1), in_time_order((seen.time, seen) for seen in routed))
    first = next(routed, None)
    if first is None:
        hint = f"; its topics are {listed(sorted(logs.topics))}" if logs.topics else ""
        raise InputError(f"the log has no usable readings of the configured sensors{hint}")
    return chain([first], routed)


def _routed(logs: Logs, router: Router, columns: Columns, tally: Tally) -> Iterator[Observation]:
    """Keeps `tally.read` at the readings that it gives plus those that were skipped on the way."""
    shortcuts = _shortcuts(logs, router, columns)
    readers = columns.readers | {key: [key] for parts in columns.vectors.values() for key, _, _ in parts}
    quick = 0
    for entry in columns.with_vectors(logs.entries()) if columns.vectors else logs.entries():
        time, name, value, sd, trust, _, origin = entry
        shortcut = shortcuts.get(name)
        if shortcut is not None and origin is not None and value is not None:
            sensor, estimate, interpret, units, invalid = shortcut
            try:
                if value not in invalid:
                    seen = Observation(sensor, interpret(value, units), time, sd and sd * units.scale, trust, estimate)
                    quick += 1
                    yield seen
                    continue
            except (ValueError, OverflowError):
                pass  # the router will say what is wrong, and where
        elif origin is not None and name not in readers:
            continue
        item = as_sample(entry)
        accounted = tally.read - tally.skipped.total()
        if isinstance(item, Message):
            before = tally.read, tally.skipped.total()
            found = router.from_message(item)
            if not found and before == (tally.read, tally.skipped.total()):
                tally.skip(_OF_OTHERS)
        else:
            found = [seen for key in readers.get(name, ()) for seen in router.from_sample(_named(item, key))]
        tally.read = accounted + tally.skipped.total() + sum(seen.value is not None for seen in found)
        yield from found
    tally.read += quick


def _shortcuts(logs: Logs, router: Router, columns: Columns) -> dict[str, _Shortcut]:
    """For the names that go to one sensor in the unit that it expects, which is nearly all of nearly every log."""
    shortcuts: dict[str, _Shortcut] = {}
    for name, keys in columns.readers.items():
        routes = [route for key in keys for route in router.routes_for(key)]
        if len(routes) == 1:
            route = routes[0]
            if logs.sensors[name].unit is None or route.config.unit is not None or route.unit is None:
                shortcuts[name] = (
                    route.sensor,
                    route.estimate,
                    route.config.interpret,
                    route.units,
                    route.config.invalid,
                )
    return shortcuts


def _named(sample: Sample, name: str) -> Sample:
    return sample if sample.name == name else replace(sample, name=name)


def replay(observations: Iterable[Observation], config: Config, tally: Tally) -> Iterator[Record | Event]:
    for output in BeliefManager(config.to_engine()).replay(observations):
        if isinstance(output, Skipped):
            tally.note(output)
        else:
            yield output


def summary(tally: Tally, unread: Tally, records: int) -> str:
    """`tally` counted the readings, and `unread` the lines that gave none."""

    def causes(counted: Tally) -> str:
        each = ", ".join(f"{count:,} {cause}" for cause, count in counted.skipped.most_common())
        return f" ({each})" if each else ""

    skipped, lines = tally.skipped.total(), unread.skipped.total()
    readings = f"read {_counted(tally.read, 'reading')}: used {max(tally.read - skipped, 0):,}"
    rest = f"; could not use {_counted(lines, 'line')}{causes(unread)}" if lines else ""
    return f"{readings}, skipped {skipped:,}{causes(tally)}{rest}; wrote {_counted(records, 'record')}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
