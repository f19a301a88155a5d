"""A sensor's noise, learned from its residuals: as it usually is, and as it is now."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.trust.suspicion import Suspicion

# A variance from 500 readings is good to 6%, which costs the estimate less than 0.1%.
USUAL_MEMORY: Final = 500.0
RECENT_MEMORY: Final = 10.0
# The first guess counts as this many readings.
FIRST_GUESS_WEIGHT: Final = 4.0
# Steps this many times those of a running mean make a poor first guess fade as n⁻³, not as 1/n.
EAGERNESS: Final = 3.0
# A squared score is clipped here, so that one spike cannot ruin a variance.
CLIP: Final = 9.0
# The recent variance of a sound sensor exceeds the usual one by this factor less than 1% of the time.
RECENT_SLACK: Final = 2.5
# `noisy` is tested as this many times the usual variance. The evidence breaks even near twice the usual noise.
NOISY_RATIO: Final = 16.0
# The mean of the jitter below, for white noise of variance 1: 1 − √2/π.
JITTER_SHARE: Final = 0.55
# Keeps the figures finite for a sensor that was declared to have no noise.
MOST_UNREST: Final = 1e30
_NOISY_COST: Final = math.log(NOISY_RATIO) / 2


@dataclass(slots=True)
class Noise:
    """A residual is a reading less what the others predict; `doubt` is the variance of that prediction."""

    usual: float = 0.0
    information: float = FIRST_GUESS_WEIGHT
    unrest: float = 1.0  # the recent variance as a multiple of the usual
    last_residual: float = 0.0
    noisy: Suspicion = field(default_factory=Suspicion)

    def variance(self, usual: float) -> float:
        """The variance to give a reading now, where `usual` is declared or learned."""
        return usual * max(1.0, self.unrest if self.noisy.raised else self.unrest - (RECENT_SLACK - 1))

    def watch(self, time: float, residual: float, doubt: float, usual: float, crowd: float) -> None:
        """Follows the recent noise and tests it. `crowd` is the peers' own unrest, which excuses as much."""
        # A jump or a drift leaves successive residuals close, and the reading after a spike is close to the truth.
        change = residual - self.last_residual
        jitter = min(residual * residual, change * change / 2)
        self.last_residual = residual
        recent = usual * max(1.0, self.unrest)
        seen = max(0.0, min(jitter / JITTER_SHARE, CLIP * (recent + doubt)) - doubt) / usual
        self.unrest += (min(seen, MOST_UNREST) - self.unrest) / RECENT_MEMORY
        surprise = jitter / (usual * crowd + doubt)
        self.noisy.weigh(time, surprise * (1 - 1 / NOISY_RATIO) / 2 - _NOISY_COST)

    def learn(self, residual: float, doubt: float) -> None:
        """One step of recursive maximum likelihood (Fisher scoring) on residual ~ N(0, usual + doubt)."""
        total = self.usual + doubt
        share = self.usual / total
        self.information += share * share
        rate = min(0.5, max(EAGERNESS / self.information, 1 / USUAL_MEMORY))
        self.usual *= 1 + rate * share * (min(residual * residual / total, CLIP) - 1)

    def catch_up(self) -> None:
        """Takes the recent noise as the usual, where a first guess has proved far too low."""
        if self.unrest > RECENT_SLACK:
            self.usual, self.unrest = self.usual * self.unrest, 1.0
