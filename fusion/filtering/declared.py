"""What was declared of a sensor that reads a vector, and which of its readings are usable."""

from fusion.engine.observation import LARGEST_VALUE, Observation
from fusion.engine.spec import Sensor
from fusion.filtering.belief import Matrix, diagonal, factor


class Declared:
    """A `Sensor` with the defaults filled in."""

    def __init__(self, sensor: Sensor) -> None:
        self.trust = 1.0 if sensor.trust is None else float(sensor.trust)
        self.gain = float(sensor.gain or 1.0)
        self.resolution = float(sensor.resolution or 0.0)
        self.noise = None if sensor.noise is None else float(sensor.noise)
        self.bias = None if sensor.bias is None else float(sensor.bias)
        self.accuracy = None if sensor.accuracy is None else float(sensor.accuracy)
        self.reference = bool(sensor.reference)

    def calibrated(self, value: float) -> float:
        return (value - (self.bias or 0.0)) / self.gain

    def noise_of(self, reading: Observation, size: int) -> Matrix | None:
        """The covariance of a reading, if it or its sensor declares one."""
        if reading.covariance is not None:
            return [list(line[:size]) for line in reading.covariance[:size]]
        sd = self.noise if reading.sd is None else reading.sd
        return None if sd is None else diagonal([sd * sd] * size)

    def objection(self, reading: Observation, sizes: list[int], needs_noise: bool) -> tuple[str, str] | None:
        """The cause and detail if the reading cannot be used."""
        if isinstance(reading.value, str):
            return "not a number", repr(reading.value)
        parts = numbers(reading)
        for part in parts:
            if not abs(part) <= LARGEST_VALUE:
                return "not finite", repr(reading.value)
        if len(parts) not in sizes:
            return "wrong length", f"{parts} has {len(parts)}; this sensor reads {' or '.join(map(str, sizes))}"
        covariance = reading.covariance
        if covariance is not None:
            if len(covariance) not in sizes or any(len(line) != len(covariance) for line in covariance):
                return "bad covariance", f"it must be {sizes[0]}×{sizes[0]}, as a list of rows"
            if not all(abs(entry) <= LARGEST_VALUE for line in covariance for entry in line):
                return "bad covariance", "it must be finite"
            try:
                factor([list(line) for line in covariance])
            except ValueError as error:
                return "bad covariance", str(error)
        elif needs_noise and self.noise is None and reading.sd is None:
            return "no sd", "with `learn` off, give the sensor a `noise` or each reading an `sd`"
        return None


def numbers(reading: Observation) -> list[float]:
    value = reading.value
    return [value] if isinstance(value, float) else list(value) if isinstance(value, tuple) else []
