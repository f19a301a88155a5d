"""A level or an angle with learned trust. docs/design/trust.md describes the method."""

import math
from itertools import groupby
from typing import Any, cast

from fusion.engine.estimator import Estimator, Summary
from fusion.engine.hindsight import Hindsight
from fusion.engine.learners import default_trust
from fusion.engine.observation import LARGEST_VALUE, Observation
from fusion.engine.record import SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate
from fusion.engine.stored import Method, Physical
from fusion.filtering.angles import most_central, nearest_turn, wrapped
from fusion.kinds.level import stored
from fusion.kinds.level.calibration import Calibration, Calibrator
from fusion.kinds.level.group import Group, GroupState
from fusion.kinds.level.hindsight import LevelHindsight
from fusion.kinds.level.method import METHOD, LevelState
from fusion.kinds.level.reasons import sensor_reason
from fusion.kinds.level.running import HALF, clip
from fusion.kinds.level.source import Covariate, Source, Track


class LearnedLevel(Estimator):
    """`circle` is an angle's whole turn, or 0. A `learner` of `None` is Kalman's, in its scalar form."""

    def __init__(self, name: str, spec: Estimate, process_noise: float | None, learner: Any, circle: float) -> None:
        super().__init__(name, spec)
        walk = None if process_noise is None else process_noise * process_noise
        trust = 1.0 if learner is None else default_trust(learner)
        declared, unit = spec.sensors, "°" if circle else spec.unit
        self.circle = circle
        self.covariates = [name for name in sorted(declared) if isinstance(declared[name].measures, Covariate)]
        self.reported = [member for member in self.members if member.name not in self.covariates]
        self.state = self.level = state = LevelState()
        state.tracks = {name: Track() for name in sorted(declared) if name not in self.covariates}
        self.sources = {
            name: Source(self.member[name], declared[name], trust, circle > 0, track)
            for name, track in state.tracks.items()
        }
        references = [source for source in self.sources.values() if source.is_reference]
        ordinary = [source for source in self.sources.values() if not source.is_reference]
        self.is_affected = any(source.effects for source in self.sources.values())
        self.sensors = Group(ordinary, state.sensors, walk, learner, circle, unit)
        self.references = Group(references, state.references, walk, learner, circle, unit)
        self.calibrator = Calibrator(self.sensors, self.references, state.calibration)
        self.calibrator.adopt(state.calibration, self.covariates)

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        value = reading.value
        if self.covariates and reading.sensor in self.covariates and isinstance(value, float):
            return None if abs(value) <= LARGEST_VALUE else ("not finite", repr(value))
        return super().objection(reading)

    def learn(self, time: float, readings: list[Observation]) -> None:
        ordinary: list[Source] = []
        truths: list[Source] = []
        for reading in self._one_each(readings):
            source = self.sources.get(reading.sensor)
            if source is None:
                self.level.covariates[reading.sensor] = cast(float, reading.value)
            else:
                source.offer(reading)
                (truths if source.is_reference else ordinary).append(source)
        if ordinary:
            self._step(self.sensors, time, ordinary)
            self.sensors.learn_lags(time, ordinary)
        if truths:
            self._step(self.references, time, truths)
            if self.sensors.is_present(time):
                self.calibrator.compare(time, self._context(time))
        if self.level.calibration.comparisons and (truths or not ordinary or self.sensors.is_reviewed()):
            self.calibrator.combine(time, self._context(time))
        _discount_stuck(ordinary)
        _discount_stuck(truths)

    def _step(self, group: Group, time: float, fresh: list[Source]) -> None:
        for source in fresh:
            if source.effects:
                source.effect = self._effects(source, time)[0]
        group.step(time, fresh)

    def spares_the_silent(self) -> bool:
        has_been_compared = len(self.references.known) > 0 or len(self.level.calibration.comparisons) > 0
        return not (self.sensors.is_reviewed() or has_been_compared)

    def _one_each(self, readings: list[Observation]) -> list[Observation]:
        """Several values of one sensor at one time are one voice: the most central of them."""
        if all(readings[i].sensor != readings[i - 1].sensor for i in range(1, len(readings))):
            return readings
        chosen = []
        for _, group in groupby(readings, lambda reading: reading.sensor):
            by_value = {cast(float, reading.value): reading for reading in group}
            values = sorted(by_value)
            chosen.append(by_value[most_central(values, self.circle) if self.circle else values[len(values) // 2]])
        return chosen

    def _context(self, time: float) -> list[float]:
        """The covariates, with NaN for one that is silent."""
        members = [self.member[name] for name in self.covariates]
        known = self.level.covariates
        return [known.get(m.name, math.nan) if m.is_present(time) else math.nan for m in members]

    def _effects(self, source: Source, time: float) -> tuple[float, float]:
        return source.affected(dict(zip(self.covariates, self._context(time), strict=True)))

    def summarise(self, time: float) -> Summary | None:
        group, is_calibrated = self.calibrator.plain_group(time), len(self.level.calibration.comparisons) > 0
        if group.belief.time == -math.inf:
            return None
        value, variance = group.belief.value, group.variance_at(time)
        if self.calibrator.leads(time):
            value, variance = self.calibrator.moments(time)
        if self.is_affected:  # an unknown covariate misleads all alike, so no averaging helps
            doubt = 0.0
            for source in group.live:
                doubt += math.sqrt(self._effects(source, time)[1]) / len(group.live)
            variance += doubt * doubt
        value = wrapped(value, self.circle) if self.circle else clip(value, self.lowest, self.highest)
        if not group.belief.is_open and not (is_calibrated and self.sensors.belief.is_open):
            is_guess = len(group.known) == 1 and group.known[0].latest.count == 1 and group.known[0].latest.stated < 0
            sd = None if is_guess else math.sqrt(variance)
            return Summary(value, sd, Status.STARTING, "too few readings to judge yet")
        is_settled = is_calibrated and group is self.sensors and not group.discord.is_raised
        reason = None if is_settled else group.conflict(time)
        return Summary(value, math.sqrt(variance), Status.CONFLICT if reason else Status.OK, reason)

    def is_sound(self, sensor: str, time: float) -> bool:
        source = self.sources[sensor]
        health = self.calibrator.health(source, self.references.is_present(time))
        return health.status is SensorStatus.OK and not source.flatline.is_stuck

    def assess(self, sensor: str, time: float) -> SensorReport:
        source = self.sources[sensor]
        if not source.latest.count:
            return SensorReport(SensorStatus.OK, 0.0)
        has_reference = self.references.is_present(time)
        health, standing = self.calibrator.health(source, has_reference), source.standing
        is_known = source.latest.count > 1 or source.latest.stated >= 0
        noise = math.sqrt(source.variance()) * source.gain if is_known else None
        bias, gain = stored.calibration(source, self.calibrator)
        bias = source.bias if source.is_anchor else bias
        shown = None if gain == 1 else gain
        soundness = standing.soundness if health is source.health else 1.0
        trust = source.trust * source.latest.trust * soundness * (1 - source.noise.spike_rate)
        status = SensorStatus.STUCK if source.flatline.is_stuck else health.status
        lag = source.lag.seconds or None
        if status is SensorStatus.OK:
            return SensorReport(status, trust, noise, nearest_turn(bias, 0.0, self.circle), None, shown, lag)
        if health.is_named and status in (SensorStatus.OFFSET, SensorStatus.DRIFTING):
            bias = health.size + (bias - source.frame.base if health is source.health else 0.0)
        is_last = health is source.health and soundness > HALF and not (has_reference or source.flatline.is_stuck)
        is_checked = source.is_reference and len(self.references.live) > 1
        level = (self.references if is_checked or health is not source.health else self.sensors).belief.value
        if has_reference and source.flatline.is_stuck and sensor in self.level.calibration.comparisons:
            level = self.references.belief.value + self.level.calibration.comparisons[sensor].versus.baseline.slow.e
        reason = sensor_reason(source, health, time, level, self.unit)
        return SensorReport(
            status,
            trust if is_last or not health.is_named else 0.0,
            noise,
            nearest_turn(bias, 0.0, self.circle),
            reason,
            shown,
            lag,
        )

    def unlearn(self, sensor: str) -> None:
        """Calibrations outlast a reference that is removed, but not one that turns out to be another."""
        state = self.level
        if sensor in self.references.by_name and self.sources[sensor].latest.count and len(self.references.known) == 1:
            state.references, state.calibration = GroupState(), Calibration()
        state.tracks.pop(sensor, None)
        state.covariates.pop(sensor, None)
        state.calibration.comparisons.pop(sensor, None)
        self.calibrator.adopt(state.calibration, [name for name in self.covariates if name != sensor])
        self.restored()

    def restored(self) -> None:
        state = self.level = self.state
        for name, source in self.sources.items():
            if name not in state.tracks:
                state.tracks[name] = Track()
            source.adopt(state.tracks[name])
        for name in self.references.by_name:
            state.calibration.comparisons.pop(name, None)
        self.sensors.adopt(state.sensors)
        self.references.adopt(state.references)
        self.calibrator.adopt(state.calibration, self.covariates)

    def method(self) -> Method:
        return METHOD

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        if sensor in self.covariates:
            return {}
        source = self.sources[sensor]
        health = self.calibrator.health(source, self.references.is_present(time))
        return stored.describe_sensor(source, health, self.calibrator)

    def hindsight(self) -> Hindsight:
        return LevelHindsight(self)

    def describe_belief(self, time: float) -> Physical | None:
        belief = super().describe_belief(max(time, self.sensors.belief.time, self.references.belief.time))
        return None if belief is None else belief | stored.describe_signal(self.calibrator, belief["mean"][0])

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        if belief is not None:
            stored.resume(self.calibrator, sensors, belief)


def _discount_stuck(fresh: list[Source]) -> None:
    """A stuck sensor's reading is no evidence, so it keeps no estimate fresh."""
    for source in fresh:
        if source.flatline.is_stuck:
            source.member.presence.usable = source.flatline.since
