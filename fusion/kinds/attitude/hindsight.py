"""An attitude with hindsight.

A correction δ tilts the filter's attitude and then turns it about the vertical: R ← Rz(δ₂)·exp(δ₀, δ₁)·R. Nothing but
a compass depends on the heading, so δ₂ may have any size, and a north that is found late is carried back exactly.
"""

import math
from typing import Any, Final

import numpy as np

from fusion.engine.hindsight import Hindsight, Matrix, Step
from fusion.engine.observation import Observation
from fusion.engine.record import Record
from fusion.filtering.belief import diagonal
from fusion.filtering.hindsight import LoopSteps, is_independent, were_reset
from fusion.kinds.attitude.account import published, sd_of
from fusion.kinds.attitude.compass import CALM, Compass
from fusion.kinds.attitude.motion import BIAS, BIAS_WALK, FIELD, HEADING, UNKNOWN, VELOCITY, reset
from fusion.kinds.attitude.rotation import DEGREE, Quaternion, product, quaternion, rotation_vector, turned
from fusion.kinds.attitude.tracker import ANGLE_WALK, MOST_TILT_SD, Tracker

# The second run starts from the gyro's errors as they were known this many seconds into the first.
EARLY: Final = 60.0
# A building turns its whole field by about this much, which no length of log averages away.
HEADING_FLOOR: Final = 2 * DEGREE


class Field:
    """One that a compass has believed, and the seconds of movement in which it was seen."""

    def __init__(self, strength: float) -> None:
        self.strength = strength
        self.north = self.up = self.age = self.seen = self.seen_in_all = 0.0

    def watch(self, compass: Compass, tracker: Tracker) -> None:
        if not compass.disturbed.raised:
            self.seen_in_all += compass.age - self.age
            _, self.north, self.up = compass.earth(tracker.belief())
            self.seen = compass.seen
        self.age = compass.age


