"""What every kind of estimate shares: who is present, what has timed out, and the record."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from mypy_extensions import mypyc_attr

from fusion.engine.hindsight import Hindsight, Run
from fusion.engine.observation import LARGEST_VALUE, LATEST_TIME, Observation
from fusion.engine.packing import Packer, Packing
from fusion.engine.plain import copied
from fusion.engine.record import Record, SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate, Sensor
from fusion.engine.stored import ENGINE, Method, Physical, finite, known_sensor
from fusion.trust import wording
from fusion.trust.presence import TIMEOUT_PERIODS, Presence

# A sensor whose period is not known yet may be far slower than its peers: wait this many of their timeouts.
UNKNOWN_PERIOD_GRACE: Final = 20.0
# A declared heartbeat is a promise, so one lost beat is forgiven and the second is not.
TIMEOUT_HEARTBEATS: Final = 2.5
# A reference that is silent for this many of its timeouts has left: long enough for an alert on `degraded` to fire.
LEFT_TIMEOUTS: Final = 10.0
ALL_PAUSED: Final = "every sensor is paused"

# An estimator's `presence` and `state` at some moment, which nothing changes.
Checkpoint: TypeAlias = Packing


@dataclass(slots=True, init=False)
class Summary:
    """A kind's account of its belief. `status` is `starting`, `ok` or `conflict`; the others follow from presence."""

    value: Any  # as in a record, or NumPy's like of it
    sd: Any
    status: Status
    reason: str | None
    details: Mapping[str, Any] | None

    def __init__(
        self,
        value: Any,
        sd: Any,
        status: Status = Status.OK,
        reason: str | None = None,
        details: Mapping[str, Any] | None = None,
    ) -> None:
        self.value, self.sd, self.details = value, sd, details
        self.status, self.reason = status, reason


class Member:
    """One sensor of an estimate. `timeout` is the silence after which it is absent; infinite while nothing tells.

    `floor`, `lag`, `lapsed` and `resumed` decide when it is called stale, and change no belief.
    """

    def __init__(self, name: str, sensor: Sensor) -> None:
        self.name = name
        self.is_heeded = sensor.trust != 0
        self.is_reference = sensor.reference
        self.is_paused = not sensor.enabled
        self.presence = Presence()
        self.timeout = math.inf
        self.floor = 0.0
        self.lag = 0.0  # how long its readings take to be applied, beyond the others'
        self.lapsed = math.nan  # when it had last been heard as it was called stale
        self.resumed = -math.inf  # when its last pause ended; infinite until the time is next told
        self.declared_timeout = 0.0
        if sensor.timeout is not None:
            self.declared_timeout = sensor.timeout
        elif sensor.heartbeat is not None:
            self.declared_timeout = TIMEOUT_HEARTBEATS * sensor.heartbeat
        elif sensor.deadband is not None:
            self.declared_timeout = math.inf  # its silence means "unchanged"

    def is_present(self, time: float) -> bool:
        """Whether its last reading that was evidence is within its timeout."""
        return time < self.presence.usable + self.timeout

    def holds(self, read: float, time: float) -> bool:
        """Whether a reading from the time `read` still stands."""
        return time < read + self.timeout and not self.presence.offline

    def expires(self) -> float:
        """When its last reading that was evidence no longer keeps the estimate fresh."""
        return self.presence.usable + max(self.timeout, self.floor)

    def overdue(self) -> float:
        """When its silence makes it stale. That lasts until it is heard, though its peers lengthen its timeout."""
        if self.is_paused or self.lapsed == self.presence.heard:
            return -math.inf
        return max(self.presence.silent_since(), self.resumed) + max(self.timeout, self.floor) + self.lag

    def is_awaited(self) -> bool:
        """Whether it has not been heard since its pause ended."""
        return self.presence.heard < self.resumed and self.presence.offline

    def has_left(self, time: float) -> bool:
        silence = time - max(self.presence.heard, self.resumed) - self.lag
        return self.presence.heard > -math.inf and silence >= LEFT_TIMEOUTS * max(self.timeout, self.floor)


