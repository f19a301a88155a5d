"""A position: a moving point in two or three dimensions, seen by any mix of sensors."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Final

from fusion.engine.acquisition import Trail, first_noise, first_speed
from fusion.engine.estimator import Estimator, Summary
from fusion.engine.observation import Observation
from fusion.engine.record import SensorReport, Status
from fusion.engine.spec import Estimate, require_positive
from fusion.engine.tracker import Testimony, Tracker, numbers
from fusion.models.belief import Belief, Matrix, diagonal, factor
from fusion.models.fix import DECISIVE, Bounds, Fix, Sight, is_within, locate, mirror
from fusion.models.geodesy import to_geodetic, to_local
from fusion.models.geometry import FROM_AN_ANCHOR, OF_SPEED, Measures, View
from fusion.models.motion import Agility, coast
from fusion.trust.consensus import median
from fusion.trust.shift import JUMP_RUN
from fusion.trust.witness import SETTLING, Part, Witness

# A new track is this many times less sure than its first figures, so that the readings decide and not the guess.
FIRST_WIDTH: Final = 3.0
# An anchor's bias is taken to be about twice its noise, and to change by one noise in this many readings.
BIAS_VARIANCE: Final = 4.0
BIAS_MEMORY: Final = 5000.0
# No anchor's learned variance is less than this share of the typical anchor's.
LEAST_SHARE_OF_NOISE: Final = 0.5
# Shares of the squared distance to the anchors that the position's variance may reach before the track is given up:
# while the sensors can correct it, and while they cannot.
MOST_BLUR: Final = 0.5
MOST_UNCHECKED_BLUR: Final = 0.05
# Metres from the origin of a GNSS track at which the origin follows. The ground is 8 cm below the plane there.
FURTHEST_FROM_ORIGIN: Final = 1000.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Position:
    """`process_noise` makes the velocity a random walk with this standard deviation per √second.

    `origin` is the latitude, longitude and altitude of (0, 0, 0). `bounds` has the lowest and highest of each axis.
    """

    name: ClassVar[str] = "position"
    dimensions: int = 2
    process_noise: float | None = None
    origin: tuple[float, ...] | None = None
    bounds: Bounds | None = None

    def __post_init__(self) -> None:
        if self.dimensions not in (2, 3):
            raise ValueError(f"dimensions must be 2 or 3, not {self.dimensions}")
        require_positive(self, "process_noise", or_zero=True)
        if self.origin is not None and not (len(self.origin) in (2, 3) and _is_on_earth(list(self.origin))):
            raise ValueError(f"origin is [latitude, longitude] and perhaps an altitude, not {list(self.origin)}")
        if self.bounds is not None and not (
            len(self.bounds) == self.dimensions and all(lowest < highest for lowest, highest in self.bounds)
        ):
            raise ValueError(f"bounds needs a [lowest, highest] for each of the {self.dimensions} axes")

    def estimator(self, name: str, spec: Estimate) -> Estimator:
        if not spec.learn and self.process_noise is None:
            raise ValueError("with `learn` off, a position needs `process_noise`")
        views = {}
        for sensor, declared in spec.sensors.items():
            measures = declared.measures or Measures()
            if not isinstance(measures, Measures):
                raise ValueError(f"{sensor}: `measures` must be a `Measures`, not {measures!r}")
            if self.dimensions == 3 and measures.anchor is not None and len(measures.anchor) == 2:
                raise ValueError(f"{sensor}: in three dimensions an anchor is [x, y, z]")
            if measures.quantity not in FROM_AN_ANCHOR and not (declared.bias is None and declared.gain is None):
                raise ValueError(f"{sensor}: `bias` and `gain` suit one number, not a {measures.quantity}")
            views[sensor] = View(measures, self.dimensions)
        quantities = {view.quantity for view in views.values()}
        if quantities <= set(OF_SPEED):
            raise ValueError("speeds alone cannot fix a position; add a position, range, bearing or gnss sensor")
        if "gnss" in quantities and self.origin is None and (self.bounds or quantities - {"gnss", "velocity"}):
            raise ValueError("to mix gnss with local coordinates, add `origin = [latitude, longitude, altitude]`")
        if ("gnss" in quantities or self.origin is not None) and spec.unit not in (None, "m"):
            raise ValueError(f"with latitude and longitude, lengths are in metres; remove `unit = {spec.unit!r}`")
        return PositionEstimator(name, spec, self, views)


def _is_on_earth(point: list[float]) -> bool:
    return abs(point[0]) <= 90 and abs(point[1]) <= 360 and all(math.isfinite(part) for part in point)


@dataclass(slots=True)
class PositionState:
    """`belief` is about the position, the velocity, and then the bias of each of `biased`, number by number."""

    frame: str
    belief: Belief
    origin: list[float] | None = None
    time: float = -math.inf
    tracking: bool = False
    fix: Fix | None = None  # the answer while there is no track
    speed: float = 0.0  # as last tracked
    agility: Agility = field(default_factory=Agility)
    biased: list[str] = field(default_factory=list)
    parked: dict[str, list[tuple[float, float]]] = field(default_factory=dict)  # absent sensors' biases, with variances
    trails: dict[str, Trail] = field(default_factory=dict)
    witnesses: dict[str, Witness] = field(default_factory=dict)
    layouts: dict[str, str] = field(default_factory=dict)
    audit_at: float = -math.inf
    search_at: float = -math.inf


class PositionEstimator(Tracker):
    """Finds the point from its readings, tracks it while linearising holds, and finds it again when it does not."""

    kind = "position"
    state: PositionState

    def __init__(self, name: str, spec: Estimate, position: Position, views: dict[str, View]) -> None:
        super().__init__(name, spec)
        self.position, self.views, self.dimensions = position, views, position.dimensions
        self.geodetic = position.origin is not None or any(view.quantity == "gnss" for view in views.values())
        self._start_afresh()

    def _frame(self) -> str:
        return repr((self.dimensions, self.geodetic, self.position.origin, self.spec.unit, self.spec.learn))

    def _layout(self, sensor: str) -> str:
        view, declared = self.views[sensor], self.spec.sensors[sensor]
        calibration = (declared.bias, declared.gain, declared.accuracy, declared.reference)
        return repr((view.quantity, view.anchor, view.compass, calibration))

    def _start_afresh(self) -> None:
        size, origin = 2 * self.dimensions, self.position.origin
        self.state = PositionState(self._frame(), Belief([0.0] * size, diagonal([0.0] * size)))
        self.state.origin = None if origin is None else [*origin, 0.0][:3]
        for sensor in self.views:
            self.unlearn(sensor)

    def load(self, saved: Any) -> None:
        super().load(saved)
        if self.state.frame != self._frame():
            self._start_afresh()
        for sensor in self.views:
            if self.state.layouts[sensor] != self._layout(sensor):
                self.unlearn(sensor)

    def unlearn(self, sensor: str) -> None:
        state = self.state
        self._park(sensor)
        for table in (state.parked, state.trails, state.witnesses, state.layouts):
            table.pop(sensor, None)
        if sensor in self.views:
            state.trails[sensor], state.layouts[sensor] = Trail(), self._layout(sensor)
            state.witnesses[sensor] = Witness([Part() for _ in range(self.views[sensor].size)])

    def witnesses(self) -> dict[str, Witness]:
        return self.state.witnesses

    def spare(self, sensor: str, others: list[str]) -> int:
        views = [self.views[name] for name in others if name != sensor]
        return sum([view.size for view in views if view.quantity not in OF_SPEED]) - self.dimensions

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        view = self.views[reading.sensor]
        sizes = (2, 3) if view.quantity == "gnss" and self.dimensions == 2 else (view.size,)
        objection = self.vector_objection(reading, sizes, self.spec.sensors[reading.sensor].noise is not None)
        if objection is not None:
            return objection
        values, limits = numbers(reading), self.spec.range
        if view.quantity == "gnss" and not _is_on_earth(values):
            return "out of range", f"{values[:2]} is not a latitude and a longitude"
        if view.quantity == "range" and limits is not None and not limits[0] <= values[0] <= limits[1]:
            return "out of range", f"{values[0]:g} is outside [{limits[0]:g}, {limits[1]:g}]"
        return None

    def learn(self, time: float, readings: list[Observation]) -> None:
        state = self.state
        heard = [(reading.sensor, self._note(time, reading)) for reading in readings]
        if state.tracking:
            self._coast(time)
            if time >= state.audit_at:
                self._audit(time)
        if not state.tracking:
            self._acquire(time, self._search(time, self.live(time)), list(state.trails))
            return
        testimonies = self._testimonies(heard)
        learns_motion = self.spec.learn and self.position.process_noise is None
        state.belief = self.combine(testimonies, state.belief, state.agility if learns_motion else None)
        if self.spec.learn:
            self.judge(time, testimonies)
            if time >= state.search_at and any(testimony.witness.objections for testimony in testimonies):
                self._reconsider(time)

    def _note(self, time: float, reading: Observation) -> Trail:
        state, view, sensor = self.state, self.views[reading.sensor], self.spec.sensors[reading.sensor]
        values = numbers(reading)
        if view.quantity == "gnss":
            state.origin = state.origin or [*values, 0.0][:3]
            values = to_local(values, state.origin, self.dimensions)
        elif view.size == 1:
            values[0] = (values[0] - (sensor.bias or 0.0)) / (sensor.gain or 1.0)
        trail = state.trails[reading.sensor]
        trust = reading.trust * (1.0 if sensor.trust is None else sensor.trust)
        trail.extend(time, values, self.declared_noise(reading, view.size), trust, view)
        return Trail(time, values, trail.noise, trust)

    def _intensity(self) -> float:
        declared = self.position.process_noise
        return self.state.agility.intensity if declared is None else declared * declared

    def _coast(self, time: float) -> None:
        state = self.state
        coast(state.belief, self.dimensions, time - state.time, self._intensity())
        state.agility.coast(time - state.time)
        state.time = time

    def _testimonies(self, heard: list[tuple[str, Trail]]) -> list[Testimony]:
        state, belief = self.state, self.state.belief
        usable = [(name, trail) for name, trail in heard if trail.noise is not None or self._guess_noise(name)]
        firsts = [self._bias_index(name) for name, _ in usable]
        testimonies = []
        for (name, trail), first in zip(usable, firsts, strict=True):
            view = self.views[name]
            rows = view.rows(trail.values, belief.mean)
            if self.spec.learn and view.size == 1:
                rows[0].slack = view.slack(rows[0], belief)
            if first:
                for index, row in enumerate(rows, first):
                    row.residual -= belief.mean[index]
                    row.slopes.append((index, 1.0))
                    self._let_bias_drift(name, index, state.witnesses[name].parts[index - first])
            testimonies.append(self.testimony(name, trail.trust, trail.values, rows, trail.noise, belief))
        return testimonies

    def _guess_noise(self, sensor: str) -> bool:
        witness = self.state.witnesses[sensor]
        parts = witness.parts
        # A guess that is too high is soon corrected and one too low is not, so the first few may only raise it.
        if witness.readings <= JUMP_RUN or not parts[0].noise.usual:
            variance = first_noise(sensor, self.state.trails, self.views)
            for part in parts:
                part.guess(max(variance, part.noise.usual))
        return parts[0].noise.usual > 0

    def _bias_index(self, sensor: str) -> int:
        """Where the sensor's bias is in the belief, once it has one; else 0."""
        state = self.state
        if sensor not in state.biased:
            biases = state.parked.pop(sensor, None) or self._first_biases(sensor)
            if not biases:
                return 0
            for mean, variance in biases:
                state.belief.append(mean, variance)
                state.biased.append(sensor)
        return 2 * self.dimensions + state.biased.index(sensor)

    def _first_biases(self, sensor: str) -> list[tuple[float, float]]:
        declared, view, witness = self.spec.sensors[sensor], self.views[sensor], self.state.witnesses[sensor]
        if not self.spec.learn:
            return []
        if declared.accuracy is not None:
            return [(0.0, declared.accuracy**2)] * view.size if declared.accuracy else []
        if view.quantity != "range" or declared.bias is not None or declared.reference or witness.readings < SETTLING:
            return []
        return [(0.0, BIAS_VARIANCE * witness.parts[0].usual + (0.0 if witness.jumped else witness.shift() ** 2))]

    def _let_bias_drift(self, sensor: str, index: int, part: Part) -> None:
        accuracy = self.spec.sensors[sensor].accuracy
        line = self.state.belief.covariance[index]
        if accuracy is None:
            # A bias that nothing reveals stays as doubtful as at first, and does not grow without end.
            if line[index] < BIAS_VARIANCE * part.usual:
                line[index] += part.usual / BIAS_MEMORY
        elif line[index] < accuracy * accuracy:
            line[index] += accuracy * accuracy / BIAS_MEMORY

    def _park(self, sensor: str) -> None:
        """Takes a bias out of the belief, so that a reading's cost depends only on the anchors in reach."""
        state = self.state
        while sensor in state.biased:
            index = 2 * self.dimensions + state.biased.index(sensor)
            state.parked.setdefault(sensor, []).append(
                (state.belief.mean[index], state.belief.covariance[index][index])
            )
            state.belief.remove(index)
            state.biased.remove(sensor)

    def _audit(self, time: float) -> None:
        """Once in each round of readings: whether the geometry still supports the track."""
        state, live = self.state, self.live(time)
        for sensor in sorted(set(state.biased).difference(live)):
            self._park(sensor)
        state.audit_at = time + self._round(live)
        state.tracking = self._is_held([name for name in live if state.witnesses[name].is_sound()])
        state.speed = math.hypot(*state.belief.mean[self.dimensions : 2 * self.dimensions])
        if self.spec.learn:
            self._pool_noise([state.witnesses[name].parts[0] for name in live if self.views[name].quantity == "range"])
        if self.geodetic and self.position.origin is None:
            self._follow_with_origin()

    def _pool_noise(self, anchors: list[Part]) -> None:
        """Ranges check each other only weakly, so one that the track happens to follow looks ever more precise."""
        learned = [part.noise for part in anchors if part.noise.usual]
        least = LEAST_SHARE_OF_NOISE * median([noise.usual for noise in learned] or [0.0])
        for noise in learned:
            noise.usual = max(noise.usual, least)

    def _round(self, sensors: list[str]) -> float:
        gaps = [self.presence[name].mean_gap for name in sensors]
        return min([gap for gap in gaps if gap], default=0.0)

    def _is_held(self, sound: list[str]) -> bool:
        belief = self.state.belief
        views = [self.views[name] for name in sound if self.views[name].quantity not in OF_SPEED]
        if not views or any(view.size > 1 for view in views):
            return True
        blur = min([view.blur(belief) for view in views])
        if len(views) < self.dimensions:
            return blur < MOST_UNCHECKED_BLUR
        if blur >= MOST_BLUR or any(view.quantity == "bearing" for view in views):
            return blur < MOST_BLUR
        # Close to a line that holds all the anchors, the point may cross it unseen.
        noise = min([self.state.witnesses[name].parts[0].usual for name in sound])
        line = mirror([view.anchor[: self.dimensions] for view in views], math.sqrt(noise))
        if line is None or self._bounds_choose(line[0].slopes, line[1]):
            return True
        return (line[0].along(belief.mean) - line[1]) ** 2 > DECISIVE * belief.variance_of(line[0])

    def _bounds_choose(self, normal: list[tuple[int, float]], level: float) -> bool:
        """Whether the track is within the bounds, and its mirror image surely is not."""
        belief, bounds = self.state.belief, self.position.bounds
        height = sum([part * belief.mean[axis] for axis, part in normal]) - level
        image = Belief([belief.mean[axis] - 2 * height * part for axis, part in normal], belief.covariance)
        return is_within(belief, bounds) and not is_within(image, bounds)

    def _follow_with_origin(self) -> None:
        state, size = self.state, self.dimensions
        if state.origin is None or math.hypot(*state.belief.mean[:2]) < FURTHEST_FROM_ORIGIN:
            return
        old, new = state.origin, [*to_geodetic(state.belief.mean[:size], state.origin), state.origin[2]][:3]
        state.origin, state.belief.mean[:size] = new, [0.0] * size
        for name, trail in state.trails.items():
            if trail.values and self.views[name].quantity == "gnss":
                trail.values[:] = to_local(to_geodetic(trail.values, old), new, size)

    def _search(self, time: float, sensors: list[str]) -> Fix | None:
        """The place that these sensors' latest readings show. An older reading counts for less."""
        state, sights = self.state, []
        for name in sensors:
            trail, view, witness = state.trails[name], self.views[name], state.witnesses[name]
            if view.quantity in OF_SPEED or witness.stuck or not trail.values:
                continue
            if trail.noise is not None:
                variances = [trail.noise[index][index] for index in range(view.size)]
            else:
                variances = [part.noise.usual or first_noise(name, state.trails, self.views) for part in witness.parts]
            travel = 0.0 if view.quantity == "bearing" else (state.speed * (time - trail.time)) ** 2
            biases = self._biases(name) or [(0.0, 0.0)] * view.size
            values = [value - bias for value, (bias, _) in zip(trail.values, biases, strict=True)]
            least = max([math.ulp(abs(value) or 1.0) for value in values]) ** 2 * 1e12  # a million roundings
            variances = [max(v / trail.trust + travel + b, least) for v, (_, b) in zip(variances, biases, strict=True)]
            sights.append(Sight(name, view, values, variances))
        return locate(sights, self.position.bounds) if sights else None

    def _biases(self, sensor: str) -> list[tuple[float, float]]:
        state = self.state
        indices = [index for index, name in enumerate(state.biased, 2 * self.dimensions) if name == sensor]
        return [(state.belief.mean[i], state.belief.covariance[i][i]) for i in indices] or state.parked.get(sensor, [])

    def _acquire(self, time: float, fix: Fix | None, moving: list[str]) -> None:
        """Starts a track if the fix is the only one and the readings give a scale. `moving` are asked for the speed."""
        state, size, live = self.state, self.dimensions, self.live(time)
        state.fix, state.tracking = fix, False
        if fix is None or fix.doubt is not None:
            return
        speed = first_speed({name: state.trails[name] for name in moving if name in live}, self.views)
        period = self._round(fix.sensors)
        if not (period or speed) or not all(state.trails[n].noise or self._guess_noise(n) for n in fix.sensors):
            return
        fresh = [name for name in live if name in fix.sensors or self.views[name].quantity in OF_SPEED]
        times = sorted({state.trails[name].time for name in fresh if state.trails[name].values})
        period = period or times[-1] - times[0]
        if not period:
            return
        sharpest = min(factor(fix.covariance)[1])
        speed = max(speed, state.speed, math.sqrt(sharpest) / period)
        state.agility.restart(speed * speed / period / FIRST_WIDTH**2, 2 * size)

        # The fix only says where to linearise: the track starts wide, and then hears the readings themselves.
        widths = [
            FIRST_WIDTH**2 * fix.covariance[axis][axis] + (speed * (time - times[0])) ** 2 for axis in range(size)
        ]
        self._reset_motion(
            fix.place, diagonal([FIRST_WIDTH**2 * w for w in widths] + [(FIRST_WIDTH * speed) ** 2] * size)
        )
        state.time, state.tracking, state.fix, state.audit_at = times[0], True, None, time + period
        for name in fresh:
            state.witnesses[name].acquit()
        for moment in times:
            self._coast(moment)
            testimonies = self._testimonies([(n, state.trails[n]) for n in fresh if state.trails[n].time == moment])
            for testimony in testimonies:
                for row in testimony.rows:
                    row.slack = 0.0
                testimony.variances = [variance * fix.strain for variance in testimony.variances]
            state.belief = self.combine(testimonies, state.belief)
        self._coast(time)

    def _reset_motion(self, place: list[float], covariance: Matrix) -> None:
        belief, size = self.state.belief, 2 * self.dimensions
        belief.mean[:size] = place + [0.0] * self.dimensions
        for index, line in enumerate(belief.covariance):
            line[:size] = covariance[index] if index < size else [0.0] * size
            if index < size:
                line[size:] = [0.0] * (len(line) - size)

    def _reconsider(self, time: float) -> None:
        """When many sensors keep objecting, it may be the track that is wrong. A place that suits more of them wins."""
        state, witnesses = self.state, self.state.witnesses
        if sum([witness.objections for witness in witnesses.values()]) < JUMP_RUN:
            return
        live = [name for name in self.live(time) if not witnesses[name].stuck]
        placing = [name for name in live if self.views[name].quantity not in OF_SPEED]
        references = [name for name in placing if self.spec.sensors[name].reference and witnesses[name].objections]
        agreeing = [name for name in placing if not witnesses[name].objections]
        objections = sum([witnesses[name].objections for name in placing])
        if objections < JUMP_RUN or self.spare("", agreeing) > 0:
            return
        state.search_at = time + self._round(placing) / len(placing)
        fix = self._search(time, placing)
        if fix is None:
            return
        is_clear = (
            fix.doubt is None and fix.strain < DECISIVE and len(fix.sensors) >= min(len(placing), len(agreeing) + 2)
        )
        is_abandoned = not agreeing and min([witnesses[name].objections for name in placing]) >= JUMP_RUN
        if (is_clear and (fix.spare > 0 or not agreeing)) or is_abandoned:
            self._acquire(time, fix, [name for name in live if witnesses[name].objections > 1])
        elif not references and any(witnesses[name].aside for name in placing):
            state.search_at = time + self._round(placing)

    def summarise(self, time: float) -> Summary | None:
        state, size = self.state, self.dimensions
        if not state.tracking:
            fix = state.fix
            if fix is None:
                return None
            reason = "the noise and the motion are not known yet"
            if fix.doubt is not None:
                reason = f"the readings of {', '.join(fix.sensors)} cannot fix a position: {fix.doubt}"
            has_scale = all(
                self.views[n].size == 1 or state.trails[n].noise or state.trails[n].change for n in fix.sensors
            )
            return self._summary(
                fix.place, [0.0] * size, fix.covariance if has_scale else None, Status.STARTING, reason
            )
        belief = state.belief
        if time > state.time:
            belief = belief.copy()
            coast(belief, size, time - state.time, self._intensity())
        covariance = [line[:size] for line in belief.covariance[:size]]
        status, why = Status.OK, None
        dispute = self.dispute(time)
        if dispute is not None:
            status, why = Status.CONFLICT, dispute[0]
            for axis in range(size):
                covariance[axis][axis] += max([self._discord(name) for name in dispute[1]])
        elif self.spec.learn and not any(witness.knows_noise() for witness in state.witnesses.values()):
            status, why = Status.STARTING, "the sensors' noise is still being learned"
        return self._summary(belief.mean[:size], belief.mean[size : 2 * size], covariance, status, why)

    def _discord(self, sensor: str) -> float:
        """The squared distance by which the position is wrong if this sensor is right."""
        state, view = self.state, self.views[sensor]
        if view.quantity in OF_SPEED:
            return (state.witnesses[sensor].shift() * self.presence[sensor].period()) ** 2
        row = view.rows(state.trails[sensor].values, state.belief.mean)[0]
        return state.witnesses[sensor].shift() ** 2 / (sum([slope * slope for _, slope in row.slopes]) or 1.0)

    def _summary(
        self, place: list[float], velocity: list[float], covariance: Matrix | None, status: Status, reason: str | None
    ) -> Summary:
        origin = self.state.origin
        details = {
            "velocity": tuple(velocity),
            "covariance": covariance and tuple([tuple(line) for line in covariance]),
            "frame": "local" if origin is None else "geodetic",
        }
        sd = None if covariance is None else tuple([math.sqrt(max(line[i], 0.0)) for i, line in enumerate(covariance)])
        return Summary(tuple(place if origin is None else to_geodetic(place, origin)), sd, status, reason, details)

    def assess(self, sensor: str, time: float) -> SensorReport:
        quantity, unit, biases = self.views[sensor].quantity, self.spec.unit, self._biases(sensor)
        bias = self.spec.sensors[sensor].bias
        if biases:
            bias = (bias or 0.0) + biases[0][0] if len(biases) == 1 else math.hypot(*[mean for mean, _ in biases])
        if quantity == "range":
            return self.report(
                sensor, time, unit, bias, "long" if self.state.witnesses[sensor].shift() > 0 else "short"
            )
        return self.report(
            sensor,
            time,
            "rad" if quantity == "bearing" else (unit and quantity in OF_SPEED and f"{unit}/s") or unit,
            bias,
        )
