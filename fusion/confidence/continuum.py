"""Additive weights for any continuum of confidences (§3)."""

import math
from collections.abc import Callable
from typing import Any, Final

from fusion.confidence.domains import Counting, Domain, Weighted
from fusion.confidence.errors import UnsupportedError

_BITS: Final = 60  # a float's 53, and some for weights well below the unit
_DOUBLINGS: Final = 1000  # up to the largest float


def is_continuum(domain: Domain[Any]) -> bool:
    """Whether its confidences are an interval of numbers, or can be weighed like one."""
    interval = isinstance(domain.bottom, float | int) and isinstance(domain.top, float | int)
    return isinstance(domain, Weighted) or (interval and not isinstance(domain, Counting))


def along(domain: Domain[Any], share: float) -> Any:
    """The confidence a share of the way from ⊥ to ⊤, in a continuum."""
    if share <= 0 or share >= 1:
        return domain.bottom if share <= 0 else domain.top
    odds = share / (1 - share)
    if isinstance(domain, Weighted):
        return domain.from_weight(odds)
    if math.isinf(domain.bottom):
        return domain.top + math.copysign(1 / odds, domain.bottom)
    if math.isinf(domain.top):
        return domain.bottom + math.copysign(odds, domain.top)
    return domain.bottom + share * (domain.top - domain.bottom)


def last_share(holds: Callable[[float], bool], highest: float = 1.0) -> float:
    """By bisection, the end of the range from 0 in which something holds."""
    low, high = 0.0, highest
    for _ in range(_BITS):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def is_idempotent(domain: Domain[Any]) -> bool:
    """Whether repeating a confidence adds nothing, as under max."""
    if isinstance(domain, Weighted) or not is_continuum(domain):
        return False
    middle = along(domain, 0.5)
    return bool(domain.combine(middle, middle) == middle)


class _Ruler:
    """Hölder's construction: call the middle confidence one unit, halve and double it by `*`, and measure in binary."""

    def __init__(self, domain: Domain[Any]) -> None:
        self.domain = domain
        share, weight = 0.5, 1.0
        self.marks = [(weight, along(domain, share))]
        for _ in range(_BITS):
            share, weight = self._half(share), weight / 2
            self.marks.append((weight, along(domain, share)))
        self.marks.reverse()
        for _ in range(_DOUBLINGS):
            weight, mark = self.marks[-1]
            doubled = domain.combine(mark, mark)
            if doubled in (mark, domain.top):
                break
            self.marks.append((2 * weight, doubled))
        self.marks.reverse()

    def _half(self, share: float) -> float:
        domain, whole = self.domain, along(self.domain, share)
        return last_share(lambda s: domain.at_most(domain.combine(along(domain, s), along(domain, s)), whole), share)

    def weight(self, confidence: Any) -> float:
        if self.domain.check(confidence) in (self.domain.bottom, self.domain.top):
            return 0.0 if confidence == self.domain.bottom else math.inf
        total, reached = 0.0, self.domain.bottom
        for weight, mark in self.marks:
            further = self.domain.combine(reached, mark)
            if self.domain.at_most(further, confidence):
                total, reached = total + weight, further
        return total

    def from_weight(self, weight: float) -> Any:
        if weight >= 2 * self.marks[0][0]:
            return self.domain.top
        reached = self.domain.bottom
        for size, mark in self.marks:
            if size <= weight:
                weight, reached = weight - size, self.domain.combine(reached, mark)
        return reached


def weights_of(domain: Domain[Any]) -> Weighted[Any]:
    """The isomorphism with the additive domain: the domain's own, or else one built from its `*`."""
    if isinstance(domain, Weighted):
        return domain
    if not is_continuum(domain) or is_idempotent(domain):
        raise UnsupportedError(f"the confidences of {type(domain).__name__} are not a continuum that adds up")
    return _Ruler(domain)
