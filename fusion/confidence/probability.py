"""Conditioning, imaging and Jeffrey's rule (§2.2), and each of them taken part of the way (Example 1).

A belief is a vector of probabilities, and an event is a set of its indices.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fusion.confidence.arrays import Array, Event, distribution, orderless_sum, worlds
from fusion.confidence.charts import Simplex
from fusion.confidence.domains import Fractional, shares
from fusion.confidence.errors import ShapeError, UndefinedUpdateError
from fusion.confidence.flows import flow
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
        return self._at_once(heeded, prior)

    def _at_once(self, evidence: list[tuple[Obs, float]], prior: Array) -> Array:
        return integrate(self, evidence, prior)


class _Conditioning(_Partial[Obs]):
    """A rule that conditions on each of some cells, and mixes the results."""

    @abstractmethod
    def _cells(self, observation: Obs, size: int) -> dict[frozenset[int], float]:
        """Each cell and its share of the mixture."""

    def _at_once(self, evidence: list[tuple[Obs, float]], prior: Array) -> Array:
        targets = [self._rule(seen, prior) for seen, _ in evidence]
        weights = [self.domain.weight(confidence) for _, confidence in evidence]
        pulls: dict[tuple[int, ...], list[float]] = defaultdict(list)
        for (seen, _), weight in zip(evidence, weights, strict=True):
            for cell, share in self._cells(seen, len(prior)).items():
                if share:
                    pulls[tuple(sorted(cell))].append(weight * share)
        cells = sorted(pulls)
        if sum(map(len, cells)) == len(set().union(*cells)):
            # Learning one of disjoint cells leaves the others' conditionals as they are, so the targets stay put.
            kept, taken = shares(weights)
            return kept * prior + orderless_sum([share * target for share, target in zip(taken, targets, strict=True)])
        total = math.fsum(weights)
        if total == math.inf:
            return integrate(self, evidence, prior)
        # The field Σ wᵢ·(P | Cᵢ − P), for all the cells in one product.
        members = np.array([[world in cell for world in range(len(prior))] for cell in cells], dtype=np.float64)
        pull = np.array([math.fsum(pulls[cell]) / total for cell in cells])
        return flow(lambda p: pull @ (members * p / (members @ p)[:, None]) - p, total, prior, self.chart)


class Interpolation(_Conditioning[Event]):
    """Conditioning, part of the way: (1 − α)·P + α·(P | A)."""

    observes = "event"

    def _rule(self, observation: Event, belief: ArrayLike) -> Array:
        return condition(observation, belief)

    def _cells(self, observation: Event, size: int) -> dict[frozenset[int], float]:
        return {frozenset(observation): 1.0}


class Jeffrey(_Conditioning[Marginal]):
    """Jeffrey's rule, part of the way."""

    observes = "marginal"

    def _rule(self, observation: Marginal, belief: ArrayLike) -> Array:
        if not isinstance(observation, Marginal):
            raise ShapeError(f"Jeffrey's rule observes a Marginal, not {observation!r}")
        return jeffrey(observation, belief)

    def _cells(self, observation: Marginal, size: int) -> dict[frozenset[int], float]:
        return observation.partition(size)


class Imaging(_Partial[Any]):
    """Lewis's imaging, part of the way. `nearest(observation, world)` is the most similar world in which it holds."""

    def __init__(self, nearest: Callable[[Any, int], int]) -> None:
        self.nearest = nearest

    def _rule(self, observation: Any, belief: ArrayLike) -> Array:
        return image([self.nearest(observation, world) for world in range(np.size(belief))], belief)
