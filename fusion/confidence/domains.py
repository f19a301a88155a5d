"""Confidence domains (§2.1): the values that say how seriously to take an observation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, runtime_checkable

from fusion.confidence.errors import OutsideDomainError

C = TypeVar("C")
Pair: TypeAlias = tuple[float, float]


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


def _within(confidence: Any, highest: float, domain: str) -> float:
    if not (isinstance(confidence, float | Real) and 0 <= float(confidence) <= highest):
        raise OutsideDomainError(f"{domain} lies in [0, {'∞' if highest == math.inf else 1}], not at {confidence!r}")
    return float(confidence)


class _Interval:
    """Numbers from 0 upwards, in their usual order. `residual(a, b)` is the c with a * c = b, which L3 asks for."""

    @property
    def bottom(self) -> float:
        return 0.0

    def at_most(self, lower: float, upper: float) -> bool:
        return lower <= upper


@dataclass(frozen=True)
class Additive(_Interval):
    """[0, ∞] under addition: weight of evidence, precision, time spent learning."""

    @property
    def top(self) -> float:
        return math.inf

    def check(self, confidence: float) -> float:
        return _within(confidence, math.inf, "an additive confidence")

    def combine(self, first: float, second: float) -> float:
        return self.check(first) + self.check(second)

    def residual(self, lower: float, upper: float) -> float:
        return upper - lower if lower < upper else 0.0

    def weight(self, confidence: float) -> float:
        return self.check(confidence)

    def from_weight(self, weight: float) -> float:
        return self.check(weight)


@dataclass(frozen=True)
class Fractional(_Interval):
    """[0, 1] under s + s′ − s·s′: the share of the way to full trust. `beta` picks the unit of its weights."""

    beta: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.beta < math.inf:
            raise OutsideDomainError(f"an isomorphism's β lies in (0, ∞), not at {self.beta}")

    @property
    def top(self) -> float:
        return 1.0

    def check(self, confidence: float) -> float:
        return _within(confidence, 1.0, "a fractional confidence")

    def combine(self, first: float, second: float) -> float:
        return self.check(first) + self.check(second) * (1 - first)

    def residual(self, lower: float, upper: float) -> float:
        return (upper - lower) / (1 - lower) if lower < upper else 0.0

    def weight(self, confidence: float) -> float:
        """−log(1 − s)/β, the isomorphism of Proposition 1."""
        return math.inf if self.check(confidence) == 1 else -math.log1p(-confidence) / self.beta

    def from_weight(self, weight: float) -> float:
        return -math.expm1(-self.beta * Additive().check(weight))


@dataclass(frozen=True)
class Maximum(_Interval):
    """[0, 1] under max: hearing a thing again adds nothing unless it is said with more confidence."""

    @property
    def top(self) -> float:
        return 1.0

    def check(self, confidence: float) -> float:
        return _within(confidence, 1.0, "a confidence under max")

    def combine(self, first: float, second: float) -> float:
        return max(self.check(first), self.check(second))

    def residual(self, lower: float, upper: float) -> float:
        return upper


@dataclass(frozen=True)
class Counting(_Interval):
    """{0, 1, …, ∞} under addition: a number of training steps."""

    @property
    def top(self) -> float:
        return math.inf

    def check(self, confidence: float) -> float:
        if _within(confidence, math.inf, "a count") < math.inf and confidence % 1:
            raise OutsideDomainError(f"a count is a whole number or ∞, not {confidence}")
        return confidence

    def combine(self, first: float, second: float) -> float:
        return self.check(first) + self.check(second)

    def residual(self, lower: float, upper: float) -> float:
        return upper - lower if lower < upper else 0


@dataclass(frozen=True)
class KalmanPair:
    """Pairs (K, r²) of gain and sensor variance (Appendix B). `*` does not commute: ⊤ absorbs only what came before."""

    @property
    def bottom(self) -> Pair:
        return 0.0, math.inf

    @property
    def top(self) -> Pair:
        return 1.0, 0.0

    def check(self, confidence: Pair) -> Pair:
        if not (isinstance(confidence, Sequence) and len(confidence) == 2):
            raise OutsideDomainError(f"a Kalman confidence is a pair (gain, variance), not {confidence!r}")
        gain, variance = _within(confidence[0], 1.0, "a gain"), _within(confidence[1], math.inf, "a variance")
        if gain > 0 and variance == math.inf:
            raise OutsideDomainError(f"an infinite variance goes only with a gain of 0, not {gain}")
        return gain, variance

    def combine(self, first: Pair, second: Pair) -> Pair:
        """K = K₁ + K₂ − K₁K₂, and K²r² = K₂²r₂² + (1 − K₂)²K₁²r₁²."""
        (early, early_variance), (late, late_variance) = self.check(first), self.check(second)
        if early == 0 or late == 0:
            return first if late == 0 else second
        gain = early + late * (1 - early)
        return gain, (late / gain) ** 2 * late_variance + ((1 - late) * early / gain) ** 2 * early_variance

    def at_most(self, lower: Pair, upper: Pair) -> bool:
        """Whether some further update leads from one to the other."""
        if lower[0] == 0 or upper[0] == 1 or tuple(lower) == tuple(upper):
            return True
        return lower[0] < upper[0] and self.residual(lower, upper)[1] >= 0

    def residual(self, lower: Pair, upper: Pair) -> Pair:
        if lower[0] == 0 or upper[0] == 1:
            return upper
        if lower[0] == upper[0]:
            return self.bottom
        gain = (upper[0] - lower[0]) / (1 - lower[0])
        return gain, (upper[0] ** 2 * upper[1] - ((1 - gain) * lower[0]) ** 2 * lower[1]) / gain**2


@dataclass(frozen=True)
class Lists(Generic[C]):
    """Finite lists of another domain's confidences, under concatenation (Proposition 12)."""

    base: Domain[C]

    @property
    def bottom(self) -> Sequence[C]:
        return ()

    @property
    def top(self) -> Sequence[C]:
        return (self.base.top,)

    def check(self, confidence: Sequence[C]) -> Sequence[C]:
        if not isinstance(confidence, list | tuple):
            raise OutsideDomainError(f"a confidence in the list domain is a list or tuple, not {confidence!r}")
        return tuple(self.base.check(member) for member in confidence)

    def combine(self, first: Sequence[C], second: Sequence[C]) -> Sequence[C]:
        joined = (*self.check(first), *self.check(second))
        return self.top if self.base.top in joined else joined

    def at_most(self, lower: Sequence[C], upper: Sequence[C]) -> bool:
        """The prefix order, in which the last member may fall short."""
        if not lower or self.base.top in upper:
            return True
        last = len(lower) - 1
        return last < len(upper) and [*lower[:last]] == [*upper[:last]] and self.base.at_most(lower[last], upper[last])

    def residual(self, lower: Sequence[C], upper: Sequence[C]) -> Sequence[C]:
        if not lower or self.base.top in upper:
            return upper
        last, subtract = len(lower) - 1, getattr(self.base, "residual", None)
        rest = tuple(upper[last + 1 :])
        return rest if subtract is None or lower[last] == upper[last] else (subtract(lower[last], upper[last]), *rest)


def shares(weights: Sequence[float]) -> tuple[float, list[float]]:
    """⊕ of pulls towards fixed targets: the start keeps e^(−W), and target i gets (1 − e^(−W))·wᵢ/W, with W = Σwᵢ.

    Infinite weights are the limit of equal, growing ones.
    """
    total = math.fsum(weights)
    if total == math.inf:
        certain = sum(weight == math.inf for weight in weights)
        return 0.0, [(weight == math.inf) / certain for weight in weights]
    return math.exp(-total), [-math.expm1(-total) * (weight / total) if weight else 0.0 for weight in weights]
