"""One step of the filter: align if the vertical is not known, and otherwise predict and correct."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final

from fusion.filtering.angles import most_central
from fusion.filtering.belief import Belief
from fusion.filtering.innovation import Reading
from fusion.filtering.loop import Filter, FilterState
from fusion.kinds.attitude import motion
from fusion.kinds.attitude.compass import Compass, add_compass
from fusion.kinds.attitude.gravity import MOST_LEAN, Alignment, Sway
from fusion.kinds.attitude.motion import (
    BIAS,
    BIAS_WALK,
    COMPASS_SIZE,
    FIRST_BIAS,
    HEADING,
    SCALE,
    UNKNOWN,
    Preintegrated,
)
from fusion.kinds.attitude.readings import AsStated
from fusion.kinds.attitude.rest import REST_NOISE, STEADY_RATE, Rest
from fusion.kinds.attitude.rotation import (
    DEGREE,
    ZERO,
    ZEROS,
    Quaternion,
    Rows,
    Vector,
    applied,
    length,
    matrix_of,
    minus,
    parts,
    product,
    quaternion,
    rotation_vector,
    scaled,
    square,
    turned,
    vector_at,
)
from fusion.kinds.attitude.source import Source
from fusion.kinds.attitude.strapdown import Increments, Strapdown

# Random walks of the attitude per √second: a consumer gyro's own, and the share of the rate that the model leaves out.
ANGLE_WALK: Final = 0.02 * DEGREE
RATE_SHARE: Final = 0.001
# A gyro is distrusted once it has lost the vertical more than this many times within about these seconds.
MOST_LOSSES: Final = 1.2
LOSS_MEMORY: Final = 30.0
# A correction of the heading by this much counts as one loss of north. After MOST_LOSSES, north is unknown.
LOST_NORTH: Final = 45 * DEGREE
# Up to this many are kept, and one is forgotten in each LOSS_MEMORY: a learned scale and iron hide wrong axes for
# minutes.
NORTH_LOSSES_KEPT: Final = 20.0
# An error that is found may have been made by a change of bias these seconds before.
ONSET: Final = 5.0
# A body that turns this fast is taken to be on the move.
MOVING_RATE: Final = 30 * DEGREE
# The filter is linear within these standard deviations. Beyond them the tilt or the heading is set outright.
MOST_TILT_SD: Final = 15 * DEGREE
MOST_HEADING_SD: Final = 25 * DEGREE
SET_HEADING_SD: Final = 20 * DEGREE
# Where the field dips by 65°, a tilt's error turns the compass's north by this many times as much.
TILT_TO_HEADING: Final = 2.0


@dataclass(slots=True)
class Track:
    filter: FilterState = field(default_factory=lambda: FilterState(motion.first_belief()))
    strapdown: Strapdown = field(default_factory=Strapdown)
    alignment: Alignment | None = field(default_factory=Alignment)  # `None` once the filter has taken over
    has_levelled: bool = False
    has_aligned: bool = False
    sway: Sway = field(default_factory=Sway)
    rest: Rest = field(default_factory=Rest)
    compasses: dict[str, Compass] = field(default_factory=dict)
    is_blind: bool = False  # no gyro can be used
    disputed_tilt: float = 0.0  # how far two sensors that disagree may each have pulled it
    disputed_heading: float = 0.0
    losses: float = 0.0  # of the vertical, lately, that nothing explained
    north_losses: float = 0.0  # and of north


class Tracker:
    def __init__(self, track: Track) -> None:
        self.track, self.strapdown = track, track.strapdown
        self.filter = Filter(Preintegrated(track.strapdown), AsStated(), track.filter)
        self.bias: Vector = ZERO
        self.scale: Rows = ZEROS
        self.on_step: Callable[[Quaternion], None] | None = None  # for a smoother: given the attitude before it
        self.read_belief()

    def belief(self) -> Belief:
        return self.track.filter.belief

    def read_belief(self) -> None:
        mean = self.belief().mean
        self.bias = vector_at(mean, BIAS)
        self.scale = vector_at(mean, SCALE), vector_at(mean, SCALE + 3), vector_at(mean, SCALE + 6)

    def corrected(self, rate: Vector) -> Vector:
        rate = minus(rate, self.bias)
        return minus(rate, applied(self.scale, rate))

    def bias_sd(self) -> float:
        covariance = self.belief().covariance
        return math.sqrt(max([covariance[index][index] for index in range(BIAS, BIAS + 3)]))

    def is_distrusted(self) -> bool:
        return self.track.losses > MOST_LOSSES

    def keeps_losing_north(self) -> bool:
        return self.track.north_losses > MOST_LOSSES

    def add_compass(self, name: str) -> None:
        belief = self.belief()
        if not any(compass.strength for compass in self.track.compasses.values()):
            motion.set_variance(belief, HEADING, UNKNOWN)
        self.track.compasses[name] = add_compass(belief)
        self.filter.start(self.track.filter.time, belief)

    def remove_compass(self, name: str) -> None:
        gone, self.track.north_losses = self.track.compasses.pop(name), 0.0
        for _ in range(COMPASS_SIZE):
            self.belief().remove(gone.start)
        for compass in self.track.compasses.values():
            compass.start -= COMPASS_SIZE if compass.start > gone.start else 0
        self.filter.start(self.track.filter.time, self.belief())

    def forget_gyro(self) -> None:
        motion.forget_gyro(self.belief())
        self.track.losses = self.track.north_losses = 0.0
        self.read_belief()

    def step(self, gyro: Source | None, witnesses: list[Source], compasses: list[Source]) -> None:
        """Takes the sound sensors that had readings. `witnesses` has an accelerometer first, if there is one."""
        track, sums, before = self.track, self.strapdown.sums, self.strapdown.attitude
        if not (witnesses and witnesses[0].is_accelerometer):
            sums.force_span, sums.velocity = 0.0, ZERO
        track.losses, track.is_blind = track.losses * math.exp(-sums.span / LOSS_MEMORY), gyro is None
        track.north_losses = max(0.0, min(track.north_losses, NORTH_LOSSES_KEPT) - sums.span / LOSS_MEMORY)
        if gyro is None or sums.is_blind or not sums.span or max(sums.missed[0], sums.missed[1]) > MOST_TILT_SD:
            track.alignment, track.rest = Alignment(), Rest()
        if track.alignment is not None:
            self._align(track.alignment, compasses)
        elif gyro is not None:
            self._filter(gyro, witnesses, compasses)
        self._find_north(compasses)
        if self.on_step is not None:
            self.on_step(before)
        self.strapdown.sums = Increments()
        self.read_belief()

    def _align(self, alignment: Alignment, compasses: list[Source]) -> None:
        track, belief, sums = self.track, self.belief(), self.strapdown.sums
        tilt = math.sqrt(max(belief.covariance[0][0], belief.covariance[1][1]))
        turn = ZERO
        if sums.force_span:
            turn, track.has_levelled = alignment.level(sums), True
            tilt = alignment.sd()
            for source in compasses:
                track.compasses[source.name].mean = turned(track.compasses[source.name].mean, turn)
        self._turn(turn)
        # The bias goes on wandering through a gap.
        motion.doubt_gyro(belief, 0.0, min(FIRST_BIAS, BIAS_WALK * math.sqrt(self.strapdown.time - track.filter.time)))
        tilt += max(sums.missed[0], sums.missed[1])
        for axis in range(2):
            motion.set_variance(belief, axis, min(UNKNOWN, tilt * tilt))
        heading = math.sqrt(belief.covariance[HEADING][HEADING]) + self.bias_sd() * sums.span
        if track.has_aligned or track.compasses:  # or else this is the start, from which the heading counts
            heading += sums.missed[2] + TILT_TO_HEADING * length(turn)
        motion.set_variance(belief, HEADING, min(UNKNOWN, heading * heading))
        if sums.force_span and alignment.is_done() and not sums.is_blind:
            track.alignment, track.has_aligned = None, True
            track.sway.restart(belief, alignment.speed())
        self.filter.start(self.strapdown.time, belief)

    def _filter(self, gyro: Source, witnesses: list[Source], compasses: list[Source]) -> None:
        track, sums = self.track, self.strapdown.sums
        rate = scaled(sums.rate, 1 / sums.span)
        scatter = max(0.0, sums.rate_squared / sums.span - square(rate))
        rate_squared = scatter + square(minus(rate, self.bias))
        track.rest.watch(sums.span, rate, self.bias, witnesses)
        is_still = track.rest.seconds > 0 and length(minus(rate, self.bias)) < STEADY_RATE
        movement = 0.0 if is_still else min(1.0, math.sqrt(rate_squared) / MOVING_RATE)

        own = max(ANGLE_WALK, gyro.noise() * math.sqrt(self.strapdown.period))
        walk = own * own + RATE_SHARE * RATE_SHARE * rate_squared
        noises = [min(UNKNOWN, walk * sums.span + missed * missed) for missed in parts(sums.missed)]
        self.filter.predict(self.strapdown.time, {"noise": noises, "moved": [movement * sums.span]})

        belief, readings = self.belief(), self._read_compasses(compasses, movement, rate_squared)
        if sums.force_span:
            readings.append(track.sway.observe(belief, sums, witnesses[0].stream.trust))
        rest_noise = (REST_NOISE * REST_NOISE + scatter / 3 * self.strapdown.period) / sums.span
        at_rest = track.rest.observe(belief, rate, rest_noise)
        self.filter.update(readings if at_rest is None else [*readings, at_rest])
        self.strapdown.point(quaternion(vector_at(belief.mean, 0)))

        self._recover(compasses)

    def _recover(self, sources: list[Source]) -> None:
        """A wrong attitude makes sound readings look disturbed, so this looks for what only a gyro's error does."""
        track, belief = self.track, self.belief()
        compasses = [track.compasses[source.name] for source in sources]
        turned_away = [compass.shows_wrong_heading(belief) for compass in compasses]
        if track.sway.is_wrong():
            lean = track.sway.lean()
            track.losses = min(track.losses + min(1.0, lean / MOST_LEAN), 2 * MOST_LOSSES)
            motion.doubt_gyro(belief, lean, min(lean / ONSET, FIRST_BIAS))
            track.sway.restart(belief, 0.0)
            for compass in compasses:
                compass.calm(belief)
        elif turned_away and all(turned_away):
            turn = compasses[0].bearing()
            track.north_losses += min(1.0, abs(turn) / LOST_NORTH)
            belief.covariance[HEADING][HEADING] += turn * turn
            motion.doubt_gyro(belief, 0.0, min(abs(turn) / ONSET, FIRST_BIAS))
            for compass in compasses:
                compass.calm(belief)
        if belief.covariance[HEADING][HEADING] > UNKNOWN:
            motion.set_variance(belief, HEADING, UNKNOWN)
        if max(belief.covariance[0][0], belief.covariance[1][1]) > MOST_TILT_SD * MOST_TILT_SD:
            track.alignment = Alignment()

    def _read_compasses(self, sources: list[Source], movement: float, rate_squared: float) -> list[Reading]:
        belief, compasses = self.belief(), [self.track.compasses[source.name] for source in sources]
        is_known = any(compass.strength and not compass.disturbed.raised for compass in compasses)
        for compass in compasses:
            # With a new field the old north is void, unless another compass vouches for it.
            if compass.review(belief, movement) and not (is_known and len(compasses) > 1):
                motion.set_variance(belief, HEADING, UNKNOWN)
        readings = []
        if belief.covariance[HEADING][HEADING] <= MOST_HEADING_SD * MOST_HEADING_SD:
            for index, source in enumerate(sources):
                found = compasses[index].observe(source.name, belief, movement, rate_squared, source.stream.trust)
                if found is not None:
                    readings.append(found)
        return readings

    def _find_north(self, sources: list[Source]) -> None:
        belief = self.belief()
        if belief.covariance[HEADING][HEADING] <= MOST_HEADING_SD * MOST_HEADING_SD or not self.track.has_levelled:
            return
        compasses = [self.track.compasses[source.name] for source in sources]
        bearings = [compass.bearing() for compass in compasses if compass.fits(belief)]
        if bearings:
            turn = (0.0, 0.0, most_central(bearings, 2 * math.pi))
            self._turn(turn)
            motion.rotate(belief, matrix_of(quaternion(turn)))
            motion.set_variance(belief, HEADING, SET_HEADING_SD * SET_HEADING_SD)
            for compass in self.track.compasses.values():
                compass.calm(belief)

    def _turn(self, turn: Vector) -> None:
        """Turns the attitude in the world's frame, by any angle."""
        attitude = rotation_vector(product(quaternion(turn), self.strapdown.attitude))
        self.belief().mean[:3] = parts(attitude)
        self.strapdown.point(quaternion(attitude))
