"""The learner protocol, and the learner over lists of confidences (§2, Proposition 12)."""

from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

from fusion.confidence.domains import Domain, Lists

Obs = TypeVar("Obs", contravariant=True)
Conf = TypeVar("Conf")
Belief = TypeVar("Belief")


class Learner(Protocol[Obs, Conf, Belief]):
    """Lrn(observation, confidence, belief) → belief. It never changes the belief that it is given.

    With a `chart` it also has a field, a flow and ⊕. It may give closed forms: `field(observation, belief)`, the
    derivative of the coordinates by the confidence's weight at ⊥, and `combine(evidence, belief)`, a ⊕ that gives
    every permutation the same bits.
    """

    @property
    def domain(self) -> Domain[Conf]: ...

    def update(self, observation: Obs, confidence: Conf, belief: Belief) -> Belief: ...


class Sequential(Generic[Conf, Belief]):
    """Applies a list of confidences in turn, which makes L5 hold for a learner that breaks it."""

    def __init__(self, learner: Learner[Any, Conf, Belief]) -> None:
        self.learner = learner
        self.domain = Lists(learner.domain)
        self.chart = getattr(learner, "chart", None)

    def update(self, observation: Any, confidence: Sequence[Conf], belief: Belief) -> Belief:
        for member in self.domain.check(confidence):
            belief = self.learner.update(observation, member, belief)
        return belief
