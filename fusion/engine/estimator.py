"""What every kind of estimate shares: who is present, what has timed out, and the record."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final, TypeAlias

from mypy_extensions import mypyc_attr

from fusion.engine.finite import require_finite_report
from fusion.engine.hindsight import Hindsight, Run
from fusion.engine.member import Member
from fusion.engine.observation import LARGEST_VALUE, LATEST_TIME, Observation
from fusion.engine.packing import Packer, Packing
from fusion.engine.plain import copied
from fusion.engine.record import Record, SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate
from fusion.engine.stored import ENGINE, Method, Physical, finite, known_sensor
from fusion.trust.presence import Presence

# A sensor whose period is not known yet may be far slower than its peers: wait this many of their timeouts.
UNKNOWN_PERIOD_GRACE: Final = 20.0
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
        self.is_brief = False  # for a table: a record tells only of the sensors whose status may have changed
        self._is_timed = False  # every member has a timeout of its own
        self._reports: dict[str, SensorReport] = {}  # the last record's
        self._reports_stand = False  # of the sensors that have not spoken since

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

    def is_sound(self, sensor: str, time: float) -> bool:
        """Whether `assess` would say `ok`, for a kind that can tell sooner than by asking it."""
        return False

    def spares_the_silent(self) -> bool:
        """Whether the last `learn`, and time alone, change no report of a sound sensor that did not speak."""
        return False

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
        self.awaits_newcomers = self._reports_stand = False
        for presence in self.presence.values():
            presence.expected_since = min(presence.expected_since, time)
        self.expect_resumed(time)
        self.retime()

    def expect_resumed(self, time: float) -> None:
        for member in self.members:
            if member.resumed == math.inf:
                member.resumed, member.has_changed = max(time, math.nextafter(member.presence.heard, math.inf)), True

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
            presence, member.has_changed = member.presence, True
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
        if self._is_timed and self.spares_the_silent():
            for reading in readings:
                member = self.member[reading.sensor]
                member.set_timeout(member.own_timeout())
        else:
            self.retime()
        if evidence:
            self.learn(time, evidence)
            if self.run is not None:
                self.run.learned(time, evidence)
            self._reports_stand = self._reports_stand and self.spares_the_silent()

    def retime(self) -> None:
        """Sets each member's timeout, after any change to their presence."""
        longest, self._is_timed = 0.0, True
        for member in self.members:
            timeout = member.own_timeout()
            if timeout:
                member.set_timeout(timeout)
            longest, self._is_timed = max(longest, timeout), self._is_timed and timeout > 0
        if not self._is_timed:
            for member in self.members:
                if member.own_timeout() == 0:
                    member.set_timeout(UNKNOWN_PERIOD_GRACE * longest or math.inf)

    def timeouts(self) -> dict[str, float]:
        return {member.name: member.timeout for member in self.members}

    def next_timeout(self, after: float) -> float:
        """The first moment past `after` at which silence alone could change a status."""
        soonest, stand = math.inf, self._stand()
        for member in self.reported:
            if member.has_changed or not stand:
                member.date()
            if after < member.overdue_at < soonest:
                soonest = member.overdue_at
            if after < member.expires_at < soonest:
                soonest = member.expires_at
        return soonest

    def _stand(self) -> bool:
        """Whether the last record still holds for each member that has not changed."""
        return self._reports_stand and self.run is None and not self.awaits_newcomers and self.spares_the_silent()

    def record(self, time: float) -> Record:
        """The estimate as it stands at `time`, which is no earlier than the last instant."""
        stand = self._stand()
        reports: dict[str, SensorReport] = {}
        troubled: list[Member] = []
        expires = -math.inf
        for member in self.reported:
            if member.has_changed or not stand or time >= member.overdue_at or member.status is not SensorStatus.OK:
                member.date()
                if not self._is_as_reported(member, time, stand and not member.has_changed):
                    self._report(member, time, reports)
                if member.status is not None and member.status is not SensorStatus.OK:
                    troubled.append(member)
                member.has_changed = False
            expires = max(expires, member.expires_at)
        if stand and not self.is_brief:
            reports = self._with_earlier(reports)
        self._reports, self._reports_stand = reports, True

        summary = self.summarise(time) if time < expires else None
        if summary is None:
            is_paused = all(member.is_paused for member in self.reported)
            why = ALL_PAUSED if is_paused else "no sensor has given a usable reading within its timeout"
            summary = Summary(None, None, Status.STALE, why)
        status, reason = summary.status, summary.reason
        if status is Status.OK and troubled:
            troubles = [f"{member.name} is {member.status}" for member in troubled if self._degrades(member, time)]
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

    def _is_as_reported(self, member: Member, time: float, is_unchanged: bool) -> bool:
        """For a brief record: whether its status is sure to be the same."""
        if not self.is_brief:
            return False
        is_overdue, presence = time >= member.overdue_at, member.presence
        if member.status is not SensorStatus.OK:
            return is_unchanged and is_overdue == (member.status is SensorStatus.STALE)
        if is_overdue or presence.offline or presence.invalid or presence.heard == -math.inf:
            return False
        return self.is_sound(member.name, time) and (self.run is None or self.run.is_sound(member.name, time))

    def _with_earlier(self, reports: dict[str, SensorReport]) -> dict[str, SensorReport]:
        merged = self._reports.copy()
        merged.update(reports)
        if len(merged) == len(self._reports):
            return merged
        return {member.name: merged[member.name] for member in self.reported if member.name in merged}

    def _degrades(self, member: Member, time: float) -> bool:
        """A reference that has left is no trouble while a sensor that it calibrated carries on."""
        status = member.status
        if status is SensorStatus.STALE and member.is_reference and member.has_left(time):
            present = [other.name for other in self.reported if other.is_present(time)]
            return not any(self.describe_sensor(name, time).get("calibrated") for name in present)
        return status is not SensorStatus.PAUSED

    def _report(self, member: Member, time: float, reports: dict[str, SensorReport]) -> None:
        report = member.report(self.assess(member.name, time) if member.presence.heard > -math.inf else None, time)
        if report is not None:
            report = report if self.run is None else self.run.review(member.name, time, report)
            reports[member.name] = require_finite_report(member.name, report)
        member.status = None if report is None else report.status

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
