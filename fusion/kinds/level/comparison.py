"""One sensor against the reference: its line, and the verdict on it."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.kinds.level.diagnosis import STEPS
from fusion.kinds.level.health import GRACE, Health
from fusion.kinds.level.regression import Line
from fusion.kinds.level.running import LONG, RECENT, TINY, clip, square
from fusion.kinds.level.source import Source

# A comparison this many standard deviations from the line is a fault or a spike, and does not teach it.
ABSURD: Final = 10.0
# So many of those in a row are no spike.
LASTING: Final = 3.0
# A covariate's effect on a reading is its effect on the line over the slope, which counts as at least this.
LEAST_SLOPE: Final = 0.1


@dataclass(slots=True)
class Comparison:
    line: Line = field(default_factory=Line)
    versus: Health = field(default_factory=Health)
    agreed: float = -math.inf  # when it last did
    is_tentative: bool = False
    strays: float = 0.0  # comparisons in a row that were far from the line
    stray: float = 0.0  # their recent mean
    removed: float = 0.0  # the sum of squares of what smoothing took from its readings
    gained: float = 0.0  # and of that times the line's error

    def smoothing(self) -> float:
        """The share of smoothing that has best predicted the reference."""
        return clip(self.gained / (self.removed + TINY), 0.0, 1.0)

    def fault(self) -> float:
        """What must be added to the line for as long as the sensor is far from it."""
        return self.stray if self.strays >= LASTING else 0.0

    def judge(self, time: float, source: Source, row: list[float], material: float) -> None:
        """`row` has the covariates, the reading and the reference."""
        versus, reading, truth = self.versus, row[-2], row[-1]
        error = reading - truth + self.line.effect(row) / max(self.line.slope, LEAST_SLOPE)
        slope = 0.0 if source.has_known_gain else versus.baseline.slope()
        base, allowed = versus.baseline.error_at(truth, slope), material + STEPS * square(source.step())
        ratio = versus.measure(error, base, allowed, math.inf, source.tolerance, False)
        if not source.latest.has_changed and abs(versus.excess) > source.step():
            source.flatline.extend()  # where all its peers are frozen too, only the reference shows it
            source.flatline.judge(ratio > 1)
        versus.judge(time, ratio, 1.0, self.strays == 1 or not source.standing.is_believed, False)
        versus.learn(truth, error, slope, 1.0, 1.0)
        if ratio < 1 and versus.is_ready():
            self.agreed = time

    def learn(self, source: Source, row: list[float], reference_noise: float, smoothing: float) -> None:
        """`smoothing` is what the sensors' filter would add to the reading."""
        line, reading, truth = self.line, row[-2], row[-1]
        if line.comparisons:
            error, removed, kept = truth - line.at(reading, row), line.slope * smoothing, 1 - 1 / LONG
            # Only where both have left the range that was compared can the line itself be at fault.
            reach = min(abs(reading - line.means[-2]), abs(truth - line.means[-1]) / (abs(line.slope) + TINY))
            variance = line.residual + reference_noise + line.doubt(line.means[-2] + reach, row, False)
            is_stray = error * error > ABSURD * ABSURD * variance + square(line.slope * reach)
            is_wild = self.strays < LASTING - 1 and not line.is_within(row, ABSURD)
            if line.comparisons > GRACE and (is_stray or is_wild):
                self.strays += 1
                self.stray += (error - self.stray) / min(self.strays, RECENT)
                return
            self.strays = 0.0
            self.removed = kept * self.removed + removed * removed
            self.gained = kept * self.gained + removed * error
        line.add(row)
        line.solve(source.variance(), reference_noise, source.has_known_gain or source.is_anchor)
