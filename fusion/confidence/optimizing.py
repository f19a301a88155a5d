"""Learners that climb a degree of belief, or descend a loss (Example 3, §3.2)."""

import math
from collections.abc import Callable
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike

from fusion.confidence.arrays import Array
from fusion.confidence.calculus import BUDGET, TOLERANCE
from fusion.confidence.charts import Chart, Simplex, Vectors
from fusion.confidence.domains import Additive, Counting
from fusion.confidence.errors import IntegrationError, OutsideDomainError, ShapeError
from fusion.confidence.flows import flow
from fusion.confidence.geometry import Euclidean, Fisher, Geometry

# Steps that shrink slowly add up to many times the last one, so the last must be far below the tolerance.
_LAST_STEP: Final = TOLERANCE / 100


class Optimizing:
    """The flow of LB4: gradient ascent on `degree(observation, belief)`, for a time that is the confidence.

    `slopes(observation, belief)` gives the degree's partial derivatives; without it they are found numerically.
    """

    domain = Additive()

    def __init__(
        self,
        degree: Callable[[Any, Any], float],
        geometry: Geometry | None = None,
        *,
        slopes: Callable[[Any, Any], ArrayLike] | None = None,
        chart: Chart[Any] | None = None,
        budget: int = BUDGET,
    ) -> None:
        self.degree, self.slopes, self.budget = degree, slopes, budget
        self.geometry = geometry or Euclidean()
        self.chart = chart or (Simplex() if geometry == Fisher() else Vectors())

    def field(self, observation: Any, belief: Any) -> Array:
        point, slopes = self.chart.coordinates(belief), None
        if self.slopes is not None:
            slopes = np.ravel(np.asarray(self.slopes(observation, belief), dtype=np.float64))
            if slopes.shape != point.shape:
                raise ShapeError(f"the gradient has {len(slopes)} components; the belief has {len(point)} coordinates")
        return self.geometry.gradient(lambda at: self.degree(observation, self.chart.belief(at, belief)), point, slopes)

    def update(self, observation: Any, confidence: float, belief: Any) -> Any:
        return flow(lambda at: self.field(observation, at), confidence, belief, self.chart, budget=self.budget)


class GradientFlow(Optimizing):
    """Descends `loss(observation, weights)` for a time that is the confidence."""

    def __init__(
        self,
        loss: Callable[[Any, Any], float],
        gradient: Callable[[Any, Any], ArrayLike] | None = None,
        *,
        budget: int = BUDGET,
    ) -> None:
        slopes = None if gradient is None else lambda seen, weights: np.negative(gradient(seen, weights))
        super().__init__(lambda seen, weights: -loss(seen, weights), slopes=slopes, budget=budget)


class GradientSteps:
    """Descends `loss(observation, weights)` by a number of steps that is the confidence. ∞ runs to a fixed point."""

    domain = Counting()
    chart = Vectors()

    def __init__(
        self,
        loss: Callable[[Any, Any], float],
        gradient: Callable[[Any, Any], ArrayLike] | None = None,
        *,
        rate: float,
        budget: int = BUDGET,
    ) -> None:
        if not 0 < rate < math.inf:
            raise OutsideDomainError(f"a learning rate lies in (0, ∞), not at {rate}")
        self.rate, self.budget = rate, budget
        self._descent = GradientFlow(loss, gradient)

    def update(self, observation: Any, confidence: float, belief: Any) -> Any:
        endless = self.domain.check(confidence) == math.inf
        point = self.chart.coordinates(belief)
        size = float(np.abs(point).max())
        for _ in range(self.budget if endless else int(confidence)):
            with np.errstate(over="ignore", invalid="ignore"):
                step = self.rate * self._descent.field(observation, self.chart.belief(point, belief))
                point = point + step
            if not np.isfinite(point).all():
                raise IntegrationError(f"the steps diverge; try a rate below {self.rate:g}")
            if endless and np.abs(step).max() <= _LAST_STEP * max(size, np.abs(point).max()):
                break
        else:
            if endless:
                raise IntegrationError(f"the steps have not settled after {self.budget:,}: there may be no limit")
        return self.chart.belief(point, belief)