@mypyc_attr(allow_interpreted_subclasses=True)
class Estimator(ABC):
    """The belief about one quantity. Only `update`, `rollback`, `load`, `set_paused` and `forget` change it.

    A kind keeps all that it learns in `state`, as data that `plain` takes, and reads declarations from `spec`.
    """

    state: Any

    def __init__(self, name: str, spec: Estimate) -> None:
        self.name = name
        self.spec = spec
        self.kind = spec.resolved_kind().name
        self.unit = spec.unit
        self.fields = spec.fields()
        self.lowest, self.highest = spec.range or (-math.inf, math.inf)
        self.members = [Member(name, sensor) for name, sensor in spec.sensors.items()]
        self.reported = self.members  # those that a record tells of, and that keep it fresh
        self.member = {member.name: member for member in self.members}
        self.presence = {member.name: member.presence for member in self.members}
        self.awaits_newcomers = True  # some sensor's silence has no start yet
        self.run: Run | None = None  # while a log is being smoothed

    @abstractmethod
    def learn(self, time: float, readings: list[Observation]) -> None:
        """Takes in one instant's readings, which passed `objection` and come sorted by sensor."""

    @abstractmethod
    def summarise(self, time: float) -> Summary | None:
        """The belief carried forward to `time`, or `None` where there is none yet."""

    @abstractmethod
    def assess(self, sensor: str, time: float) -> SensorReport:
        """What has been learned of a sensor, silence and unusable readings aside."""

    @abstractmethod
    def unlearn(self, sensor: str) -> None:
        """Gives the sensor a fresh entry in `state`, or removes its entry if `spec` no longer names it."""

    def restored(self) -> None:  # noqa: B027
        """Called once `state` has been replaced, for a kind that keeps references into it or must check it."""

    def interrupt(self, sensor: str) -> None:  # noqa: B027
        """The sensor is paused, for a kind that would take its next reading to tell of the time between."""

    def method(self) -> Method:
        """How `state` is stored."""
        return Method()

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        """What is known of a sensor that has been heard, in the terms of docs/reference/stored-state.md."""
        report = self.assess(sensor, time)
        return {"offset": report.bias, "gain": report.gain, "noise": report.noise, "status": report.status.value}

    def describe_belief(self, time: float) -> Physical | None:
        """The belief in those terms, if there is one. `time` is that of the last usable reading."""
        summary = self.summarise(time)
        if summary is None or not isinstance(summary.value, float):
            return None
        covariance = [[summary.sd * summary.sd]] if isinstance(summary.sd, float) else None
        return {"time": time, "mean": [summary.value], "covariance": covariance}

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:  # noqa: B027
        """Fills a fresh `state` from what another method described. By default all is learned again."""

    def hindsight(self) -> Hindsight:
        """Its part in smoothing a log."""
        return Hindsight(self)

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        """The cause and detail if the reading cannot be used. By default a reading is one number within range."""
        value = reading.value
        if not isinstance(value, float):
            return "not a number", repr(value)
        if not abs(value) <= LARGEST_VALUE:
            return "not finite", repr(value)
        if not self.lowest <= value <= self.highest:
            return "out of range", f"{value:g} is outside [{self.lowest:g}, {self.highest:g}]"
        return None

    def expect(self, time: float) -> None:
        """Starts the silence of the sensors that could not have been heard before."""
        self.awaits_newcomers = False
        for presence in self.presence.values():
            presence.expected_since = min(presence.expected_since, time)
        self.expect_resumed(time)
        self.retime()

    def expect_resumed(self, time: float) -> None:
        for member in self.members:
            if member.resumed == math.inf:
                member.resumed = max(time, math.nextafter(member.presence.heard, math.inf))

    def set_paused(self, sensor: str, is_paused: bool) -> None:
        """To a kind, a paused sensor is offline until its first reading afterwards. The caller withholds the others."""
        member = self.member[sensor]
        member.is_paused, member.lapsed, member.resumed = is_paused, math.nan, -math.inf if is_paused else math.inf
        member.presence.usable, member.presence.offline = -math.inf, True
        self.awaits_newcomers = True
        self.interrupt(sensor)

    def update(self, time: float, readings: list[Observation]) -> None:
        if self.awaits_newcomers:
            self.expect(time)
        evidence = []
        admitted = readings if self.run is None else self.run.admit(time, readings)
        for reading in readings:
            member = self.member[reading.sensor]
            presence = member.presence
            if reading.offline:
                presence.heard, presence.usable, presence.offline = time, -math.inf, True
                continue
            presence.hear(time, reading.value is not None)
            if (
                reading.value is not None
                and reading.trust > 0
                and member.is_heeded
                and (admitted is readings or reading in admitted)
            ):
                presence.usable = time
                evidence.append(reading)
        self.retime()
        if evidence:
            self.learn(time, evidence)
            if self.run is not None:
                self.run.learned(time, evidence)

    def retime(self) -> None:
        """Sets each member's timeout, after any change to their presence."""
        longest = 0.0
        for member in self.members:
            member.timeout = member.declared_timeout or TIMEOUT_PERIODS * member.presence.period()
            longest = max(longest, member.timeout)
        for member in self.members:
            member.timeout = member.timeout or UNKNOWN_PERIOD_GRACE * longest or math.inf

    def timeouts(self) -> dict[str, float]:
        return {member.name: member.timeout for member in self.members}

    def next_timeout(self, after: float) -> float:
        """The first moment past `after` at which silence alone could change a status."""
        soonest = math.inf
        for member in self.reported:
            silent, unusable = member.overdue(), member.expires()
            if after < silent < soonest:
                soonest = silent
            if after < unusable < soonest:
                soonest = unusable
        return soonest

    def record(self, time: float) -> Record:
        """The estimate as it stands at `time`, which is no earlier than the last instant."""
        reports: dict[str, SensorReport] = {}
        expires = -math.inf
        is_troubled = False
        for member in self.reported:
            if member.presence.usable > -math.inf and not member.is_paused:
                expires = max(expires, member.expires())
            report = self._report(member, time)
            if report is not None:
                report = reports[member.name] = (
                    report if self.run is None else self.run.review(member.name, time, report)
                )
                is_troubled = is_troubled or report.status is not SensorStatus.OK

        summary = self.summarise(time) if time < expires else None
        if summary is None:
            is_paused = all(member.is_paused for member in self.reported)
            why = ALL_PAUSED if is_paused else "no sensor has given a usable reading within its timeout"
            summary = Summary(None, None, Status.STALE, why)
        status, reason = summary.status, summary.reason
        if status is Status.OK and is_troubled:
            troubles = [f"{name} is {r.status}" for name, r in reports.items() if self._degrades(name, r.status, time)]
            if troubles:
                status, reason = Status.DEGRADED, ", ".join(troubles)
        return Record(
            self.name,
            time,
            summary.value,
            summary.sd,
            self.unit,
            self.kind,
            status,
            expires if -math.inf < expires <= LATEST_TIME else None,
            reports,
            reason,
            summary.details,
            self.fields,
        )

    def _degrades(self, sensor: str, status: SensorStatus, time: float) -> bool:
        """A reference that has left is no trouble while a sensor that it calibrated carries on."""
        member = self.member[sensor]
        if status is SensorStatus.STALE and member.is_reference and member.has_left(time):
            present = [other.name for other in self.reported if other.is_present(time)]
            return not any(self.describe_sensor(name, time).get("calibrated") for name in present)
        return status is not SensorStatus.OK and status is not SensorStatus.PAUSED

    def _report_when_out(self, member: Member, time: float) -> SensorReport:
        """From the start of a pause to the first reading after it."""
        is_known = member.presence.heard > -math.inf
        known = self.assess(member.name, time) if is_known else SensorReport(SensorStatus.OK, 0.0)
        status, reason = known.status, known.reason
        if member.is_paused:
            status = SensorStatus.PAUSED
            reason = "was paused by its owner" if self.spec.sensors[member.name].enabled else "has `enabled = false`"
        elif time >= member.overdue():
            status, reason = SensorStatus.STALE, "has not reported since it was resumed"
        elif status is SensorStatus.STALE:
            status, reason = SensorStatus.OK, None
        return SensorReport(status, 0.0, known.noise, known.bias, reason, known.gain, known.lag)

    def _report(self, member: Member, time: float) -> SensorReport | None:
        if member.is_paused or member.is_awaited():
            return self._report_when_out(member, time)
        presence = member.presence
        overdue = time >= member.overdue()
        if presence.heard == -math.inf:
            if not overdue:
                return None
            waited = wording.duration(time - presence.expected_since)
            return SensorReport(SensorStatus.STALE, 0.0, reason=f"has not reported at all in {waited}")
        report = self.assess(member.name, time)
        if presence.offline:
            status, reason = SensorStatus.STALE, "says that it is offline"
        elif overdue:
            status, reason = SensorStatus.STALE, f"has been silent for {wording.duration(time - presence.heard)}"
            if presence.period() > 0:
                reason += f"; it used to report every {wording.duration(presence.period())}"
        elif presence.invalid:
            status = SensorStatus.INVALID
            reason = f"has been sending unusable values for {wording.duration(time - presence.invalid_since)}"
        else:
            return report
        return SensorReport(status, 0.0, report.noise, report.bias, reason, report.gain, report.lag)

    def forget(self, sensor: str) -> None:
        """Drops all that was learned of one sensor."""
        if sensor in self.member:
            self.presence[sensor] = self.member[sensor].presence = Presence()
            self.awaits_newcomers = True
        else:
            self.presence.pop(sensor, None)
        self.unlearn(sensor)
        self.retime()

    def packer(self) -> Packer:
        return self.method().packer(self.state)

    def checkpoint(self) -> Checkpoint:
        return self.packer().pack([self.presence, self.state])

    def rollback(self, checkpoint: Checkpoint) -> None:
        presence, state = self.packer().unpack(checkpoint)
        self._adopt(presence, state)

    def _adopt(self, presence: dict[str, Presence], state: Any) -> None:
        """Sensors that these lack start afresh, and those that `spec` lacks are dropped."""
        self.presence, self.state = presence, state
        self.awaits_newcomers = True
        for member in self.members:
            member.presence = self.presence.get(member.name) or Presence()
        self.restored()
        for sensor in sorted(self.presence.keys() ^ self.member.keys()):
            self.forget(sensor)
        self.retime()

    def write(self, checkpoint: Checkpoint) -> dict[str, Any]:
        presence, state = self.packer().unpack(checkpoint)
        return self._written(presence, state)

    def _written(self, presence: dict[str, Presence], state: Any) -> dict[str, Any]:
        return {"presence": ENGINE.encode(presence), "method": self.method().write(state)}

    def read(self, saved: Mapping[str, Any]) -> Checkpoint | None:
        """What `write` was given, unless this method cannot use it."""
        state = self.method().read(saved.get("method"), self.state, self.name)
        return None if state is None else self.packer().pack([ENGINE.decode(saved["presence"]), state])

    def save(self) -> dict[str, Any]:
        return self.physical() | self.promises() | self._written(self.presence, self.state)

    def promises(self) -> dict[str, Any]:
        """What a kind keeps outside `state` because no rollback may undo it, as strict JSON data."""
        return {}

    def adopt_promises(self, saved: Mapping[str, Any]) -> None:  # noqa: B027
        """Takes them back from among other keys."""

    def physical(self) -> dict[str, Any]:
        """The part of what is saved that any method can resume from."""
        heard = max([member.presence.heard for member in self.members])
        usable = max([member.presence.usable for member in self.members])
        sensors = {
            member.name: known_sensor(member.presence.period(), self.describe_sensor(member.name, heard))
            for member in self.members
            if member.presence.heard > -math.inf
        }
        belief = finite(self.describe_belief(usable)) if usable > -math.inf else None
        return {"kind": self.kind, "sensors": sensors, "belief": belief}

    def load(self, saved: Mapping[str, Any]) -> bool:
        """Gives a new estimator what was saved. Returns whether that is exact, and not from the physical part alone."""
        self.adopt_promises(saved)
        exact = self.method().read(saved.get("method"), self.state, self.name)
        self._adopt(ENGINE.decode(saved["presence"]), copied(self.state) if exact is None else exact)
        if exact is None:
            sensors = {name: known for name, known in saved["sensors"].items() if name in self.member}
            self.resume(copied(sensors), copied(saved["belief"]))
            self.retime()
        return exact is not None
