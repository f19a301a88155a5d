"""A point whose velocity is a random walk, and how strong that walk is."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.filtering.belief import Belief, Row

# In a settled filter P grows as q to a power between ¼ and ¾, so ∂P/∂log q is taken to be half of P.
_ELASTICITY: Final = 0.5
# The variance of log q at first, and its growth with each reading: q may change e-fold in some 300 readings.
_FIRST_DOUBT: Final = 1.0
_DRIFT: Final = 0.003
# A floor under q, as a share of its first value, so that a point that has rested for long is noticed when it leaves.
_CALMEST: Final = 1e-7


def coast(belief: Belief, dimensions: int, gap: float, intensity: float) -> None:
    """x ← F·x and P ← F·P·Fᵀ + Q, for white acceleration of intensity q: Q = q·[[t³/3, t²/2], [t²/2, t]]."""
    mean, covariance = belief.mean, belief.covariance
    for place in range(dimensions):
        speed = place + dimensions
        mean[place] = mean[place] + gap * mean[speed]
        line, below = covariance[place], covariance[speed]
        for index in range(len(mean)):
            line[index] = line[index] + gap * below[index]
    for place in range(dimensions):
        line = covariance[place]
        for other in range(place, dimensions):
            line[other] = line[other] + gap * line[other + dimensions]
        line[place] += intensity * gap * gap * gap / 3
        line[place + dimensions] += intensity * gap * gap / 2
        covariance[place + dimensions][place + dimensions] += intensity * gap
        for index in range(place + 1, len(mean)):
            covariance[index][place] = line[index]


def intensity_for(distance: float, gap: float) -> float:
    """The q at which a point strays this far in `gap`, as a standard deviation."""
    return 3 * distance * distance / gap / gap / gap


@dataclass(slots=True)
class Agility:
    """Learns q by recursive maximum likelihood, at the cost of one more vector and not of a bank of filters.

    `sway` is ∂x/∂log q: where a livelier filter would be. If the residuals keep pointing that way, q rises.
    """

    intensity: float = 0.0
    least: float = 0.0
    doubt: float = _FIRST_DOUBT
    sway: list[float] = field(default_factory=list)

    def restart(self, intensity: float, size: int) -> None:
        self.least = self.least or _CALMEST * intensity
        self.intensity, self.doubt, self.sway = max(self.intensity, intensity), _FIRST_DOUBT, [0.0] * size

    def coast(self, gap: float) -> None:
        dimensions = len(self.sway) // 2
        for place in range(dimensions):
            self.sway[place] = self.sway[place] + gap * self.sway[place + dimensions]

    def learn(self, row: Row, residual: float, spread: list[float], variance: float) -> None:
        """Takes one update, with its P·hᵀ and its residual's variance."""
        sway, lean = self.sway, 0.0
        for index, slope in row.slopes:
            if index < len(sway):
                lean += slope * sway[index]
        share = row.along(spread) / variance
        # The score and the information of log q in N(residual; 0, variance), through its mean and its variance.
        stretch = _ELASTICITY * share
        score = residual * lean / variance + 0.5 * stretch * (residual * residual / variance - 1)
        self.doubt = min(_FIRST_DOUBT, 1 / (1 / self.doubt + lean * lean / variance + 0.5 * stretch * stretch) + _DRIFT)
        self.intensity = max(self.least, self.intensity * math.exp(max(-1.0, min(1.0, self.doubt * score))))
        # ψ ← (I − K·h)·(ψ + ∂P·hᵀ·ν/s).
        step = (_ELASTICITY * residual * (1 - share) - lean) / variance
        for index in range(len(sway)):
            sway[index] = sway[index] + step * spread[index]
