"""Checks a vehicle's odometry, stretch by stretch, against a track in which it had no part.

The driven track cannot do that: it would learn a slipping wheel or a dead gyro as the fixes' noise.
"""

import math
from dataclasses import dataclass
from typing import Final

from fusion.filtering.belief import Belief
from fusion.kinds.position.driving import FIRST_BIAS, FIRST_SCALE, Driving, is_another_unit
from fusion.kinds.position.geometry import spread
from fusion.kinds.position.lasting import LASTING_TIME
from fusion.kinds.position.rates import MATERIAL, Rate, Rates
from fusion.trust.noise import CLIP, JITTER_SHARE
from fusion.trust.outliers import GATE

# A stretch of this many of the track's standard deviations shows a material error in its length.
_LONG_ENOUGH: Final = 12.0
# Stretches over which the fixes' wander is learned.
_WANDER_MEMORY: Final = 5.0
# A stretch must also be this many times as long as the fixes wander meanwhile.
_BEYOND_WANDER: Final = 8.0
# Seconds that it lasts at least, so that a late clock or an antenna's swing is a small part of it.
_SHORTEST: Final = 2.0
# And at most: while the wheels wait for the verdict, and otherwise.
_PATIENCE: Final = 10.0
_LONGEST: Final = 60.0
# The share of the way by which a wheel must be wrong to be at fault.
_SLIP: Final = 0.1
# The share by which their scale may change from one stretch to the next.
_SCALE_STEP: Final = 0.01
# The fixes' own errors can spoil one stretch, so it takes this many in a row.
_SPOILT_RUN: Final = 2
# Radians by which a stretch's direction must be wrong, beyond three standard deviations.
_WRONG_WAY: Final = 0.15
# A gyro is at fault once more stretches than this have gone the wrong way. A good one forgives a part of one.
_MOST_WRONG_WAYS: Final = 3.0
_FORGIVEN: Final = 0.2
# It is taken back once it has followed the track through a turn of this many radians.
_TELLING_TURN: Final = 1.5


@dataclass(slots=True)
class Stretch:
    """The way since a moment: where the undriven track then was and how far it has run, and the same by odometry."""

    began: float
    place: list[float]
    place_variance: float
    seen: float
    lasting: float  # the variance of the fixes' lasting error, as then learned
    run: float = 0.0
    x: float = 0.0
    y: float = 0.0
    length: float = 0.0

    def excess(self, length: float, scales: list[float], moved: float, sd: float) -> float:
        """By how much a wheel's length is wrong with any of these scales; 0 if by nothing material."""
        run, least = max(moved, self.run), min(scales) * length
        straightness = math.hypot(self.x, self.y) / self.length if self.length else 1.0
        # The track cuts corners, and a gyro at fault hides them, so a wheel is too fast only by both measures.
        excess = max(min(least - run, straightness * least - moved), 0.0) + min(max(scales) * length - moved, 0.0)
        return excess if abs(excess) > GATE / 2 * sd + _SLIP * run else 0.0


@dataclass(slots=True)
class AuditState:
    stretch: Stretch | None = None
    is_in_doubt: bool = False  # the fixes have contradicted the driven track, and carry it until the next verdict
    scale: float = 0.0  # the wheels', as sound stretches have shown it; 0 before the first
    scale_variance: float = 0.0  # as a share
    lasting: float = 0.0  # the fixes' lasting error before the last sound stretch, in which no slip had a part
    wander: float = 0.0  # the variance that a second adds to the undriven track's error, as sound wheels have shown
    unexplained: float = 0.0  # the last stretch's difference in length, per √second
    misfits: int = 0  # fixes in a row that suit the undriven track and not the driven one
    wrong_lengths: int = 0  # stretches in a row, counted down for those that the wheels made too short
    wrong_ways: float = 0.0
    heading: float | None = None  # since which the totals of gyros at fault are counted


