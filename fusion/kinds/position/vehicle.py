"""A position with odometry: a track that wheels and gyros drive, and beside it the track of the other sensors alone."""

import math
from typing import Any, Final

from fusion.engine.estimator import Summary
from fusion.engine.member import Member
from fusion.engine.observation import Observation
from fusion.engine.plain import copied
from fusion.engine.record import SensorReport, Status
from fusion.engine.spec import Estimate
from fusion.engine.stored import Physical
from fusion.filtering.angles import wrapped
from fusion.filtering.belief import Belief, Matrix, Row
from fusion.filtering.constant_velocity import ConstantVelocity
from fusion.filtering.innovation import Innovation
from fusion.kinds.position.driving import Course, Driving
from fusion.kinds.position.estimator import PositionEstimator
from fusion.kinds.position.fix import Fix
from fusion.kinds.position.geometry import Bounds, PointView
from fusion.kinds.position.lasting import Lasting, usual_noise
from fusion.kinds.position.odometry import Odometry, OdometryState
from fusion.kinds.position.sources import Source
from fusion.kinds.position.stored import PositionState
from fusion.kinds.position.track import NO_INPUTS
from fusion.trust.outliers import GATE_SQUARED
from fusion.trust.shift import JUMP_RUN

# Of the lasting error that a misled track had learned, no more is kept than this many times the noise's variance.
_MOST_LASTING_KEPT: Final = 25.0
# A fix's error may jump by up to a hundred times its noise, which is this many times its variance.
_LARGEST_JUMP: Final = 1e4
# The odds that it was the point that jumped, and not the error.
_POINT_JUMPED: Final = 0.25


