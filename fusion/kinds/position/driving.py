"""The motion of a vehicle whose wheels say how far it went, and whose gyro says how far it turned.

After the position and the velocity, the state has a course of two numbers, the gyro's bias and gain, and the lever:
how far ahead of the axle, and to its left, the point is that the other sensors see.

Until the heading is found, the course is the vector u = scale · (cos heading, sin heading). The motion is linear in u,
so the fixes find it from u = 0 with no first guess. From then on the course is the heading and the scale themselves.
"""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.confidence.floats import dot
from fusion.filtering.belief import Belief, Matrix, Row, Transition, dense, diagonal
from fusion.filtering.constant_velocity import ConstantVelocity, ProcessNoise
from fusion.filtering.motion import Inputs
from fusion.kinds.position.biases import Biases
from fusion.kinds.position.lasting import LASTING_TIME

# Standard deviations before anything is learned: of a tyre's size, of a cheap gyro's bias in rad/s, and of its gain.
FIRST_SCALE: Final = 0.05
FIRST_BIAS: Final = 0.05
FIRST_GAIN: Final = 0.03
# No tyre is wrong by this factor. Knots for metres a second are, and so is any other unit.
_MOST_SCALE: Final = 1.8
# How far each of those wanders in a second of driving. The bias does so at rest too, with temperature.
_SCALE_WALK: Final = 3e-4
_BIAS_WALK: Final = 1e-4
_GAIN_WALK: Final = 1e-4
# The share of a second's travel that the ground adds or takes, in any direction.
_CREEP: Final = 0.02
# Radians by which the direction of travel leaves the gyro's in a second, and in a turn of one radian.
_HEADING_WALK: Final = 0.003
_TURN_WALK: Final = 0.01
# A factor on the variances of those three is learned, within these limits.
_SMOOTHEST: Final = 0.3
_ROUGHEST: Final = 100.0
# A vehicle is about as long as it goes in half a second. The lever's standard deviation is this many seconds' way.
_LEVER_TIME: Final = 0.2
# Its variance until the vehicle has moved: none to speak of, but a smoother divides by it.
_LEAST_LEVER: Final = 1e-18
# The heading's standard deviation in radians at which it counts as found, and as lost. Linearising holds between them.
FOUND: Final = 0.25
LOST: Final = 0.6
# While the heading is unknown, so is the effect of the bias on u. It counts as noise that lasts this many seconds.
_BIAS_LASTS: Final = 4.0


def is_another_unit(scale: float) -> bool:
    return not 1 / _MOST_SCALE < scale < _MOST_SCALE


def _first_ground() -> ProcessNoise:
    return ProcessNoise(1.0, _SMOOTHEST)


@dataclass(slots=True)
class Course:
    """`scale` is the true speed over the wheels', and is kept here while the heading is not found."""

    is_found: bool = False
    scale: float = 1.0
    scale_variance: float = FIRST_SCALE * FIRST_SCALE
    fastest: float = 0.0  # the speed that the lever's first variance rests on
    ground: ProcessNoise = field(default_factory=_first_ground)


