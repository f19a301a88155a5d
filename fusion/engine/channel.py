"""One estimate's way from readings to published records and events."""

import math
from dataclasses import replace
from typing import Final

from fusion.engine.estimator import ALL_PAUSED, Estimator
from fusion.engine.finite import require_finite
from fusion.engine.gathering import Gathering
from fusion.engine.observation import Observation
from fusion.engine.record import FORGOTTEN, Event, Output, Record, SensorStatus, Skipped, Status
from fusion.engine.spec import Estimate
from fusion.engine.timeline import Timeline
from fusion.trust import wording

# Live, a learned timeout is at least this: Wi-Fi that roams, or TCP that sends again, holds messages for a second.
SHORTEST_LIVE_TIMEOUT: Final = 2.0
# Live, a long rollback waits for this share of its span, and gathers late readings. So however many there are, an
# instant is applied about 1 + 1 / share times.
REVISION_WAIT: Final = 0.25
# With no declared timeout, an estimate that has had no reading for this long says so. A wrong topic shows early.
FIRST_TIMEOUT: Final = 30.0
NEVER_HEARD: Final = "no reading has come"  # the daemon knows such a reason by this start
_LONGEST_ERROR: Final = 200


def _text(status: Status | SensorStatus | None) -> str | None:
    return None if status is None else status.value


