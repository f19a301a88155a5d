"""Turns the readings of wheels and gyros into the inputs of a motion, and tells what is known of those sensors."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.engine.member import Member
from fusion.engine.observation import Observation
from fusion.engine.record import SensorReport, SensorStatus
from fusion.engine.spec import Estimate
from fusion.engine.stored import Physical
from fusion.filtering.belief import Row
from fusion.filtering.loop import Filter
from fusion.filtering.motion import Inputs
from fusion.kinds.position.audit import Audit, AuditState, Stretch
from fusion.kinds.position.driving import FIRST_BIAS, FIRST_SCALE, LOST, Course, Driving, is_another_unit
from fusion.kinds.position.geometry import spread
from fusion.kinds.position.rates import Rate, Rates, Vote
from fusion.trust import wording
from fusion.trust.consensus import median
from fusion.trust.outliers import GATE_SQUARED

# Seconds in which a vehicle may stop or turn about. That sets its process noise when the odometry fails.
_MANOEUVRE: Final = 10.0
# Turns last, so the heading of a vehicle with no gyro strays ever faster: twice as fast after this long with no fix.
_TURN_LASTS: Final = 2.5
# Seconds for which a standing gyro is averaged, and the least error of that mean in rad/s.
_REST: Final = 1.0
_REST_ERROR: Final = 0.002
# In a turn faster than this many rad/s, sound left and right wheels differ.
_STRAIGHT: Final = 0.1
# No vehicle turns at this many rad/s, so such a gyro is at fault.
_FASTEST_TURN: Final = 10.0
# The variance of a gyro's bias of which nothing is known yet.
_UNTOUCHED: Final = FIRST_BIAS * FIRST_BIAS
# The bias's standard deviation in rad/s where a new gyro reads 0.
_LEAST_BIAS: Final = 0.02


@dataclass(slots=True)
class OdometryState:
    course: Course = field(default_factory=Course)
    rates: dict[str, Rate] = field(default_factory=dict)
    speed: Vote = field(default_factory=Vote)
    yaw_rate: Vote = field(default_factory=Vote)
    time: float = -math.inf
    fixed_at: float = -math.inf  # when any other sensor last read
    travelled: float = 0.0
    is_driven: bool = False
    is_steered: bool = False  # driven, and with a gyro
    audit: AuditState = field(default_factory=AuditState)
    rested: float = 0.0  # seconds of standing that are not yet learned from
    rest_turn: float = 0.0  # and what the gyro read in them
    is_at_rest: bool = False


ODOMETRY_PARTS: Final[tuple[type, ...]] = (OdometryState, Course, Rate, Vote, AuditState, Stretch)


class Odometry:
    def __init__(
        self, spec: Estimate, wheels: list[Member], gyros: list[Member], motion: Driving, loop: Filter
    ) -> None:
        self.learns, self.unit = bool(spec.learn), spec.unit and f"{spec.unit}/s"
        self.wheels = Rates(wheels, [spec.sensors[each.name] for each in wheels], True, self.learns)
        self.gyros = Rates(gyros, [spec.sensors[each.name] for each in gyros], False, self.learns)
        self.group = {member.name: group for group in (self.wheels, self.gyros) for member in group.members}
        self.motion, self.loop = motion, loop
        self.audit = Audit(self.wheels, self.gyros, motion)
        self.state = OdometryState()

    def restore(self, state: OdometryState) -> None:
        self.state, self.motion.course, self.audit.state = state, state.course, state.audit
        self.wheels.rates = self.gyros.rates = state.rates
        self.wheels.vote, self.gyros.vote = state.speed, state.yaw_rate
        for sensor in sorted(self.group.keys() | state.rates.keys()):
            group, rate = self.group.get(sensor), state.rates.get(sensor)
            if group is None or rate is None or rate.layout != group.layout(sensor):
                self.unlearn(sensor)

    def unlearn(self, sensor: str) -> None:
        """What its group shares is learned afresh too."""
        group, belief = self.group.get(sensor), self.loop.state.belief
        known = self.state.rates.pop(sensor, None)
        if group is not None:
            self.state.rates[sensor] = Rate(group.layout(sensor))
            if known is not None and group.are_wheels:
                self.motion.set_scale(belief, 1.0, FIRST_SCALE)
                self.state.audit.scale = 0.0
            elif known is not None:
                self.motion.reset_gyro(belief)

    def hear(self, time: float, readings: list[Observation]) -> Inputs:
        """Takes an instant's readings, and returns what drove the motion since the last instant."""
        state, belief = self.state, self.loop.state.belief
        since = state.time if state.time > -math.inf else time
        gap, state.time = time - since, time
        angle = self.gyros.hear(time, since, readings, may_differ=False)
        is_turning = abs(state.yaw_rate.rate - belief.mean[self.motion.bias]) > _STRAIGHT
        distance = self.wheels.hear(time, since, readings, may_differ=is_turning and angle is not None)
        self._watch_rest(gap, distance, angle)
        is_driven = distance is not None and not state.audit.is_in_doubt
        is_steered = is_driven and angle is not None
        if (state.is_driven and not is_driven) or (state.is_steered and not is_steered):
            self.motion.noise.restart(self._manoeuvre(), 2 * self.motion.dimensions)
        state.is_driven, state.is_steered = is_driven, is_steered
        self.motion.is_steered = is_steered
        inputs = self._inputs(time, gap, distance if is_driven else None, angle)
        state.speed.owed += state.speed.doubt * gap
        state.yaw_rate.owed += state.yaw_rate.doubt * gap
        state.travelled += abs(distance or 0.0)
        if distance is None:  # wheels at fault are still checked
            distance = gap * median([rate.value for rate in self.wheels.live(time)] or [0.0])
        self.audit.follow(distance, self.motion.angle(belief))
        return inputs

    def held(self, time: float) -> Inputs:
        """What would drive the motion to a later time, with no further reading."""
        state = self.state
        gap = time - state.time
        distance = state.speed.rate * gap if state.is_driven and time < state.speed.lapses_at else None
        return self._inputs(time, gap, distance, state.yaw_rate.rate * gap if time < state.yaw_rate.lapses_at else None)

    def _inputs(self, time: float, gap: float, distance: float | None, angle: float | None) -> Inputs:
        state, speed = self.state, self.state.speed
        if angle is None:
            # With no gyro, the process noise acts across the track: it turns a slow vehicle more than a fast one.
            square = speed.rate * speed.rate + self.motion.intensity() * _REST
            lasting = min(1 + (time - state.fixed_at) / _TURN_LASTS, _MANOEUVRE / _TURN_LASTS)
            inputs = {"turn": [0.0, lasting * self.motion.intensity() * gap / square if square else 0.0, 0.0]}
        elif state.is_at_rest:
            inputs = {"turn": [0.0, 0.0, 0.0]}
        else:
            inputs = {"turn": [angle, self.gyros.integral_variance(time, gap), gap]}
        if distance is not None:
            doubt = speed.variance + speed.change * speed.change + speed.doubt * speed.doubt
            inputs["travel"] = [distance, self.wheels.integral_variance(time, gap), speed.rate, doubt]
        return inputs

    def _manoeuvre(self) -> float:
        return spread(self.loop.state.belief, self.motion.dimensions, 2) + self._speed_squared() / _MANOEUVRE

    def _speed_squared(self) -> float:
        mean, first = self.loop.state.belief.mean, self.motion.dimensions
        return mean[first] * mean[first] + mean[first + 1] * mean[first + 1]

    def refuse_wild_gyros(self, time: float) -> bool:
        """Returns whether one has just misled the track."""
        was_steering = time < self.state.yaw_rate.lapses_at
        for member in self.gyros.members:
            rate = self.state.rates[member.name]
            if abs(rate.value) > _FASTEST_TURN and not rate.is_outvoted:
                rate.outvote(time, rate.value)
                self.gyros.count_votes(time)
        return was_steering and time >= self.state.yaw_rate.lapses_at

    def _watch_rest(self, gap: float, distance: float | None, angle: float | None) -> None:
        """While the wheels stand and the gyro reads no more than its bias, the heading holds and the bias shows."""
        state, belief, index = self.state, self.loop.state.belief, self.motion.bias
        noise = speed_noise = 0.0
        for rate in self.gyros.live(state.time):
            noise = max(noise, rate.noise)
        for rate in self.wheels.live(state.time):
            speed_noise = max(speed_noise, rate.noise)
        doubt = belief.covariance[index][index] + _REST_ERROR * _REST_ERROR
        turning = state.yaw_rate.rate - belief.mean[index]
        stands = distance is not None and state.speed.rate * state.speed.rate <= GATE_SQUARED * speed_noise
        if angle is None or not (self.learns and stands) or turning * turning > GATE_SQUARED * (doubt + noise):
            state.rested, state.rest_turn, state.is_at_rest = 0.0, 0.0, False
            return
        state.rested, state.rest_turn = state.rested + gap, state.rest_turn + angle
        if state.rested >= _REST:
            miss = state.rest_turn / state.rested - belief.mean[index]
            variance = noise * state.yaw_rate.gap / state.rested + _REST_ERROR * _REST_ERROR
            state.is_at_rest = miss * miss < GATE_SQUARED * (doubt + variance)
            if state.is_at_rest:
                self.loop.constrain(Row(miss, [(index, 1.0)]), variance)
            state.rested = state.rest_turn = 0.0

    def settle(self) -> None:
        """Notices that the heading has been found, or lost."""
        motion, course, belief = self.motion, self.state.course, self.loop.state.belief
        motion.allow_for_speed(belief, self.state.speed.rate if self.state.is_driven else 0.0)
        if course.is_found:
            if belief.covariance[motion.heading][motion.heading] > LOST * LOST:
                self.loop.reparametrise(motion.lose(belief))
        elif motion.can_find(belief):
            self.loop.reparametrise(motion.find(belief))
            row = Row(course.scale - belief.mean[motion.scale], [(motion.scale, 1.0)])
            is_far = row.innovation * row.innovation > GATE_SQUARED * (belief.variance_of(row) + course.scale_variance)
            if not (is_far and is_another_unit(belief.mean[motion.scale] / course.scale)):
                self.loop.constrain(row, course.scale_variance)

    def begin(self, time: float) -> None:
        """Before a track starts: any heading is possible, and a gyro that is new is taken at its first word."""
        belief, index, rate = self.loop.state.belief, self.motion.bias, self.state.yaw_rate.rate
        self.motion.forget(belief)
        if self.learns and time < self.state.yaw_rate.lapses_at and belief.covariance[index][index] == _UNTOUCHED:
            # Vehicles mostly go straight, so a small rate is as likely the bias as a turn.
            share = math.exp(-rate * rate / (2 * _STRAIGHT * _STRAIGHT)) / 2
            belief.reset(index, share * rate, min(rate * rate + _LEAST_BIAS * _LEAST_BIAS, _UNTOUCHED))

    def dispute(self, time: float) -> str | None:
        names = self.wheels.disputed(time) or self.gyros.disputed(time)
        return f"{', '.join(names)} disagree, and too few are left to outvote one" if names else None

    def _calibration(self, sensor: str) -> tuple[float | None, float]:
        """The bias and the gain in reading = gain · truth + bias."""
        group, rate, belief = self.group[sensor], self.state.rates[sensor], self.loop.state.belief
        declared = group.declared[sensor]
        if group.are_wheels:
            return declared.bias, declared.gain / ((self.motion.wheel_scale(belief)[0] * (1 - rate.departure)) or 1.0)
        bias = (declared.bias or 0.0) + declared.gain * (belief.mean[self.motion.bias] + rate.departure)
        return bias, declared.gain / ((1 + belief.mean[self.motion.gain]) or 1.0)

    def report(self, sensor: str, time: float) -> SensorReport:
        group, rate = self.group[sensor], self.state.rates[sensor]
        declared = group.declared[sensor]
        bias, gain = self._calibration(sensor)
        noise = declared.noise if declared.noise is not None else math.sqrt(max(rate.noise, 0.0)) or None
        if rate.is_outvoted:
            reason = self._fault(group.are_wheels, rate.excess, wording.duration(time - rate.fault.since))
            return SensorReport(SensorStatus.OFFSET, 0.0, noise, bias, reason, gain)
        if group.are_wheels and is_another_unit(gain / declared.gain):
            reason = f"reads {wording.size(gain, None)} times the speed that the fixes show; check its `unit`"
            return SensorReport(SensorStatus.OFFSET, declared.trust, noise, bias, reason, gain)
        return SensorReport(SensorStatus.OK, declared.trust, noise, bias, None, gain)

    def _fault(self, is_wheel: bool, excess: float, lasted: str) -> str:
        if is_wheel:
            how, cause = ("fast", "slips") if excess > 0 else ("slow", "skids or its encoder fails")
            return f"has read {wording.size(excess, self.unit)} too {how} for {lasted}, as when a wheel {cause}"
        if abs(excess) > _FASTEST_TURN:
            return (
                f'has read {wording.size(excess, "rad/s")}, faster than a vehicle turns; does it need `unit = "°/s"`?'
            )
        if excess:
            return f"has read {wording.size(excess, 'rad/s')} away from the others for {lasted}"
        return f"has not turned as the fixes do for {lasted}; check its `unit`, and that a turn to the left is positive"

    def describe(self, sensor: str, time: float) -> Physical:
        rate, report, belief = self.state.rates[sensor], self.report(sensor, time), self.loop.state.belief
        known: Physical = {"offset": report.bias, "gain": report.gain, "noise": report.noise, "readings": rate.readings}
        declared, motion = self.group[sensor].declared[sensor], self.motion
        if self.group[sensor].are_wheels:
            known["gain_sd"] = declared.gain * math.sqrt(max(motion.wheel_scale(belief)[1], 0.0))
        else:
            known["offset_sd"] = declared.gain * math.sqrt(max(belief.covariance[motion.bias][motion.bias], 0.0))
            known["gain_sd"] = declared.gain * math.sqrt(max(belief.covariance[motion.gain][motion.gain], 0.0))
        return (
            known | {"status": "offset", "since": rate.fault.since, "fault": rate.excess} if rate.is_outvoted else known
        )

    def resume(self, sensor: str, known: Physical) -> None:
        """The heading, and how peers differ, are found again."""
        group, belief, course = self.group[sensor], self.loop.state.belief, self.state.course
        declared = group.declared[sensor]
        if not known["gain"] or known.get("gain_sd") is None or known["status"] != "ok":
            return
        scale, sd = declared.gain / known["gain"], known["gain_sd"] / declared.gain
        if group.are_wheels:
            course.scale, course.scale_variance = scale, sd * sd
        elif known.get("offset_sd") is not None:
            bias, bias_sd = (
                (known["offset"] - (declared.bias or 0.0)) / declared.gain,
                known["offset_sd"] / declared.gain,
            )
            belief.reset(self.motion.bias, bias, bias_sd * bias_sd)
            belief.reset(self.motion.gain, scale - 1, sd * sd)