class Audit:
    def __init__(self, wheels: Rates, gyros: Rates, motion: Driving) -> None:
        self.wheels, self.gyros, self.motion = wheels, gyros, motion
        self.state = AuditState()

    def follow(self, distance: float, heading: float) -> None:
        stretch = self.state.stretch
        if stretch is not None:
            stretch.x, stretch.y = stretch.x + distance * math.cos(heading), stretch.y + distance * math.sin(heading)
            stretch.length += abs(distance)

    def start_again(self, is_in_doubt: bool) -> None:
        self.state.stretch, self.state.is_in_doubt = None, is_in_doubt

    def check(self, time: float, undriven: Belief, driven: Belief) -> bool:
        """After each fix. Returns whether the odometry has misled the driven track."""
        state, stretch, wheels = self.state, self.state.stretch, self.wheels.live(time)
        variance, has_misled = spread(undriven, 0, 2) / 2, False
        self._retry_gyros(time, driven)
        if not wheels:
            self.start_again(is_in_doubt=False)
            return False
        if stretch is not None:
            speed = math.hypot(undriven.mean[self.motion.dimensions], undriven.mean[self.motion.dimensions + 1])
            stretch.run, stretch.seen = stretch.run + speed * (time - stretch.seen), time
            x, y = undriven.mean[0] - stretch.place[0], undriven.mean[1] - stretch.place[1]
            moved, sd, lasted = math.hypot(x, y), math.sqrt(stretch.place_variance + variance), time - stretch.began
            wander = math.sqrt((state.wander or variance) * lasted)
            enough = max(_LONG_ENOUGH * sd, _BEYOND_WANDER * wander)
            is_long = lasted >= _SHORTEST and max(moved, stretch.length) > enough
            if not is_long and lasted < (_PATIENCE if state.is_in_doubt else _LONGEST):
                return False
            sd, chord = math.hypot(sd, wander), math.hypot(stretch.x, stretch.y)
            has_misled = self._test_wheels(time, stretch, moved, sd, driven)
            if moved > GATE * sd and stretch.length and not (has_misled or state.wrong_lengths):
                miss = math.remainder(math.atan2(y, x) - math.atan2(stretch.y, stretch.x), math.tau)
                has_misled = self._test_heading(time, stretch, miss, sd / moved, driven)
            if stretch.length and not has_misled:
                self._learn_wander((self._scales(driven)[-1] * chord - moved) / math.sqrt(lasted), variance)
            state.is_in_doubt = state.is_in_doubt and state.wrong_lengths != 0
        lasting = max([each.size for each in self.motion.biases.lasting.values()], default=0.0)
        state.stretch = Stretch(time, undriven.mean[:2], variance, time, lasting)
        for rate in wheels:
            rate.total = 0.0
        self.wheels.count_votes(time)
        self.gyros.count_votes(time)
        return has_misled

    def _learn_wander(self, unexplained: float, first: float) -> None:
        """From how the lengths differ. A slip leaves two differences in a row alike, and so teaches nothing."""
        state, change = self.state, unexplained - self.state.unexplained
        jitter = min(unexplained * unexplained, change * change / 2) / JITTER_SHARE
        state.wander, state.unexplained = state.wander or first, unexplained
        state.wander += (min(jitter, CLIP * state.wander) - state.wander) / _WANDER_MEMORY

    def _scales(self, driven: Belief) -> list[float]:
        """Those that the wheels may have. The driven track's may have been learned from a fault."""
        return [self.state.scale] if self.state.scale else [1.0, self.motion.wheel_scale(driven)[0]]

    def _learn_scale(self, moved: float, chord: float, sd: float, driven: Belief) -> None:
        state, theirs = self.state, self.motion.wheel_scale(driven)[0]
        if not state.scale:
            is_unit = is_another_unit(theirs) and abs(theirs * chord - moved) < abs(chord - moved)
            state.scale, state.scale_variance = theirs if is_unit else 1.0, FIRST_SCALE * FIRST_SCALE
        miss, variance = moved / (state.scale * chord) - 1, state.scale_variance + _SCALE_STEP * _SCALE_STEP
        gain = variance / (variance + sd * sd / (moved * moved))
        state.scale, state.scale_variance = state.scale * (1 + gain * miss), (1 - gain) * variance
        if abs(theirs / state.scale - 1) > MATERIAL or state.is_in_doubt:
            self.motion.set_scale(driven, state.scale, _SLIP)

    def _test_wheels(self, time: float, stretch: Stretch, moved: float, sd: float, driven: Belief) -> bool:
        state, wheels, scales = self.state, self.wheels.live(time), self._scales(driven)
        were_out, chord = all(rate.is_outvoted for rate in wheels), math.hypot(stretch.x, stretch.y)
        sd = math.sqrt(sd * sd - state.lasting * math.expm1((stretch.began - time) / LASTING_TIME))
        if not were_out:
            # Together first, because left and right wheels differ in a turn.
            excess, run = stretch.excess(stretch.length, scales, moved, sd), state.wrong_lengths
            state.wrong_lengths = max(run, 0) + 1 if excess > 0 else min(run, 0) - 1 if excess else 0
            state.lasting = state.lasting if excess else stretch.lasting
            if not excess and moved > GATE * sd and chord > stretch.length / 2:
                self._learn_scale(moved, chord, sd, driven)
            # Errors of the fixes add to the way far more often than they take from it.
            needed = _SPOILT_RUN + (excess < 0 and stretch.length > _SLIP * moved) - state.is_in_doubt
            if abs(state.wrong_lengths) < needed:
                return False
            self.motion.set_scale(driven, scales[0], FIRST_SCALE)
        for rate in wheels:
            # It takes closer agreement to be taken back, or a wheel that still slips would pass now and then.
            excess = stretch.excess(rate.total, scales, moved, sd / 2 if were_out else sd)
            if were_out and excess and not stretch.excess(rate.total, [1.0], moved, sd / 2):
                excess = state.scale = 0.0  # it was the scale that was wrong
                self.motion.set_scale(driven, 1.0, FIRST_SCALE)
            if excess:
                rate.outvote(stretch.began, excess / (time - stretch.began))
            elif were_out:
                rate.clear()
        state.wrong_lengths, stretch.length = 0, 0.0
        return not were_out

    def _test_heading(self, time: float, stretch: Stretch, miss: float, sd: float, driven: Belief) -> bool:
        state, motion = self.state, self.motion
        gyros = [rate for rate in self.gyros.live(time) if not rate.is_outvoted]
        is_lost = abs(miss) > _WRONG_WAY + 3 * sd
        if not (is_lost or (state.is_in_doubt and abs(miss) > 2 * sd)):
            state.wrong_ways = max(state.wrong_ways - _FORGIVEN, 0.0)
            return False
        state.wrong_ways += 1 if gyros else 0
        if motion.course.is_found:
            drift = miss / (time - stretch.began)
            driven.covariance[motion.heading][motion.heading] += miss * miss
            driven.covariance[motion.bias][motion.bias] += min(drift * drift, FIRST_BIAS * FIRST_BIAS)
        if state.wrong_ways <= 1 or not gyros:
            return False
        if state.wrong_ways > _MOST_WRONG_WAYS:
            state.wrong_ways = 0.0
            for rate in gyros:
                rate.outvote(stretch.began, 0.0)
        motion.set_scale(driven, self._scales(driven)[0], FIRST_SCALE)
        state.lasting = 0.0
        if is_lost:
            motion.reset_gyro(driven)
            motion.forget(driven)
        return True

    def _retry_gyros(self, time: float, driven: Belief) -> None:
        """With every gyro at fault the heading comes from the fixes, and so can check them."""
        state, heading = self.state, self.motion.angle(driven)
        gyros: list[Rate] = self.gyros.live(time)
        if not (self.motion.course.is_found and gyros and all(rate.is_outvoted for rate in gyros)):
            state.heading = None
        elif state.heading is None or abs(heading - state.heading) > _TELLING_TURN:
            for rate in gyros:
                if state.heading is not None and abs(rate.total / (heading - state.heading) - 1) < MATERIAL:
                    rate.clear()
                rate.total = 0.0
            state.heading = heading