class Channel:
    """Remembers what subscribers were told, which no rollback can take back.

    After an exception from `ring`, `revise` or `reset`, or in saving it, the caller must `restart` it.
    """

    def __init__(self, name: str, spec: Estimate, is_live: bool = False) -> None:
        self.name = name
        self.spec = spec
        self.is_live = is_live
        self.idle = math.inf if spec.fleet is None else spec.fleet.idle
        self.paused = {key for key, sensor in spec.sensors.items() if not sensor.enabled}
        self.gathering = Gathering(spec.window)
        self._start()

    def _start(self) -> None:
        self.estimator: Estimator = self.spec.resolved_kind().estimator(self.name, self.spec)
        for member in self.estimator.members:
            member.floor = SHORTEST_LIVE_TIMEOUT if self.is_live and not member.declared_timeout else 0.0
            member.is_paused = member.name in self.paused
        self.timeline = Timeline(self.estimator)
        self.latest: Record | None = None
        self.told_until = -math.inf
        self.told_status: Status | None = None
        self.told_sensors: dict[str, SensorStatus] = {}
        self.is_calm = False  # every sensor was last told as `ok`
        self.revision_due = math.inf  # when the late readings that wait are applied
        self.due = math.inf  # that, or when silence could next change a status

    def restart(self, error: Exception, time: float, out: list[Output]) -> None:
        """Drops the belief and all that was learned, of which nothing can be relied on, and says why."""
        time, previous, sensors = max(time, self.told_until), self.told_status, self.told_sensors
        cause = f"{type(error).__name__}: {error}"[:_LONGEST_ERROR]
        reason = f"was restarted after an error, and learns afresh ({cause})"
        is_news = self.latest is None or self.latest.reason != reason
        self._start()
        self.timeline.newest = self.told_until = time
        self.told_status, self.told_sensors = Status.STARTING, sensors
        self.estimator.expect(time)
        self.due = time + min(self._first_timeout() if is_news else math.inf, self.idle)
        self.latest = self._without_value(time, Status.STARTING, reason)
        out += [self.latest, Skipped(time, self.name, "*", "internal error", cause)]
        if is_news:
            out.append(Event(time, self.name, None, Status.STARTING.value, _text(previous), reason))

    def _without_value(self, time: float, status: Status, reason: str) -> Record:
        unit, kind, fields = self.estimator.unit, self.estimator.kind, self.estimator.fields
        return Record(self.name, time, None, None, unit, kind, status, None, {}, reason, None, fields)

    def _first_timeout(self) -> float:
        timeouts = [member.declared_timeout for member in self.estimator.reported]
        return max([timeout if 0 < timeout < math.inf else FIRST_TIMEOUT for timeout in timeouts])

    def expect(self, time: float) -> None:
        """Readings can come from `time` on. If there has never been one, silence will make the estimate stale."""
        if self.latest is None:
            self.estimator.expect(time)
            self.due = time + self._first_timeout()
        elif any(member.resumed == math.inf for member in self.estimator.members):
            self.estimator.expect_resumed(time)
            self.due = min(self.due, self._next_due())

    def is_vacant(self) -> bool:
        """A member of a fleet that has had no usable reading, or has been forgotten."""
        return self.latest is None and self.spec.fleet is not None

    def observe(self, readings: list[Observation], out: list[Output], is_final: bool) -> None:
        """Takes readings in order of time. Gives a record for each new instant, and one for all that are revised."""
        if self.paused:
            left_out = [reading for reading in readings if reading.sensor in self.paused and reading.value is not None]
            out += [Skipped(reading.time, self.name, reading.sensor, "paused") for reading in left_out]
            readings = [reading for reading in readings if reading.sensor not in self.paused]
        if self.is_live and not is_final:
            readings = self.gathering.passed(readings)
        elif self.gathering.held:
            self.release(out)
        self._take_all(readings, out, is_final)

    def release(self, out: list[Output]) -> None:
        """Applies the readings that are gathered, if any."""
        self._take_all(self.gathering.release(), out, False)

    def _take_all(self, readings: list[Observation], out: list[Output], is_final: bool) -> None:
        start = 0
        for end in range(1, len(readings) + 1):
            if end == len(readings) or self.timeline.cell(readings[end].time) != self.timeline.cell(
                readings[start].time
            ):
                try:
                    self._take(readings[start:end], out, is_final)
                    # Late readings come first, so the last of them is followed by a new instant or by nothing.
                    if self.timeline.waits() and (end == len(readings) or self.timeline.is_new(readings[end].time)):
                        self._revise_unless_costly(out)
                except Exception as error:
                    self.restart(error, readings[start].time, out)
                start = end

    def _take(self, readings: list[Observation], out: list[Output], is_final: bool) -> None:
        simultaneous = [self._screen(reading, out) for reading in readings if self._is_in_time(reading, out)]
        if not simultaneous:
            return
        time = simultaneous[0].time
        while self.due < time:
            self._time_out(out)
        if self.is_vacant() and all(reading.value is None for reading in simultaneous):
            return
        is_new = self.timeline.is_new(time)
        if self.is_live:
            lag = 0.0 if is_new else (1 + REVISION_WAIT) * max(0.0, self.timeline.newest - time)
            for reading in simultaneous:
                member = self.estimator.member[reading.sensor]
                member.lag, member.has_changed = lag, True
        for repeat in self.timeline.add(simultaneous, is_final):
            out.append(Skipped(repeat.time, self.name, repeat.sensor, "repeat"))
        if is_new:
            self._publish_newest(out)

    def _revise_unless_costly(self, out: list[Output]) -> None:
        if self.revision_due < math.inf:
            return
        timeline = self.timeline
        span = timeline.span_of_long_rollback() if self.is_live else 0.0
        if span:
            self.revision_due = max(timeline.newest + REVISION_WAIT * span, self.told_until)
            self._set_due()
        else:
            self._roll_back(out)

    def revise(self, out: list[Output]) -> None:
        """Applies the gathered and the late readings that wait, if any."""
        self.release(out)
        self._roll_back(out)

    def _roll_back(self, out: list[Output]) -> None:
        if self.timeline.waits():
            self.revision_due = math.inf
            self.timeline.revise()
            self._publish_newest(out)

    def _publish_newest(self, out: list[Output]) -> None:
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

    def ring(self, out: list[Output]) -> None:
        """Call at `due`. Gathered readings go first, since they may end the silence."""
        if self.gathering.held:
            self.release(out)
        else:
            self._time_out(out)

    def _time_out(self, out: list[Output]) -> None:
        """Publishes what silence until `due` brings about. The belief stays as it is, but for late readings."""
        if self.timeline.waits():
            self._roll_back(out)
            return
        if self.spec.fleet is None or self.due < self._idle_since() + self.idle:
            self.publish(self.due, out, always=False)
            return
        reason = f"has been silent for {wording.duration(self.due - self.timeline.newest)}"
        out.append(Event(self.due, self.name, None, FORGOTTEN, _text(self.told_status), reason))
        self._start()

    def reset(self, sensor: str, out: list[Output]) -> None:
        self.revise(out)
        self.timeline.seal()
        self.estimator.forget(sensor)
        self.estimator.member[sensor].lapsed = math.nan
        if self.latest is not None:
            self.publish(self.told_until, out, always=True)

    def adopt_pauses(self, paused: set[str], is_kept: bool) -> None:
        """Before it is loaded, or its first reading. A fleet does not forget a member that `is_kept`."""
        self.paused = paused
        self.idle = math.inf if is_kept or self.spec.fleet is None else self.spec.fleet.idle
        for member in self.estimator.members:
            member.is_paused = member.name in paused

    def change_pauses(self, paused: set[str], is_kept: bool, out: list[Output]) -> None:
        before = self.paused
        self.revise(out)
        self.adopt_pauses(paused, is_kept)
        self.switch(before)
        if self.latest is not None:
            self.publish(self.told_until, out, always=True)

    def switch(self, before: set[str]) -> None:
        """Follows a change from the sensors that were paused `before`. The past can then no longer be revised."""
        for sensor in sorted(before ^ self.paused):
            self.timeline.seal()
            self.estimator.set_paused(sensor, sensor in self.paused)
            self.is_calm = False

    def record(self, time: float) -> Record:
        record = require_finite(self.estimator.record(time))
        if record.status is Status.STALE and self.timeline.newest == -math.inf and record.reason != ALL_PAUSED:
            record.reason = NEVER_HEARD
        return record

    def publish(self, time: float, out: list[Output], always: bool) -> None:
        record = self.record(time)
        changed = record.status is not self.told_status
        if always or changed or self._loses_a_say(record):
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

    def _loses_a_say(self, record: Record) -> bool:
        """A label may rest on a value that a sensor holds, so it is told again when any sensor times out."""
        if not isinstance(record.value, str):
            return False
        return any(report.status is not self.told_sensors.get(name) for name, report in record.sensors.items())

    def _tell_sensors(self, record: Record, out: list[Output]) -> None:
        for sensor, report in record.sensors.items():
            previous = self.told_sensors.get(sensor)
            if report.status is SensorStatus.STALE:
                self.lapse(sensor)
            if report.status is not previous:
                self.told_sensors[sensor] = report.status
                if previous is not None or report.status is not SensorStatus.OK:
                    trouble = previous if previous is SensorStatus.DRIFTING else f"being {previous}"
                    back = "was resumed" if previous is SensorStatus.PAUSED else f"is sound again after {trouble}"
                    reason = report.reason or back
                    event = Event(record.time, record.estimate, sensor, report.status.value, _text(previous), reason)
                    out.append(event)
        sound = [report for report in record.sensors.values() if report.status is SensorStatus.OK]
        self.is_calm = record.status is Status.OK and len(sound) == len(self.estimator.reported)

    def lapse(self, sensor: str) -> None:
        member = self.estimator.member.get(sensor)
        if member is not None and not member.presence.offline:
            member.lapsed, member.has_changed = member.presence.heard, True

    def _set_due(self) -> None:
        self.due = self._next_due()

    def _next_due(self) -> float:
        forgotten = math.inf if self.idle == math.inf else max(self._idle_since() + self.idle, self.told_until)
        return min(self.estimator.next_timeout(self.told_until), min(forgotten, self.revision_due))  # compiled in twos

    def _idle_since(self) -> float:
        since = self.timeline.newest
        for member in self.estimator.members:
            since = max(since, member.resumed)
        return since
