"""One estimate's way from readings to published records and events."""

import math
from dataclasses import replace
from typing import Any

from fusion.engine.declarations import Change
from fusion.engine.estimator import Estimator
from fusion.engine.observation import Observation
from fusion.engine.record import FORGOTTEN, Event, Output, Record, SensorStatus, Skipped, Status
from fusion.engine.spec import Estimate
from fusion.engine.stored import ENGINE
from fusion.engine.timeline import Timeline
from fusion.trust import wording


def _text(status: Status | SensorStatus | None) -> str | None:
    return None if status is None else status.value


class Channel:
    """Remembers what subscribers were told, which no rollback can take back."""

    def __init__(self, name: str, spec: Estimate) -> None:
        self.name = name
        self.spec = spec
        self.idle = math.inf if spec.fleet is None else spec.fleet.idle
        self._start()

    def _start(self) -> None:
        self.estimator: Estimator = self.spec.resolved_kind().estimator(self.name, self.spec)
        self.timeline = Timeline(self.estimator)
        self.latest: Record | None = None
        self.told_until = -math.inf
        self.told_status: Status | None = None
        self.told_sensors: dict[str, SensorStatus] = {}
        self.is_calm = False  # every sensor was last told as `ok`
        self.due = math.inf  # when silence could next change a status

    def is_vacant(self) -> bool:
        """A member of a fleet that has had no usable reading, or has been forgotten."""
        return self.latest is None and self.spec.fleet is not None

    def observe(self, readings: list[Observation], out: list[Output], is_final: bool) -> None:
        """Takes readings in order of time. Gives one record for each instant that is new or revised."""
        admitted: list[Observation] = []
        cell = math.nan
        for reading in readings:
            if admitted and self.timeline.cell(reading.time) != cell:
                self._take(admitted, out, is_final)
                admitted = []
            cell = self.timeline.cell(reading.time)
            if self._is_in_time(reading, out):
                admitted.append(self._screen(reading, out))
        if admitted:
            self._take(admitted, out, is_final)

    def _take(self, simultaneous: list[Observation], out: list[Output], is_final: bool) -> None:
        self.advance(simultaneous[0].time, out)
        if self.is_vacant() and all(reading.value is None for reading in simultaneous):
            return
        repeats = self.timeline.add(simultaneous, is_final)
        for repeat in repeats:
            out.append(Skipped(repeat.time, self.name, repeat.sensor, "repeat"))
        if len(repeats) < len(simultaneous):
            self.publish(max(self.timeline.newest, self.told_until), out, always=True)

    def _is_in_time(self, reading: Observation, out: list[Output]) -> bool:
        if not self.timeline.is_too_late(reading.time):
            return True
        behind, lateness = self.timeline.newest - reading.time, self.spec.lateness
        why = f"`lateness` is {wording.duration(lateness)}" if behind > lateness else "that time is no longer open"
        detail = f"{wording.duration(behind)} behind the newest reading; {why}"
        out.append(Skipped(reading.time, self.name, reading.sensor, "too late", detail))
        return False

    def _screen(self, reading: Observation, out: list[Output]) -> Observation:
        """An unusable reading goes on without its value: it still shows that the sensor is alive."""
        if reading.offline:
            return reading
        objection = ("no value", "") if reading.value is None else self.estimator.objection(reading)
        if objection is None:
            return reading
        out.append(Skipped(reading.time, self.name, reading.sensor, objection[0], objection[1]))
        return replace(reading, value=None, covariance=None)

    def advance(self, now: float, out: list[Output]) -> None:
        """Publishes the timeouts before `now`, each at its own time. They leave the belief untouched."""
        while self.due < now:
            self.ring(out)

    def ring(self, out: list[Output]) -> None:
        """Publishes what silence until `due` brings about."""
        if self.due < self.timeline.newest + self.idle:
            self.publish(self.due, out, always=False)
            return
        reason = f"has been silent for {wording.duration(self.due - self.timeline.newest)}"
        out.append(Event(self.due, self.name, None, FORGOTTEN, _text(self.told_status), reason))
        self._start()

    def reset(self, sensor: str, out: list[Output]) -> None:
        self.timeline.seal()
        self.estimator.forget(sensor)
        if self.latest is not None:
            self.publish(self.told_until, out, always=True)

    def publish(self, time: float, out: list[Output], always: bool) -> None:
        record = self.estimator.record(time)
        changed = record.status is not self.told_status
        if always or changed:
            self.latest = record
            out.append(record)
        if not (self.is_calm and record.status is Status.OK):
            self._tell_sensors(record, out)
        if changed:
            reason = record.reason or ("the sensors are sound and agree" if record.status is Status.OK else "")
            out.append(Event(time, record.estimate, None, record.status.value, _text(self.told_status), reason))
            self.told_status = record.status
        self.told_until = time
        self._set_due()

    def _tell_sensors(self, record: Record, out: list[Output]) -> None:
        for sensor, report in record.sensors.items():
            previous = self.told_sensors.get(sensor)
            if report.status is not previous:
                self.told_sensors[sensor] = report.status
                if previous is not None or report.status is not SensorStatus.OK:
                    trouble = previous if previous is SensorStatus.DRIFTING else f"being {previous}"
                    reason = report.reason or f"is sound again after {trouble}"
                    event = Event(record.time, record.estimate, sensor, report.status.value, _text(previous), reason)
                    out.append(event)
        self.is_calm = record.status is Status.OK and len(record.sensors) == len(self.estimator.reported)

    def _set_due(self) -> None:
        forgotten = max(self.timeline.newest + self.idle, self.told_until)
        self.due = min(self.estimator.next_timeout(self.told_until), forgotten)

    def save(self) -> dict[str, Any]:
        told = {
            "until": ENGINE.encode(self.told_until),
            "status": _text(self.told_status),
            "sensors": {name: status.value for name, status in self.told_sensors.items()},
            "shown": None if self.latest is None else self.latest.time,
            "due": ENGINE.encode(self.due),
        }
        return {**self.estimator.save(), "told": told, "timeline": self.timeline.save()}

    def load(self, saved: dict[str, Any], change: Change | None) -> None:
        if change is not None and not change.keeps_method:
            saved = saved | {"method": None}
        is_unchanged = self.estimator.load(saved) and change is None
        self.timeline.load(saved["timeline"], revisable=is_unchanged)
        told = saved["told"]
        self.told_until, self.due, shown = ENGINE.decode([told["until"], told["due"], told["shown"]])
        self.is_calm = False
        self.told_status = None if told["status"] is None else Status(told["status"])
        self.told_sensors = {name: SensorStatus(s) for name, s in told["sensors"].items() if name in self.spec.sensors}
        for sensor in () if change is None else change.recalibrated:
            self.estimator.forget(sensor)
        if shown is not None:
            if not is_unchanged:
                # A shorter timeout may have passed already, so the statuses are looked at again.
                shown = self.due = self.told_until
            self.latest = self.estimator.record(shown)

    @staticmethod
    def heard(saved: dict[str, Any]) -> float:
        """The time of a saved channel's newest reading."""
        return float(ENGINE.decode(saved["timeline"]["newest"]))

    @staticmethod
    def last_told(saved: dict[str, Any]) -> tuple[float, str | None]:
        return ENGINE.decode(saved["told"]["until"]), saved["told"]["status"]
