"""Riemannian metrics, which turn the derivatives of a degree of belief into a direction (§3.2)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Protocol

import numpy as np
from numpy.typing import ArrayLike

from fusion.confidence.arrays import Array, distribution, finite
from fusion.confidence.calculus import derivative, partials
from fusion.confidence.errors import ShapeError

# Directions that change nothing show up as eigenvalues at the noise of numerical derivatives, not at zero.
_FLAT: Final = 1e-12


class Geometry(Protocol):
    def gradient(self, function: Callable[[Array], float], point: Array, slopes: Array | None = None) -> Array:
        """G⁺·∂f at the point. `slopes` are the partial derivatives ∂f, where they are known."""


@dataclass(frozen=True)
class Euclidean:
    """G is the identity."""

    def gradient(self, function: Callable[[Array], float], point: Array, slopes: Array | None = None) -> Array:
        return partials(function, point)[:, 0] if slopes is None else slopes


@dataclass(frozen=True)
class Riemannian:
    """G is `metric(coordinates)`."""

    metric: Callable[[Array], ArrayLike]

    def gradient(self, function: Callable[[Array], float], point: Array, slopes: Array | None = None) -> Array:
        matrix = finite("metric", self.metric(point), 2)
        if matrix.shape != (len(point), len(point)):
            raise ShapeError(f"the metric must be {len(point)}×{len(point)}, not of shape {matrix.shape}")
        inverse = np.linalg.pinv(matrix, _FLAT, hermitian=True)
        return np.asarray(inverse @ Euclidean().gradient(function, point, slopes), dtype=np.float64)


@dataclass(frozen=True)
class Fisher:
    """G is the Fisher information: of the probability vector itself, or of the one that `family(coordinates)` gives."""

    family: Callable[[Array], ArrayLike] | None = None

    def gradient(self, function: Callable[[Array], float], point: Array, slopes: Array | None = None) -> Array:
        if self.family is not None:
            return Riemannian(self._information).gradient(function, point, slopes)
        if slopes is not None:
            known = np.where(point > 0, slopes, 0.0)
            return point * (known - float(point @ known))

        # pᵢ·(∂ᵢf − E[∂f]) is the derivative as world i is scaled up, a path that stays on the simplex.
        def towards(world: int) -> float:
            direction = point[world] * np.eye(1, len(point), world)[0]
            return float(derivative(lambda step: function((point + step * direction) / (1 + step * point[world])))[0])

        gradient = np.array([towards(world) if point[world] else 0.0 for world in range(len(point))])
        tangent: Array = gradient - point * float(gradient.sum())
        return tangent

    def _information(self, point: Array) -> Array:
        family = self.family
        assert family is not None
        chances = distribution(family(point), "family's value")
        jacobian = partials(family, point)[:, chances > 0]
        information: Array = jacobian / chances[chances > 0] @ jacobian.T
        return information