class Driving(ConstantVelocity):
    """Its inputs are optional, and with none it is at constant velocity.

    `travel` is the distance, its variance, the latest speed and its variance. `turn` is the angle, its variance, and
    the seconds for which the gyro's bias is in it. Height is never driven.
    """

    def __init__(self, dimensions: int, stated: float | None) -> None:
        super().__init__(dimensions, stated)
        self.heading = 2 * dimensions
        self.scale, self.bias, self.gain = self.heading + 1, self.heading + 2, self.heading + 3
        self.lever, self.end = self.gain + 1, self.gain + 3
        self.course = Course()
        self.biases = Biases()
        self.is_steered = False  # by wheels and a gyro, so that the process noise is only the height's
        self._slopes: Transition = []  # of the last prediction

    def first_belief(self) -> Belief:
        """About its own components."""
        variances = [0.5, 0.5, FIRST_BIAS * FIRST_BIAS, FIRST_GAIN * FIRST_GAIN, _LEAST_LEVER, _LEAST_LEVER]
        return Belief([0.0] * len(variances), diagonal(variances))

    def angle(self, belief: Belief) -> float:
        """The likeliest heading, found or not."""
        first = belief.mean[self.heading]
        return first if self.course.is_found else math.atan2(belief.mean[self.scale], first)

    def turn_of(self, belief: Belief, turn: list[float]) -> float:
        return (1 + belief.mean[self.gain]) * (turn[0] - belief.mean[self.bias] * turn[2])

    def _direction(self, belief: Belief, turn: list[float], share: float) -> list[Row]:
        """Both parts of u after a share of the turn. Each row's `innovation` is its value."""
        mean, first, second = belief.mean, self.heading, self.scale
        angle = share * self.turn_of(belief, turn)
        if self.course.is_found:
            cos, sin = math.cos(mean[first] + angle), math.sin(mean[first] + angle)
            x, y = mean[second] * cos, mean[second] * sin
            rows = [Row(x, [(first, -y), (second, cos)]), Row(y, [(first, x), (second, sin)])]
        else:
            kept = math.exp(-share * self._turn_variance(belief, turn) / 2)
            cos, sin = kept * math.cos(angle), kept * math.sin(angle)
            x, y = cos * mean[first] - sin * mean[second], sin * mean[first] + cos * mean[second]
            rows = [Row(x, [(first, cos), (second, -sin)]), Row(y, [(first, sin), (second, cos)])]
        for index, slope in self._turn_slopes(belief, turn):
            rows[0].slopes.append((index, -y * share * slope))
            rows[1].slopes.append((index, x * share * slope))
        return rows

    def _turn_slopes(self, belief: Belief, turn: list[float]) -> list[tuple[int, float]]:
        mean = belief.mean
        return [(self.bias, -(1 + mean[self.gain]) * turn[2]), (self.gain, turn[0] - mean[self.bias] * turn[2])]

    def _turn_variance(self, belief: Belief, turn: list[float]) -> float:
        walk = _HEADING_WALK * _HEADING_WALK * turn[2] + _TURN_WALK * _TURN_WALK * abs(self.turn_of(belief, turn))
        variance = turn[1] + self.course.ground.intensity * walk
        if self.course.is_found:
            return variance
        covariance, x, y = belief.covariance, belief.mean[self.heading], belief.mean[self.scale]
        unknown = covariance[self.heading][self.heading] + covariance[self.scale][self.scale]
        share = unknown / (unknown + x * x + y * y) if unknown > 0 else 0.0
        return variance + share * covariance[self.bias][self.bias] * _BIAS_LASTS * turn[2]

    def _step(self, belief: Belief, gap: float, inputs: Inputs) -> tuple[list[float], Transition]:
        """The next mean, and its slopes."""
        mean, size = belief.mean.copy(), self.dimensions
        travel, turn = inputs.get("travel"), inputs.get("turn")
        slopes: Transition = []
        if travel is not None and turn is not None:
            scale = 1.0 if self.course.is_found else self.course.scale
            half = self.turn_of(belief, turn) / 2
            chord = scale * travel[0] * (math.sin(half) / half if half else 1.0)
            for axis, row in enumerate(self._direction(belief, turn, 0.5)):
                mean[axis] += chord * row.innovation
                slopes.append((axis, [(axis, 1.0)] + [(index, chord * slope) for index, slope in row.slopes]))
            speed = scale * travel[2]
            for axis, row in enumerate(self._direction(belief, turn, 1.0)):
                mean[size + axis] = speed * row.innovation
                slopes.append((size + axis, [(index, speed * slope) for index, slope in row.slopes]))
            if self.course.is_found and turn[2]:
                self._swing(belief, turn, gap, mean, slopes)
        for axis in range(2 if slopes else 0, size):
            mean[axis] += gap * mean[size + axis]
            slopes.append((axis, [(axis, 1.0), (size + axis, gap)]))
        if turn is not None and self.course.is_found:
            mean[self.heading] += self.turn_of(belief, turn)
            slopes.append((self.heading, [(self.heading, 1.0), *self._turn_slopes(belief, turn)]))
        elif turn is not None:
            for axis, row in enumerate(self._direction(belief, turn, 1.0)):
                mean[self.heading + axis] = row.innovation
                slopes.append((self.heading + axis, row.slopes))
        kept = math.exp(-gap / LASTING_TIME)
        for index, _ in self.biases.fading(size):
            mean[index] *= kept
            slopes.append((index, [(index, kept)]))
        return mean, slopes

    def _swing(self, belief: Belief, turn: list[float], gap: float, mean: list[float], slopes: Transition) -> None:
        """Adds to the position and the velocity what a turn does to the end of the lever."""
        ahead, left, angle = belief.mean[self.lever], belief.mean[self.lever + 1], self.turn_of(belief, turn)
        # Both are the lever rotated by 90°, times a length. Each entry is (length, ∂length/∂angle, share of the turn).
        moves = ((2 * math.sin(angle / 2), math.cos(angle / 2), 0.5), (angle / gap, 1 / gap, 1.0))
        for number, (length, growth, share) in enumerate(moves):
            heading = belief.mean[self.heading] + share * angle
            cos, sin = math.cos(heading), math.sin(heading)
            x, y = -ahead * sin - left * cos, ahead * cos - left * sin
            for axis, (part, turned, of_ahead, of_left) in enumerate(((x, -y, -sin, -cos), (y, x, cos, -sin))):
                mean[number * self.dimensions + axis] += length * part
                row, of_angle = slopes[2 * number + axis][1], growth * part + share * length * turned
                row += [
                    (self.lever, length * of_ahead),
                    (self.lever + 1, length * of_left),
                    (self.heading, length * turned),
                ]
                row += [(index, of_angle * slope) for index, slope in self._turn_slopes(belief, turn)]

    def allow_for_speed(self, belief: Belief, speed: float) -> None:
        """A faster vehicle may be a longer one."""
        course = self.course
        if course.is_found and abs(speed * belief.mean[self.scale]) > course.fastest:
            before, course.fastest = course.fastest, abs(speed * belief.mean[self.scale])
            more = _LEVER_TIME * _LEVER_TIME * (course.fastest * course.fastest - before * before)
            belief.covariance[self.lever][self.lever] += more
            belief.covariance[self.lever + 1][self.lever + 1] += more / 4

    def transition(self, belief: Belief, since: float, until: float, inputs: Inputs) -> Matrix:
        return dense(self._step(belief, until - since, inputs)[1], len(belief.mean))

    def predict(self, belief: Belief, since: float, until: float, inputs: Inputs) -> Belief:
        gap, travel, turn = until - since, inputs.get("travel"), inputs.get("turn")
        turned = 0.0 if turn is None else self._turn_variance(belief, turn)
        mean, self._slopes = self._step(belief, gap, inputs)
        belief.transform(mean, self._slopes)
        covariance = belief.covariance
        if turn is not None:
            self._add_turn_noise(belief, turned)
            covariance[self.bias][self.bias] += _BIAS_WALK * _BIAS_WALK * gap
            covariance[self.gain][self.gain] += _GAIN_WALK * _GAIN_WALK * turn[2]
        if travel is not None:
            self._add_travel_noise(belief, gap, travel, turned)
        for axis in range(0 if travel is None else 2, self.dimensions):
            speed, intensity = axis + self.dimensions, self.intensity()
            covariance[axis][axis] += intensity * gap * gap * gap / 3
            covariance[axis][speed] = covariance[speed][axis] = covariance[axis][speed] + intensity * gap * gap / 2
            covariance[speed][speed] += intensity * gap
        for index, variance in self.biases.fading(self.dimensions):
            covariance[index][index] -= variance * math.expm1(-2 * gap / LASTING_TIME)
        return belief

    def _add_turn_noise(self, belief: Belief, variance: float) -> None:
        covariance, first, second = belief.covariance, self.heading, self.scale
        if self.course.is_found:
            covariance[first][first] += variance
            return
        # A random turn shortens the mean of u, and spreads what it takes around the circle. These are exact moments.
        x, y = belief.mean[first], belief.mean[second]
        xx, yy = x * x + covariance[first][first], y * y + covariance[second][second]
        lost = -math.expm1(-variance)
        even = lost * (xx + yy) / 2 + lost * max(lost, 1 - xx - yy if lost > 0.5 else 0.0) / 2
        covariance[first][first] += even - lost * (xx - yy) / 2
        covariance[second][second] += even + lost * (xx - yy) / 2
        covariance[first][second] = covariance[second][first] = covariance[first][second] * (1 - lost) - lost * x * y

    def _add_travel_noise(self, belief: Belief, gap: float, travel: list[float], turned: float) -> None:
        covariance, heading = belief.covariance, self.heading
        distance, variance, speed, speed_variance = travel[0], travel[1], travel[2], travel[3]
        variance += (
            self.course.ground.intensity * _CREEP * _CREEP * speed * speed * gap
            + distance * distance * min(turned, 1.0) / 3
        )
        if self.course.is_found:
            # A wrong heading also falls short, by a second-order term that matters in a long blackout.
            across = math.hypot(covariance[0][heading], covariance[1][heading])
            variance += 2 * covariance[heading][heading] * abs(distance) * across
            if speed:
                covariance[self.scale][self.scale] += _SCALE_WALK * _SCALE_WALK * gap
        speed_variance += (_CREEP * _CREEP + min(turned, 1.0)) * speed * speed
        for axis in range(2):
            covariance[axis][axis] += variance
            covariance[self.dimensions + axis][self.dimensions + axis] += speed_variance

    def elapse(self, seconds: float) -> None:
        for noise in (self.noise, self.course.ground):
            before = noise.sensitivity + [0.0] * (self.end - len(noise.sensitivity))
            noise.sensitivity = before.copy()
            for index, slopes in self._slopes:
                if index < len(before):
                    noise.sensitivity[index] = dot(slopes, before)

    def learn(self, row: Row, innovation: float, cross: list[float], variance: float) -> None:
        if not self.is_steered or (self.dimensions == 3 and abs(dict(row.slopes).get(2, 0.0)) > 0.5):
            super().learn(row, innovation, cross, variance)
        if self.is_steered and self.course.is_found:
            ground = self.course.ground
            ground.learn(row, innovation, cross, variance)
            ground.intensity = min(ground.intensity, _ROUGHEST)

    def unsettle(self, belief: Belief, factor: float) -> None:
        """The fixes' errors were larger than was thought, so all that rests on them is less sure by as much."""
        if factor <= 1:
            return
        covariance, root = belief.covariance, math.sqrt(factor)
        limits = {self.bias: FIRST_BIAS, self.gain: FIRST_GAIN, self.lever: 0.0, self.lever + 1: 0.0}
        limits.update({self.scale: FIRST_SCALE} if self.course.is_found else {self.heading: 0.7, self.scale: 0.7})
        for index, line in enumerate(covariance):
            if math.sqrt(factor * abs(line[index])) < limits.get(index, math.inf):
                for other in range(len(line)):
                    line[other] = covariance[other][index] = root * line[other]
                line[index] *= root

    def wheel_scale(self, belief: Belief) -> tuple[float, float]:
        """Its mean and variance."""
        if self.course.is_found:
            return belief.mean[self.scale], belief.covariance[self.scale][self.scale]
        return self.course.scale, self.course.scale_variance

    def can_find(self, belief: Belief) -> bool:
        x, y, covariance = belief.mean[self.heading], belief.mean[self.scale], belief.covariance
        unknown = covariance[self.heading][self.heading] + covariance[self.scale][self.scale]
        return unknown < 2 * FOUND * FOUND * (x * x + y * y)

    def find(self, belief: Belief) -> Transition:
        """Turns u into a heading and a scale."""
        first, second, mean = self.heading, self.scale, belief.mean.copy()
        x, y = mean[first], mean[second]
        length = math.hypot(x, y)
        mean[first], mean[second] = math.atan2(y, x), self.course.scale * length
        turning, stretching = 1 / (length * length), self.course.scale / length
        slopes = [
            (first, [(first, -y * turning), (second, x * turning)]),
            (second, [(first, x * stretching), (second, y * stretching)]),
        ]
        belief.transform(mean, slopes)
        self.course.is_found, self.noise.sensitivity = True, [0.0] * len(self.noise.sensitivity)
        return slopes

    def lose(self, belief: Belief) -> Transition:
        """Turns the heading into a u with the same moments."""
        first, second, mean = self.heading, self.scale, belief.mean.copy()
        self.course.scale, self.course.scale_variance = self.wheel_scale(belief)
        variance = belief.covariance[first][first]
        kept = math.exp(-variance / 2)
        cos, sin = math.cos(mean[first]), math.sin(mean[first])
        mean[first], mean[second] = kept * cos, kept * sin
        slopes = [(first, [(first, -kept * sin)]), (second, [(first, kept * cos)])]
        belief.transform(mean, slopes)
        rest = max(1 - kept * kept * (1 + variance), 0.0) + self.course.scale_variance
        belief.covariance[first][first] += rest / 2
        belief.covariance[second][second] += rest / 2
        self.course.is_found, self.noise.sensitivity = False, [0.0] * len(self.noise.sensitivity)
        return slopes

    def set_scale(self, belief: Belief, scale: float, share: float) -> None:
        """With this share of it as its standard deviation."""
        course = self.course
        course.scale, course.scale_variance = scale, scale * scale * share * share
        if course.is_found:
            belief.reset(self.scale, course.scale, course.scale_variance)

    def reset_gyro(self, belief: Belief) -> None:
        belief.reset(self.bias, 0.0, FIRST_BIAS * FIRST_BIAS)
        belief.reset(self.gain, 0.0, FIRST_GAIN * FIRST_GAIN)

    def forget(self, belief: Belief) -> None:
        """Makes every heading equally likely."""
        self.course.scale, self.course.scale_variance = self.wheel_scale(belief)
        self.course.is_found = False
        belief.reset(self.heading, 0.0, 0.5)
        belief.reset(self.scale, 0.0, 0.5)
