"""One sensor of an estimate: when it is absent, and what a record then says of it."""

import math
from typing import Final

from fusion.engine.record import SensorReport, SensorStatus
from fusion.engine.spec import Sensor
from fusion.trust import wording
from fusion.trust.presence import TIMEOUT_PERIODS, Presence

# A declared heartbeat is a promise, so one lost beat is forgiven and the second is not.
TIMEOUT_HEARTBEATS: Final = 2.5
# A reference that is silent for this many of its timeouts has left: long enough for an alert on `degraded` to fire.
LEFT_TIMEOUTS: Final = 10.0


class Member:
    """`timeout` is the silence after which it is absent; infinite while nothing tells.

    `floor`, `lag`, `lapsed` and `resumed` decide when it is called stale, and change no belief.
    """

    def __init__(self, name: str, sensor: Sensor) -> None:
        self.name = name
        self.is_heeded = sensor.trust != 0
        self.is_reference = sensor.reference
        self.is_enabled = sensor.enabled
        self.is_paused = not sensor.enabled
        # As of the last record. Whoever changes its presence, or a time below, sets `has_changed`.
        self.status: SensorStatus | None = None
        self.overdue_at = self.expires_at = -math.inf
        self.has_changed = False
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
        usable = self.presence.usable
        return usable + max(self.timeout, self.floor) if usable > -math.inf else usable

    def overdue(self) -> float:
        """When its silence makes it stale. That lasts until it is heard, though its peers lengthen its timeout."""
        if self.is_paused or self.lapsed == self.presence.heard:
            return -math.inf
        return max(self.presence.silent_since(), self.resumed) + max(self.timeout, self.floor) + self.lag

    def date(self) -> None:
        self.overdue_at, self.expires_at = self.overdue(), -math.inf if self.is_paused else self.expires()

    def set_timeout(self, timeout: float) -> None:
        self.timeout, self.has_changed = timeout, self.has_changed or timeout != self.timeout

    def own_timeout(self) -> float:
        """The one that is declared, or follows from its period. 0 while neither is known."""
        return self.declared_timeout or TIMEOUT_PERIODS * self.presence.period()

    def is_awaited(self) -> bool:
        """Whether it has not been heard since its pause ended."""
        return self.presence.heard < self.resumed and self.presence.offline

    def has_left(self, time: float) -> bool:
        silence = time - max(self.presence.heard, self.resumed) - self.lag
        return self.presence.heard > -math.inf and silence >= LEFT_TIMEOUTS * max(self.timeout, self.floor)

    def report(self, known: SensorReport | None, time: float) -> SensorReport | None:
        """Adds its silence or its unusable readings to what is `known` of it, which is nothing before it is heard."""
        presence = self.presence
        if self.is_paused or self.is_awaited():
            return self._report_when_out(known or SensorReport(SensorStatus.OK, 0.0), time)
        is_overdue = time >= self.overdue()
        if known is None:
            if not is_overdue:
                return None
            waited = wording.duration(time - presence.expected_since)
            return SensorReport(SensorStatus.STALE, 0.0, reason=f"has not reported at all in {waited}")
        if presence.offline:
            status, reason = SensorStatus.STALE, "says that it is offline"
        elif is_overdue:
            status, reason = SensorStatus.STALE, f"has been silent for {wording.duration(time - presence.heard)}"
            if presence.period() > 0:
                reason += f"; it used to report every {wording.duration(presence.period())}"
        elif presence.invalid:
            status = SensorStatus.INVALID
            reason = f"has been sending unusable values for {wording.duration(time - presence.invalid_since)}"
        else:
            return known
        return SensorReport(status, 0.0, known.noise, known.bias, reason, known.gain, known.lag)

    def _report_when_out(self, known: SensorReport, time: float) -> SensorReport:
        """From the start of a pause to the first reading after it."""
        status, reason = known.status, known.reason
        if self.is_paused:
            status = SensorStatus.PAUSED
            reason = "was paused by its owner" if self.is_enabled else "has `enabled = false`"
        elif time >= self.overdue():
            status, reason = SensorStatus.STALE, "has not reported since it was resumed"
        elif status is SensorStatus.STALE:
            status, reason = SensorStatus.OK, None
        return SensorReport(status, 0.0, known.noise, known.bias, reason, known.gain, known.lag)
