"""The sensors of a state, judged by one another: who has a vote, who is set aside, and who is in dispute."""

import math
from collections.abc import Iterable, Mapping
from typing import Final, cast

import numpy as np

from fusion.confidence.arrays import Array
from fusion.engine.observation import Observation
from fusion.engine.record import SensorReport, SensorStatus
from fusion.engine.spec import Estimate
from fusion.kinds.state.evidence import Reading, Switch
from fusion.kinds.state.health import Health, Peer
from fusion.kinds.state.hold import FIRST_FALSE_ALARM_RATE
from fusion.kinds.state.holders import Holders
from fusion.trust import wording
from fusion.trust.cusum import Cusum

# A reference outvotes any number of other sensors.
REFERENCE_VOTE: Final = 1e6
# A held value is judged once in this many seconds, which outlasts a detector's hold time and most of its errors.
LOOK_PERIOD: Final = 300.0
# Enough looks to raise or to clear any alarm, however long the silence was.
MOST_LOOKS: Final = 20
# Seconds that someone may stay in a room unnoticed by all but one sensor: a night's sleep, and more.
LONGEST_UNNOTICED: Final = 12 * 3600.0
# The keenest switch, if it has at least this hit rate, is in dispute once its peers have been on without it for this
# many seconds, beyond this multiple of their false alarms. That outlasts one detection's hold time.
KEEN: Final = 0.75
MOST_MISSED: Final = 1200.0
FALSE_ALARM_MARGIN: Final = 3.0


