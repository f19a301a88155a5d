"""The sensors whose value stands until they report another, and the doors.

A held value never enters the belief that is carried through time. It is applied once, to what is published, so
neither waiting nor repeating adds to it, and it is gone as soon as the sensor changes or goes stale.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, cast

import numpy as np

from fusion.confidence.arrays import Array
from fusion.engine.member import Member
from fusion.engine.observation import Observation
from fusion.engine.spec import Estimate
from fusion.kinds.state.evidence import Door, Evidence, Labels, Reading, Shares, Switch, is_on
from fusion.kinds.state.hold import Hold, kept_after

# Seconds after a door shuts in which a switch may still turn on for someone who has left.
_DOOR_GRACE: Final = 10.0
# A switch that has not changed for this many seconds, longer than most absences by day, may be dead.
_ALIVE: Final = 4 * 3600.0
# The number of changes that equal shares of the states are worth.
_SHARES_WEIGHT: Final = 10
# A switch's value that is at least this likely in every state opposes nobody, as with a motion sensor that is off.
_PLAUSIBLE: Final = 0.15


def is_declared_to_hold(evidence: Evidence, deadband: float | None, heartbeat: float | None) -> bool:
    """A number never does, since each one that it sends is a fresh look."""
    if isinstance(evidence, Switch):
        return deadband is not None or heartbeat is not None
    is_words = isinstance(evidence, Labels) or (isinstance(evidence, Shares) and bool(evidence.reports))
    return isinstance(evidence, Door) or (is_words and deadband is not None)


@dataclass(slots=True)
class Holds:
    """`time_in` is the time that each state is thought to have lasted, up to `until`."""

    by_sensor: dict[str, Hold] = field(default_factory=dict)
    until: float = -math.inf
    time_in: list[float] = field(default_factory=list)


class Holders:
    """Reads and changes `holds`, which is a part of the estimator's state."""

    def __init__(
        self,
        spec: Estimate,
        states: Sequence[str],
        usual: Array,
        evidence: Mapping[str, Evidence],
        members: Mapping[str, Member],
    ) -> None:
        self.learns, self.states, self.usual, self.evidence, self.members = spec.learn, states, usual, evidence, members
        self.doors = {name: s.measures for name, s in spec.sensors.items() if isinstance(s.measures, Door)}
        self.declared = {
            name for name, s in spec.sensors.items() if is_declared_to_hold(evidence[name], s.deadband, s.heartbeat)
        }
        # A declared trust, such as a fitted one, already allows for errors that last.
        self.untempered = {name for name, sensor in spec.sensors.items() if sensor.trust is None}
        self.switches = {name: sort for name, sort in evidence.items() if isinstance(sort, Switch)}
        self.unrated = {name for name, sort in self.switches.items() if spec.learn and sort == Switch(sort.detects)}
        self.holds = Holds()

    def is_holder(self, sensor: str) -> bool:
        hold = self.holds.by_sensor.get(sensor)
        if hold is None:
            return False
        if sensor in self.declared or not (self.learns and sensor in self.switches):
            return sensor in self.declared
        return hold.schedule.reports_changes() or (sensor in self.untempered and hold.schedule.has_lasting_errors())

    def _stands(self, sensor: str, time: float) -> bool:
        hold, member = self.holds.by_sensor.get(sensor), self.members[sensor]
        if hold is None or not hold.trust:
            return False
        return hold.heard == member.presence.heard and member.holds(hold.heard, time)

    def standing(self, time: float) -> list[str]:
        """The sensors of the state that hold a value at that time."""
        return [s for s in self.members if self._stands(s, time) and self.is_holder(s) and s not in self.doors]

    def has_a_say(self, member: Member, time: float) -> bool:
        """Whether it keeps the estimate fresh, which a value that was taken back does not."""
        return time < member.expires() and not (
            self.is_holder(member.name) and not self.holds.by_sensor[member.name].trust
        )

    def end_lapsed(self, time: float) -> None:
        """A hold ends with its timeout, with a pause, or with a later message that was of no use."""
        for sensor, hold in self.holds.by_sensor.items():
            if not self._stands(sensor, time):
                hold.heard, hold.trust = self.members[sensor].presence.heard, 0.0

    def hear(self, time: float, reading: Observation) -> bool:
        """Returns whether it changes what the sensor held."""
        sensor, value = reading.sensor, cast(Reading, reading.value)
        if sensor in self.switches or sensor in self.doors:
            value = "on" if is_on(value) else "off"
        elif sensor not in self.declared:
            return False
        hold = self.holds.by_sensor.setdefault(sensor, Hold(value, time, time))
        changed = hold.hear(time, value, reading.trust)
        if changed and sensor in self.switches:
            kept = kept_after(self._changes())
            self.holds.time_in = [kept * span for span in self.holds.time_in]
        return changed

    def shut_since(self, time: float) -> float:
        """Since when every door is known to be shut; infinite if one is not, or if there is none."""
        holds = self.holds.by_sensor
        if all(self._stands(name, time) and holds[name].is_on() != door.open_when for name, door in self.doors.items()):
            return max((holds[name].since for name in self.doors), default=math.inf)
        return math.inf

    def doors_moved(self, time: float) -> int:
        holds = [self.holds.by_sensor[door] for door in self.doors if door in self.holds.by_sensor]
        return sum(hold.changes > 0 and hold.since == time for hold in holds)

    def forget_recalled(self) -> None:
        for hold in self.holds.by_sensor.values():
            hold.forget()

    def sort_of(self, sensor: str) -> Evidence:
        """Its evidence, with the rates that were learned in place of the defaults."""
        if sensor in self.unrated and self.is_holder(sensor):
            return self.holds.by_sensor[sensor].learned(self.switches[sensor], self._changes())
        return self.evidence[sensor]

    def is_plausible(self, sensor: str) -> bool:
        """Whether it is a switch whose last value would be no surprise in any state."""
        hold = self.holds.by_sensor.get(sensor)
        if hold is None or sensor not in self.switches:
            return False
        may_miss_often = sensor in self.unrated and self.is_holder(sensor) and not hold.is_known()
        return (may_miss_often and not hold.is_on()) or min(self.present_likelihood(sensor)) >= _PLAUSIBLE

    def present_likelihood(self, sensor: str) -> list[float]:
        return self.sort_of(sensor).likelihood(self.holds.by_sensor[sensor].value, self.states)

    def likelihood(self, sensor: str, time: float) -> list[float]:
        """Behind shut doors, a switch that has turned off still speaks for what it saw there."""
        hold = self.holds.by_sensor[sensor]
        if sensor in self.switches and not hold.is_on() and self.shut_since(time) < math.inf:
            likelihood = hold.recall(self.sort_of(sensor).likelihood("on", self.states), self.usual.tolist())
        else:
            likelihood = self.present_likelihood(sensor)
        return [chance / max(likelihood) for chance in likelihood]

    def teaching(self, sensor: str, time: float) -> list[float]:
        """The likelihood for learning rates. A dead switch's past is left out, or its peers would seem to err."""
        hold = self.holds.by_sensor[sensor]
        is_alive = hold.recalled.on > 0 or time - hold.since < _ALIVE
        return self.likelihood(sensor, time) if is_alive else self.present_likelihood(sensor)

    def remember(self, standing: Sequence[str], time: float, span: float) -> None:
        """Notes what the switches held over the `span` before `time`."""
        shut = self.shut_since(time)
        for sensor, hold in self.holds.by_sensor.items() if self.doors else ():
            if shut == math.inf or sensor not in standing:
                hold.forget()
            elif not hold.is_on() or hold.since > shut + _DOOR_GRACE:
                hold.remember(span)

    def learn(self, sensors: Sequence[str], span: float, probabilities: Array) -> None:
        """These sensors held their values for `span`, in which the states had these probabilities."""
        self.holds.time_in = (np.array(self.holds.time_in or 0.0) + span * probabilities).tolist()
        for sensor in sensors:
            if switch := self.switches.get(sensor):
                detectable = sum(
                    float(p) for p, s in zip(probabilities, self.states, strict=True) if s in switch.detects
                )
                self.holds.by_sensor[sensor].learn(span, min(1.0, detectable))

    def forget_shares(self) -> None:
        self.holds.time_in = (math.fsum(self.holds.time_in) * self.usual).tolist()

    def _changes(self) -> int:
        return sum(hold.changes for sensor, hold in self.holds.by_sensor.items() if sensor in self.switches)

    def shares(self) -> Array:
        """The share of the time that each state takes, as far as it has been learned."""
        if not any(self.holds.time_in):
            return self.usual
        changes = self._changes()
        weight = changes / (changes + _SHARES_WEIGHT)
        shares: Array = weight * np.array(self.holds.time_in) / sum(self.holds.time_in) + (1 - weight) * self.usual
        return shares
