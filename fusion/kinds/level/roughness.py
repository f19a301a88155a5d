"""How much a sensor's readings zigzag, judged from them alone. Of two sensors, it shows which one has turned noisy."""

from dataclasses import dataclass
from typing import Final

from fusion.kinds.level.running import LONG, RECENT

# A bend stands out at this many times both the sensor's usual one and its peer's present one.
ROUGH: Final = 3.0
# A sensor has turned noisy once this share of its recent bends stand out, which a few spikes do not reach.
MOSTLY: Final = 0.55
# The mean bend of white noise, in standard deviations: √(6 · 2/π).
BEND_PER_SD: Final = 1.95


@dataclass(slots=True)
class Roughness:
    """A bend is the size of a second difference."""

    bend: float = 0.0
    recent: float = 0.0
    usual: float = 0.0
    outstanding: float = 0.0
    last_change: float = 0.0
    bends: float = 0.0

    def hear(self, change: float) -> None:
        self.bend, self.last_change, self.bends = abs(change - self.last_change), change, self.bends + 1
        self.recent += (self.bend - self.recent) / min(self.bends, RECENT)
        if self.outstanding < MOSTLY / 2:
            self.usual += (self.bend - self.usual) / min(self.bends, LONG)

    def compare(self, peer: "Roughness") -> None:
        stands_out = self.bend > ROUGH * max(self.usual, peer.recent)
        self.outstanding += ((1.0 if stands_out else 0.0) - self.outstanding) / RECENT

    def noise(self) -> float:
        """The standard deviation of a sensor that has turned noisy, or else 0."""
        return self.recent / BEND_PER_SD if self.outstanding > MOSTLY else 0.0
