"""A level or an angle with learned trust: `trust/` chooses each reading's confidence, and ⊕ applies it."""

import math
from dataclasses import dataclass, field
from typing import Any, Final, cast

from fusion.confidence.floats import Information
from fusion.engine.estimator import Estimator, Summary
from fusion.engine.learners import apply_learner, default_trust
from fusion.engine.observation import Observation
from fusion.engine.plain import rename
from fusion.engine.record import SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate, Sensor
from fusion.engine.stored import Method, Physical
from fusion.filtering.angles import most_central, nearest_turn, wrapped
from fusion.kinds.level import opening, stored
from fusion.kinds.level.bank import Bank, Filter
from fusion.kinds.level.calibration import Calibration
from fusion.kinds.level.diagnosis import conflict_reason, sensor_reason
from fusion.kinds.level.panel import Panel
from fusion.kinds.level.peer import Dossier, Peer
from fusion.kinds.level.study import study
from fusion.kinds.level.weighing import Challenge, Evidence, absorb_discord, weigh
from fusion.kinds.level.zero import UNKNOWN, Zero
from fusion.trust.consensus import median
from fusion.trust.stored import NOISE_PARTS

# No reading is taken as more precise than this share of the prediction's variance, which rounding could not bear.
LEAST_NOISE: Final = 1e-10
# Headings whose offsets leave the zero this uncertain, in turns, have no mean to speak of. Two at right angles do.
OPPOSED: Final = 1 / 8


@dataclass(slots=True)
class LevelState:
    dossiers: dict[str, Dossier]
    panel: Panel = field(default_factory=Panel)
    challenge: Challenge = field(default_factory=Challenge)
    bank: Bank | None = None
    heard: int = 0  # readings since the panel last sat
    # The first guess until there is a bank. After that, the belief of a learner other than Kalman's.
    mean: float = math.nan
    variance: float = math.inf


PARTS: Final = (LevelState, Dossier, Calibration, Panel, Zero, Challenge, Bank, Filter, *NOISE_PARTS)
METHOD: Final = Method(2, PARTS, {1: lambda data: rename(data, unrest="ratio")})


def _peer(name: str, sensor: Sensor, trust: float, circle: float) -> Peer:
    peer = Peer(name)
    peer.trust = trust if sensor.trust is None else sensor.trust
    peer.bias, peer.gain = sensor.bias or 0.0, sensor.gain or 1.0
    if sensor.noise is not None:
        peer.noise = sensor.noise / peer.gain
    peer.accuracy = sensor.accuracy or 0.0
    peer.deadband = (sensor.deadband or 0.0) / peer.gain
    peer.step = max((sensor.resolution or 0.0) / peer.gain, peer.deadband)
    peer.is_reference = sensor.reference
    peer.is_anchor = sensor.reference or sensor.bias is not None
    peer.has_known_gain = sensor.gain is not None or circle > 0
    return peer


