"""A running least-squares line that gives the reference from a reading and the covariates."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.kinds.level.baseline import SIGNIFICANT
from fusion.kinds.level.running import LONG, TINY, clip, square

# Comparisons that a calibration remembers. Sensors age, but a calibration must span their range.
CALIBRATION_MEMORY: Final = 10 * LONG
# A covariate's effect is shrunk as if this many comparisons had shown none.
RIDGE: Final = 3.0
# A covariate counts as no further from its usual value than this many standard deviations.
COVARIATE_REACH: Final = 4.0
# A quantity has ranged once its variance is this many times its noise's.
RANGED: Final = 25.0
# The product of their shares where each has varied by just `RANGED` times its noise. The fit counts only above it.
HALF_RANGED: Final = 0.25
# Successive residuals are alike, so a slope is taken as known no better than from this many independent ones.
INDEPENDENT: Final = 30.0


@dataclass(slots=True)
class Line:
    """The columns are the covariates, the reading and the reference. A covariate that is not known is NaN."""

    comparisons: float = 0.0
    means: list[float] = field(default_factory=list)
    covariance: list[list[float]] = field(default_factory=list)
    effects: list[float] = field(default_factory=list)  # of the covariates
    slope: float = 1.0
    residual: float = 0.0  # its variance

    def add(self, row: list[float]) -> None:
        if not self.means:
            self.means, self.covariance = list(row), [[0.0] * len(row) for _ in row]
        if any(math.isnan(self.means[i]) and not math.isnan(row[i]) for i in range(len(row))):
            self.comparisons = min(self.comparisons, 1.0)  # earlier ones say nothing of a new covariate
        self.comparisons += 1
        rate = 1 / min(self.comparisons, CALIBRATION_MEMORY)
        self.means = [row[i] if math.isnan(self.means[i]) else self.means[i] for i in range(len(row))]
        gaps = [0.0 if math.isnan(row[i]) else row[i] - self.means[i] for i in range(len(row))]
        for i, gap in enumerate(gaps):
            self.means[i] += rate * gap
            line = self.covariance[i]
            for j, other in enumerate(gaps):
                line[j] = (1 - rate) * (line[j] + rate * gap * other)

    def solve(self, noise: float, reference_noise: float, has_known_gain: bool) -> None:
        """The slope stays 1 until the data show another: by a clear line, or by both having ranged without one."""
        table, z = [list(line) for line in self.covariance], len(self.means) - 2
        for i in range(z):  # Gauss-Jordan, which leaves the rest as they are with the covariates held fixed
            divisor = max(table[i][i], 0.0) + RIDGE / self.comparisons * self.covariance[i][i] + TINY
            pivot = [entry / divisor for entry in table[i]]
            for j, line in enumerate(table):
                table[j] = pivot if j == i else [line[k] - line[i] * pivot[k] for k in range(len(line))]
        zz, zy, yy = max(table[z][z], 0.0) + TINY, table[z][z + 1], max(table[z + 1][z + 1], 0.0)
        fitted = zy / zz
        t_squared = max(0.0, self.comparisons - z - 2) * fitted * zy / (max(0.0, yy - fitted * zy) + TINY)
        is_clear = 1 - SIGNIFICANT / t_squared if t_squared > SIGNIFICANT else 0.0
        have_ranged = zz / (zz + RANGED * noise) * yy / (yy + RANGED * reference_noise + TINY)
        belief = 0.0 if has_known_gain else clip(2 * max(is_clear, have_ranged - HALF_RANGED), 0.0, 1.0)
        self.slope = slope = belief * fitted + (1 - belief)
        self.effects = [table[i][z + 1] - slope * table[i][z] for i in range(z)]
        self.residual = max(0.0, yy - 2 * slope * zy + slope * slope * zz)

    def effect(self, covariates: list[float]) -> float:
        """What they add to the reference, against their usual values."""
        total = 0.0
        for i, effect in enumerate(self.effects):
            gap, reach = covariates[i] - self.means[i], COVARIATE_REACH * math.sqrt(self.covariance[i][i])
            total += 0.0 if math.isnan(gap) else effect * clip(gap, -reach, reach)
        return total

    def is_within(self, covariates: list[float], sigmas: float) -> bool:
        gaps = [(covariates[i] - self.means[i], self.covariance[i][i]) for i in range(len(self.effects))]
        return not any(gap * gap > sigmas * sigmas * variance for gap, variance in gaps)

    def at(self, reading: float, covariates: list[float]) -> float:
        return self.means[-1] + self.slope * (reading - self.means[-2]) + self.effect(covariates)

    def doubt(self, reading: float, covariates: list[float], has_known_gain: bool) -> float:
        """The variance that is added by a silent covariate, and far from where the line was learned."""
        unknown = self.residual / (min(self.comparisons, INDEPENDENT) * self.covariance[-2][-2] + TINY)
        total = 0.0 if has_known_gain else min(unknown, 1.0 + square(self.slope)) * square(reading - self.means[-2])
        for i, effect in enumerate(self.effects):
            spread = math.sqrt(self.covariance[i][i])
            beyond = abs(covariates[i] - self.means[i]) - COVARIATE_REACH * spread
            total += square(effect * (spread if math.isnan(beyond) else max(0.0, beyond)))
        return total

    def rearrange(self, before: list[str], after: list[str]) -> None:
        """Keeps what is known of the covariates that stay. One that has gone counts as its usual value."""
        if not self.means:
            return
        kept = [before.index(name) if name in before else -1 for name in after]
        gone = [i for i, name in enumerate(before) if name not in after]
        self.residual += sum([square(self.effects[i]) * self.covariance[i][i] for i in gone], 0.0)
        self.effects = [0.0 if i < 0 else self.effects[i] for i in kept]
        kept += [len(before), len(before) + 1]
        self.means = [math.nan if i < 0 else self.means[i] for i in kept]
        self.covariance = [[0.0 if min(i, j) < 0 else self.covariance[i][j] for j in kept] for i in kept]
