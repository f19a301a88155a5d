"""A user's own model: their dynamics and measurements, with the engine's trust, ⊕ and handling of time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from fusion.engine.estimator import Estimator, Summary
from fusion.engine.fields import Fields, vector
from fusion.engine.observation import Observation
from fusion.engine.record import SensorReport, Status
from fusion.engine.spec import Estimate, require_positive
from fusion.engine.stored import Method, Physical
from fusion.filtering.belief import Belief, Matrix
from fusion.filtering.tracker import AWAY, Testimony, Tracker, numbers
from fusion.kinds.model.readout import ModelError, Readout
from fusion.trust.outliers import GATE_SQUARED
from fusion.trust.shift import JUMP_RUN
from fusion.trust.stored import WITNESS_PARTS, describe_witness, resume_witness
from fusion.trust.witness import BELIEVED, SETTLING, Part, Witness

if TYPE_CHECKING:
    from fusion.kinds.model.custom import System


def _fields(state: Any, spec: Estimate) -> Fields:
    from numpy import size

    return vector([spec.unit] * size(state))


@dataclass(frozen=True, slots=True, kw_only=True)
class Model:
    """`move(state, seconds)` gives the later state, and `jacobian(state, seconds)` replaces its numerical slopes.

    `process_noise` is the covariance added in each second, or a function `(state, seconds)` for the whole of it.
    A sensor's `measures` names one of `readouts`. The functions must depend on nothing but their arguments.
    """

    name: ClassVar[str] = "model"
    initial: Any
    covariance: Any
    move: Callable[..., Any]
    process_noise: Any
    readouts: Mapping[str, Readout | Callable[..., Any]]
    jacobian: Callable[..., Any] | None = None

    def fields(self, spec: Estimate) -> Fields:
        return _fields(self.initial, spec)

    def estimator(self, name: str, spec: Estimate) -> Estimator:
        from fusion.kinds.model.custom import Functions

        system = Functions(self.initial, self.covariance, self.move, self.jacobian, self.process_noise)
        system.advance(system.initial, 0.0, 0.0)
        return ModelEstimator(name, spec, system, self.readouts)


@dataclass(frozen=True, slots=True)
class FilterPyModel:
    """A FilterPy filter as it stands before its first reading. `step` is the time for which its F and Q hold.

    With no `readouts`, every sensor reads the filter's own measurement: H or `hx`, with R.
    """

    name: ClassVar[str] = "model"
    filter: Any
    step: float | None = None
    readouts: Mapping[str, Readout | Callable[..., Any]] | None = None

    def __post_init__(self) -> None:
        require_positive(self, "step")

    def fields(self, spec: Estimate) -> Fields:
        return _fields(self.filter.x, spec)

    def estimator(self, name: str, spec: Estimate) -> Estimator:
        from fusion.kinds.model.custom import from_filterpy

        system = from_filterpy(self.filter, self.step)
        system.advance(system.initial, 0.0, system.step)
        if self.readouts is not None:
            return ModelEstimator(name, spec, system, self.readouts)
        own = system.readout()
        if own is None:
            raise ValueError("the filter has no H or hx; give `FilterPyModel` its `readouts`")
        return ModelEstimator(name, spec, system, {"measurement": own})


@dataclass(slots=True)
class ModelState:
    belief: Belief
    began: float = math.inf
    time: float = -math.inf
    failure: str | None = None
    informed: bool = False  # by a reading whose noise is known
    witnesses: dict[str, Witness] = field(default_factory=dict)
    sees: dict[str, list[int]] = field(default_factory=dict)  # the components that each sensor's last reading was of


@dataclass(frozen=True, slots=True)
class _Channel:
    name: str
    readout: Readout
    size: int
    noise: Matrix | None


def _channel(sensor: str, spec: Estimate, system: "System", readouts: Mapping[str, Any]) -> _Channel:
    from fusion.kinds.model.custom import array, covariance

    name = spec.sensors[sensor].measures or (next(iter(readouts)) if len(readouts) == 1 else sensor)
    if name not in readouts:
        raise ValueError(f"{sensor}: the model has no readout {name!r}; set `measures` to one of {', '.join(readouts)}")
    readout = readouts[name] if isinstance(readouts[name], Readout) else Readout(readouts[name])
    size = system.read(name, readout, array("the initial state", system.initial.mean, None)).size
    system.linearise(name, readout, [0.0] * size, system.initial)
    noise = None if readout.noise is None else covariance(f"the noise of {name!r}", readout.noise, size).tolist()
    return _Channel(name, readout, size, noise)


class ModelEstimator(Tracker):
    state: ModelState

    def __init__(self, name: str, spec: Estimate, system: "System", readouts: Mapping[str, Any]) -> None:
        super().__init__(name, spec)
        self.system = system
        self.channels = {sensor: _channel(sensor, spec, system, readouts) for sensor in spec.sensors}
        self.state = ModelState(system.initial.copy())
        for sensor in spec.sensors:
            self.unlearn(sensor)

    def method(self) -> Method:
        return Method(1, (ModelState, Belief, *WITNESS_PARTS))

    def describe_sensor(self, sensor: str, time: float) -> Physical:
        terms = self.terms[sensor]
        return describe_witness(self.state.witnesses[sensor], terms.bias, terms.gain, terms.noise)

    def describe_belief(self, time: float) -> Physical | None:
        state = self.state
        known = {"time": state.time, "mean": state.belief.mean, "covariance": state.belief.covariance}
        return known if state.informed else None

    def resume(self, sensors: dict[str, Physical], belief: Physical | None) -> None:
        if belief is not None and len(belief["mean"]) == self.system.size:
            state = self.state
            state.belief, state.informed = Belief(belief["mean"], belief["covariance"]), True
            state.began = state.time = belief["time"]
        for sensor, known in sensors.items():
            resume_witness(self.state.witnesses[sensor], known, self.terms[sensor].gain)

    def restored(self) -> None:
        if len(self.state.belief.mean) != self.system.size:
            self.state = ModelState(self.system.initial.copy())
        for sensor, channel in self.channels.items():
            if len(self.state.witnesses.get(sensor, Witness()).parts) != channel.size:
                self.unlearn(sensor)

    def unlearn(self, sensor: str) -> None:
        self.state.witnesses.pop(sensor, None)
        self.state.sees.pop(sensor, None)
        if sensor in self.channels:
            self.state.witnesses[sensor] = Witness([Part() for _ in range(self.channels[sensor].size)])

    def witnesses(self) -> dict[str, Witness]:
        return self.state.witnesses

    def _peers(self, sensor: str, others: list[str]) -> list[str]:
        seen = set(self.state.sees.get(sensor, ()))
        return [name for name in others if name != sensor and seen.intersection(self.state.sees.get(name, ()))]

    def spare(self, sensor: str, others: list[str]) -> int:
        return len(self._peers(sensor, others)) - 1

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        channel = self.channels[reading.sensor]
        has_noise = channel.noise is not None or self.spec.sensors[reading.sensor].noise is not None
        objection = self.vector_objection(reading, [channel.size], has_noise)
        if objection is None and isinstance(reading.value, float):
            return super().objection(reading)
        return objection

    def learn(self, time: float, readings: list[Observation]) -> None:
        state = self.state
        if self.learns:
            self._drop_wild_guesses(time, readings)
        try:
            prior = self._predicted(time)
            testimonies = self._testimonies(time, readings, prior)
            if self.spec.learn and self._widen(time, testimonies, prior):
                testimonies = self._testimonies(time, readings, prior)
        except ModelError as error:
            # What the model did with its state is unknown, so it starts again, and the record says why.
            self._restart(time, str(error))
            return
        self.combine(testimonies, prior)
        state.belief, state.began, state.time = prior, min(state.began, time), time
        if self.spec.learn:
            self.judge(time, testimonies)
        for testimony in testimonies:
            if testimony.weight >= BELIEVED and testimony.witness.knows_noise():
                state.failure, state.informed = None, True

    def _restart(self, time: float, why: str) -> None:
        state = self.state
        state.belief, state.began, state.time = self.system.initial.copy(), time, time
        state.failure, state.informed = f"the model started again because {why}", False

    def _drop_wild_guesses(self, time: float, readings: list[Observation]) -> None:
        state = self.state
        for reading in readings:
            witness, terms = state.witnesses[reading.sensor], self.terms[reading.sensor]
            if witness.readings > SETTLING:
                continue
            values = [terms.calibrated(value) for value in numbers(reading)]
            change = math.dist(values, [part.repeats.value for part in witness.parts])
            if change > 0 and witness.was_misjudged(change * change):
                self.unlearn(reading.sensor)
                if all(other.readings <= SETTLING for other in state.witnesses.values()):
                    self._restart(time, "a wild reading had misled it")

    def _predicted(self, time: float) -> Belief:
        state = self.state
        if not state.began < time or time == state.time:
            return state.belief
        return self.system.advance(state.belief, state.time - state.began, time - state.began)

    def _testimonies(self, time: float, readings: list[Observation], prior: Belief) -> list[Testimony]:
        testimonies = []
        for reading in readings:
            channel, terms = self.channels[reading.sensor], self.terms[reading.sensor]
            values = [terms.calibrated(value) for value in numbers(reading)]
            noise = terms.noise_of(reading, channel.size) or channel.noise
            if noise is None and not self._guess_noise(time, self.state.witnesses[reading.sensor], values):
                continue
            linear = self.system.linearise(channel.name, channel.readout, values, prior)
            if linear.curvature is not None and noise is not None:
                noise = [
                    [a + b for a, b in zip(*lines, strict=True)] for lines in zip(noise, linear.curvature, strict=True)
                ]
            elif linear.curvature is not None:
                for index, row in enumerate(linear.rows):
                    row.slack = linear.curvature[index][index]
            self.state.sees[reading.sensor] = sorted({index for row in linear.rows for index, _ in row.slopes})
            trust = reading.trust * terms.trust
            testimonies.append(self.testimony(reading.sensor, trust, values, linear.rows, noise, prior))
        return testimonies

    def _guess_noise(self, time: float, witness: Witness, values: list[float]) -> bool:
        """The first scale of a sensor's noise is the change between its first readings."""
        if witness.readings <= JUMP_RUN:
            for part, value in zip(witness.parts, values, strict=True):
                if not math.isnan(part.repeats.value):
                    part.guess(max(part.noise.usual, (value - part.repeats.value) ** 2))
                part.repeats.hear(time, value, value)
        largest = max([part.noise.usual for part in witness.parts])
        for part in witness.parts:
            if not part.noise.usual:
                part.guess(largest)
        return largest > 0

    def _widen(self, time: float, testimonies: list[Testimony], prior: Belief) -> bool:
        """When a sensor and most of its peers keep objecting, the world has done what the model did not expect."""
        witnesses, widened = self.state.witnesses, False
        for testimony in testimonies:
            if testimony.witness.objections < JUMP_RUN - 1 or testimony.surprise() <= GATE_SQUARED:
                continue
            peers = self._peers(testimony.sensor, self.sound(time))
            objecting = [name for name in peers if witnesses[name].objections >= JUMP_RUN - 1]
            has_vote = testimony.witness.is_sound() or not (peers or testimony.witness.stuck)
            if not has_vote or 2 * (len(objecting) + 1) <= len(peers) + 1:
                continue
            for row in testimony.rows:
                doubt = prior.variance_of(row)
                # Each component gains the variance of the step that would explain this residual.
                steps = [row.along(line) * row.residual / doubt if doubt else 0.0 for line in prior.covariance]
                for index, step in enumerate(steps):
                    prior.covariance[index][index] += step * step
            for name in (testimony.sensor, *objecting):
                witnesses[name].acquit()
            widened = True
        return widened

    def summarise(self, time: float) -> Summary | None:
        state = self.state
        if state.time == -math.inf:
            return None
        status, reason = Status.OK, None
        try:
            belief = self._predicted(time).copy()
        except ModelError as error:
            return Summary(tuple(state.belief.mean), None, Status.STARTING, f"the model cannot go on because {error}")
        dispute = self.dispute(time)
        if not state.informed:
            status, reason = Status.STARTING, state.failure or "no reading of known noise has agreed with the model yet"
        elif dispute is not None:
            status, reason = Status.CONFLICT, dispute[0]
            # Widened by as many of its standard deviations as the disagreement is of the readings' own.
            parts = [part for name in dispute[1] for part in state.witnesses[name].parts]
            width = 1 + max([part.shift.mean**2 / max(part.doubt, math.ulp(part.usual)) for part in parts])
            belief.covariance = [[entry * width for entry in line] for line in belief.covariance]
        sd = tuple([math.sqrt(max(line[index], 0.0)) for index, line in enumerate(belief.covariance)])
        details = {"covariance": tuple([tuple(line) for line in belief.covariance])}
        return Summary(tuple(belief.mean), sd, status, reason, details)

    def assess(self, sensor: str, time: float) -> SensorReport:
        senses = AWAY if self.channels[sensor].size > 1 else ("high for {}", "low for {}")
        return self.report(sensor, time, None, self.terms[sensor].bias, senses)
