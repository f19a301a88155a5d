"""The true signal, as a sum of simple parts."""

import math

import numpy as np
from numpy.typing import NDArray

from fusion.runtime.config.fields import Duration, PositiveDuration, Section, Size

Array = NDArray[np.float64]


class Cycle(Section):
    amplitude: float
    period: PositiveDuration
    phase: Duration = 0.0


class Step(Section):
    at: Duration
    size: float


class Wander(Section):
    """A smooth random motion: a rate with standard deviation `rate` per second, which lasts for about `memory`."""

    rate: Size
    memory: PositiveDuration


class Signal(Section):
    """`ramp` is per second and `walk` per √second. `sawtooth` is a thermostat's rise and fall."""

    start: float = 0.0
    ramp: float = 0.0
    walk: Size = 0.0
    wander: Wander | None = None
    cycle: Cycle | None = None
    sawtooth: Cycle | None = None
    steps: tuple[Step, ...] = ()

    def sample(self, times: Array, rng: np.random.Generator) -> Array:
        gaps = np.diff(times, prepend=0.0)
        values = self.start + self.ramp * times + np.cumsum(self.walk * np.sqrt(gaps) * rng.standard_normal(len(times)))
        if self.wander is not None:
            rate = 0.0
            rates = np.empty_like(times)
            for index, (gap, shock) in enumerate(zip(gaps, rng.standard_normal(len(times)), strict=True)):
                kept = math.exp(-gap / self.wander.memory)
                rates[index] = rate = kept * rate + self.wander.rate * math.sqrt(1 - kept * kept) * shock
            values += np.cumsum(rates * gaps)
        if self.cycle is not None:
            values += self.cycle.amplitude * np.sin(2 * np.pi * (times + self.cycle.phase) / self.cycle.period)
        if self.sawtooth is not None:
            turns = (times + self.sawtooth.phase) / self.sawtooth.period
            values += self.sawtooth.amplitude * (1 - 4 * np.abs((turns + 0.25) % 1 - 0.5))
        return values + self.jumps(times)

    def jumps(self, times: Array) -> Array:
        values = np.zeros_like(times)
        for step in self.steps:
            values += step.size * (times >= step.at)
        return values
