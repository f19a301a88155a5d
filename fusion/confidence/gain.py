"""The Kalman learner with gain as confidence (Example 4, Appendix B)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fusion.confidence.arrays import Array, orderless_sum
from fusion.confidence.domains import Fractional, KalmanPair, Pair, shares
from fusion.confidence.errors import ShapeError
from fusion.confidence.kalman import Gaussian, Measurement, Moments


def _direct(observation: Measurement | ArrayLike, belief: Gaussian) -> Measurement:
    seen = observation if isinstance(observation, Measurement) else Measurement(observation)
    size = len(belief.mean)
    if not np.array_equal(seen.matrix, np.eye(size)):
        raise ShapeError(f"the gain learner observes the whole state: a value of length {size}, and no matrix")
    return seen


class Gain:
    """Confidence (K, r²) gives the mean x + K·(z − x) and the covariance (1 − K)²·Σ + K²·r²·noise."""

    domain = KalmanPair()
    chart = Moments()
    observes = "measurement"

    @staticmethod
    def optimal(variance: float, sensor_variance: float) -> Pair:
        """The confidence that leaves the least variance: K = σ²/(σ² + r²)."""
        return (variance / (variance + sensor_variance) if sensor_variance else 1.0), sensor_variance

    def update(self, observation: Measurement | ArrayLike, confidence: Pair, belief: Gaussian) -> Gaussian:
        return self.combine([(observation, confidence)], belief)

    def field(self, observation: Measurement | ArrayLike, belief: Gaussian) -> Array:
        """The derivative at K = 0, in which r² no longer appears."""
        return self.chart.coordinates(
            Gaussian(_direct(observation, belief).value - belief.mean, -2 * belief.covariance)
        )

    def combine(self, evidence: Sequence[tuple[Measurement | ArrayLike, Pair]], belief: Gaussian) -> Gaussian:
        """The mean follows the field. The field would take each sensor for perfect, so the covariance is the mean's."""
        checked = [(_direct(seen, belief), *self.domain.check(confidence)) for seen, confidence in evidence]
        kept, gains = shares([Fractional().weight(gain) for _, gain, _ in checked])
        if not any(gains):
            return belief
        taken = [(share, seen, variance) for share, (seen, _, variance) in zip(gains, checked, strict=True) if share]
        mean = kept * belief.mean + orderless_sum([share * seen.value for share, seen, _ in taken])
        noise = orderless_sum([share * share * variance * seen.noise for share, seen, variance in taken])
        return Gaussian(mean, kept * kept * belief.covariance + noise)
