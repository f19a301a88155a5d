"""Joins the columns that make up one reading, such as x, y and z. It runs for each of their cells."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fusion.runtime.adapters import Sample
from fusion.runtime.errors import InputError
from fusion.runtime.offline.columns import Columns
from fusion.runtime.offline.logs import Entry, Logs, Origin
from fusion.runtime.routing.route import Route
from fusion.runtime.routing.router import Router
from fusion.runtime.units import Conversion, conversion, converts


def unit_meant(stated: str | None, doubtful: str | None, routes: Sequence[Route]) -> str | None:
    """`Rain (in)` is in inches if a length is wanted, and `Temperature (in)` only indoors."""
    if doubtful and stated is None and all(route.unit and converts(doubtful, route.unit) for route in routes):
        return doubtful
    return stated


class _Unit:
    """A vector has one unit, the `route`'s, but each of its columns may state another."""

    def __init__(self, stated: str | None, route: Route | None) -> None:
        self.stated = self.name = stated
        self.units: Conversion | None = None
        self.is_refused = False
        if route is not None and stated is not None:
            is_on_earth = getattr(route.config, "measures", None) == "gnss" and converts(stated, "°")
            target = "°" if is_on_earth else route.unit
            try:
                self.units, self.name = conversion(stated, target), target
            except InputError:
                self.is_refused = True

    def convert(self, value: Any) -> Any:
        if self.is_refused and isinstance(value, float | int):
            return f"{value:g} {self.stated}"  # as text, the router refuses it and shows the unit
        return self.units.apply(value) if self.units is not None and isinstance(value, float | int) else value


class _Vector:
    """Gathers the parts of one instant. `first` is the part that came first, whose place and trust stand for all."""

    def __init__(self, key: str, size: int) -> None:
        self.key, self._size = key, size
        self.values: list[Any] = [None] * size
        self.heard = 0  # a bit for each part
        self.first: Any = None
        self.unit = _Unit(None, None)
        self._origin = Origin("", {})

    def close(self) -> Entry:
        time, _, cell, sd, trust, line, origin = self.first
        values: Any = self.values
        self.values, self.heard = [None] * self._size, 0
        if None in values:
            values = None
        unit = self.unit
        scale = 1.0 if unit.units is None else unit.units.scale
        if origin is None:
            whole = replace(cell, value=values, name=self.key, sd=cell.sd and cell.sd * scale, unit=unit.name)
            return time, self.key, whole, None, 1.0, 0, None
        if self._origin.file != origin.file or self._origin.units.get(self.key) != unit.name:
            self._origin = Origin(origin.file, {} if unit.name is None else {self.key: unit.name})
        return time, self.key, values, sd and sd * scale, trust, line, self._origin


class _Column:
    """`parts` are the vectors that it is in, each with its place there."""

    def __init__(self, parts: list[tuple[_Vector, int]], route: Route | None, doubtful: str | None) -> None:
        self.parts, self._route, self._doubtful = parts, route, doubtful
        self.origin: object = None  # of its last cell, which was in `unit`
        self.unit = _Unit(None, None)

    def unit_for(self, stated: str | None) -> _Unit:
        route = self._route
        return _Unit(stated if route is None else unit_meant(stated, self._doubtful, [route]), route)


class Vectors:
    """`units` has each vector's usual unit, by the router's name for it."""

    def __init__(self, logs: Logs, router: Router, columns: Columns, doubtful: dict[str, str]) -> None:
        self.units: dict[str, str | None] = {}
        self._columns: dict[str, _Column] = {}
        self._read_alone = columns.readers
        vectors = {key: _Vector(key, size) for parts in columns.vectors.values() for key, _, size in parts}
        for name, logged in logs.sensors.items():
            if parts := columns.vectors.get(name):
                routes = [route for key, _, _ in parts for route in router.routes_for(key)]
                route = routes[0] if routes and routes[0].unit and routes[0].config.unit is None else None
                column = _Column([(vectors[key], part) for key, part, _ in parts], route, doubtful.get(name))
                self._columns[name] = column
                for key, _, _ in parts:
                    self.units.setdefault(key, column.unit_for(logged.unit).name)

    def joined(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        """Gives each vector at the end of its instant, in place of its parts. One that lacks a part has no value."""
        begun: list[_Vector] = []
        instant = 0.0
        entry: Any
        for entry in entries:
            if entry[0] != instant:
                for vector in begun:
                    yield vector.close()
                begun, instant = [], entry[0]
            name, value, origin = entry[1], entry[2], entry[6]
            column = self._columns.get(name)
            if column is None or (origin is None and not isinstance(value, Sample)):
                yield entry
                continue
            if name in self._read_alone:
                yield entry
            if origin is None:
                column.origin, column.unit, value = None, column.unit_for(value.unit), value.value
            elif origin is not column.origin:
                column.origin, column.unit = origin, column.unit_for(origin.units.get(name))
            value = column.unit.convert(value)
            for vector, part in column.parts:
                if vector.heard >> part & 1:
                    begun.remove(vector)
                    yield vector.close()
                if not vector.heard:
                    vector.first, vector.unit = entry, column.unit
                    begun.append(vector)
                vector.values[part] = value
                vector.heard |= 1 << part
        for vector in begun:
            yield vector.close()
