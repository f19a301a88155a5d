"""How a belief over named states relaxes with time, and how fast where nobody says."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from fusion.confidence.arrays import Array

# Candidate time constants, as multiples of the first gap between readings: from far below one gap to millions.
_MULTIPLES: Final = 4.0 ** np.arange(-3, 13)
# Instants over which the candidates' scores are remembered, so that the pace may change.
_MEMORY: Final = 2000.0
# No candidate falls further behind than this, in nats, so that any can come back.
_FARTHEST_BEHIND: Final = 20.0


class Chain:
    """A Markov chain in which state i is drawn afresh, from `redraw`, at `rates[i]` per second.

    One `dwell` is the mean time between changes of a chain that settles at the prior. With one for each state, each
    is that state's mean stay. With none, nothing changes.
    """

    def __init__(self, prior: Sequence[float], dwell: float | Sequence[float] | None) -> None:
        # A state that is ruled out at first must still be reachable.
        self.usual: Array = np.array(prior) if min(prior) > 0 else np.full(len(prior), 1 / len(prior))
        if isinstance(dwell, Sequence):
            visits = self.usual / np.array(dwell)
            self.redraw = visits / visits.sum()
            self.rates = 1 / (np.array(dwell) * (1 - self.redraw))
            self.usual = self.redraw / self.rates / (self.redraw / self.rates).sum()
        else:
            self.redraw = self.usual
            self.rates = np.full(len(prior), 0.0 if dwell is None else 1 / (dwell * (1 - self.usual @ self.usual)))
        self._one_rate = not isinstance(dwell, Sequence)
        # The chain is reversible, so scaling by √usual makes its generator symmetric.
        root = np.sqrt(self.usual)
        generator = self.rates[:, None] * (self.redraw - np.eye(len(prior)))
        decays, axes = np.linalg.eigh(root[:, None] * generator / root)
        self._decays = np.append(decays[:-1], 0.0)
        self._into, self._out_of = axes / root[:, None], axes.T * root

    def relaxed(self, belief: Array, elapsed: float | Array) -> Array:
        """`belief` may be a stack of beliefs, with a column of times."""
        if self._one_rate:
            return self.faded(belief, -np.expm1(-self.rates[0] * elapsed))
        moved: Array = (belief + (belief @ self._into * np.expm1(self._decays * elapsed)) @ self._out_of).clip(0)
        return moved

    def faded(self, belief: Array, share: float | Array) -> Array:
        faded: Array = (1 - share) * belief + share * self.usual
        return faded


@dataclass(slots=True)
class Pace:
    """Learns how fast the state changes: a Boltzmann update over filters that differ only in their time constant."""

    first_gap: float = 0.0
    scores: list[float] = field(default_factory=list)
    beliefs: list[list[float]] = field(default_factory=list)

    def _shares(self, elapsed: float) -> Array:
        shares: Array = -np.expm1(-elapsed / (self.first_gap or elapsed or 1.0) / _MULTIPLES)
        return shares

    def fading(self, elapsed: float) -> float:
        """The share of a belief that is lost in this time."""
        weights = np.exp(self.scores or np.zeros(len(_MULTIPLES)))
        return min(1.0, float(weights @ self._shares(elapsed) / weights.sum()))

    def learn(self, elapsed: float, likelihood: Array, chain: Chain) -> None:
        self.first_gap = self.first_gap or elapsed
        beliefs = np.array(self.beliefs or [chain.usual.tolist()] * len(_MULTIPLES))
        joint = chain.faded(beliefs, self._shares(elapsed)[:, None]) * likelihood
        evidence = joint.sum(axis=1)
        if evidence.min() > 0:
            scores = np.array(self.scores or 0.0) * math.exp(-1 / _MEMORY) + np.log(evidence)
            self.scores = (scores - scores.max()).clip(-_FARTHEST_BEHIND).tolist()
            self.beliefs = (joint / evidence[:, None]).tolist()
