"""Conditioning, imaging and Jeffrey's rule (§2.2), and each of them taken part of the way (Example 1).

A belief is a vector of probabilities, and an event is a set of its indices.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fusion.confidence.arrays import Array, Event, distribution, orderless_sum, worlds
from fusion.confidence.charts import Simplex
from fusion.confidence.domains import Fractional, shares
from fusion.confidence.errors import ShapeError, UndefinedUpdateError
from fusion.confidence.orderless import integrate

Obs = TypeVar("Obs")


@dataclass(frozen=True, slots=True, init=False)
class Marginal:
    """What Jeffrey's rule observes: disjoint events and their new probabilities. Other worlds share the rest."""

    cells: tuple[frozenset[int], ...]
    probabilities: tuple[float, ...]

    def __init__(self, cells: Iterable[Event], probabilities: Iterable[float]) -> None:
        object.__setattr__(self, "cells", tuple(frozenset(cell) for cell in cells))
        object.__setattr__(self, "probabilities", tuple(float(chance) for chance in probabilities))
        if len(self.cells) != len(self.probabilities):
            raise ShapeError(f"the marginal has {len(self.cells)} cells and {len(self.probabilities)} probabilities")
        if sum(map(len, self.cells)) != len(frozenset().union(*self.cells)):
            raise ShapeError(f"the cells of a marginal must not overlap, as {[set(c) for c in self.cells]} do")
        distribution([*self.probabilities, max(0.0, 1 - sum(self.probabilities))], "marginal")

    def partition(self, size: int) -> dict[frozenset[int], float]:
        cells = dict(zip(self.cells, self.probabilities, strict=True))
        rest = frozenset(range(size)).difference(*(worlds(cell, size) for cell in self.cells))
        if rest:
            cells[rest] = max(0.0, 1 - sum(self.probabilities))
        distribution(list(cells.values()), "marginal")
        return cells


def condition(event: Event, belief: ArrayLike) -> Array:
    """P | A."""
    prior = distribution(belief)
    members, kept = worlds(event, len(prior)), np.zeros(len(prior))
    kept[members] = prior[members]
    total = float(kept.sum())
    if total == 0:
        raise UndefinedUpdateError(f"cannot condition on {sorted(members)}, an event of probability zero")
    return kept / total


def image(nearest: Sequence[int], belief: ArrayLike) -> Array:
    """Moves the mass of each world w to `nearest[w]`, the most similar world in which the observation is true."""
    prior = distribution(belief)
    targets = worlds(nearest, len(prior))
    if len(targets) != len(prior):
        raise ShapeError(f"the map has {len(targets)} entries; the belief has {len(prior)} worlds")
    if any(targets[target] != target for target in targets):
        raise ShapeError(f"a world that is nearest to another must be nearest to itself, unlike in {targets}")
    return np.bincount(targets, prior, len(prior)).astype(np.float64)


def jeffrey(marginal: Marginal, belief: ArrayLike) -> Array:
    """Σ π(x)·P | X = x."""
    prior = distribution(belief)
    parts = [chance * condition(cell, prior) for cell, chance in marginal.partition(len(prior)).items() if chance]
    return orderless_sum(parts)


class _Partial(ABC, Generic[Obs]):
    """(1 − α)·P + α·rule(φ, P), for a full-confidence rule whose result stays put along the way."""

    domain = Fractional()
    chart = Simplex()

    @abstractmethod
    def _rule(self, observation: Obs, belief: ArrayLike) -> Array: ...

    @abstractmethod
    def _keep_their_targets(self, observations: list[Obs], size: int) -> bool:
        """Whether learning any of them leaves the others' full-confidence results as they are."""

    def update(self, observation: Obs, confidence: float, belief: ArrayLike) -> Array:
        prior, share = distribution(belief), self.domain.check(confidence)
        return (1 - share) * prior + share * self._rule(observation, prior) if share else prior

    def field(self, observation: Obs, belief: ArrayLike) -> Array:
        return self._rule(observation, belief) - distribution(belief)

    def combine(self, evidence: Sequence[tuple[Obs, float]], belief: ArrayLike) -> Array:
        prior = distribution(belief)
        heeded = [(seen, confidence) for seen, confidence in evidence if self.domain.check(confidence)]
        if len(heeded) <= 1:
            return self.update(*heeded[0], prior) if heeded else prior
        targets = [self._rule(seen, prior) for seen, _ in heeded]
        if not self._keep_their_targets([seen for seen, _ in heeded], len(prior)):
            return integrate(self, heeded, prior)
        kept, taken = shares([self.domain.weight(confidence) for _, confidence in heeded])
        return kept * prior + orderless_sum([share * target for share, target in zip(taken, targets, strict=True)])


def _equal_or_disjoint(events: Iterable[Event]) -> bool:
    distinct = {frozenset(event) for event in events}
    return sum(map(len, distinct)) == len(frozenset().union(*distinct))


class Interpolation(_Partial[Event]):
    """Conditioning, part of the way: (1 − α)·P + α·(P | A)."""

    observes = "event"

    def _rule(self, observation: Event, belief: ArrayLike) -> Array:
        return condition(observation, belief)

    def _keep_their_targets(self, observations: list[Event], size: int) -> bool:
        return _equal_or_disjoint(observations)


class Jeffrey(_Partial[Marginal]):
    """Jeffrey's rule, part of the way."""

    observes = "marginal"

    def _rule(self, observation: Marginal, belief: ArrayLike) -> Array:
        if not isinstance(observation, Marginal):
            raise ShapeError(f"Jeffrey's rule observes a Marginal, not {observation!r}")
        return jeffrey(observation, belief)

    def _keep_their_targets(self, observations: list[Marginal], size: int) -> bool:
        return _equal_or_disjoint(cell for seen in observations for cell, p in seen.partition(size).items() if p)


class Imaging(_Partial[Any]):
    """Lewis's imaging, part of the way. `nearest(observation, world)` is the most similar world in which it holds."""

    def __init__(self, nearest: Callable[[Any, int], int]) -> None:
        self.nearest = nearest

    def _rule(self, observation: Any, belief: ArrayLike) -> Array:
        return image([self.nearest(observation, world) for world in range(np.size(belief))], belief)

    def _keep_their_targets(self, observations: list[Any], size: int) -> bool:
        return False
