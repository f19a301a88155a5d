"""A sensor's steady error: an offset, and with a reference a gain too."""

import math
from dataclasses import dataclass
from typing import Final

# A gain shows only once the signal has ranged over several times the errors; until then it is shrunk towards 1.
GAIN_CAUTION: Final = 9.0
# Errors are taken to last this many readings, so only a longer comparison lessens that caution.
ERROR_LIFE: Final = 100.0
# Beyond these a sensor is broken or measures something else, and is not to be calibrated.
LEAST_SLOPE: Final = -0.5
GREATEST_SLOPE: Final = 1.0


@dataclass(slots=True)
class Calibration:
    """reading = level + offset + slope · (level − pivot), by a running regression of the error on the level."""

    offset: float = 0.0
    slope: float = 0.0
    pivot: float = 0.0
    count: float = 0.0
    level_squares: float = 0.0
    products: float = 0.0

    def error_at(self, level: float) -> float:
        return self.offset + self.slope * (level - self.pivot)

    def correct(self, reading: float) -> float:
        return (reading - self.offset + self.slope * self.pivot) / (1 + self.slope)

    def learn_offset(self, error: float) -> None:
        """`error` is what remains after correction."""
        self.count += 1
        self.offset += error / self.count

    def learn_line(self, level: float, error: float, noise: float) -> None:
        """Welford's update of the means and sums of products."""
        whole = self.error_at(level) + error * (1 + self.slope)
        if self.level_squares == 0 and self.pivot == 0:
            self.pivot = level
        self.count += 1
        distance = level - self.pivot
        self.pivot += distance / self.count
        self.offset += (whole - self.offset) / self.count
        self.level_squares += distance * (level - self.pivot)
        self.products += distance * (whole - self.offset)
        slope = self.products / (self.level_squares + GAIN_CAUTION * noise * min(self.count, ERROR_LIFE))
        self.slope = max(LEAST_SLOPE, min(GREATEST_SLOPE, slope)) if math.isfinite(slope) else 0.0
