"""Finds north. A compass reads the Earth's field, a disturbance that lasts, and iron in the body, all a little late.

Sizes are shares of the Earth's field, so a compass may have any unit.
"""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.filtering.belief import Belief, Row
from fusion.filtering.innovation import Reading
from fusion.kinds.attitude.motion import (
    COMPASS_SIZE,
    DISTURBANCE,
    FIELD,
    HEADING,
    IRON,
    LAG,
    UNKNOWN,
    persistence,
    reset,
)
from fusion.kinds.attitude.readings import reading
from fusion.kinds.attitude.rival import Rival
from fusion.kinds.attitude.rotation import (
    ZERO,
    ZEROS,
    Rows,
    Vector,
    applied,
    cross,
    horizontal,
    length,
    minus,
    parts,
    plus,
    rows_plus,
    scaled,
    square,
    vector_at,
)
from fusion.kinds.attitude.strapdown import LONGEST_PERIOD, Strapdown
from fusion.trust.cusum import MOST_AGAINST, Cusum

# Standard deviations at first: of iron that was calibrated away or has just been fitted, and of the lag in seconds.
FIRST_IRON: Final = 0.003
FITTED_IRON: Final = 0.05
FIRST_LAG: Final = 0.03
# The noise of a mean over one second, and the share of a disturbance that is as quick on the move.
NOISE: Final = 0.012
RIPPLE: Final = 0.5
# In a turn, jitter and uneven gains make as much noise as these seconds of the turn.
JITTER: Final = 0.025
# The disturbance of a clean room. A larger one is remembered for these seconds, up to this size.
CALM: Final = 0.015
LEVEL_MEMORY: Final = 8.0
REMEMBERED: Final = 0.15
# An innovation beyond this many variances is a disturbance that has just begun.
SUDDEN: Final = 3.0
# A reading further than this from the field is another field, and further than the next is no field at all.
TOLERANCE: Final = 0.12
WILD: Final = 10.0
# A field that was seen in few places may itself be the disturbed one. The variance that allows for this falls with
# the field's age in seconds of movement, which starts at YOUNGEST and grows by at most OLDEST.
YOUNGEST: Final = 2.0
OLDEST: Final = 120.0
# A second at rest counts as this many seconds of movement, since only moving neighbours can then change the field.
AT_REST: Final = 0.01
# A rival must hold within this tolerance for these seconds of movement. Iron must explain this share of its scatter.
RIVAL_TOLERANCE: Final = 0.1
RIVAL_TIME: Final = 2.0
IRON_SHARE: Final = 0.9
# Another field must also have been seen for longer than the believed one, which counts up to these seconds.
MOST_SEEN: Final = 30.0
# One that was seen for less than this share of the time says little of north.
CONFIRMED: Final = 0.2


# A disturbance seldom turns the field and leaves its strength and dip. A turn of this many times their change, for
# these seconds, is the heading's own error.
TURN_RATIO: Final = 3.0
LASTING_TURN: Final = 2.0


@dataclass(slots=True)
class FieldSums:
    """Over the readings of one step, in the world's frame."""

    readings: int = 0
    field: Vector = ZERO
    change: Vector = ZERO  # ω × field, the slope on the lag
    frame: Rows = ZEROS


