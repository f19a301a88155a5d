"""A sensor's noise, learned from its residuals: as it usually is, and as it is now."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.trust.cusum import Cusum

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
MOST_RATIO: Final = 1e30
_NOISY_COST: Final = math.log(NOISY_RATIO) / 2


@dataclass(slots=True)
class Noise:
    """A residual is a reading less what the others predict; `predicted` is the variance of that prediction."""

    usual: float = 0.0
    information: float = FIRST_GUESS_WEIGHT
    ratio: float = 1.0  # the recent variance as a multiple of the usual
    last_residual: float = 0.0
    noisy: Cusum = field(default_factory=Cusum)

    def variance(self, usual: float) -> float:
        """The variance to give a reading now, where `usual` is declared or learned."""
        return usual * max(1.0, self.ratio if self.noisy.raised else self.ratio - (RECENT_SLACK - 1))

    def watch(self, time: float, residual: float, predicted: float, usual: float, peer_ratio: float) -> None:
        """Follows the recent noise and tests it. A rise up to the other sensors' `peer_ratio` is no fault."""
        # A jump or a drift leaves successive residuals close, and the reading after a spike is close to the truth.
        change = residual - self.last_residual
        jitter = min(residual * residual, change * change / 2)
        self.last_residual = residual
        recent = usual * max(1.0, self.ratio)
        seen = max(0.0, min(jitter / JITTER_SHARE, CLIP * (recent + predicted)) - predicted) / usual
        self.ratio += (min(seen, MOST_RATIO) - self.ratio) / RECENT_MEMORY
        squared_score = jitter / (usual * peer_ratio + predicted)
        self.noisy.weigh(time, squared_score * (1 - 1 / NOISY_RATIO) / 2 - _NOISY_COST)

    def learn(self, residual: float, predicted: float) -> None:
        """One step of recursive maximum likelihood (Fisher scoring) on residual ~ N(0, usual + predicted)."""
        total = self.usual + predicted
        share = self.usual / total
        self.information += share * share
        rate = min(0.5, max(EAGERNESS / self.information, 1 / USUAL_MEMORY))
        self.usual *= 1 + rate * share * (min(residual * residual / total, CLIP) - 1)

    def catch_up(self) -> None:
        """Takes the recent noise as the usual, where a first guess has proved far too low."""
        if self.ratio > RECENT_SLACK:
            self.usual, self.ratio = self.usual * self.ratio, 1.0
