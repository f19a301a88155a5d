"""Follows a moving point from reading to reading, once it has been found."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.engine.observation import Observation
from fusion.engine.record import SensorReport, SensorStatus
from fusion.engine.spec import Estimate
from fusion.engine.stored import Method, Physical
from fusion.filtering.belief import Belief, diagonal
from fusion.filtering.geodesy import is_on_earth, to_geodetic, to_local
from fusion.filtering.motion import Agility, coast
from fusion.filtering.tracker import Testimony, Tracker, numbers
from fusion.kinds.position.biases import Biases
from fusion.kinds.position.fix import Fix
from fusion.kinds.position.geometry import Bounds, View
from fusion.kinds.position.hold import Hold
from fusion.kinds.position.sources import Source, Trail, pool_noise
from fusion.trust import wording
from fusion.trust.stored import WITNESS_PARTS, describe_witness, each, one_or_all, resume_witness
from fusion.trust.witness import Witness

# Metres from the origin of a GNSS track at which the origin follows. The ground is 8 cm below the plane there.
FURTHEST_FROM_ORIGIN: Final = 1000.0
# Anchors whose biases typically differ by this share of their span are not where they are said to be.
MOST_BIAS_SCATTER: Final = 0.1


@dataclass(slots=True)
class PositionState:
    """`belief` is about the position, the velocity, and then the `biases`."""

    frame: str
    belief: Belief
    origin: list[float] | None = None
    time: float = -math.inf
    tracking: bool = False
    fix: Fix | None = None  # the answer while there is no track
    speed: float = 0.0  # as last tracked
    agility: Agility = field(default_factory=Agility)
    biases: Biases = field(default_factory=Biases)
    bias_scatter: float = 0.0  # as of the last audit
    trails: dict[str, Trail] = field(default_factory=dict)
    witnesses: dict[str, Witness] = field(default_factory=dict)
    layouts: dict[str, str] = field(default_factory=dict)
    audit_at: float = -math.inf
    search_at: float = -math.inf
    lapses_at: float = math.inf  # when every sensor will have timed out, as of the last audit

    def restart(self, dimensions: int) -> None:
        zeros = [0.0] * (2 * dimensions)
        self.belief, self.biases, self.agility = Belief(zeros, diagonal(zeros)), Biases(), Agility()
        self.time, self.tracking, self.fix, self.speed, self.bias_scatter = -math.inf, False, None, 0.0, 0.0


class Track(Tracker):
    def __init__(
        self,
        name: str,
        spec: Estimate,
        views: dict[str, View],
        process_noise: float | None,
        origin: tuple[float, ...] | None,
        bounds: Bounds | None,
    ) -> None:
        super().__init__(name, spec)
        self.sources = [Source(sensor, view, self.terms[sensor], spec.unit) for sensor, view in views.items()]
        self.source = {source.name: source for source in self.sources}
        self.dimensions = self.sources[0].view.dimensions
        anchors = [view.anchor for view in views.values() if view.is_range]
        self.span = max([math.dist(anchor, other) for anchor in anchors for other in anchors], default=0.0)
        self.process_noise, self.bounds, self.hold = process_noise, bounds, Hold(bounds)
        self.fixed_origin = None if origin is None else [float(part) for part in (*origin, 0.0)[:3]]
        is_geodetic = origin is not None or any(source.is_gnss for source in self.sources)
        self.frame = repr((self.dimensions, is_geodetic, self.fixed_origin, spec.unit, spec.learn))
        self.state = None
        self.restored()

    def restored(self) -> None:
        if self.state is None or self.state.frame != self.frame:
            self.state = PositionState(self.frame, Belief([], []), self.fixed_origin)
            self.state.restart(self.dimensions)
        self.now: PositionState = self.state  # the same, with its type
        for source in self.sources:
            if self.now.layouts.get(source.name) == source.layout:
                source.trail, source.witness = self.now.trails[source.name], self.now.witnesses[source.name]
            else:
                self.unlearn(source.name)

    def method(self) -> Method:
        return Method(1, (PositionState, Belief, Fix, Agility, Biases, Trail, *WITNESS_PARTS))

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        source, terms = self.source[sensor], self.terms[sensor]
        known = describe_witness(source.witness, terms.bias, terms.gain, terms.noise)
        if biases := self.now.biases.of(source, self.now.belief):
            known["offset"] = one_or_all([(terms.bias or 0.0) + terms.gain * bias for bias, _ in biases])
            known["offset_sd"] = one_or_all([terms.gain * math.sqrt(max(variance, 0.0)) for _, variance in biases])
        return known

    def describe_belief(self, time: float) -> Physical | None:
        state, size = self.now, 2 * self.dimensions
        if not state.tracking:
            return None
        mean, covariance = state.belief.mean[:size], [line[:size] for line in state.belief.covariance[:size]]
        motion = {"origin": state.origin, "process_noise": math.sqrt(state.agility.intensity)}
        return {"time": state.time, "mean": mean, "covariance": covariance, **motion}

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        state = self.now
        if belief is not None and self.fixed_origin in (None, belief["origin"]):
            state.belief, state.origin = Belief(belief["mean"], belief["covariance"]), belief["origin"]
            state.time, state.tracking = belief["time"], True
            state.audit_at = state.search_at = state.time + self.round(self.sources)
            state.agility.restart(belief["process_noise"] ** 2, 2 * self.dimensions)
        for sensor, known in sensors.items():
            terms = self.terms[sensor]
            resume_witness(self.source[sensor].witness, known, terms.gain)
            state.biases.parked[sensor] = [
                ((offset - (terms.bias or 0.0)) / terms.gain, (sd / terms.gain) ** 2)
                for offset, sd in zip(each(known["offset"]), each(known.get("offset_sd")), strict=False)
            ]

    def unlearn(self, sensor: str) -> None:
        state, source = self.now, self.source.get(sensor)
        state.biases.park(sensor, state.belief)
        state.biases.parked.pop(sensor, None)
        if state.fix is not None and sensor in state.fix.sensors:
            state.fix.sensors.remove(sensor)
        if source is None:
            state.trails.pop(sensor, None)
            state.witnesses.pop(sensor, None)
            state.layouts.pop(sensor, None)
            return
        source.trail = state.trails[sensor] = Trail()
        state.witnesses[sensor], state.layouts[sensor] = source.meet_afresh(), source.layout

    def witnesses(self) -> dict[str, Witness]:
        return self.now.witnesses

    def spare(self, sensor: str, others: list[str]) -> int:
        views = [self.source[name].view for name in others if name != sensor]
        return sum([view.size for view in views if not view.is_of_speed]) - self.dimensions

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        source = self.source[reading.sensor]
        objection = self.vector_objection(reading, source.sizes, source.terms.noise is not None)
        if objection is None and source.is_gnss and not is_on_earth(numbers(reading)):
            return "out of range", f"{numbers(reading)[:2]} is not a latitude and a longitude"
        if objection is None and source.view.is_range and not self.lowest <= numbers(reading)[0] <= self.highest:
            return "out of range", f"{numbers(reading)[0]:g} is outside [{self.lowest:g}, {self.highest:g}]"
        return objection

    def note(self, time: float, reading: Observation) -> None:
        """Makes the reading its sensor's latest."""
        state, source, values = self.now, self.source[reading.sensor], numbers(reading)
        if source.is_gnss:
            state.origin = state.origin or [*values, 0.0][:3]
            source.trail.point, values = values, to_local(values, state.origin, self.dimensions)
        elif source.view.size == 1:
            values[0] = source.terms.calibrated(values[0])
        source.note(time, values, source.terms.noise_of(reading, source.view.size), reading.trust * source.terms.trust)
        source.noted = reading

    def intensity(self) -> float:
        declared = self.process_noise
        return self.now.agility.intensity if declared is None else declared * declared

    def coast(self, time: float) -> None:
        state = self.now
        coast(state.belief, self.dimensions, time - state.time, self.intensity())
        state.agility.coast(time - state.time)
        state.time = time

    def hear(self, source: Source, testimonies: list[Testimony], place: list[float] | None = None) -> None:
        """Adds the sensor's latest reading, unless nothing tells its noise yet. A range is linearised at `place`."""
        if not source.has_scale(self.sources):
            return
        view, trail, belief = source.view, source.trail, self.now.belief
        if place is not None and view.is_range:
            rows = view.rows(trail.values, place)
            rows[0].residual += rows[0].along(place) - rows[0].along(belief.mean)
        else:
            rows = view.rows(trail.values, belief.mean)
            if self.learns and view.size == 1:
                rows[0].slack = view.slack(rows[0], belief)
        if self.learns:
            self.now.biases.apply(source, rows, belief)
        testimonies.append(self.testimony(source.name, trail.trust, trail.values, rows, trail.noise, belief))

    def live_sources(self, time: float) -> list[Source]:
        return [self.source[name] for name in self.live(time)]

    def round(self, sources: list[Source]) -> float:
        """The period of the fastest of them, or 0 while none is known."""
        shortest = 0.0
        for source in sources:
            gap = self.presence[source.name].mean_gap
            if gap and not 0 < shortest < gap:
                shortest = gap
        return shortest

    def audit(self, time: float, is_fixed: bool) -> None:
        """Once in each round of readings: whether the geometry still supports the track. It does if it `is_fixed`."""
        state, live, size = self.now, self.live_sources(time), self.dimensions
        if len(live) < len(self.sources):
            for source in self.sources:
                if source not in live:
                    state.biases.park(source.name, state.belief)
        state.audit_at, state.lapses_at = time + self.round(live), time
        for source in live:
            state.lapses_at = max(state.lapses_at, time + self.member[source.name].timeout)
        held = state.belief if is_fixed else self.hold.held(state.belief, live)
        state.belief, state.tracking = held or state.belief, held is not None
        state.speed = math.hypot(*state.belief.mean[size : 2 * size])
        if self.learns:
            pool_noise(live)
            state.bias_scatter = state.biases.scatter(live, state.belief)
        if state.origin is not None and self.is_far(state.belief.mean):
            self.move_origin(to_geodetic(state.belief.mean[:size], state.origin))
            state.belief.mean[:size] = [0.0] * size

    def is_far(self, place: list[float]) -> bool:
        """Whether an origin that was not declared should move there."""
        return self.fixed_origin is None and math.hypot(place[0], place[1]) > FURTHEST_FROM_ORIGIN

    def move_origin(self, point: list[float]) -> None:
        state = self.now
        state.origin = [*point, state.origin[2] if state.origin else 0.0][:3]
        for source in self.sources:
            if source.trail.point is not None:
                source.trail.values = to_local(source.trail.point, state.origin, self.dimensions)

    def assess(self, sensor: str, time: float) -> SensorReport:
        state, source = self.now, self.source[sensor]
        place, bias = state.biases.places.get(sensor), source.terms.bias
        if place is not None and source.view.size == 1:
            bias = (bias or 0.0) + state.belief.mean[place]
        elif biases := state.biases.of(source, state.belief):
            bias = (bias or 0.0) + biases[0][0] if len(biases) == 1 else math.hypot(*[mean for mean, _ in biases])
        report = self.report(sensor, time, source.unit, bias, source.senses)
        if place is not None and source.view.is_range and report.status is SensorStatus.OK:
            learned = state.belief.mean[place]
            if abs(learned) > self.span > 0 and state.bias_scatter <= MOST_BIAS_SCATTER * self.span:
                size = wording.size(learned, source.unit)
                reason = f"is off by {size}, which is more than the anchors span; check its `unit` and `anchor`"
                return SensorReport(SensorStatus.OFFSET, 0.0, report.noise, bias, reason)
        return report
