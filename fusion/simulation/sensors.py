"""Simulated sensors and the ways in which they fail."""

import math
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from fusion.runtime.config.fields import Duration, Fraction, KeyedError, PositiveDuration, PositiveSize, Section, Size
from fusion.simulation.signals import Array


class Fault(Section):
    """From `start` to `end`. `size` is the jump, the drift at its end, the added noise, or the value sent."""

    kind: Literal["stuck", "drift", "offset", "noisy", "spikes", "silent", "constant"]
    start: Duration = 0.0
    end: Duration | None = None
    size: float = 0.0
    share: Fraction = 0.05  # of readings that are spikes

    @model_validator(mode="after")
    def _lasts(self) -> Self:
        if self.end is not None and self.end <= self.start:
            raise KeyedError("a fault must end after its start", "end")
        return self

    def apply(self, times: Array, values: Array, rng: np.random.Generator) -> None:
        """Changes `values` in place. NaN is silence."""
        during = (times >= self.start) & (times < (math.inf if self.end is None else self.end))
        count = int(during.sum())
        if not count:
            return
        match self.kind:
            case "stuck":
                values[during] = values[during][0]
            case "drift":
                values[during] += np.linspace(0, self.size, count)
            case "offset":
                values[during] += self.size
            case "noisy":
                values[during] += self.size * rng.standard_normal(count)
            case "spikes":
                values[during] += self.size * rng.standard_normal(count) * (rng.random(count) < self.share)
            case "silent":
                values[during] = np.nan
            case "constant":
                values[during] = self.size


class SimulatedSensor(Section):
    """Reads gain · truth + bias + noise through a first-order `lag`. Its messages arrive `delay` later, or are lost.

    `trust` and `sd` annotate each reading. With a `deadband`, it sends only changes, and a `heartbeat`.
    A kind's subclass adds the keys that say how it sees that kind.
    """

    period: PositiveDuration = 1.0
    phase: Duration = 0.0
    noise: Size = 0.0
    relative_noise: Size = 0.0
    bias: float = 0.0
    gain: float = 1.0
    lag: Duration = 0.0
    resolution: PositiveSize | None = None
    deadband: Size | None = None
    heartbeat: PositiveDuration | None = None
    delay: Duration = 0.0
    loss: Fraction = 0.0
    trust: Fraction | None = None
    sd: Size | None = None
    faults: tuple[Fault, ...] = ()
    measures: str | None = None

    def told(self) -> dict[str, Any]:
        """The keys without which fusion could not read this sensor at all."""
        return self.model_dump(include={"measures"}, exclude_none=True)

    def schedule(self, duration: float) -> Array:
        # Rounded to the microsecond, so that sensors whose periods divide each other are simultaneous.
        return np.round(np.arange(self.phase, duration, self.period, dtype=np.float64), 6)

    def read(self, times: Array, truth: Array, rng: np.random.Generator) -> Array:
        """A value, or a row of them, for each time; NaN where nothing is sent."""
        columns = [self._sense(times, column, rng) for column in (truth.T if truth.ndim > 1 else [truth])]
        return self._send(times, np.array(columns).T.reshape(truth.shape), rng)

    def _sense(self, times: Array, truth: Array, rng: np.random.Generator) -> Array:
        felt = truth.copy()
        if self.lag:
            kept = math.exp(-self.period / self.lag)
            for index in range(1, len(felt)):
                felt[index] += kept * (felt[index - 1] - felt[index])
        noise = np.hypot(self.noise, self.relative_noise * felt) * rng.standard_normal(len(times))
        values: Array = self.gain * felt + self.bias + noise
        if self.resolution:
            values = np.round(np.round(values / self.resolution) * self.resolution, 12)
        for fault in self.faults:
            fault.apply(times, values, rng)
        return values

    def _send(self, times: Array, values: Array, rng: np.random.Generator) -> Array:
        if self.deadband is not None:
            self._send_changes_only(times, values, self.deadband)
        values[rng.random(len(times)) < self.loss] = np.nan
        return values

    def _send_changes_only(self, times: Array, values: Array, deadband: float) -> None:
        sent, sent_at = np.array(math.inf), -math.inf
        for index, (time, value) in enumerate(zip(times, values, strict=True)):
            change = np.abs(value - sent).max()
            if not math.isnan(change) and (change >= deadband or time - sent_at >= (self.heartbeat or math.inf)):
                sent, sent_at = value, time
            else:
                values[index] = np.nan
