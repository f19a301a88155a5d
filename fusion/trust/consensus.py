"""The centre of several sensors' figures, in which each has one vote."""

from typing import Final

# The standard deviation of a Gaussian, per median absolute deviation.
SD_PER_MAD: Final = 1.4826
# Scatter counts as real only beyond this multiple of the variance that noise alone would give.
NOISE_ALLOWANCE: Final = 3.0
# A figure within this squared score of the median has its full weight, as 99% of sound ones do.
FULL_WEIGHT: Final = 6.0


def median(values: list[float]) -> float:
    ordered = sorted(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


class Consensus:
    """A robust random-effects mean: value ~ N(centre, variance + scatter), with outliers judged from the median.

    With no real scatter it is the inverse-variance mean. With much, every sensor counts alike.
    """

    def __init__(self, values: list[float], variances: list[float], votes: list[float], scatter: float = 0.0) -> None:
        self.median = median(values)
        self.noise = median(variances)
        spread = SD_PER_MAD * median([abs(value - self.median) for value in values])
        self.spread = spread
        self.scatter = max(scatter, spread * spread - NOISE_ALLOWANCE * self.noise)
        total = moment = 0.0
        for index in range(len(values)):
            distance, variance = values[index] - self.median, variances[index] + self.scatter
            squared_score = distance * distance / (variance + self.noise)
            # Real errors have heavier tails than noise, so the scatter's share is weighted as under a Cauchy law.
            weight = votes[index] / (variance + self.scatter * squared_score)
            if squared_score > FULL_WEIGHT:
                weight *= (FULL_WEIGHT / squared_score) * (FULL_WEIGHT / squared_score)
            total += weight
            moment += weight * distance
        self.centre = self.median + moment / total
