"""Matches the names in a log to the sensors of a configuration."""

import difflib
from collections.abc import Iterator

from fusion.runtime.errors import InputError
from fusion.runtime.offline.headings import folded, listed, split_unit
from fusion.runtime.offline.logs import Logs
from fusion.runtime.routing.router import COLUMN_JOINER, Router
from fusion.runtime.units import same_unit


class Columns:
    """`readers` gives, for a name in the log, the router's names that read it. `vectors` does so for sets of names."""

    def __init__(self, logs: Logs, router: Router) -> None:
        self._logs, self._router = logs, router
        self._spellings: dict[str, list[str]] = {}
        for name in logs.sensors:
            self._spellings.setdefault(folded(name), []).append(name)
        self._declared = {column for key in router.by_column for column in key.split(COLUMN_JOINER)}
        self.readers: dict[str, list[str]] = {}
        self.vectors: dict[str, list[tuple[str, int, int]]] = {}  # the router's name, the part, the number of parts
        self.missing: list[str] = []
        for key, routes in router.by_column.items():
            # A live receiver's sensor needs no `column` to read that receiver's log.
            fields = [str(r.config.field or "position") for r in routes if r.config.format == "nmea"]
            is_found = self._add(key, key.split(COLUMN_JOINER)) or (fields and self._add(key, fields[:1]))
            if not is_found and any(route.config.enabled for route in routes):
                self.missing.append(key)
        for columns in router.fleet_columns(logs.sensors):
            key = COLUMN_JOINER.join(columns)
            if key not in router.by_column and router.routes_for(key):
                self._add(key, list(columns))
        self.ignored = [name for name in logs.sensors if name not in self.readers and name not in self.vectors]

    def _add(self, key: str, columns: list[str]) -> bool:
        parts = [self._names_for(column) for column in columns]
        for part, names in enumerate(parts if all(parts) else ()):
            for name in names:
                if len(parts) == 1:
                    self.readers.setdefault(name, []).append(key)
                else:
                    self.vectors.setdefault(name, []).append((key, part, len(parts)))
        return all(parts)

    def _names_for(self, column: str) -> list[str]:
        """Its own name. Failing that, or in other files, names that differ only in case, spacing or a unit."""
        alike = self._spellings.get(folded(column)) or self._spellings.get(folded(split_unit(column)[0]), [])
        if column in self._logs.sensors:
            alike = [name for name in alike if not self._logs.share_a_file(name, column)]
            return [column, *(name for name in alike if name not in self._declared)]
        return [name for name in alike if name not in self._declared]

    def problems(self) -> list[str]:
        """What to warn of. Raises `InputError` where a result would be meaningless."""
        if not self.readers and not self.vectors and not self._logs.topics:
            wanted = listed([key.replace(COLUMN_JOINER, " with ") for key in self.missing])
            raise InputError(
                f"the log has no readings of the configured sensors{wanted and ': '}{wanted}. "
                + (
                    f"It has {listed(self.ignored)}; set each sensor's `column`"
                    if self.ignored
                    else "It has none at all"
                )
            )
        problems = []
        for key in self.missing if self._logs.sensors else ():
            close = difflib.get_close_matches(key, self.ignored[:1000], n=1)
            hint = f"; if it is {close[0]!r}, set `column` to that" if close else ""
            problems.append(f"the log has no readings of {key.replace(COLUMN_JOINER, ' with ')}{hint}")
        return problems + list(self._unit_problems())

    def _unit_problems(self) -> Iterator[str]:
        for name, keys in self.readers.items():
            if (unit := self._logs.sensors[name].unit) is None:
                continue
            for route in (route for key in keys for route in self._router.routes_for(key)):
                declared = route.config.unit
                if declared is not None and not same_unit(unit, declared):
                    yield f"the log gives {name} in {unit}, but it is read as {declared}, as the configuration says"
                elif route.unit is None:
                    try:
                        self._router.in_unit(route, unit)
                    except InputError as error:
                        raise InputError(f"{route.estimate} cannot read {name}: {error}") from None
