"""Runs logs through the same router and engine as the daemon."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from operator import itemgetter

from fusion.engine.manager import BeliefManager
from fusion.engine.observation import Observation
from fusion.engine.record import Event, Output, Record, Skipped
from fusion.runtime.adapters import LogOptions
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError
from fusion.runtime.offline.columns import Columns
from fusion.runtime.offline.headings import listed
from fusion.runtime.offline.logs import Logs
from fusion.runtime.offline.making import briefly
from fusion.runtime.offline.observing import OF_OTHERS, routed
from fusion.runtime.offline.sorting import in_time_order
from fusion.runtime.routing.router import Router
from fusion.runtime.tally import Tally, log


def options_for(config: Config | None, options: LogOptions) -> LogOptions:
    """Adds what a reader should know of the configuration."""
    if config is None:
        return options
    estimates = config.estimates.values()
    return replace(
        options,
        wanted={column for estimate in estimates for name in estimate.inputs() for column in estimate.columns(name)},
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
        tally.skipped[OF_OTHERS] += count
    found = routed(logs, router, columns, tally)
    if logs.topics:
        # Messages are decoded in the order of their arrival, but a payload may carry an earlier time.
        found = map(itemgetter(1), in_time_order((seen.time, seen) for seen in found))
    first = next(found, None)
    if first is None:
        hint = f"; its topics are {listed(sorted(logs.topics))}" if logs.topics else ""
        raise InputError(f"the log has no usable readings of the configured sensors{hint}")
    return chain([first], found)


def replay(
    observations: Iterable[Observation], config: Config, tally: Tally, brief: bool = False
) -> Iterator[Record | Event]:
    return tallied(BeliefManager(briefly(config.to_engine(), brief)).replay(observations), tally)


def tallied(outputs: Iterable[Output], tally: Tally) -> Iterator[Record | Event]:
    for output in outputs:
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
