"""Follows a moving point from reading to reading, once it has been found."""

import math
from typing import Final

from fusion.engine.estimator import Estimator
from fusion.engine.hindsight import Hindsight
from fusion.engine.observation import Observation
from fusion.engine.record import SensorReport, SensorStatus
from fusion.engine.spec import Estimate
from fusion.engine.stored import Method, Physical
from fusion.filtering.belief import Belief, Matrix, diagonal
from fusion.filtering.constant_velocity import ConstantVelocity, ProcessNoise
from fusion.filtering.declared import Declared, numbers
from fusion.filtering.geodesy import is_on_earth, to_geodetic, to_local
from fusion.filtering.innovation import Reading, View
from fusion.filtering.loop import Filter, FilterState
from fusion.filtering.motion import Inputs
from fusion.kinds.position.biases import GAIN, Biases
from fusion.kinds.position.gain import FIRST_GAIN
from fusion.kinds.position.geometry import Bounds, PointView
from fusion.kinds.position.hindsight import PositionHindsight
from fusion.kinds.position.hold import Hold
from fusion.kinds.position.lasting import lasting_covariance
from fusion.kinds.position.sources import Latest, Source, give_datum, pool_noise
from fusion.kinds.position.stored import (
    PositionState,
    describe_belief,
    describe_sensor,
    resume_belief,
    resume_sensor,
    stored_method,
)
from fusion.kinds.position.trust import GeometricTrust
from fusion.kinds.position.view import Anchors, BiasedView
from fusion.trust import wording

# Metres from the origin of a GNSS track at which the origin follows. The ground is 8 cm below the plane there.
FURTHEST_FROM_ORIGIN: Final = 1000.0
# Anchors whose biases typically differ by this share of their span are not where they are said to be.
MOST_BIAS_SCATTER: Final = 0.1
# Fewer ranges than this have no gain in common to learn.
_FEWEST_FOR_A_GAIN: Final = 3
NO_INPUTS: Final[Inputs] = {}


