"""A level: one number, such as a temperature."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, cast

from fusion.engine.estimator import Estimator, Summary
from fusion.engine.observation import Observation
from fusion.engine.record import SensorReport, SensorStatus, Status
from fusion.engine.spec import Estimate, require_positive


@dataclass(frozen=True, slots=True, kw_only=True)
class Level:
    """`process_noise` makes it a random walk with this standard deviation per √second."""

    name: ClassVar[str] = "level"
    process_noise: float | None = None

    def __post_init__(self) -> None:
        require_positive(self, "process_noise", or_zero=True)

    def estimator(self, name: str, spec: Estimate) -> Estimator:
        if not spec.learn and self.process_noise is None:
            raise ValueError("with `learn` off, a level needs `process_noise`")
        return LevelEstimator(name, spec, self)


@dataclass(slots=True)
class LevelState:
    time: float = -math.inf
    mean: float = 0.0
    variance: float = math.inf
    conflict: bool = False
    last: dict[str, float] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)


class LevelEstimator(Estimator):
    """A random walk under the Kalman learner. An undeclared noise comes from successive differences."""

    kind = "level"
    state: LevelState

    def __init__(self, name: str, spec: Estimate, level: Level) -> None:
        super().__init__(name, spec)
        self.process_noise = level.process_noise
        self.state = LevelState()

    def objection(self, reading: Observation) -> tuple[str, str] | None:
        if not self.spec.learn and reading.sd is None and self.spec.sensors[reading.sensor].noise is None:
            return "no sd", "with `learn` off, give the sensor a `noise` or each reading an `sd`"
        return super().objection(reading)

    def learn(self, time: float, readings: list[Observation]) -> None:
        state = self.state
        values, precisions = [], []
        for reading in readings:
            value, sensor = cast(float, reading.value), self.spec.sensors[reading.sensor]
            if reading.sensor in state.last:
                square = (value - state.last[reading.sensor]) ** 2 / 2
                state.noise[reading.sensor] = 0.9 * state.noise.get(reading.sensor, square) + 0.1 * square
            state.last[reading.sensor] = value
            sd = sensor.noise if reading.sd is None else reading.sd
            variance = state.noise.get(reading.sensor) or 1.0 if sd is None else sd * sd
            trust = reading.trust * (1.0 if sensor.trust is None else sensor.trust)
            values.append(value)
            precisions.append(trust / variance if variance else math.inf)
        exact = {value for value, precision in zip(values, precisions, strict=True) if precision == math.inf}
        state.conflict = len(exact) > 1
        if state.conflict:
            return
        prior = self._variance(time)
        if exact:
            state.mean, state.variance = exact.pop(), 0.0
        elif prior > 0:
            state.variance = 1 / (1 / prior + sum(precisions))
            state.mean += state.variance * sum(p * (v - state.mean) for v, p in zip(values, precisions, strict=True))
        state.time = time

    def _variance(self, time: float) -> float:
        state = self.state
        if state.time == -math.inf:
            return math.inf
        if self.process_noise is None:
            return 2 * state.variance
        return state.variance + self.process_noise**2 * (time - state.time)

    def summarise(self, time: float) -> Summary | None:
        if self.state.time == -math.inf:
            return None
        status = Status.CONFLICT if self.state.conflict else Status.OK
        return Summary(self.state.mean, math.sqrt(self._variance(time)), status)

    def assess(self, sensor: str, time: float) -> SensorReport:
        declared = self.spec.sensors[sensor]
        return SensorReport(SensorStatus.OK, 1.0 if declared.trust is None else declared.trust, declared.noise)

    def unlearn(self, sensor: str) -> None:
        self.state.last.pop(sensor, None)
        self.state.noise.pop(sensor, None)
