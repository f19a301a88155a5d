"""The Kalman learner with precision as confidence (Example 4, Appendix B)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fusion.confidence.arrays import Array, finite
from fusion.confidence.domains import Additive
from fusion.confidence.errors import ShapeError, UndefinedUpdateError

# Relative size below which a difference is rounding error: a few digits above machine precision.
ROUNDING = 1e-12


def _covariance(name: str, values: ArrayLike, size: int) -> Array:
    matrix = finite(name, values, 2)
    if matrix.shape != (size, size):
        raise ShapeError(f"the {name} must be {size}×{size}, not {matrix.shape[0]}×{matrix.shape[1]}")
    return matrix


def _require(given: object, wanted: type, role: str) -> None:
    if not isinstance(given, wanted):
        raise ShapeError(f"Kalman's {role} is a {wanted.__name__}, not {given!r}")


@dataclass(frozen=True, slots=True, init=False, eq=False)
class Gaussian:
    """The belief N(mean, covariance). Scalars stand for one dimension."""

    mean: Array
    covariance: Array

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        object.__setattr__(self, "mean", finite("mean", mean, 1))
        object.__setattr__(self, "covariance", _covariance("covariance", covariance, len(self.mean)))


@dataclass(frozen=True, slots=True, init=False, eq=False)
class Measurement:
    """The observation value = matrix · state + N(0, noise). Both matrices default to the identity."""

    value: Array
    matrix: Array
    noise: Array

    def __init__(self, value: ArrayLike, matrix: ArrayLike | None = None, noise: ArrayLike | None = None) -> None:
        object.__setattr__(self, "value", finite("value", value, 1))
        size = len(self.value)
        object.__setattr__(self, "matrix", finite("matrix", np.eye(size) if matrix is None else matrix, 2))
        object.__setattr__(self, "noise", _covariance("noise", np.eye(size) if noise is None else noise, size))
        if len(self.matrix) != size:
            raise ShapeError(f"the matrix has {len(self.matrix)} rows for a value of length {size}")


class Moments:
    """The chart of Gaussians: the mean, then the upper triangle of the covariance."""

    def coordinates(self, belief: Gaussian) -> Array:
        return np.concatenate([belief.mean, belief.covariance[np.triu_indices(len(belief.mean))]])

    def belief(self, coordinates: Array, like: Gaussian) -> Gaussian:
        size = len(like.mean)
        upper = np.zeros((size, size))
        upper[np.triu_indices(size)] = coordinates[size:]
        return Gaussian(coordinates[:size], upper + np.triu(upper, 1).T)


def _decorrelate(name: str, covariance: Array) -> tuple[Array, Array, Array]:
    """Scales, axes and variances with covariance = S·A·diag(variances)·Aᵀ·S.

    Taking out the scales first keeps components in small units from drowning in the rounding of large ones.
    """
    scales = np.sqrt(np.abs(np.diag(covariance)))
    scales[scales == 0] = 1.0
    correlation = covariance / np.outer(scales, scales)
    variances, axes = np.linalg.eigh(correlation)
    tolerance = math.sqrt(ROUNDING)
    if variances[0] < -tolerance or np.abs(correlation - correlation.T).max() > tolerance:
        raise ShapeError(f"the {name} must be symmetric and positive semi-definite, not {covariance.tolist()}")
    return scales, axes, np.where(variances > len(scales) * np.finfo(float).eps, variances, 0.0)


def _scalar_rows(observation: Measurement, confidence: float) -> Iterator[tuple[float, float, list[float]]]:
    """The observation as independent scalar ones: (variance, value, row of the matrix)."""
    scales, axes, variances = _decorrelate("noise", observation.noise)
    rotation = axes.T / scales
    rows = (rotation @ observation.matrix).tolist()
    for variance, value, row in zip(variances.tolist(), (rotation @ observation.value).tolist(), rows, strict=True):
        if math.isfinite(variance / confidence):
            yield variance / confidence, value, row


class Kalman:
    """Confidence β adds β·noise⁻¹ to the precision: 0 ignores, 1 is Bayes' rule, ∞ takes the value as exact."""

    domain = Additive()
    chart = Moments()
    observes = "measurement"

    def update(self, observation: Measurement, confidence: float, belief: Gaussian) -> Gaussian:
        return self.combine([(observation, confidence)], belief)

    def combine(self, evidence: Sequence[tuple[Measurement, float]], belief: Gaussian) -> Gaussian:
        """⊕ adds information. Potter's square-root update keeps the covariance positive semi-definite."""
        _require(belief, Gaussian, "belief")
        rows: list[tuple[float, float, list[float]]] = []
        for observation, confidence in evidence:
            _require(observation, Measurement, "observation")
            if observation.matrix.shape[1] != len(belief.mean):
                raise ShapeError(
                    f"the measurement is of {observation.matrix.shape[1]} states; the belief has {len(belief.mean)}"
                )
            if self.domain.check(confidence) > 0:
                rows += _scalar_rows(observation, confidence)
        if not rows:
            return belief

        scales, axes, variances = _decorrelate("covariance", belief.covariance)
        mean, root = belief.mean, scales[:, None] * axes * np.sqrt(variances)
        prior_sd = np.sqrt(np.abs(np.diag(belief.covariance)))
        # Sorting makes the bits independent of order, and puts the exact rows first.
        for noise, value, coefficients in sorted(rows):
            row = np.array(coefficients)
            spread, error = root.T @ row, value - row @ mean
            variance = spread @ spread + noise
            if noise == 0 and math.sqrt(variance) <= ROUNDING * (np.abs(row) @ prior_sd):
                if abs(error) > ROUNDING * (abs(value) + np.abs(row) @ (np.abs(mean) + prior_sd)):
                    raise UndefinedUpdateError("an exact measurement contradicts what is already certain")
                continue
            # K = P·hᵀ/s, and L ← L − K·(Lᵀh)ᵀ/(1 + √(r/s)) so that L·Lᵀ = (I − K·h)·P.
            gain = root @ spread / variance
            mean = mean + gain * error
            root = root - np.outer(gain, spread) / (1 + math.sqrt(noise / variance))
        # What is left of a component that was measured exactly is rounding error.
        if min(rows)[0] == 0:
            root[np.linalg.norm(root, axis=1) <= ROUNDING * prior_sd] = 0.0
        covariance = root @ root.T
        return Gaussian(mean, (covariance + covariance.T) / 2)