class Track(Estimator):
    def __init__(
        self,
        name: str,
        spec: Estimate,
        views: dict[str, PointView],
        motion: ConstantVelocity,
        origin: tuple[float, ...] | None,
        bounds: Bounds | None,
    ) -> None:
        super().__init__(name, spec)
        self.learns = bool(spec.learn)
        self.sources = [Source(key, view, Declared(spec.sensors[key]), spec.unit) for key, view in views.items()]
        self.source = {source.name: source for source in self.sources}
        self.dimensions = self.sources[0].view.dimensions
        self.anchors = Anchors(list(views.values()), self.dimensions)
        radios = [
            s for s in self.sources if s.view.is_range and not (spec.sensors[s.name].gain or s.declared.reference)
        ]
        self.has_gain = self.learns and len(radios) >= _FEWEST_FOR_A_GAIN
        for source in radios:
            source.shares_gain = self.has_gain
        if self.dimensions == 1 and self.learns:
            give_datum(self.sources)
        self.bounds, self.hold, self.motion = bounds, Hold(bounds), motion
        self.trust = GeometricTrust([self.member[name] for name in views], self.sources, self.learns)
        self.loop = Filter(self.motion, self.trust, FilterState(Belief([], [])))
        self.fixed_origin = None if origin is None else [float(part) for part in (*origin, 0.0)[:3]]
        is_geodetic = self.dimensions > 1 and (origin is not None or any(source.is_gnss for source in self.sources))
        self.frame = repr((self.dimensions, is_geodetic, self.fixed_origin, spec.unit, spec.learn))
        self.found = 0  # how often a track has been started, for whoever compares it with itself
        self.state = None
        self.restore_track()

    def restored(self) -> None:
        if self.state.undriven is not None:  # it has lost its odometry
            self.state = self.state.undriven
        self.restore_track()

    def restore_track(self) -> None:
        if self.state is None or self.state.frame != self.frame:
            self.state = PositionState(self.frame, FilterState(self._no_belief()), self.fixed_origin)
        self.now: PositionState = self.state  # the same, with its type
        self.biased = {source.name: BiasedView(source, self.anchors, self.now) for source in self.sources}
        self.loop.state, self.trust.health, self.motion.noise = self.now.filter, self.now.health, self.now.process_noise
        for source in self.sources:
            if self.now.layouts.get(source.name) == source.layout:
                source.latest, source.health = self.now.latest[source.name], self.now.health[source.name]
            else:
                self.unlearn_source(source.name)

    def method(self) -> Method:
        return stored_method()

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        return describe_sensor(self.now, self.source[sensor])

    def describe_belief(self, time: float) -> Physical | None:
        return describe_belief(self.now, self.dimensions) if self.now.tracking else None

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        state = self.now
        if belief is not None and self.fixed_origin in (None, belief["origin"]):
            resume_belief(state, belief, self.dimensions)
            state.check_at = state.search_at = state.filter.time + self.round(self.sources)
        for sensor, known in sensors.items():
            resume_sensor(state, self.source[sensor], known)

    def hindsight(self) -> Hindsight:
        return PositionHindsight(self)

    def _no_belief(self) -> Belief:
        zeros = [0.0] * (2 * self.dimensions)
        return Belief(zeros, diagonal(zeros))

    def restart(self) -> None:
        """Drops the track, and all that was learned along it."""
        state = self.now
        state.filter.belief, state.filter.time, state.biases = self._no_belief(), -math.inf, Biases()
        state.process_noise = self.motion.noise = ProcessNoise()
        state.tracking, state.fix, state.speed, state.bias_scatter = False, None, 0.0, 0.0
        state.lasting_covariance = []
        for source in self.sources:
            state.health[source.name] = source.new_health()

    def _park(self, sensor: str) -> None:
        state = self.now
        if sensor in state.biases.places:
            start = state.biases.places[sensor]
            state.biases.park(sensor, state.filter.belief)
            self.loop.marginalise(start, len(state.biases.parked[sensor]))

    def unlearn(self, sensor: str) -> None:
        self.unlearn_source(sensor)

    def unlearn_source(self, sensor: str) -> None:
        state, source = self.now, self.source.get(sensor)
        self._park(sensor)
        state.biases.parked.pop(sensor, None)
        state.biases.lasting.pop(sensor, None)
        if state.fix is not None and sensor in state.fix.sensors:
            state.fix.sensors.remove(sensor)
        if source is None:
            state.latest.pop(sensor, None)
            state.health.pop(sensor, None)
            state.layouts.pop(sensor, None)
            return
        source.latest = state.latest[sensor] = Latest()
        state.health[sensor], state.layouts[sensor] = source.new_health(), source.layout

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        source = self.source[reading.sensor]
        objection = source.declared.objection(reading, source.sizes, not self.learns)
        if objection is None and source.is_gnss and not is_on_earth(numbers(reading)):
            return "out of range", f"{numbers(reading)[:2]} is not a latitude and a longitude"
        if objection is None and source.view.is_range and not self.lowest <= numbers(reading)[0] <= self.highest:
            return "out of range", f"{numbers(reading)[0]:g} is outside [{self.lowest:g}, {self.highest:g}]"
        return objection

    def note(self, time: float, reading: Observation) -> None:
        """Makes the reading its sensor's latest."""
        state, source, values = self.now, self.source[reading.sensor], numbers(reading)
        is_altitude = source.is_gnss and self.dimensions == 1
        noise = source.declared.noise_of(reading, 3 if is_altitude else source.view.size)
        if is_altitude:
            values, noise = values[2:], None if noise is None else [noise[2][2:]]
        elif source.is_gnss:
            state.origin = state.origin or [*values, 0.0][:3]
            source.latest.point, values = values, to_local(values, state.origin, self.dimensions)
        elif source.view.size == 1:
            values[0] = source.declared.calibrated(values[0])
        latest = source.latest
        if state.odometry is not None and time > latest.time:
            latest.driven, latest.odometer = state.odometry.travelled - latest.odometer, state.odometry.travelled
        source.note(time, values, noise, reading.trust * source.declared.trust)
        source.noted = reading

    def add_reading(self, source: Source, readings: list[Reading], place: list[float] | None = None) -> None:
        """Adds the sensor's latest reading, unless nothing tells its noise yet. A range is linearised at `place`."""
        if source.has_scale(self.sources) and self.has_zero(source):
            biased, latest = self.biased[source.name], source.latest
            biased.place = place
            view: View = biased if self.learns else source.view
            readings.append(Reading(source.name, view, latest.values, latest.noise, latest.trust))

    def has_zero(self, source: Source) -> bool:
        return source.datum is None or self.now.biases.find_zero(source, source.datum)

    def live_sources(self, time: float) -> list[Source]:
        return [self.source[name] for name in self.trust.live(time)]

    def round(self, sources: list[Source]) -> float:
        """The period of the fastest of them, or 0 while none is known."""
        shortest = 0.0
        for source in sources:
            gap = self.member[source.name].presence.mean_gap
            if gap and not 0 < shortest < gap:
                shortest = gap
        return shortest

    def check_geometry(self, time: float, is_fixed: bool) -> None:
        """Once in each round of readings: whether the geometry still supports the track. It does if it `is_fixed`."""
        state, live, size = self.now, self.live_sources(time), self.dimensions
        if len(live) < len(self.sources):
            for source in self.sources:
                if source not in live and not source.has_lasting_error:
                    self._park(source.name)
        state.check_at, state.lapses_at = time + self.round(live), time
        for source in live:
            state.lapses_at = max(state.lapses_at, time + self.member[source.name].timeout)
        held = state.filter.belief if is_fixed else self.hold.held(state.filter.belief, live, self.is_driven())
        state.tracking = held is not None
        if held is not None and held is not state.filter.belief:
            self.loop.start(time, held)
        state.speed = math.hypot(*state.filter.belief.mean[size : 2 * size])
        if self.learns:
            pool_noise(live)
            self._test_gain(time, live)
            if any(not (source.view.is_of_speed or source.datum) for source in live):
                state.lasting_covariance = lasting_covariance(live, state.filter.belief)
            state.bias_scatter = state.biases.scatter(live, state.filter.belief)
        if state.origin is not None and self.is_far(state.filter.belief.mean):
            self.move_origin(to_geodetic(state.filter.belief.mean[:size], state.origin))
            state.filter.belief.mean[:size] = [0.0] * size

    def is_driven(self) -> bool:
        """Whether odometry carries the track, along a heading that it knows."""
        odometry = self.now.odometry
        return odometry is not None and odometry.is_driven and odometry.course.is_found

    def _test_gain(self, time: float, live: list[Source]) -> None:
        """Begins to learn the ranges' gain once they show that they have one."""
        biases, belief = self.now.biases, self.now.filter.belief
        ranges = [
            source for source in live if source.shares_gain and source.latest.values and not source.has_gone_wrong()
        ]
        if GAIN in biases.places or len(ranges) <= self.dimensions or not self.anchors.show_gain(belief):
            return
        biases.gain_test.add(time, ranges, belief)
        if not biases.gain_test.shows_a_gain():
            return
        for source in ranges:
            source.health.reset_tests()
        # The place and the biases have made up for it so far.
        for index in biases.places.values():
            belief.covariance[index][index] += belief.mean[index] * belief.mean[index]
        for axis in range(self.dimensions):
            belief.covariance[axis][axis] += FIRST_GAIN * FIRST_GAIN * self.anchors.span * self.anchors.span / 4
        biases.admit_gain(belief, 1.0, FIRST_GAIN * FIRST_GAIN)

    def place_covariance(self, belief: Belief) -> Matrix:
        """With what the filter leaves out: lasting errors, and the doubt of the gain far from the anchors."""
        size = self.dimensions
        covariance = [belief.covariance[axis][:size] for axis in range(size)]
        for i, line in enumerate(self.now.lasting_covariance):
            for j, part in enumerate(line):
                covariance[i][j] += part
        if self.has_gain and not self.anchors.show_gain(belief):
            away = [belief.mean[axis] - middle for axis, middle in enumerate(self.anchors.centre)]
            share = min(math.hypot(*away) / self.anchors.span - 1, 1.0) if self.anchors.span else 1.0
            variance = share * self.now.biases.gain_variance(belief)
            for i, line in enumerate(covariance):
                for j, part in enumerate(away):
                    line[j] += variance * (away[i] * part)
        return covariance

    def is_far(self, place: list[float]) -> bool:
        """Whether an origin that was not declared should move there."""
        return self.fixed_origin is None and math.hypot(place[0], place[1]) > FURTHEST_FROM_ORIGIN

    def move_origin(self, point: list[float]) -> None:
        state = self.now
        state.origin = [*point, state.origin[2] if state.origin else 0.0][:3]
        for source in self.sources:
            if source.latest.point is not None:
                source.latest.values = to_local(source.latest.point, state.origin, self.dimensions)

    def assess(self, sensor: str, time: float) -> SensorReport:
        state, source = self.now, self.source[sensor]
        place, bias = state.biases.places.get(sensor), source.declared.bias
        if place is not None and source.view.size == 1:
            bias = (bias or 0.0) + state.filter.belief.mean[place]
        elif biases := state.biases.of(source, state.filter.belief):
            bias = (bias or 0.0) + biases[0][0] if len(biases) == 1 else math.hypot(*[mean for mean, _ in biases])
        report = self.trust.report(sensor, time, source.unit, bias, source.phrases)
        if place is not None and source.view.is_range and report.status is SensorStatus.OK:
            learned = state.filter.belief.mean[place]
            if abs(learned) > self.anchors.span > 0 and state.bias_scatter <= MOST_BIAS_SCATTER * self.anchors.span:
                size = wording.size(learned, source.unit)
                reason = f"is off by {size}, which is more than the anchors span; check its `unit` and `anchor`"
                return SensorReport(SensorStatus.OFFSET, 0.0, report.noise, bias, reason)
        if source.shares_gain and GAIN in state.biases.places:
            gain = state.biases.gain(source, state.filter.belief)
            return SensorReport(report.status, report.trust, report.noise, report.bias, report.reason, gain)
        return report
