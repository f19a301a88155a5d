"""Whether the sensors that are left still support a track."""

import math
from typing import Final

from fusion.filtering.belief import Belief
from fusion.kinds.position.geometry import Bounds
from fusion.kinds.position.mirror import Mirror
from fusion.kinds.position.sources import Source

# Shares of the squared distance to the anchors that the position's variance may reach before the track is given up:
# while the sensors can correct it, and while they cannot.
MOST_BLUR: Final = 0.5
MOST_UNCHECKED_BLUR: Final = 0.05
# With too few ranges, what linearising leaves out must also stay below this share of their variance. Beyond that, the
# filter takes the turning of its own line of sight for information, and grows sure of a wrong place.
MOST_UNCHECKED_NONLINEARITY: Final = 0.1


class Hold:
    def __init__(self, bounds: Bounds | None) -> None:
        self.bounds = bounds
        self._mirror: Mirror | None = None  # kept while the same anchors are heard

    def held(self, belief: Belief, live: list[Source], is_driven: bool) -> Belief | None:
        """The belief, or its mirror image if it has strayed to a side that the bounds forbid; `None` if it is lost."""
        placing = [source for source in live if source.health.is_sound() and not source.view.is_of_speed]
        if not placing or any(source.view.is_direct for source in placing):
            return belief
        blur = noise = math.inf
        for source in placing:
            blur, noise = min(blur, source.view.blur(belief)), min(noise, source.health.axes[0].usual)
        if is_driven:  # odometry with a heading tells a place from its image, and needs no second range
            return belief if blur < MOST_BLUR else None
        if len(placing) < placing[0].view.dimensions:
            is_straight = all(
                _nonlinearity(source, belief) <= MOST_UNCHECKED_NONLINEARITY * noise for source in placing
            )
            return belief if blur < MOST_UNCHECKED_BLUR and is_straight else None
        if blur >= MOST_BLUR:
            return None
        if any(source.view.is_bearing for source in placing):
            return belief
        # A range that is excluded is still far nearer the point than its image.
        views = [source.view for source in live if source.view.is_range and not source.health.stuck]
        if self._mirror is None or self._mirror.views != views:
            self._mirror = Mirror(views, self.bounds)
        mirror = self._mirror
        if not mirror.is_flat(belief, noise):
            return belief
        belief = mirror.on_known_side(belief, noise)
        return None if mirror.is_near(belief) and not mirror.bounds_choose(belief, noise) else belief


def _nonlinearity(source: Source, belief: Belief) -> float:
    return source.view.nonlinearity(source.view.rows(source.latest.values, belief.mean)[0], belief)