class AttitudeHindsight(Hindsight):
    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.tracker: Tracker = estimator.tracker
        self.began, self.watched = math.inf, -math.inf
        self.gyro: list[float] = []
        self.believed: dict[str, Field] = {}
        self.earth: dict[str, Field] = {}  # the one that each compass saw for longest
        self.loop = LoopSteps()
        self.made: list[Step] = []

    def watch(self, time: float, readings: list[Observation]) -> None:
        track = self.tracker.track
        if track.filter.time == self.watched:
            return
        self.began, self.watched = min(self.began, time), track.filter.time
        if time < self.began + EARLY:
            self.gyro = track.filter.belief.mean[BIAS:VELOCITY]
        for name, compass in track.compasses.items():
            if compass.strength:
                field = self.believed.get(name)
                if field is None or field.strength != compass.strength:
                    field = self.believed[name] = Field(compass.strength)
                field.watch(compass, self.tracker)
                if field.seen_in_all >= self.earth.get(name, field).seen_in_all:
                    self.earth[name] = field

    def again(self) -> Any:
        """It knows the Earth's field, so it takes no north from a disturbed one at the start."""
        again = super().again()
        tracker: Tracker = again.tracker
        belief = tracker.belief()
        belief.mean[BIAS : BIAS + len(self.gyro)] = self.gyro
        tracker.read_belief()
        for name, field in self.earth.items():
            compass = tracker.track.compasses[name]
            compass.strength, compass.age, compass.seen = field.strength, field.seen_in_all, field.seen
            reset(belief, compass.start + FIELD, field.north, CALM * CALM)
            reset(belief, compass.start + FIELD + 1, field.up, CALM * CALM)
            compass.calm(belief)
        return again

    def can_spare(self, sensor: str, sound: list[str]) -> bool:
        named = self.estimator.sources.named
        return any(named[name].quantity == named[sensor].quantity for name in sound)

    def begin(self) -> None:
        self.shown = 3
        self.tracker.filter.emits_steps, self.tracker.on_step = True, self._stepped

    def steps(self, time: float, readings: list[Observation]) -> list[Step]:
        """A step's frame is the variances that its records begin with, or `None` where the filter is not believed."""
        steps, self.made = self.made, []
        for step in steps:
            step.frame = None if self.tracker.is_distrusted() else self.estimator.told().variances
        return steps

    def _stepped(self, before: Quaternion) -> None:
        """The tracker has made a step from this attitude, and still has the step's sums."""
        loop, last = self.tracker.filter, self.loop.posterior
        mean = loop.steps()[-1].posterior.mean
        step = self.loop.taken(loop)[-1]
        if step.transition is None and len(last) == len(mean):
            back = (before[0], -before[1], -before[2], -before[3])
            self._link_alignment(step, last, product(quaternion((mean[0], mean[1], mean[2])), back))
        if step.transition is not None and max(self.tracker.strapdown.sums.missed) > 0:
            # A step in which nothing changes, so that the records before a missed turn get no share of it.
            self.made.append(Step(diagonal([1.0] * len(last)), last, [0.0] * len(last), last))
        self.made.append(step)
        belief = self.tracker.belief()
        if belief.covariance != step.posterior:
            self.made.append(self._set_outright(loop.motion.difference(belief.mean, mean)[HEADING]))

    def _link_alignment(self, step: Step, last: Matrix, turn: Quaternion) -> None:
        """While the vertical is being found, the gyro alone links the steps, and each levelling is an update."""
        tracker, sums = self.tracker, self.tracker.strapdown.sums
        if tracker.track.is_blind or sums.is_blind or max(sums.missed) > MOST_TILT_SD:
            return
        transition = np.array(tracker.filter.motion.transition(tracker.belief(), 0.0, 0.0, {"moved": [0.0]}))
        transition[VELOCITY:] = 0.0
        prior = transition @ np.array(last) @ transition.T
        for axis, missed in enumerate(sums.missed):
            prior[axis, axis] += ANGLE_WALK * ANGLE_WALK * sums.span + missed * missed
            prior[BIAS + axis, BIAS + axis] += BIAS_WALK * BIAS_WALK * sums.span
        step.transition, step.prior = transition.tolist(), prior.tolist()
        step.update[:3] = rotation_vector(turn)

    def _set_outright(self, turn: float) -> Step:
        """A heading that was set outright becomes an update. Other resets and added variance become process noise."""
        last, now = self.loop.posterior, self.tracker.belief().copy().covariance
        transition, update, prior = np.eye(len(now)), [0.0] * len(now), now
        for index in were_reset(last, now):
            transition[index, index] = float(index == HEADING)
        if is_independent(now[HEADING]):
            update[HEADING], cos, sin = turn, math.cos(turn), math.sin(turn)
            for east in (0, VELOCITY):
                transition[east : east + 2] = np.array([[cos, -sin], [sin, cos]]) @ transition[east : east + 2]
            carried = transition @ np.array(last) @ transition.T
            doubts = np.maximum(np.diagonal(np.array(now) - carried), 0.0)
            prior = (carried + np.diag(doubts)).tolist()
        self.loop.posterior = now
        return Step(transition.tolist(), prior, update, now)

    def revise(self, record: Record, frame: Any, correction: list[float], change: Matrix) -> None:
        value, sd = record.value, record.sd
        if frame is None or not (isinstance(value, tuple) and isinstance(sd, tuple)):
            return
        tilt = (correction[0], correction[1], 0.0)
        if self.estimator.declination:
            tilt = turned(tilt, (0.0, 0.0, -self.estimator.declination))
        turn = product(quaternion((0.0, 0.0, correction[HEADING])), quaternion(tilt))
        attitude = product(turn, (value[0], value[1], value[2], value[3]))
        record.value, record.details = published(attitude, record.details["north"])
        east, north, up = [_variance(sd[axis], frame[axis], change[axis][axis]) for axis in range(3)]
        if self.estimator.sources.compasses:
            up = max(up, min(frame[HEADING], HEADING_FLOOR * HEADING_FLOOR))
        sin = math.sin(correction[HEADING])
        swapped = sin * sin * (north - east)
        record.sd = sd_of(east + swapped, 0.0), sd_of(north - swapped, 0.0), sd_of(up, 0.0)


def _variance(sd: float, at_step: float, change: float) -> float:
    """A record's `sd` is capped, so it may show less than the variance that the change is to."""
    return min(UNKNOWN, max(max(sd * sd * DEGREE * DEGREE, at_step) + change, 0.0))