@dataclass(slots=True)
class Compass:
    start: int  # of its share of the filter's state
    strength: float = 0.0  # of the Earth's field in the sensor's unit; 0 until there is one to believe
    sums: FieldSums = field(default_factory=FieldSums)
    time: float = -math.inf  # of the last step in which it had readings, and their means:
    span: float = 0.0
    mean: Vector = ZERO
    change: Vector = ZERO
    frame: Rows = ZEROS
    age: float = 0.0  # seconds of movement since the field was believed, and those in which it was seen
    seen: float = 0.0
    level: float = 0.0  # the disturbance's variance, lately and now
    variance: float = 0.0
    unlike: float = 0.0  # the same lately, from the strength and the dip alone
    turned: float = 0.0  # the seconds for which the field has been the Earth's, but has pointed elsewhere
    disturbed: Cusum = field(default_factory=Cusum)
    rival: Rival = field(default_factory=Rival)

    def hear(self, time: float, value: Vector, strapdown: Strapdown, state: list[float]) -> None:
        own = minus(scaled(value, 1 / (self.strength or 1.0)), vector_at(state, self.start + IRON))
        sums, in_world = self.sums, strapdown.in_world(own, time, state[self.start + LAG])
        sums.readings += 1
        sums.field = plus(sums.field, in_world, 1.0)
        sums.change = plus(sums.change, cross(applied(strapdown.frame, strapdown.rate), in_world), 1.0)
        sums.frame = rows_plus(sums.frame, strapdown.frame, 1.0)

    def close(self, time: float) -> None:
        """Ends a step."""
        sums = self.sums
        if sums.readings:
            share, self.sums = 1 / sums.readings, FieldSums()
            self.time, self.span = time, min(time - self.time, LONGEST_PERIOD)
            self.mean, self.change = scaled(sums.field, share), scaled(sums.change, share)
            self.frame = rows_plus(ZEROS, sums.frame, share)

    def earth(self, belief: Belief) -> Vector:
        return 0.0, belief.mean[self.start + FIELD], belief.mean[self.start + FIELD + 1]

    def bearing(self) -> float:
        """Of the field, from north towards east."""
        return math.atan2(self.mean[0], self.mean[1])

    def fits(self, belief: Belief) -> bool:
        """Whether it has the Earth's strength and dip, whichever way it points."""
        return not self.strength or _is_alike(self.mean, self.earth(belief))

    def confidence(self) -> float:
        """For display: ½ at the tolerance."""
        return 1 / (1 + self.variance / (TOLERANCE * TOLERANCE))

    def review(self, belief: Belief, movement: float) -> bool:
        """Weighs the believed field against its rival. Returns whether another is believed now."""
        if not self.strength:
            return self._believe(belief, self.mean, 0.0)
        earth, moved, rival = self.earth(belief), max(movement, AT_REST) * self.span, self.rival
        misfit, tolerance = square(minus(self.mean, earth)), TOLERANCE * TOLERANCE * square(earth)
        self.age += moved
        if misfit < tolerance:
            self.seen = min(MOST_SEEN, self.seen + moved)
        self.disturbed.weigh(self.time, MOST_AGAINST if misfit > tolerance else -MOST_AGAINST)

        rival.add(self.span, moved, self.mean, self.frame, misfit)
        fit, is_needed = rival.fit(), rival.misfit > tolerance * rival.seconds
        without_iron = minus(self.mean, applied(self.frame, fit.iron))
        holds = length(minus(without_iron, fit.field)) <= RIVAL_TOLERANCE * length(fit.field)
        if not holds or (not is_needed and rival.seconds > RIVAL_TIME):
            self.rival = Rival()
        elif is_needed and rival.moved > RIVAL_TIME:
            is_iron = fit.explained > IRON_SHARE and square(fit.iron) > tolerance
            is_same = is_iron and _is_alike(fit.field, earth)
            if is_same or rival.moved > self.seen + RIVAL_TIME:
                if is_iron:
                    self._add_iron(belief, fit.iron)
                    self.mean = without_iron
                if not is_same:
                    return self._believe(belief, fit.field if is_iron else rival.mean(), rival.moved)
                self.calm(belief)
        return False

    def shows_wrong_heading(self, belief: Belief) -> bool:
        earth = self.earth(belief)
        unlike = square(minus((0.0, horizontal(self.mean), self.mean[2]), earth))
        self.unlike = max(min(unlike, REMEMBERED * REMEMBERED), self.unlike * (1 - self.span / LEVEL_MEMORY))
        turn = self.bearing() * earth[1]
        is_turned = unlike < TOLERANCE * TOLERANCE and turn * turn > TURN_RATIO * TURN_RATIO * (
            CALM * CALM + self.unlike
        )
        self.turned = self.turned + self.span if is_turned else 0.0
        return self.turned > LASTING_TURN

    def is_unconfirmed(self) -> bool:
        """Whether the field that gave the heading has hardly been seen since."""
        return self.seen < CONFIRMED * min(self.age, MOST_SEEN) and self.age > LEVEL_MEMORY

    def _add_iron(self, belief: Belief, iron: Vector) -> None:
        for axis, part in enumerate(parts(iron)):
            index = self.start + IRON + axis
            reset(belief, index, belief.mean[index] + part, FITTED_IRON * FITTED_IRON)

    def _believe(self, belief: Belief, earth: Vector, seen: float) -> bool:
        size = length(earth)
        if not size:
            return False
        self.strength, self.mean = (self.strength or 1.0) * size, scaled(self.mean, 1 / size)
        self.age = self.seen = seen
        reset(belief, self.start + FIELD, horizontal(earth) / size, 1.0)
        reset(belief, self.start + FIELD + 1, earth[2] / size, 1.0)
        for index in range(self.start + IRON, self.start + IRON + 3):
            belief.mean[index] /= size
        self.calm(belief)
        return True

    def calm(self, belief: Belief) -> None:
        """Forgets the disturbance, once the field, the iron or the heading has been set anew."""
        self.level = self.variance = self.turned = 0.0
        self.disturbed, self.rival = Cusum(), Rival()
        for index in range(self.start + DISTURBANCE, self.start + DISTURBANCE + 3):
            reset(belief, index, 0.0, CALM * CALM)

    def observe(self, name: str, belief: Belief, movement: float, rate_squared: float, trust: float) -> Reading | None:
        """The disturbance is as large to the east, where it cannot be seen, as it is to the north and upwards."""
        earth, local = self.earth(belief), vector_at(belief.mean, self.start + DISTURBANCE)
        miss, moved = minus(self.mean, earth), max(movement, AT_REST) * self.span
        now = min(WILD * WILD, square((local[0], miss[1], miss[2])) / 3)
        self.level = max(min(now, REMEMBERED * REMEMBERED), self.level * (1 - self.span / LEVEL_MEMORY))
        self.variance = max(now, self.level)
        if length(miss) > WILD:
            return None
        self._doubt_field(belief, moved)

        innovation = minus(miss, local)
        rows = self._rows(innovation, earth)
        noise = (
            NOISE * NOISE + RIPPLE * RIPPLE * self.variance * movement
        ) / self.span + JITTER * JITTER * rate_squared
        renewed = (1 - persistence(2 * movement * self.span)) * CALM * CALM + (
            1 - persistence(2 * moved)
        ) * self.variance
        expected = 0.0
        for row in rows:
            expected += belief.variance_of(row) + renewed + noise
        sudden = max(0.0, square(innovation) - SUDDEN * expected) / 3
        for index in range(self.start + DISTURBANCE, self.start + DISTURBANCE + 3):
            belief.covariance[index][index] += renewed + sudden
        return reading(name, rows, noise, trust)

    def _doubt_field(self, belief: Belief, moved: float) -> None:
        age, north = YOUNGEST + min(self.age, OLDEST), self.earth(belief)[1]
        doubt = self.level * moved / (age * age)
        for index in (self.start + FIELD, self.start + FIELD + 1):
            belief.covariance[index][index] += doubt
        belief.covariance[HEADING][HEADING] += doubt / (north * north + doubt / UNKNOWN) if doubt else 0.0

    def _rows(self, innovation: Vector, earth: Vector) -> list[Row]:
        start, frame, change = self.start, [self.frame[0], self.frame[1], self.frame[2]], parts(self.change)
        # An error θ in the attitude moves the field by −θ × field.
        slopes = [
            [(1, -earth[2]), (HEADING, earth[1])],
            [(0, earth[2]), (start + FIELD, 1.0)],
            [(0, -earth[1]), (start + FIELD + 1, 1.0)],
        ]
        for axis, (x, y, z) in enumerate(frame):
            slopes[axis] += [(start + DISTURBANCE + axis, 1.0), (start + LAG, change[axis])]
            slopes[axis] += [(start + IRON, x), (start + IRON + 1, y), (start + IRON + 2, z)]
        return [Row(part, slopes[axis]) for axis, part in enumerate(parts(innovation))]


def add_compass(belief: Belief) -> Compass:
    compass = Compass(len(belief.mean))
    for index in range(COMPASS_SIZE):
        sd = FIRST_LAG if index == LAG else FIRST_IRON if index >= IRON else 0.0
        belief.append(0.0, sd * sd)
    return compass


def _is_alike(field: Vector, earth: Vector) -> bool:
    return length(minus((0.0, horizontal(field), field[2]), earth)) < TOLERANCE * length(earth)
