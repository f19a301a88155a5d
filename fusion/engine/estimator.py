"""What every kind of estimate shares: who is present, what has timed out, and the record."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from fusion.engine.observation import LARGEST_VALUE, LATEST_TIME, Observation, Value
from fusion.engine.plain import from_plain, to_plain
from fusion.engine.record import Record, SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate
from fusion.trust import wording
from fusion.trust.presence import TIMEOUT_PERIODS, Presence

# A sensor whose period is not known yet may be far slower than its peers: wait this many of their timeouts.
UNKNOWN_PERIOD_GRACE: Final = 20.0
# A declared heartbeat is a promise, so one lost beat is forgiven and the second is not.
TIMEOUT_HEARTBEATS: Final = 2.5


@dataclass(frozen=True, slots=True)
class Summary:
    """A kind's account of its belief. `status` is `starting`, `ok` or `conflict`; the others follow from presence."""

    value: Value
    sd: float | tuple[float, ...] | None
    status: Status = Status.OK
    reason: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


class Estimator(ABC):
    """The belief about one quantity. Only `update`, `load` and `forget` change it.

    A kind keeps all that it learns in `state`, as data that `to_plain` takes, and reads declarations from `spec`.
    """

    kind: str
    state: Any

    def __init__(self, name: str, spec: Estimate) -> None:
        self.name = name
        self.spec = spec
        self.presence = {sensor: Presence() for sensor in spec.sensors}
        self.awaits_newcomers = True  # some sensor's silence has no start yet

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
        """Called once `load` has replaced `state`, for a kind that keeps references into it."""

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        """The cause and detail if the reading cannot be used. By default a reading is one number within range."""
        value = reading.value
        if not isinstance(value, float | int):
            return "not a number", repr(value)
        if not abs(value) <= LARGEST_VALUE:
            return "not finite", repr(value)
        limits = self.spec.range
        if limits is not None and not limits[0] <= value <= limits[1]:
            return "out of range", f"{value:g} is outside [{limits[0]:g}, {limits[1]:g}]"
        return None

    def update(self, time: float, readings: list[Observation]) -> None:
        if self.awaits_newcomers:
            self.awaits_newcomers = False
            for presence in self.presence.values():
                presence.expected_since = min(presence.expected_since, time)
        evidence = []
        for reading in readings:
            presence = self.presence[reading.sensor]
            if reading.offline:
                presence.heard, presence.usable, presence.offline = time, -math.inf, True
                continue
            presence.hear(time, reading.value is not None)
            if reading.value is not None and reading.trust > 0 and self.spec.sensors[reading.sensor].trust != 0:
                presence.usable = time
                evidence.append(reading)
        if evidence:
            self.learn(time, evidence)

    def timeouts(self) -> dict[str, float]:
        """The silence after which each sensor is stale; infinite while nothing tells."""
        known: dict[str, float] = {}
        longest = 0.0
        for name, sensor in self.spec.sensors.items():
            if sensor.timeout is not None:
                timeout = sensor.timeout
            elif sensor.heartbeat is not None:
                timeout = TIMEOUT_HEARTBEATS * sensor.heartbeat
            elif sensor.deadband is not None:
                timeout = math.inf  # its silence means "unchanged"
            else:
                timeout = TIMEOUT_PERIODS * self.presence[name].period()
            known[name] = timeout
            longest = max(longest, timeout)
        grace = UNKNOWN_PERIOD_GRACE * longest or math.inf
        return {name: timeout or grace for name, timeout in known.items()}

    def next_timeout(self, after: float) -> float:
        """The first moment past `after` at which silence alone could change a status."""
        soonest = math.inf
        for name, timeout in self.timeouts().items():
            presence = self.presence[name]
            for moment in (presence.silent_since() + timeout, presence.usable + timeout):
                if after < moment < soonest:
                    soonest = moment
        return soonest

    def record(self, time: float) -> Record:
        """The estimate as it stands at `time`, which is no earlier than the last instant."""
        reports: dict[str, SensorReport] = {}
        expires = -math.inf
        for name, timeout in self.timeouts().items():
            presence = self.presence[name]
            if presence.usable > -math.inf:
                expires = max(expires, presence.usable + timeout)
            report = self._report(name, timeout, time)
            if report is not None:
                reports[name] = report

        summary = self.summarise(time) if time < expires else None
        if summary is None:
            summary = Summary(None, None, Status.STALE, "no sensor has given a usable reading within its timeout")
        status, reason = summary.status, summary.reason
        if status is Status.OK:
            troubles = [f"{name} is {r.status.value}" for name, r in reports.items() if r.status is not SensorStatus.OK]
            if troubles:
                status, reason = Status.DEGRADED, ", ".join(troubles)
        return Record(
            self.name,
            time,
            summary.value,
            summary.sd,
            self.spec.unit,
            self.kind,
            status,
            expires if -math.inf < expires <= LATEST_TIME else None,
            reports,
            reason,
            summary.details,
        )

    def _report(self, name: str, timeout: float, time: float) -> SensorReport | None:
        presence = self.presence[name]
        overdue = time >= presence.silent_since() + timeout
        if presence.heard == -math.inf:
            if not overdue:
                return None
            waited = wording.duration(time - presence.expected_since)
            return SensorReport(SensorStatus.STALE, 0.0, reason=f"has not reported at all in {waited}")
        report = self.assess(name, time)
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
        return SensorReport(status, 0.0, report.noise, report.bias, reason, report.gain)

    def forget(self, sensor: str) -> None:
        """Drops all that was learned of one sensor."""
        if sensor in self.spec.sensors:
            self.presence[sensor], self.awaits_newcomers = Presence(), True
        else:
            self.presence.pop(sensor, None)
        self.unlearn(sensor)

    def save(self) -> Any:
        return to_plain([self.awaits_newcomers, self.presence, self.state])

    def load(self, saved: Any) -> None:
        """Takes over a saved state. Sensors that it lacks start afresh, and those that `spec` lacks are dropped."""
        self.awaits_newcomers, self.presence, self.state = from_plain(saved)
        self.restored()
        for sensor in sorted(self.presence.keys() ^ self.spec.sensors.keys()):
            self.forget(sensor)
