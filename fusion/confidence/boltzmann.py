"""The Boltzmann learner, and Bayes' rule as its β = 1 (Propositions 6 to 8)."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fusion.confidence.arrays import Array, Event, distribution, numbers, one_for_each_world, orderless_sum, worlds
from fusion.confidence.charts import Simplex
from fusion.confidence.domains import Additive
from fusion.confidence.errors import ShapeError, UndefinedUpdateError


class Boltzmann:
    """P(w) ∝ P(w)·exp(−β·V(w)), for a potential V that is a loss. At β = ∞ it conditions on V's minimisers."""

    domain = Additive()
    chart = Simplex()
    observes = "potential"

    def potential(self, observation: ArrayLike) -> Array:
        potential = numbers("potential", observation)
        if not (potential > -math.inf).all():
            raise ShapeError(f"a potential holds numbers or +∞, not {potential.tolist()}")
        return potential

    def update(self, observation: ArrayLike, confidence: float, belief: ArrayLike) -> Array:
        return self.combine([(observation, confidence)], belief)

    def field(self, observation: ArrayLike, belief: ArrayLike) -> Array:
        """P ⊙ (E[V] − V)."""
        prior = distribution(belief)
        potential = np.where(prior > 0, one_for_each_world("observation", self.potential(observation), len(prior)), 0.0)
        if not np.isfinite(potential).all():
            raise UndefinedUpdateError("the observation rules a world out at any confidence, so it has no field")
        return prior * (float(prior @ potential) - potential)

    def combine(self, evidence: Sequence[tuple[ArrayLike, float]], belief: ArrayLike) -> Array:
        """⊕ adds potentials (Proposition 7). The sum stays in log space until the end."""
        prior = distribution(belief)
        checked = [
            (one_for_each_world("observation", self.potential(seen), len(prior)), self.domain.check(beta))
            for seen, beta in evidence
        ]
        heeded = [(potential, beta) for potential, beta in checked if beta > 0]
        if not heeded:
            return prior
        possible = np.flatnonzero((prior > 0) & np.isfinite([potential for potential, _ in heeded]).all(axis=0))
        if not len(possible):
            raise UndefinedUpdateError("the evidence rules out every world that the belief holds possible")
        certain = [potential[possible] for potential, beta in heeded if beta == math.inf]
        if certain:
            possible = possible[self._minimisers(certain)]
        finite = [(potential[possible], beta) for potential, beta in heeded if beta < math.inf]
        logits = np.log(prior[possible])
        if finite:
            # Scaling by the largest β after taking out the minimum leaves one world at 0, however large the products.
            coldest = max(beta for _, beta in finite)
            energy = orderless_sum([beta / coldest * (potential - potential.min()) for potential, beta in finite])
            with np.errstate(over="ignore"):
                logits -= coldest * (energy - energy.min())
        posterior = np.zeros(len(prior))
        posterior[possible] = np.exp(logits - logits.max())
        return posterior / float(posterior.sum())

    def _minimisers(self, potentials: list[Array]) -> Sequence[int]:
        total = orderless_sum(potentials)
        return [int(world) for world in np.flatnonzero(total == total.min())]


class Bayes(Boltzmann):
    """Observes a likelihood P(φ | w). β = 1 is Bayes' rule, and any other β tempers it."""

    observes = "likelihood"

    def potential(self, observation: ArrayLike) -> Array:
        """−log P(φ | w): one direction of Proposition 8."""
        likelihood = numbers("likelihood", observation)
        if not (likelihood.min() >= 0 and likelihood.max() < math.inf):
            raise ShapeError(f"a likelihood holds finite numbers, 0 or more, not {likelihood.tolist()}")
        with np.errstate(divide="ignore"):
            return -np.log(likelihood)

    def _minimisers(self, potentials: list[Array]) -> Sequence[int]:
        shared = np.flatnonzero(np.all([potential == potential.min() for potential in potentials], axis=0))
        if not len(shared):
            raise UndefinedUpdateError("observations of full confidence favour different worlds")
        return [int(world) for world in shared]


class BayesianModel:
    """The other direction of Proposition 8: a model under which Boltzmann updates at β = 1 are Bayes' rule.

    Row i of `potentials` is observation i. In world w each observation occurs on its own, with chance exp(−Vᵢ(w)).
    """

    def __init__(self, potentials: ArrayLike) -> None:
        table = numbers("potentials", potentials, 2)
        if not table.min() >= 0:
            raise ShapeError("the potentials must be 0 or more; adding a constant to one changes no update")
        self._chances = np.exp(-table)

    def outcome(self, occurred: Event) -> Array:
        """P(X = A | w) for each world: exactly these observations occur."""
        present = np.isin(np.arange(len(self._chances)), worlds(occurred, len(self._chances)))
        chances: Array = np.where(present[:, None], self._chances, 1 - self._chances).prod(axis=0)
        return chances

    def likelihood(self, observed: Event) -> Array:
        """P(X ⊇ A | w) for each world: at least these occur."""
        chances: Array = self._chances[sorted(worlds(observed, len(self._chances)))].prod(axis=0)
        return chances
