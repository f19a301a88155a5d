"""Puts likelihoods and trust into the terms of any learner of states, and applies it by ⊕."""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from fusion.confidence import Bayes, Marginal, Mass, Subsets, oplus
from fusion.confidence.arrays import Array
from fusion.confidence.floats import boltzmann_oplus
from fusion.engine.learners import require_learner

# A mass function as plain data: each focal set's sorted members, and its mass.
Focal: TypeAlias = list[tuple[list[int], float]]


class StateLearner:
    def __init__(self, learner: Any) -> None:
        self.learner = learner
        self.observes = require_learner(learner, ("likelihood", "event", "marginal"), "state")
        self.keeps_masses = isinstance(getattr(learner, "chart", None), Subsets)

    def learn(self, evidence: Sequence[tuple[list[float], float]], belief: Any) -> Any:
        """Takes (likelihood, trust) pairs, where the largest likelihood is 1."""
        telling = [seen for seen in evidence if min(seen[0]) < 1]
        if type(self.learner) is Bayes:
            return boltzmann_oplus(belief.tolist(), [(_potential(chances), trust) for chances, trust in telling])
        return oplus(self.learner, [pair for seen in telling for pair in self._told(*seen)], belief)

    def _told(self, likelihood: list[float], trust: float) -> Iterator[tuple[Any, float]]:
        if self.observes == "likelihood":
            yield np.array(likelihood), trust
            return
        levels = sorted(set(likelihood), reverse=True)
        if self.observes == "marginal":
            # States that the reading cannot tell apart share a cell, which gets what the reading alone would give it.
            cells = [{index for index, chance in enumerate(likelihood) if chance == level} for level in levels]
            total = sum(likelihood)
            yield Marginal(cells, [len(c) * level / total for c, level in zip(cells, levels, strict=True)]), trust
            return
        # Nested events whose supports multiply out to the discounted likelihood α·L + 1 − α. A label is one, at α.
        for upper, lower in pairwise(levels):
            event = {index for index, chance in enumerate(likelihood) if chance >= upper}
            yield event, min(1.0, trust * (upper - lower) / (1 - trust + trust * upper))


def _potential(likelihood: list[float]) -> list[float]:
    return [-math.log(chance) if chance else math.inf for chance in likelihood]


def as_focal(mass: Mass) -> Focal:
    return [(sorted(members), share) for members, share in mass.focal.items()]


def as_mass(focal: Focal, size: int) -> Mass:
    return Mass(size, {frozenset(members): share for members, share in focal})


def discounted(focal: Focal, losses: Array, most_kept: int) -> Focal:
    """Moves to ignorance the share of each mass that its states lose, and the masses too small to keep."""
    size = len(losses)
    kept = [(members, share * (1 - float(losses[members].mean()))) for members, share in focal if len(members) < size]
    kept = sorted((pair for pair in kept if pair[1] > sys.float_info.min), key=lambda pair: -pair[1])[:most_kept]
    # Summing what is lost, where 1 − Σ kept would round a tiny ignorance to none.
    remaining = {tuple(members) for members, _ in kept}
    lost = sum(s * float(losses[members].mean()) if tuple(members) in remaining else s for members, s in focal)
    return [*kept, (list(range(size)), lost)]


def betting_odds(focal: Focal, usual: Array) -> Array:
    """Each mass is shared among its states as the prior would share it."""
    chances = np.zeros(len(usual))
    for members, share in focal:
        chances[members] += share * usual[members] / usual[members].sum()
    return chances