class VehicleEstimator(PositionEstimator):
    def __init__(
        self,
        name: str,
        spec: Estimate,
        views: dict[str, PointView],
        motion: Driving,
        origin: tuple[float, ...] | None,
        bounds: Bounds | None,
    ) -> None:
        super().__init__(name, spec, views, motion, origin, bounds)
        self.driving = motion
        self.odometry = Odometry(spec, self._measuring("speed"), self._measuring("yaw-rate"), motion, self.loop)
        plain = ConstantVelocity(self.dimensions, motion.stated)
        self.undriven = PositionEstimator(name, spec, views, plain, origin, bounds)
        self.undriven.member, self.undriven.trust.members = self.member, self.trust.members
        for source in self.sources:
            is_fix = source.view.is_direct and not source.view.is_of_speed
            source.has_lasting_error = is_fix and source.declared.accuracy is None
        self.restored()

    def _measuring(self, quantity: str) -> list[Member]:
        sensors = self.spec.sensors
        return [self.member[name] for name, s in sensors.items() if s.measures and s.measures.quantity == quantity]

    def restored(self) -> None:
        state: PositionState = self.state
        self.undriven.state = state.undriven or state
        self.undriven.restore_track()
        if state.odometry is None or state.undriven is not self.undriven.now:  # it is new, or has gained its odometry
            self._take_undriven(OdometryState(time=self.undriven.now.filter.time), self.driving.first_belief())
        else:
            self.restore_track()
            self.driving.biases = state.biases
            self.odometry.restore(state.odometry)

    def _take_undriven(self, odometry: OdometryState, own: Belief) -> None:
        """Starts from the undriven track and all that it has learned, with a belief about the odometry's `own`."""
        state: PositionState = copied(self.undriven.now)
        state.odometry, state.undriven = odometry, self.undriven.now
        state.filter.steps, belief = self.loop.state.steps, state.filter.belief
        belief.insert(self.driving.heading, own)
        state.biases.places = {name: place + len(own.mean) for name, place in state.biases.places.items()}
        widest = 0.0
        if odometry.time >= odometry.yaw_rate.lapses_at:  # with no gyro, nothing would correct what was learned
            self.now.biases.lasting.clear()
        for source in self.sources:
            state.latest[source.name].odometer = odometry.travelled
            usual, lasting = state.health[source.name].axes[0].usual, self.now.biases.lasting.get(source.name)
            if source.has_lasting_error and usual:
                size = min(max(lasting.size, usual), _MOST_LASTING_KEPT * usual) if lasting else usual
                size = max(size, min(odometry.audit.lasting, lasting.size) if lasting else 0.0)
                state.biases.lasting[source.name] = Lasting(size, size, [0.0] * self.dimensions, size > usual)
                widest = max(widest, size)
        for axis in range(self.dimensions):
            belief.covariance[axis][axis] += widest
        self.state = state
        self.restored()
        self.loop.start(state.filter.time, belief)
        if state.tracking and odometry.time > state.filter.time:
            self.loop.predict(odometry.time, NO_INPUTS)

    def restart(self) -> None:
        self.undriven.restart()
        odometry = self.odometry.state
        self._take_undriven(OdometryState(time=odometry.time), self.driving.first_belief())

    def unlearn(self, sensor: str) -> None:
        self.undriven.unlearn(sensor)
        self.unlearn_source(sensor)
        self.odometry.unlearn(sensor)

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        group = self.odometry.group.get(reading.sensor)
        if group is None:
            return super().objection(reading)
        return group.declared[reading.sensor].objection(reading, [1], needs_noise=False)

    def learn(self, time: float, readings: list[Observation]) -> None:
        odometry, undriven = self.odometry, self.undriven
        if time > self.now.lapses_at:  # with no fixes, wheels that are only in doubt are better than nothing
            odometry.audit.start_again(is_in_doubt=False)
        inputs = odometry.hear(time, readings)
        fixes = [reading for reading in readings if reading.sensor in self.source]
        if fixes and self.learns:
            found, origin = undriven.found, undriven.now.origin
            undriven.learn(time, fixes)
            if undriven.found != found or undriven.now.origin != origin or not undriven.now.tracking:
                odometry.audit.start_again(odometry.state.audit.is_in_doubt)
        if fixes:
            odometry.state.fixed_at = time
            self.learn_from_fixes(time, fixes, inputs)
        elif self.now.tracking:
            self.loop.predict(time, inputs)
        if fixes and self.learns:
            belief = self.now.filter.belief
            if undriven.now.tracking and odometry.audit.check(time, undriven.now.filter.belief, belief):
                self._take_undriven(odometry.state, belief.part(self.driving.heading, self.driving.end))
        if self.learns and odometry.refuse_wild_gyros(time):
            odometry.state.course = Course()
            self._take_undriven(odometry.state, self.driving.first_belief())
        if not self.now.filter.belief.is_intact():
            self._take_undriven(OdometryState(time=time), self.driving.first_belief())
        elif self.now.tracking:
            odometry.settle()

    def learn_trust(self, time: float, innovations: list[Innovation]) -> str | None:
        excluded = super().learn_trust(time, innovations)
        is_steered = self.odometry.state.is_steered
        for innovation in innovations:
            source, lasting = self.source[innovation.sensor], self.now.biases.lasting.get(innovation.sensor)
            if lasting is None:
                continue
            self._watch_misfit(source, innovation)
            if is_steered and source.health.outlier_run == JUMP_RUN - 1:
                self._allow_for_a_jump(time, source, innovation)
            if is_steered:
                self.driving.unsettle(self.now.filter.belief, lasting.learn(source, innovation))
                self.loop.amend()
            elif not lasting.is_learned:
                self._guess_lasting(source, lasting)
        return excluded

    def _watch_misfit(self, source: Source, innovation: Innovation) -> None:
        """By the undriven track's noise, since the driven one soon learns a slip as noise and sees no outlier."""
        health, audit = self.undriven.source[source.name].health, self.odometry.audit
        is_misfit = False
        for index, axis in enumerate(health.axes):
            residual, variance = innovation.residuals[index], innovation.predicted_variances[index]
            is_misfit = is_misfit or residual * residual > GATE_SQUARED * (axis.noise.variance(axis.usual) + variance)
        audit.state.misfits = audit.state.misfits + 1 if is_misfit and not health.outlier_run else 0
        if audit.state.misfits == JUMP_RUN - 1 and self.is_driven():
            audit.start_again(is_in_doubt=True)

    def _guess_lasting(self, source: Source, lasting: Lasting) -> None:
        """Follows the noise as that is learned. A narrower prior is a reading of 0 with the information gained."""
        belief, place = self.now.filter.belief, self.now.biases.places[source.name]
        lasting.size = usual_noise(source)
        if 0 < lasting.size < lasting.largest:
            for index in range(place, place + self.dimensions):
                variance = lasting.size * lasting.largest / (lasting.largest - lasting.size)
                self.loop.constrain(Row(-belief.mean[index], [(index, 1.0)]), variance)
            lasting.largest = lasting.size

    def _allow_for_a_jump(self, time: float, source: Source, innovation: Innovation) -> None:
        """A lone receiver that jumps while the odometry runs on has most likely changed its error, as by a wall."""
        belief, biases = self.now.filter.belief, self.now.biases
        square = sum([residual * residual for residual in innovation.residuals], 0.0)
        is_alone = len(self._placing(self.live_sources(time))) == 1
        has_jumped = self.undriven.source[source.name].health.outlier_run > 0
        if is_alone and has_jumped and self.is_driven() and square < _LARGEST_JUMP * max(innovation.noises):
            for axis in range(self.dimensions):
                index = biases.places[source.name] + axis
                belief.covariance[index][index] += square
                belief.covariance[axis][axis] += _POINT_JUMPED * square
            lasting = biases.lasting[source.name]
            lasting.size = max(lasting.size, _POINT_JUMPED * square)
            lasting.largest, lasting.is_learned = max(lasting.largest, lasting.size), True

    def _acquire(self, time: float, fix: Fix | None, moving: list[Source]) -> None:
        if self.now.tracking:
            self.odometry.audit.start_again(is_in_doubt=True)
        else:
            self.odometry.begin(time)
        super()._acquire(time, fix, moving)

    def summarise(self, time: float) -> Summary | None:
        state = self.now
        if not (state.tracking or (state.fix is not None and self._placing(self.live_sources(time)))):
            reason = "odometry tells only how the point moves, and there is no fix to start from"
            return Summary(None, None, Status.STARTING, reason)
        return self.summarise_with(time, self.odometry.held(time) if time > state.filter.time else NO_INPUTS)

    def _conflict(self, time: float) -> tuple[str, float] | None:
        dispute = self.odometry.dispute(time)
        return super()._conflict(time) if dispute is None else (dispute, 0.0)

    def details(self, belief: Belief | None, covariance: Matrix | None) -> dict[str, Any]:
        details, index = super().details(belief, covariance), self.driving.heading
        details["heading"] = details["sd_heading"] = None
        if belief is not None and self.driving.course.is_found:
            details["heading"] = wrapped(90 - math.degrees(belief.mean[index]), 360.0)
            details["sd_heading"] = math.degrees(math.sqrt(max(belief.covariance[index][index], 0.0)))
        return details

    def assess(self, sensor: str, time: float) -> SensorReport:
        return super().assess(sensor, time) if sensor in self.source else self.odometry.report(sensor, time)

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        return super().describe_sensor(sensor, time) if sensor in self.source else self.odometry.describe(sensor, time)

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        self.undriven.resume({name: known for name, known in sensors.items() if name in self.source}, belief)
        self._take_undriven(OdometryState(time=self.undriven.now.filter.time), self.driving.first_belief())
        for name, known in sensors.items():
            if name not in self.source:
                self.odometry.resume(name, known)
