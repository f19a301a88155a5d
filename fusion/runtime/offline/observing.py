"""Turns the entries of logs into observations."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Final

from fusion.engine.observation import Observation
from fusion.runtime.adapters import Message, Sample
from fusion.runtime.errors import InputError
from fusion.runtime.offline.columns import Columns
from fusion.runtime.offline.headings import doubtful_units
from fusion.runtime.offline.logs import Entry, Logs, as_sample
from fusion.runtime.offline.vectors import Vectors, unit_meant
from fusion.runtime.routing.route import Route
from fusion.runtime.routing.router import Router
from fusion.runtime.tally import Tally

OF_OTHERS: Final = "of other sensors"


def _sole_routes(router: Router, readers: dict[str, list[str]], stated: dict[str, str | None]) -> dict[str, Route]:
    """Of the names that go to one sensor, which is nearly all of nearly every log, in the unit that is `stated`."""
    sole = {}
    for name, keys in readers.items():
        routes = [route for key in keys for route in router.routes_for(key)]
        unit = stated[name]
        for route in routes:
            with contextlib.suppress(InputError):
                # Asking also tells the router the sensor's usual unit, before any reading in another.
                converting = route if unit is None else router.in_unit(route, unit)
                if len(routes) == 1:
                    sole[name] = converting
    return sole


def _if_sound(route: Route, time: Any, decoded: Any, sd: Any, trust: float) -> Observation | None:
    """`None` leaves it to the router to say what is wrong, and where."""
    try:
        value = None if route.is_missing(decoded) else route.value_of(decoded)
        return None if value is None else route.observation(value, time, sd, trust)
    except (ValueError, OverflowError):
        return None


def routed(logs: Logs, router: Router, columns: Columns, tally: Tally) -> Iterator[Observation]:
    """Keeps `tally.read` at the readings that it gives plus those that were skipped on the way."""
    doubtful = doubtful_units(logs.sensors)
    vectors = Vectors(logs, router, columns, doubtful)
    readers = columns.readers | {key: [key] for key in vectors.units}
    stated = {name: logs.sensors[name].unit for name in columns.readers} | vectors.units
    sole = {name: route for name, route in _sole_routes(router, readers, stated).items() if name not in doubtful}
    entries: Iterator[Any] = vectors.joined(logs.entries()) if vectors.units else logs.entries()
    quick = 0
    for entry in entries:
        parts: tuple[Any, ...] = entry  # compiled, an `Entry` would be unboxed and boxed again
        name, origin, seen = parts[1], parts[6], None
        route = sole.get(name)
        if route is not None and origin is not None and origin.units.get(name) == stated[name]:
            seen = _if_sound(route, parts[0], parts[2], parts[3], parts[4])
        if seen is not None:
            quick += 1
            yield seen
        elif origin is None or name in readers:
            yield from _through_router(entry, readers.get(name, []), router, tally, doubtful.get(name))
    tally.read += quick


def _through_router(
    entry: Entry, keys: list[str], router: Router, tally: Tally, doubtful: str | None
) -> list[Observation]:
    item = as_sample(entry)
    read, skipped = tally.read, tally.skipped.total()
    if isinstance(item, Message):
        found = router.from_message(item)
        if not found and (read, skipped) == (tally.read, tally.skipped.total()):
            tally.skip(OF_OTHERS)
    else:
        samples = (_named(item, key, unit_meant(item.unit, doubtful, router.routes_for(key))) for key in keys)
        found = [seen for sample in samples for seen in router.from_sample(sample)]
    tally.read = read + tally.skipped.total() - skipped + sum(seen.value is not None for seen in found)
    return found


def _named(sample: Sample, name: str, unit: str | None) -> Sample:
    return sample if sample.name == name and sample.unit == unit else replace(sample, name=name, unit=unit)
