"""What a position knows with no track: each sensor's latest readings, and the first guesses that they allow."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.models.belief import Matrix
from fusion.models.fix import Sight, extent
from fusion.models.geometry import OF_SPEED, View
from fusion.trust.consensus import median

# Until its noise is learned, a range is taken to be good to 0.1% of the scene at best, and a bearing to about 2°.
_FIRST_RANGE_NOISE: Final = 0.001
_FIRST_BEARING_NOISE: Final = 0.03


@dataclass(slots=True)
class Trail:
    """A sensor's latest reading, calibrated and in the local frame, and how it differs from the one before."""

    time: float = -math.inf
    values: list[float] = field(default_factory=list)
    noise: Matrix | None = None  # as declared
    trust: float = 1.0
    gap: float = math.inf
    change: float = 0.0

    def extend(self, time: float, values: list[float], noise: Matrix | None, trust: float, view: View) -> None:
        if self.values and time > self.time:
            self.gap, self.change = time - self.time, math.dist(values, self.values)
            if view.quantity == "bearing":
                self.change = abs(math.remainder(self.change, math.tau))
        self.time, self.values, self.noise, self.trust = time, values, noise, trust


def first_noise(sensor: str, trails: dict[str, Trail], views: dict[str, View]) -> float:
    """A generous variance for a sensor that declares none, or 0 while nothing gives a scale."""
    view = views[sensor]
    alike = [name for name, trail in trails.items() if trail.values and views[name].quantity == view.quantity]
    if view.size > 1:
        return trails[sensor].change ** 2 / view.size
    changes = [trails[name].change for name in alike if trails[name].change]
    change = median(changes or [0.0])
    if view.quantity == "bearing":
        return max(change, _FIRST_BEARING_NOISE) ** 2
    if view.quantity == "range":
        scene = extent([Sight(name, views[name], trails[name].values, [0.0]) for name in alike])
        return max(change, _FIRST_RANGE_NOISE * scene) ** 2
    return change * change


def first_speed(trails: dict[str, Trail], views: dict[str, View]) -> float:
    """The speed that these readings show."""
    speeds = [math.hypot(*trail.values) for name, trail in trails.items() if views[name].quantity in OF_SPEED]
    moves = [
        trail.change / trail.gap
        for name, trail in trails.items()
        if trail.gap < math.inf and views[name].quantity not in (*OF_SPEED, "bearing")
    ]
    return max([*speeds, median(moves or [0.0])])
