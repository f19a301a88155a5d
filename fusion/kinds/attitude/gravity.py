"""Finds the vertical. A body's velocity stays small, so one that keeps growing is gravity seen through a tilt."""

import math
from dataclasses import dataclass
from typing import Final

from fusion.filtering.belief import Belief, Row
from fusion.filtering.innovation import Reading
from fusion.kinds.attitude.inertial import ACCELEROMETER, GRAVITY
from fusion.kinds.attitude.motion import VELOCITY, reset
from fusion.kinds.attitude.readings import reading
from fusion.kinds.attitude.rotation import (
    DEGREE,
    ZERO,
    Vector,
    horizontal,
    length,
    levelling,
    minus,
    plus,
    scaled,
    square,
)
from fusion.kinds.attitude.strapdown import Increments

# The velocity of a body that is held still, in m/s over one second, and that assumed before any is seen.
CALM_SPEED: Final = 0.02
FIRST_SPEED: Final = 0.3
# The velocity's correlation time in seconds. Quicker movements average out, and the rest is noise of density 2·τ·σ².
SWAY_TIME: Final = 1.0
# The seconds for which a movement is remembered.
SWAY_MEMORY: Final = 4.0
# A vehicle keeps the speed that it gains, so the velocity is a random walk that gains the sway's variance in this time.
CRUISE_TIME: Final = 40.0
# The seconds over which the specific force should average to gravity, and over which gravity's size is learned.
LEAN_TIME: Final = 2.0
GRAVITY_MEMORY: Final = 10.0
# The tilt may be wrong once the mean force leans by LEAST_LEAN for LASTING_LEAN seconds, or by MOST_LEAN at all.
LEAST_LEAN: Final = 3 * DEGREE
LASTING_LEAN: Final = 4.0
MOST_LEAN: Final = 25 * DEGREE
# A slight lean counts only if the force has gravity's size within this share: a clipped accelerometer leans too.
SIZE_ERROR: Final = 0.03
# The seconds for which an acceleration typically keeps its direction.
PUSH_TIME: Final = 0.3
# An alignment ends once it is this good, within these seconds.
ALIGNED: Final = 3 * DEGREE
SHORTEST_ALIGNMENT: Final = 0.4
LONGEST_ALIGNMENT: Final = 4.0
# A slower push leans the force unseen by the first of these, and before the end any push may do so by the second.
UNSEEN_TILT: Final = 6 * DEGREE
UNALIGNED: Final = 10 * DEGREE


@dataclass(slots=True)
class Alignment:
    """The mean specific force in a frame that the gyro holds still. It needs no first guess, as the filter does."""

    seconds: float = 0.0
    impulse: Vector = ZERO
    force_squared: float = 0.0

    def level(self, sums: Increments) -> Vector:
        """Takes a step's force. Returns the rotation that makes the mean vertical, and takes it as done."""
        self.seconds += sums.force_span
        self.force_squared += square(sums.velocity) / sums.force_span
        impulse = plus(self.impulse, sums.velocity, 1.0)
        self.impulse = (0.0, 0.0, math.sqrt(square(impulse)))
        return levelling(impulse)

    def speed(self) -> float:
        """The velocity that the force's scatter stands for."""
        mean = self.impulse[2] / self.seconds
        return PUSH_TIME * math.sqrt(max(0.0, self.force_squared / self.seconds - mean * mean))

    def error(self) -> float:
        return self.speed() / self.seconds / GRAVITY

    def sd(self) -> float:
        """Of the tilt. The velocity is unknown at both ends of the mean."""
        return math.hypot(2 * self.error(), UNSEEN_TILT if self.is_done() else UNALIGNED)

    def is_done(self) -> bool:
        return self.seconds > (SHORTEST_ALIGNMENT if self.error() < ALIGNED else LONGEST_ALIGNMENT)


@dataclass(slots=True)
class Sway:
    """How much the body moves about, which sets the confidence that its velocity is zero."""

    variance: float = FIRST_SPEED * FIRST_SPEED
    drift: Vector = ZERO  # the recent velocity
    force: Vector = (0.0, 0.0, GRAVITY)  # the recent specific force
    gravity: float = GRAVITY  # as this accelerometer reads it
    leaned: float = 0.0  # the seconds for which that force has looked like gravity seen through a tilt

    def restart(self, belief: Belief, speed: float) -> None:
        """Forgets the velocity, which a wrong tilt has filled with gravity."""
        self.variance, self.leaned = FIRST_SPEED * FIRST_SPEED + speed * speed, 0.0
        self.drift, self.force = ZERO, (0.0, 0.0, self.gravity)
        for index in (VELOCITY, VELOCITY + 1):
            reset(belief, index, 0.0, 4 * self.variance)

    def observe(self, belief: Belief, sums: Increments, trust: float) -> Reading:
        span, fall = sums.force_span, GRAVITY * sums.force_span / 2
        # The mean over the step, in which vibration has cancelled.
        east, north, _ = minus(scaled(sums.travel, 1 / span), sums.velocity)
        east, north = east + belief.mean[VELOCITY], north + belief.mean[VELOCITY + 1]
        self.drift = plus(self.drift, minus((east, north, 0.0), self.drift), min(1.0, span / SWAY_TIME))
        self.force = plus(self.force, minus(scaled(sums.velocity, 1 / span), self.force), min(1.0, span / LEAN_TIME))
        self._watch_lean(span)
        self.variance = max(square(self.drift) / 2, self.variance * (1 - span / SWAY_MEMORY))
        for index in (VELOCITY, VELOCITY + 1):
            belief.covariance[index][index] += self.variance * span / CRUISE_TIME
        rows = [Row(-east, [(VELOCITY, 1.0), (1, -fall)]), Row(-north, [(VELOCITY + 1, 1.0), (0, fall)])]
        calm = CALM_SPEED * CALM_SPEED
        return reading(ACCELEROMETER, rows, calm / span, trust * calm / (calm + 2 * SWAY_TIME * self.variance))

    def _watch_lean(self, span: float) -> None:
        """A turn or a sprint adds to the force sideways, but only a wrong tilt also takes from it upwards."""
        lean = self.lean()
        if lean < LEAST_LEAN:
            self.gravity += (self.force[2] - self.gravity) * min(1.0, span / GRAVITY_MEMORY)
        is_tilted = lean >= LEAST_LEAN and self.force[2] < self.gravity * (1 + math.cos(lean)) / 2
        is_whole = lean > MOST_LEAN or length(self.force) > self.gravity * (1 - SIZE_ERROR)
        self.leaned = self.leaned + span if is_tilted and is_whole else 0.0

    def lean(self) -> float:
        return math.atan2(horizontal(self.force), self.force[2])

    def is_wrong(self) -> bool:
        return self.leaned > (0.0 if self.lean() > MOST_LEAN else LASTING_LEAN)

    def confidence(self) -> float:
        """For display: ½ at 1 m/s."""
        return 1 / (1 + self.variance)
