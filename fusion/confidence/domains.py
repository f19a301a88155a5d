"""Confidence domains (§2.1): the values that say how seriously to take an observation."""

import math
from dataclasses import dataclass
from typing import Protocol, TypeVar, runtime_checkable

from fusion.confidence.errors import OutsideDomainError

C = TypeVar("C")


class Domain(Protocol[C]):
    """A preordered monoid in which ⊥ is neutral and ⊤ absorbs."""

    @property
    def bottom(self) -> C:
        """⊥, no confidence."""

    @property
    def top(self) -> C:
        """⊤, full confidence."""

    def check(self, confidence: C) -> C:
        """Returns a member unchanged, and raises `OutsideDomainError` for anything else."""

    def combine(self, first: C, second: C) -> C:
        """The paper's `*`: the confidence of observing one thing with `first`, then again with `second`."""

    def at_most(self, lower: C, upper: C) -> bool:
        """The preorder."""


@runtime_checkable
class Weighted(Protocol[C]):
    """A domain that is isomorphic to the additive one, so that ⊕ can weigh its confidences."""

    def weight(self, confidence: C) -> float:
        """The confidence as a weight in [0, ∞]."""

    def from_weight(self, weight: float) -> C:
        """The inverse of `weight`."""


@dataclass(frozen=True, slots=True)
class Additive:
    """[0, ∞] under addition: weight of evidence, precision, time spent learning."""

    bottom: float = 0.0
    top: float = math.inf

    def check(self, confidence: float) -> float:
        if not confidence >= 0:
            raise OutsideDomainError(f"an additive confidence lies in [0, ∞], not at {confidence}")
        return confidence

    def combine(self, first: float, second: float) -> float:
        return self.check(first) + self.check(second)

    def at_most(self, lower: float, upper: float) -> bool:
        return lower <= upper

    def weight(self, confidence: float) -> float:
        return self.check(confidence)

    def from_weight(self, weight: float) -> float:
        return self.check(weight)


@dataclass(frozen=True, slots=True)
class Fractional:
    """[0, 1] under s + s′ − s·s′: the share of the way to full trust."""

    bottom: float = 0.0
    top: float = 1.0

    def check(self, confidence: float) -> float:
        if not 0 <= confidence <= 1:
            raise OutsideDomainError(f"a fractional confidence lies in [0, 1], not at {confidence}")
        return confidence

    def combine(self, first: float, second: float) -> float:
        return self.check(first) + self.check(second) * (1 - first)

    def at_most(self, lower: float, upper: float) -> bool:
        return lower <= upper

    def weight(self, confidence: float) -> float:
        """−log(1 − s), the isomorphism of Proposition 1 at β = 1."""
        return math.inf if self.check(confidence) == 1 else -math.log1p(-confidence)

    def from_weight(self, weight: float) -> float:
        return -math.expm1(-Additive().check(weight))
