"""How sensors see a state, how far their readings are from the prediction, and the ⊕ of those readings."""

import math
from abc import ABC, abstractmethod

from mypy_extensions import mypyc_attr

from fusion.confidence.floats import kalman_update_vector
from fusion.filtering.belief import Belief, Matrix, Row
from fusion.filtering.motion import Motion


@mypyc_attr(allow_interpreted_subclasses=True)
class View(ABC):
    """What one sensor would read of a state."""

    @abstractmethod
    def linearise(self, values: list[float], belief: Belief) -> tuple[list[Row], Matrix | None]:
        """A row for each number of the reading, and the covariance that these leave out, if it is known."""


class Reading:
    """A calibrated measurement. With no stated `noise`, the `Trust` must know the sensor's."""

    def __init__(self, sensor: str, view: View, values: list[float], noise: Matrix | None, trust: float) -> None:
        self.sensor = sensor
        self.view = view
        self.values = values
        self.noise = noise
        self.trust = trust


class Innovation:
    """A reading as rows with independent `noises`, linearised at the prior.

    `residuals` and `predicted_variances` are against all else that is known: the prior, and once it has been weighed,
    the instant's other readings. `weight` is the chance that it is no outlier, and `confidence` is its β in ⊕.
    """

    def __init__(self, reading: Reading, rows: list[Row], noises: list[float], prior: Belief) -> None:
        self.sensor = reading.sensor
        self.values = reading.values
        self.trust = reading.trust
        self.rows = rows
        self.noises = noises
        self.residuals = [row.innovation for row in rows]
        self.predicted_variances = [prior.variance_of(row) + row.nonlinearity for row in rows]
        self.weight = 1.0
        self.confidence = reading.trust

    def squared_score(self) -> float:
        """The largest normalised innovation squared among its rows."""
        worst = 0.0
        for index, residual in enumerate(self.residuals):
            variance = self.noises[index] + self.predicted_variances[index]
            if residual:
                worst = max(worst, residual * residual / variance if variance else math.inf)
        return worst


def oplus(innovations: list[Innovation], covariance: Matrix, learning: Motion | None) -> list[float]:
    """Adds the readings' information to `covariance` in place, and returns the step from the prior mean.

    All were linearised at the prior, so their order cannot matter.
    """
    step = [0.0] * len(covariance)
    for innovation in innovations:
        if not innovation.confidence:
            continue
        for index, row in enumerate(innovation.rows):
            left = row.innovation - row.along(step)
            noise = innovation.noises[index] / innovation.confidence + row.nonlinearity
            cross, variance = kalman_update_vector(step, covariance, row.slopes, left, noise)
            if learning is not None:
                learning.learn(row, left, cross, variance)
    return step
