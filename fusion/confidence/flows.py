"""Vector fields, their flows, and the additive form of a learner (Theorem 4, §3.1)."""

import math
from collections.abc import Callable
from typing import Any, Final, Generic, TypeVar

import numpy as np

from fusion.confidence.arrays import Array, finite
from fusion.confidence.calculus import BUDGET, TOLERANCE, Trajectory, derivative
from fusion.confidence.charts import Chart, Vectors, chart_of
from fusion.confidence.continuum import along, is_idempotent, last_share, weights_of
from fusion.confidence.domains import Additive, Fractional
from fusion.confidence.errors import ShapeError
from fusion.confidence.learner import Learner

Conf = TypeVar("Conf")
Belief = TypeVar("Belief")

# A belief that moves by less than this share of its size has only been rounded.
_UNMOVED: Final = 1e-14


class AdditiveForm(Generic[Conf, Belief]):
    """The same learner with confidence in [0, ∞]: `update(φ, translate(φ, χ, θ), θ)` is the original's update by χ.

    Under max, confidence counts only from the onset, below which the belief ignores it, so the translation depends
    on the belief. That form is a flow only if the belief never pauses between its onset and ⊤.
    """

    domain = Additive()

    def __init__(self, learner: Learner[Any, Conf, Belief]) -> None:
        self.learner = learner
        self.chart = getattr(learner, "chart", None)
        self._weights = None if is_idempotent(learner.domain) else weights_of(learner.domain)

    def translate(self, observation: Any, confidence: Conf, belief: Belief) -> float:
        """The theorem's g(χ, θ)."""
        domain = self.learner.domain
        if self._weights is not None:
            return self._weights.weight(confidence)
        if domain.check(confidence) == domain.top:
            return math.inf
        share = last_share(lambda share: domain.at_most(along(domain, share), confidence))
        return Fractional().weight(Fractional().residual(self._onset(observation, belief), share))

    def update(self, observation: Any, confidence: float, belief: Belief) -> Belief:
        return self._path(observation, belief)(self.domain.check(confidence))

    def field(self, observation: Any, belief: Belief) -> Array:
        closed_form = getattr(self.learner, "field", None)
        if closed_form is not None:
            return np.asarray(closed_form(observation, belief), dtype=np.float64)
        chart, path = chart_of(self.learner), self._path(observation, belief)
        return derivative(lambda weight: chart.coordinates(path(weight)))

    def _path(self, observation: Any, belief: Belief) -> Callable[[float], Belief]:
        learner, weights = self.learner, self._weights
        if weights is not None:
            return lambda weight: learner.update(observation, weights.from_weight(weight), belief)
        onset = self._onset(observation, belief)
        return lambda weight: learner.update(
            observation, along(learner.domain, Fractional().combine(onset, Fractional().from_weight(weight))), belief
        )

    def _onset(self, observation: Any, belief: Belief) -> float:
        learner, chart = self.learner, chart_of(self.learner)
        start = chart.coordinates(belief)

        def ignored(share: float) -> bool:
            end = chart.coordinates(learner.update(observation, along(learner.domain, share), belief))
            return bool(np.abs(end - start).max() <= _UNMOVED * np.abs(start).max())

        return last_share(ignored)


def vector_field(learner: Learner[Any, Any, Belief], observation: Any) -> Callable[[Belief], Array]:
    """Equation 2: how each belief's coordinates move per unit of weight, at ⊥."""
    field = getattr(learner, "field", None) or AdditiveForm(learner).field
    return lambda belief: field(observation, belief)


def flow(
    field: Callable[[Belief], Array],
    time: float,
    belief: Belief,
    chart: Chart[Any] | None = None,
    *,
    tolerance: float = TOLERANCE,
    budget: int = BUDGET,
    stiff: bool = False,
) -> Belief:
    """Follows a field for a time, or to its limit if that is ∞. Beliefs are arrays unless a `chart` says otherwise.

    Raises `IntegrationError` where there is no limit, or after `budget` evaluations of the field.
    """
    charted: Chart[Any] = chart or Vectors()
    start = finite("coordinates", charted.coordinates(belief))
    if Additive().check(time) == 0:
        return belief

    def velocity(point: Array) -> Array:
        vector = np.ravel(field(charted.belief(point, belief)))
        if vector.shape != start.shape:
            raise ShapeError(f"the field has {len(vector)} components; the belief has {len(start)} coordinates")
        return vector

    end: Belief = charted.belief(Trajectory(velocity, start, tolerance, budget, stiff).after(time), belief)
    return end