class Diagnosis:
    """Reads and changes `health`, which is a part of the estimator's state."""

    def __init__(self, spec: Estimate, holders: Holders, trusts: Mapping[str, float], usual_trust: float) -> None:
        self.spec, self.holders, self.trusts = spec, holders, trusts
        self.states, self.usual = holders.states, holders.usual.tolist()
        # Each likelihood is tempered by the trust declared for it before it is tested.
        self.strengths = {sensor: min(1.0, trust / usual_trust) for sensor, trust in trusts.items()}
        self.health: dict[str, Health] = {}

    def trust(self, sensor: str) -> float:
        return self.trusts[sensor] * (self.health[sensor].trust() if self.spec.learn else 1.0)

    def vote(self, sensor: str) -> float:
        return self.health[sensor].vote(REFERENCE_VOTE if self.spec.sensors[sensor].reference else self.trusts[sensor])

    def sound(self, time: float) -> list[str]:
        """The sensors that have a vote: present, and not excluded."""
        holders = self.holders
        polled = [s for s, member in holders.members.items() if member.is_present(time) and not holders.is_holder(s)]
        present = {*polled, *holders.standing(time)}
        return [s for s in self.spec.sensors if s in present and not self.health[s].is_excluded()]

    def opinions(self) -> Array:
        return np.array([health.belief for health in self.health.values()])

    def set_opinions(self, time: float, polled: Array) -> None:
        """A held value's opinion is not carried through time: it is what that value gives, once."""
        for health, belief in zip(self.health.values(), polled.tolist(), strict=True):
            health.belief = belief
        for sensor in self.holders.standing(time):
            joint = self.holders.usual * self.tempered(sensor, self.holders.present_likelihood(sensor))
            self.health[sensor].belief = (joint / joint.sum()).tolist()

    def tempered(self, sensor: str, held: list[float]) -> list[float]:
        strength, largest = self.holders.holds.by_sensor[sensor].trust * self.strengths[sensor], max(held)
        return [(chance / largest) ** strength for chance in held]

    def _peers(self, time: float) -> dict[str, Peer]:
        return {
            s: Peer(self.vote(s), self.health[s].belief, not self.holders.is_plausible(s)) for s in self.sound(time)
        }

    def judge_polled(self, time: float, heard: list[tuple[Observation, list[float]]]) -> None:
        tempered = []
        for reading, likelihood in heard:
            chances = [chance ** (reading.trust * self.strengths[reading.sensor]) for chance in likelihood]
            surprise = self.health[reading.sensor].learn(time, cast(Reading, reading.value), chances, self.usual)
            tempered.append((reading.sensor, chances, surprise))

        sound = self._peers(time) if heard else {}
        for sensor, chances, surprise in tempered:
            health = self.health[sensor]
            if peers := [peer for name, peer in sound.items() if name != sensor]:
                health.compare(
                    time, chances, self.usual, self.vote(sensor), peers, not self.holders.is_plausible(sensor)
                )
            else:
                # With no sound peer, only agreement with its own history can clear its alarm.
                health.outvoted.weigh(time, surprise if health.outvoted.raised else min(0.0, surprise))
                health.disputed = Cusum()
        self._settle(sound)

    def judge_held(self, standing: list[str], last: float, time: float) -> None:
        """Held values are judged by the clock, since their errors last however often they are repeated."""
        for look in range(math.floor(last / LOOK_PERIOD) + 1, math.floor(time / LOOK_PERIOD) + 1)[:MOST_LOOKS]:
            sound = self._peers(time)
            for sensor in standing:
                peers = [peer for name, peer in sound.items() if name != sensor]
                if peers and not self.holders.is_plausible(sensor):
                    chances = self.tempered(sensor, self.holders.present_likelihood(sensor))
                    self.health[sensor].compare(look * LOOK_PERIOD, chances, self.usual, self.vote(sensor), peers)
                else:
                    self.health[sensor].count_agreement(look * LOOK_PERIOD)
            self._settle(sound)
        for sensor in standing:
            if self._is_frozen(sensor, time):
                self.health[sensor].mark_stuck()
                self._settle([sensor])
        self._count_misses([s for s in standing if not self.health[s].is_excluded()], time - last)

    def _count_misses(self, sound: list[str], span: float) -> None:
        """A CUSUM against a radar that is frozen at "off". A motion sensor's bursts are too short to dispute that."""
        holders = self.holders
        holds = {sensor: holders.holds.by_sensor[sensor] for sensor in sound if sensor in holders.switches}
        hits = {sensor: cast(Switch, holders.sort_of(sensor)).hit_rate for sensor in holds}
        keen = sorted((sensor for sensor in holds if hits[sensor] >= KEEN), key=lambda sensor: -hits[sensor])
        if not keen or holds[keen[0]].is_on() or self.spec.sensors[keen[0]].reference:
            return
        own, detects = holds.pop(keen[0]), set(holders.switches[keen[0]].detects)
        peers = [sensor for sensor in holds if detects.issuperset(holders.switches[sensor].detects)]
        # Not as learned: beside a frozen radar, every detection is learned as a false alarm.
        rate = math.fsum(
            FIRST_FALSE_ALARM_RATE if s in holders.unrated else holders.switches[s].false_alarm_rate for s in peers
        )
        is_missing = any(holds[sensor].is_on() and holds[sensor].since > own.since for sensor in peers)
        is_missing = is_missing and all(holds[sensor].is_on() for sensor in keen[1:])  # two bear each other out
        if own.missed < MOST_MISSED:
            own.missed = max(0.0, own.missed + span * (is_missing - FALSE_ALARM_MARGIN * rate))

    def _is_frozen(self, sensor: str, time: float) -> bool:
        """Whether a switch has been on for far longer than ever before, and its peers see nothing."""
        switch, hold, health = (
            self.holders.switches.get(sensor),
            self.holders.holds.by_sensor[sensor],
            self.health[sensor],
        )
        if switch is None or health.stuck or self.spec.sensors[sensor].reference or not hold.is_overlong(time):
            return False
        others = {self._says(peer) for peer in self.sound(time) if peer != sensor}
        is_unbelievable = health.disputed.raised or time - hold.since > LONGEST_UNNOTICED
        return is_unbelievable and bool(others) and others.isdisjoint(switch.detects)

    def _settle(self, were_sound: Iterable[str]) -> None:
        """Setting a sensor aside settles any dispute."""
        if any(self.health[sensor].is_excluded() for sensor in were_sound):
            for health in self.health.values():
                health.disputed = Cusum()
            for hold in self.holders.holds.by_sensor.values():
                hold.missed = 0.0

    def _says(self, sensor: str) -> str:
        return self.states[int(np.argmax(self.health[sensor].belief))]

    def conflict(self, time: float) -> tuple[str | None, list[str]]:
        """The reason if there is one, and the sensors that disagree."""
        missing = [sensor for sensor, hold in self.holders.holds.by_sensor.items() if hold.missed >= MOST_MISSED]
        is_troubled = missing or any(h.disputed.raised or h.is_excluded() for h in self.health.values())
        if not (self.spec.learn and is_troubled):
            return None, []
        sound = self.sound(time)
        if not sound:
            return "the only sensors that still report have been set aside", []
        for sensor in missing:
            if sensor in sound and len(sound) > 1:
                return f"{sensor} has stayed off while the others were often on, and nothing shows who is right", sound
        if len(sound) == 1 or not any(self.health[sensor].disputed.raised for sensor in sound):
            return None, []
        sides = ", ".join(f"{sensor} says {self._says(sensor)}" for sensor in sound)
        return f"the sensors have kept disagreeing, and nothing shows who is right: {sides}", sound

    def report(self, sensor: str, time: float) -> SensorReport:
        health = self.health[sensor]
        if not (self.spec.learn and health.is_excluded()):
            return SensorReport(SensorStatus.OK, self.trust(sensor))
        others = self.states[health.others_state]
        if health.stuck:
            value = health.value if isinstance(health.value, str) else wording.reading(health.value or 0.0, None)
            hold = self.holders.holds.by_sensor.get(sensor)
            is_overlong = hold is not None and self.holders.is_holder(sensor) and hold.is_overlong(time)
            why = "far longer than ever before" if is_overlong else f"even when the others said {others}"
            held = wording.duration(time - health.unchanged_since)
            return SensorReport(SensorStatus.STUCK, 0.0, reason=f"has read {value} for {held}, {why}")
        if health.retest is not None:
            return SensorReport(SensorStatus.STUCK, 0.0, reason="has moved again, and is on probation")
        reason = (
            f"has contradicted the others in {health.contradictions} of {health.readings} readings over"
            f" {wording.duration(time - health.outvoted.since)}, last when they said {others}"
        )
        steadily = not health.erratic.raised and 2 * health.contradictions > health.readings
        shifted = steadily and not isinstance(health.value, str)
        return SensorReport(SensorStatus.OFFSET if shifted else SensorStatus.NOISY, 0.0, reason=reason)
