"""The learner protocol and ⊕, the orderless combination of observations (§3.1)."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar, runtime_checkable

from fusion.confidence.domains import Domain
from fusion.confidence.errors import UndefinedUpdateError

Obs = TypeVar("Obs", contravariant=True)
Conf = TypeVar("Conf")
Belief = TypeVar("Belief")


class Learner(Protocol[Obs, Conf, Belief]):
    """Lrn(observation, confidence, belief) → belief. It never changes the belief that it is given."""

    @property
    def domain(self) -> Domain[Conf]: ...

    def update(self, observation: Obs, confidence: Conf, belief: Belief) -> Belief: ...


@runtime_checkable
class ClosedForm(Learner[Obs, Conf, Belief], Protocol):
    """A learner that knows its own ⊕. Every permutation of the evidence must give the same bits."""

    def combine(self, evidence: Sequence[tuple[Obs, Conf]], belief: Belief) -> Belief: ...


def oplus(learner: Learner[Obs, Conf, Belief], evidence: Iterable[tuple[Obs, Conf]], belief: Belief) -> Belief:
    """Learns several (observation, confidence) pairs at once, in no order."""
    pairs = list(evidence)
    if isinstance(learner, ClosedForm):
        combined: Belief = learner.combine(pairs, belief)
        return combined
    if len(pairs) > 1:
        raise UndefinedUpdateError(f"{type(learner).__name__} has no `combine`, so it learns one observation at a time")
    return learner.update(*pairs[0], belief) if pairs else belief
