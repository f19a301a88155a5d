"""The way from a decoded value to an observation, which every reading takes, live or from a log."""

import math
from dataclasses import replace
from typing import Any

from fusion.engine.observation import Observation, Provenance, Value
from fusion.runtime.config.estimate import SensorConfig
from fusion.runtime.units import Conversion


class Route:
    """To one sensor of one estimate. `units` converts its readings to `unit`."""

    def __init__(self, estimate: str, sensor: str, config: SensorConfig, unit: str | None, units: Conversion) -> None:
        self.estimate, self.sensor, self.config, self.unit, self.units = estimate, sensor, config, unit, units
        # Compiled, these are read many times sooner than from the configuration.
        self._scale: float = units.scale
        self._offset: float = units.offset
        self._invalid: tuple[Any, ...] = config.invalid
        self._is_number = type(config).interpret is SensorConfig.interpret

    def to_member(self, estimate: str) -> "Route":
        return Route(estimate, self.sensor, self.config, self.unit, self.units)

    def converting(self, units: Conversion) -> "Route":
        """For readings that state another unit."""
        return self if units == self.units else Route(self.estimate, self.sensor, self.config, self.unit, units)

    def is_missing(self, decoded: Any) -> bool:
        return decoded is None or (len(self._invalid) > 0 and decoded in self._invalid)

    def value_of(self, decoded: Any) -> Value:
        """Raises `ValueError` or `OverflowError` for one of the wrong sort."""
        if self._is_number and isinstance(decoded, float) and abs(decoded) < math.inf:
            return decoded * self._scale + self._offset
        return self.config.interpret(decoded, self.units)

    def observation(
        self, value: Value, time: Any, sd: Any, trust: float, covariance: Any = None, origin: Provenance | None = None
    ) -> Observation:
        """Converts what is said beside the value. Raises `ValueError` if that cannot be."""
        scale = self._scale
        if sd is not None:
            sd = sd * scale
        if covariance is not None:
            covariance = [[entry * (scale * scale) for entry in row] for row in covariance]
        if origin is not None and origin.velocity is not None:
            origin = replace(origin, velocity=tuple([speed * scale for speed in origin.velocity]))
        return Observation(self.sensor, value, time, sd, trust, self.estimate, covariance, origin)
