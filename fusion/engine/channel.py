"""One estimate's way from readings to published records and events."""

import math
from dataclasses import replace
from itertools import groupby
from typing import Any

from fusion.engine.estimator import Estimator
from fusion.engine.observation import Observation
from fusion.engine.plain import from_plain, to_plain
from fusion.engine.record import Event, Output, Record, SensorStatus, Skipped, Status
from fusion.engine.timeline import Timeline
from fusion.trust import wording


class Channel:
    """Remembers what subscribers were told, which no rollback can take back."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self.timeline = Timeline(estimator)
        self.latest: Record | None = None
        self.told_until = -math.inf
        self.told_status: str | None = None
        self.told_sensors: dict[str, str] = {}
        self.due = math.inf  # when silence could next change a status

    def observe(self, readings: list[Observation], out: list[Output]) -> None:
        """Takes readings in order of time. Gives one record for each instant that is new or revised."""
        timeline = self.timeline
        for _, simultaneous in groupby(readings, lambda reading: timeline.cell(reading.time)):
            admitted = [self._screen(reading, out) for reading in simultaneous if self._is_in_time(reading, out)]
            if not admitted:
                continue
            self.advance(admitted[0].time, out)
            fresh = timeline.add(admitted)
            last = admitted[-1]
            for _repeat in range(len(admitted) - fresh):
                out.append(Skipped(last.time, self.estimator.name, last.sensor, "repeat"))
            if fresh:
                self.publish(max(timeline.newest, self.told_until), out, always=True)

    def _is_in_time(self, reading: Observation, out: list[Output]) -> bool:
        if not self.timeline.is_too_late(reading.time):
            return True
        behind = wording.duration(self.timeline.newest - reading.time)
        detail = f"{behind} behind the newest reading; `lateness` is {wording.duration(self.estimator.spec.lateness)}"
        out.append(Skipped(reading.time, self.estimator.name, reading.sensor, "too late", detail))
        return False

    def _screen(self, reading: Observation, out: list[Output]) -> Observation:
        """An unusable reading goes on without its value: it still shows that the sensor is alive."""
        objection = ("no value", "") if reading.value is None else self.estimator.objection(reading)
        if objection is None:
            return reading
        out.append(Skipped(reading.time, self.estimator.name, reading.sensor, objection[0], objection[1]))
        return replace(reading, value=None, covariance=None)

    def advance(self, now: float, out: list[Output]) -> None:
        """Publishes the timeouts before `now`, each at its own time. They leave the belief untouched."""
        while self.due < now:
            self.publish(self.due, out, always=False)

    def publish(self, time: float, out: list[Output], always: bool) -> None:
        record = self.estimator.record(time)
        changed = record.status != self.told_status
        if always or changed:
            self.latest = record
            out.append(record)
        for sensor, report in record.sensors.items():
            previous = self.told_sensors.get(sensor)
            if report.status != previous:
                self.told_sensors[sensor] = report.status.value
                if previous is not None or report.status is not SensorStatus.OK:
                    reason = report.reason or f"is sound again after being {previous}"
                    out.append(Event(time, record.estimate, sensor, report.status.value, previous, reason))
        if changed:
            reason = record.reason or ("the sensors are sound and agree" if record.status is Status.OK else "")
            out.append(Event(time, record.estimate, None, record.status.value, self.told_status, reason))
            self.told_status = record.status.value
        self.told_until = time
        self.due = self.estimator.next_timeout(time)

    def save(self) -> dict[str, Any]:
        shown = None if self.latest is None else self.latest.time
        told = to_plain([self.told_until, self.told_status, self.told_sensors, shown])
        return {"kind": self.estimator.kind, "told": told, **self.timeline.save()}

    def load(self, saved: dict[str, Any]) -> None:
        self.timeline.load(saved)
        self.told_until, self.told_status, told_sensors, shown = from_plain(saved["told"])
        self.told_sensors = {name: told for name, told in told_sensors.items() if name in self.estimator.spec.sensors}
        if shown is not None:
            self.latest = self.estimator.record(shown)
            self.due = self.estimator.next_timeout(self.told_until)
