"""Keeps a log's readings and records on disk between runs, as plain tuples, which pickle several times faster."""

from collections.abc import Iterable, Iterator
from typing import Any

from fusion.engine.observation import Observation
from fusion.engine.record import Output, Record, SensorReport
from fusion.runtime.offline.spool import Spool

# Readings or reports in a page: a few hundred kilobytes.
PAGE = 8_192


class ReadingLog:
    def __init__(self) -> None:
        self._spool = Spool()

    def keeping(self, readings: Iterable[Observation]) -> Iterator[Observation]:
        page: list[Any] = []
        for r in readings:
            is_bare = r.sd is None and r.trust == 1 and r.covariance is None and r.provenance is None and not r.offline
            notes = None if is_bare else (r.sd, r.trust, r.covariance, r.provenance, r.offline)
            page.append((r.sensor, r.value, r.time, r.estimate, notes))
            if len(page) >= PAGE:
                self._spool.add(page)
                page = []
            yield r
        self._spool.add(page)

    def again(self) -> Iterator[Observation]:
        for page in self._spool.pages(0, self._spool.size):
            for sensor, value, time, estimate, notes in page:
                if notes is None:
                    yield Observation(sensor, value, time, estimate=estimate)
                else:
                    yield Observation(sensor, value, time, notes[0], notes[1], estimate, notes[2], notes[3], notes[4])


class OutputLog:
    def __init__(self) -> None:
        self._spool = Spool()
        self._page: list[Any] = []
        self._size = 0

    def add(self, output: Output) -> None:
        if isinstance(output, Record):
            reports = [
                (name, r.status, r.trust, r.noise, r.bias, r.reason, r.gain, r.lag)
                for name, r in output.sensors.items()
            ]
            head = output.estimate, output.time, output.value, output.sd, output.unit, output.kind, output.status
            self._page.append((*head, output.expires, reports, output.reason, output.details or None, output.fields))
            self._size += len(reports)
        else:
            self._page.append(output)
        self._size += 1
        if self._size >= PAGE:
            self._turn_page()

    def _turn_page(self) -> None:
        self._spool.add(self._page)
        self._page, self._size = [], 0

    def again(self) -> Iterator[Output]:
        self._turn_page()
        for page in self._spool.pages(0, self._spool.size):
            for kept in page:
                yield _record(kept) if isinstance(kept, tuple) else kept


def _record(kept: Any) -> Record:
    estimate, time, value, sd, unit, kind, status, expires, reports, reason, details, fields = kept
    sensors = {r[0]: SensorReport(r[1], r[2], r[3], r[4], r[5], r[6], r[7]) for r in reports}
    return Record(estimate, time, value, sd, unit, kind, status, expires, sensors, reason, details, fields)
