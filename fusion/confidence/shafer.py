"""Dempster-Shafer belief functions, kept on their focal sets alone (Example 2)."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Final

import numpy as np
from numpy.typing import ArrayLike

from fusion.confidence.arrays import Array, Event, distribution, worlds
from fusion.confidence.domains import Fractional
from fusion.confidence.errors import ShapeError, UndefinedUpdateError, UnsupportedError

# Each observation can double the focal sets. This many take about a second to combine.
MOST_FOCAL_SETS: Final = 2**16


@dataclass(frozen=True, slots=True, init=False)
class Mass:
    """A mass function over the worlds 0 to `size` − 1. With no `focal` sets it is total ignorance."""

    size: int
    focal: Mapping[frozenset[int], float]

    def __init__(self, size: int, focal: Mapping[frozenset[int], float] | None = None) -> None:
        given = {frozenset(range(size)): 1.0} if focal is None else focal
        distribution(list(given.values()), "masses")
        masses: dict[tuple[int, ...], float] = defaultdict(float)
        for event, mass in given.items():
            if mass > 0:
                masses[tuple(sorted(set(worlds(event, size))))] += float(mass)
        if () in masses:
            raise ShapeError("the empty set can have no mass")
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "focal", MappingProxyType({frozenset(key): masses[key] for key in sorted(masses)}))

    @classmethod
    def from_probabilities(cls, probabilities: ArrayLike) -> "Mass":
        chances = distribution(probabilities).tolist()
        return cls(len(chances), {frozenset([world]): chance for world, chance in enumerate(chances)})

    @classmethod
    def simple_support(cls, size: int, event: Event, support: float) -> "Mass":
        """Mass α on the event and the rest on the whole frame. Its weight of evidence is `Fractional().weight(α)`."""
        return DempsterShafer().update(event, support, cls(size))

    def belief(self, event: Event) -> float:
        """The mass that implies the event."""
        members = frozenset(worlds(event, self.size))
        return min(1.0, math.fsum(mass for focus, mass in self.focal.items() if focus <= members))

    def plausibility(self, event: Event) -> float:
        """The mass that does not rule the event out."""
        members = frozenset(worlds(event, self.size))
        return min(1.0, math.fsum(mass for focus, mass in self.focal.items() if focus & members))

    def pignistic(self) -> Array:
        """The probabilities to bet by: each mass is shared equally among its worlds."""
        chances = np.zeros(self.size)
        for focus, mass in self.focal.items():
            chances[list(focus)] += mass / len(focus)
        return chances


def _intersect(
    first: Mapping[frozenset[int], float], second: Iterable[tuple[frozenset[int], float]]
) -> dict[frozenset[int], float]:
    products: dict[frozenset[int], list[float]] = defaultdict(list)
    for other, other_mass in second:
        for focus, mass in first.items():
            if mass * other_mass > 0 and (common := focus & other):
                products[common].append(mass * other_mass)
        if len(products) > MOST_FOCAL_SETS:
            raise UnsupportedError(f"the combination has more than {MOST_FOCAL_SETS:,} focal sets")
    masses = {focus: math.fsum(terms) for focus, terms in products.items()}
    agreement = math.fsum(masses.values())
    if agreement == 0:
        raise UndefinedUpdateError("total conflict: the evidence rules out every world that the belief holds plausible")
    return {focus: mass / agreement for focus, mass in masses.items()}


def dempster(first: Mass, second: Mass) -> Mass:
    """Dempster's rule of combination."""
    if first.size != second.size:
        raise ShapeError(f"the masses are over {first.size} and {second.size} worlds")
    return Mass(first.size, _intersect(first.focal, second.focal.items()))


class Subsets:
    """The chart of mass functions: one coordinate for each non-empty set, so for small frames only."""

    def coordinates(self, belief: Mass) -> Array:
        if 2**belief.size > MOST_FOCAL_SETS:
            raise UnsupportedError(f"{belief.size} worlds have too many subsets to serve as coordinates")
        masses = np.zeros(2**belief.size - 1)
        for focus, mass in belief.focal.items():
            masses[sum(1 << world for world in focus) - 1] = mass
        return masses

    def belief(self, coordinates: Array, like: Mass) -> Mass:
        masses = coordinates.clip(0) / coordinates.clip(0).sum()
        focal = {
            frozenset(world for world in range(like.size) if (index + 1) >> world & 1): float(masses[index])
            for index in np.flatnonzero(masses).tolist()
        }
        return Mass(like.size, focal)


class DempsterShafer:
    """Combines the belief with a simple support function for the event, by Dempster's rule."""

    domain = Fractional()
    chart = Subsets()
    observes = "event"

    def update(self, observation: Event, confidence: float, belief: Mass) -> Mass:
        return self.combine([(observation, confidence)], belief)

    def combine(self, evidence: Sequence[tuple[Event, float]], belief: Mass) -> Mass:
        """Dempster's rule commutes, so ⊕ is any order. A sorted one makes the bits the same too."""
        if not isinstance(belief, Mass):
            raise ShapeError("a Dempster-Shafer belief is a Mass; see Mass.from_probabilities")
        supports = sorted((sorted(worlds(seen, belief.size)), self.domain.check(alpha)) for seen, alpha in evidence)
        frame, focal = frozenset(range(belief.size)), belief.focal
        for members, support in supports:
            if support:
                focal = _intersect(focal, [(frozenset(members), support), (frame, 1 - support)])
        return belief if focal is belief.focal else Mass(belief.size, focal)