class LearnedLevel(Estimator):
    """`circle` is an angle's whole turn, or 0. A `learner` of `None` is Kalman's, in its scalar form."""

    def __init__(self, name: str, spec: Estimate, process_noise: float | None, learner: Any, circle: float) -> None:
        super().__init__(name, spec)
        self.walk = None if process_noise is None else process_noise * process_noise
        self.learner = learner
        self.circle = circle
        trust = 1.0 if learner is None else default_trust(learner)
        self.peers = [_peer(sensor, spec.sensors[sensor], trust, circle) for sensor in sorted(spec.sensors)]
        self.by_name = {peer.name: peer for peer in self.peers}
        self.seats = [self.member[peer.name] for peer in self.peers]
        self.holders = [peer for peer in self.peers if peer.deadband]
        self.reports: dict[str, SensorReport] = {}  # those that hold until the sensor or the panel next speaks
        self.state = self.level = LevelState({peer.name: peer.dossier for peer in self.peers})
        self.level.panel.zero.unit = "°" if circle else spec.unit or ""

    def learn(self, time: float, readings: list[Observation]) -> None:
        state, bank = self.level, self.level.bank
        if bank is None:
            self._open(time, readings)
            return
        mean_before, variance_before = bank.mean, bank.variance
        bank.predict(time, self.walk)
        must_sit = False
        evidence: list[Evidence] = []
        for reading in readings:
            peer = self.by_name[reading.sensor]
            must_sit = must_sit or peer.is_new() or not peer.dossier.is_live
            self._hear(time, peer, reading, bank.mean + state.panel.centre)
            if state.panel.voters > 1 and not peer.is_new() and peer.is_echo():
                peer.dossier.readings -= 1
            elif not peer.is_new() or self._introduce(peer, bank):
                evidence.append(self._evidence(peer, bank, False))
        for peer in self.holders:
            if peer.dossier.is_live and not peer.is_new() and self.presence[peer.name].heard < time:
                peer.dossier.repeats.hear(time, peer.dossier.repeats.value, bank.mean + state.panel.centre)
                evidence.append(self._evidence(peer, bank, True))

        self._choose_confidences(evidence, bank, bank.mean - mean_before)
        self._combine(evidence, bank, bank.mean - mean_before, bank.variance - variance_before)
        level, is_doubted = bank.mean + state.panel.centre, state.challenge.is_outvoted()
        for item in evidence:
            must_sit = study(time, item, state.panel, level, bank.variance, is_doubted) or must_sit
            if item.peer.dossier.repeats.stuck:
                # Its readings are no longer evidence, so they cannot keep the estimate fresh.
                presence = self.presence[item.peer.name]
                presence.usable = min(presence.usable, item.peer.dossier.repeats.since)
        state.heard += len(evidence)
        if must_sit or state.heard >= state.panel.voters * state.panel.recess:
            self._sit(time, bank)
        else:
            for reading in readings:
                self.reports.pop(reading.sensor, None)

    def _hear(self, time: float, peer: Peer, reading: Observation, level: float) -> None:
        dossier, raw = peer.dossier, cast(float, reading.value)
        value = (raw - peer.bias) / peer.gain
        if self.circle:
            # A half turn could fall on either side, so lean towards where the last reading was.
            expected = level + dossier.calibration.offset + dossier.last_error / 2
            if not peer.is_new():
                expected += dossier.shift.mean - self.level.panel.centre
            elif not dossier.readings:
                expected += self.level.panel.zero.level
            value = nearest_turn(value, expected, self.circle)
        dossier.readings += 1
        dossier.is_live, dossier.last_value, dossier.last_trust = True, value, reading.trust
        dossier.repeats.hear(time, raw, level)
        if not peer.is_new():
            peer.reconsider()
        dossier.last_noise = peer.usual_noise(reading.sd)
        if reading.sd == 0 or peer.noise == 0:
            dossier.last_noise = max(dossier.last_noise, UNKNOWN)

    def _evidence(self, peer: Peer, bank: Bank, is_held: bool) -> Evidence:
        dossier = peer.dossier
        dossier.last_noise = max(dossier.last_noise, LEAST_NOISE * bank.variance)
        corrected = dossier.calibration.correct(dossier.last_value) - dossier.shift.mean + self.level.panel.gauge
        usual = dossier.last_noise + (peer.held_variance() if is_held else 0.0)
        return Evidence(peer, corrected - bank.mean, usual, is_held)

    def _choose_confidences(self, evidence: list[Evidence], bank: Bank, carried: float) -> None:
        someone_is_sound = False
        for peer in self.peers:
            if peer.votes() and not peer.dossier.repeats.is_frozen():
                someone_is_sound = True
                break
        for item in evidence:
            dossier = item.peer.dossier
            is_sound = not dossier.fault and not dossier.repeats.is_frozen()
            item.counts = is_sound or (not someone_is_sound and not dossier.repeats.stuck)
            # One that reads too high or too low still sees changes, which matters where only one other is left.
            item.may_deny = item.counts or (self.level.panel.voters < 2 and not dossier.repeats.is_frozen())
            if self.level.panel.voters > 1:
                absorb_discord(item, bank.variance, carried)
        weigh(evidence, bank.variance)
        challenge = self.level.challenge
        if challenge.hear(evidence):
            bank.allow_jump(challenge.size)
            for name in challenge.backers:
                self.by_name[name].dossier.reliability.refund(self.by_name[name].dossier.shift.run)
            challenge.uphold()
            self.reports.clear()
            weigh(evidence, bank.variance)

    def _combine(self, evidence: list[Evidence], bank: Bank, movement: float, growth: float) -> None:
        """One ⊕. For the Kalman learner it adds each reading's precision, times the confidence in it."""
        state, predicted = self.level, bank.mean
        pooled = Information()
        for item in evidence:
            if item.counts:
                pooled.add(item.distance, item.noise, item.trust * item.weight)
        if pooled.precision * bank.variance > LEAST_NOISE:
            bank.update(predicted + pooled.mean(), 1 / pooled.precision, self.walk)
        for item in evidence:
            item.error = item.peer.dossier.last_error = item.distance + predicted - bank.mean
        if self.learner is not None:
            # The bank still judges the sensors and predicts the motion; the published belief is the learner's.
            taken = [(predicted + e.distance, e.noise, e.trust * e.weight) for e in evidence if e.counts]
            state.mean += movement
            state.variance += max(0.0, growth)
            state.mean, state.variance = apply_learner(self.learner, state.mean, state.variance, taken)

    def _sit(self, time: float, bank: Bank) -> None:
        for index, peer in enumerate(self.peers):
            member = self.seats[index]
            presence = member.presence
            peer.dossier.is_live = time < presence.usable + member.timeout and presence.usable > -math.inf
            repeats = peer.dossier.repeats
            fresh = presence.period() * (1 + repeats.mean_run if repeats.echoes() else 1.0)
            peer.period = bank.usual_gap if peer.deadband else fresh
        self.level.heard = 0
        self.level.panel.sit(time, self.peers, bank.mean, self.circle)
        self.reports.clear()

    def _introduce(self, peer: Peer, bank: Bank) -> bool:
        """A newcomer is watched for a few readings before it counts, unless nobody else is there."""
        centre = self.level.panel.centre
        peer.meet()
        peer.place(bank.mean + centre)
        if not peer.is_known_enough() and any(other.votes() for other in self.peers):
            return False
        peer.admit(opening.first_noise(peer, self.peers), centre)
        return True

    def _open(self, time: float, readings: list[Observation]) -> None:
        state = self.level
        if self.circle and math.isnan(state.mean):
            state.mean = most_central([cast(float, reading.value) for reading in readings], self.circle)
        for reading in readings:
            self._hear(time, self.by_name[reading.sensor], reading, state.mean)
            self.by_name[reading.sensor].meet()
        state.mean, state.variance = opening.first_guess(self.peers)
        for reading in readings:
            self.by_name[reading.sensor].place(state.mean)
        ready = [peer for peer in self.peers if peer.is_known_enough() and self.presence[peer.name].period() > 0]
        if not ready:
            return
        noises = [opening.first_noise(peer, self.peers) for peer in ready]
        level, noise = median([peer.latest() - peer.dossier.calibration.offset for peer in ready]), median(noises)
        change = max(noise, median([peer.first_change() for peer in ready]))
        gap = min([self.presence[peer.name].period() for peer in ready])
        state.bank = bank = Bank(time, level, change, gap, change, level, time)
        bank.populate()
        state.mean, state.variance = level, change
        for index, peer in enumerate(ready):
            peer.admit(noises[index], 0.0)
        for peer in self.peers:
            peer.dossier.repeats.estimate_then = level
        self._sit(time, bank)

    def summarise(self, time: float) -> Summary | None:
        state, panel, bank = self.level, self.level.panel, self.level.bank
        if bank is None:
            if math.isnan(state.mean):
                return None
            sd = math.sqrt(state.variance) if state.variance < math.inf else None
            return Summary(wrapped(state.mean, self.circle), sd, Status.STARTING, "too few readings to judge yet")
        mean, variance = bank.forecast(time, self.walk)
        if self.learner is not None:
            mean, variance = state.mean + mean - bank.mean, state.variance + variance - bank.variance
        value = wrapped(mean + panel.centre + panel.zero.level, self.circle)
        sd = math.sqrt(variance + panel.systematic)
        is_opposed = self.circle > 0 and math.sqrt(panel.zero.variance) > OPPOSED * self.circle
        if panel.conflict.raised or panel.is_deserted or panel.zero.exceeds_accuracy or is_opposed:
            return Summary(value, sd, Status.CONFLICT, conflict_reason(self.peers, panel, time, self.unit))
        return Summary(value, sd)

    def assess(self, sensor: str, time: float) -> SensorReport:
        report = self.reports.get(sensor)
        if report is not None:
            return report
        peer, panel, bank = self.by_name[sensor], self.level.panel, self.level.bank
        dossier = peer.dossier
        if bank is None or peer.is_new():
            noise = math.sqrt(dossier.last_noise) * peer.gain if dossier.last_noise else None
            return SensorReport(SensorStatus.OK, peer.voice(), noise)
        level, calibration = bank.mean + panel.centre, dossier.calibration
        variance = dossier.noise.variance(dossier.last_noise)
        noise = math.sqrt(variance) * peer.gain
        bias = peer.bias if peer.is_anchor else calibration.error_at(level) - panel.zero.level
        gain = peer.gain * (1 + calibration.slope) if calibration.slope or peer.gain != 1 else None
        if not dossier.fault:
            trust = peer.voice() * (1 - dossier.reliability.spike_rate) * dossier.last_noise / variance
            report = SensorReport(SensorStatus.OK, trust, noise, nearest_turn(bias, 0.0, self.circle), None, gain)
            if not calibration.slope and not peer.deadband:
                self.reports[sensor] = report
            return report
        if dossier.fault in ("offset", "drifting"):
            bias += dossier.deviation
        reason = sensor_reason(peer, panel, time, level, self.unit)
        return SensorReport(SensorStatus(dossier.fault), 0.0, noise, nearest_turn(bias, 0.0, self.circle), reason, gain)

    def unlearn(self, sensor: str) -> None:
        state = self.level
        self.reports.clear()
        state.challenge.dismiss()
        state.dossiers.pop(sensor, None)
        if sensor in self.by_name:
            state.dossiers[sensor] = self.by_name[sensor].dossier = Dossier()

    def method(self) -> Method:
        return METHOD

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        return stored.describe_sensor(self.by_name[sensor], self.peers, self.level.panel, self.circle)

    def describe_belief(self, time: float) -> Physical | None:
        bank, panel = self.level.bank, self.level.panel
        if bank is None:
            return super().describe_belief(time)
        usual = {"usual_mean": panel.usual_level + panel.zero.level, "usual_sd": math.sqrt(panel.level_variance)}
        return (super().describe_belief(bank.time) or {}) | usual

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        if belief is not None:
            state = self.level
            state.mean, state.variance = stored.moments(belief)
            state.bank = bank = stored.resume(self.by_name, state.panel, sensors, belief)
            if bank is not None:
                self._sit(bank.time, bank)

    def restored(self) -> None:
        self.level = self.state
        self.reports.clear()
        for peer in self.peers:
            peer.dossier = self.level.dossiers.get(peer.name) or Dossier()
