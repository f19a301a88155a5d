"""Ranges cannot tell the two sides of a line or plane that holds all their anchors."""

import math
from typing import Final

from fusion.filtering.belief import Belief, Row, diagonal
from fusion.kinds.position.geometry import Bounds, PointView

# Four standard deviations, squared: a misfit or a distance that chance does not explain.
DECISIVE: Final = 16.0
# Anchors that leave their plane by more than this share of their span are not on one, however noisy they seem.
_FLATTEST: Final = 0.05


class Mirror:
    """The line or plane n·p = c that comes nearest to holding the anchors. `noise` is a range's variance."""

    def __init__(self, views: list[PointView], bounds: Bounds | None) -> None:
        self.views, self.bounds = views, bounds
        size, first = views[0].dimensions, views[0].anchor
        spans = [[view.anchor[axis] - first[axis] for axis in range(size)] for view in views]
        self.span = _length(max(spans, key=_length))
        # Gram-Schmidt, longest first: what is left of the axes once the anchors' directions are gone is the normal.
        rests, axes = spans, diagonal([1.0] * size)
        for _ in range(size - 1):
            longest = max(rests, key=_length)
            if _length(longest):
                rests, axes = [_without(rest, longest) for rest in rests], [_without(axis, longest) for axis in axes]
        normal = max(axes, key=_length)
        self.normal = Row(0.0, [(axis, part / _length(normal)) for axis, part in enumerate(normal)])
        heights = [self.normal.along(view.anchor) for view in views]
        self.level, self.thickness = (max(heights) + min(heights)) / 2, max(heights) - min(heights)

    def _height(self, belief: Belief) -> float:
        return self.normal.along(belief.mean) - self.level

    def _blind_depth(self, belief: Belief, noise: float) -> float:
        """A height h lengthens a range r by h²/2r, so the noise σ hides heights up to √(2σr)."""
        nearest = math.inf
        for view in self.views:
            nearest = min(nearest, view.distance(belief.mean))
        return math.sqrt(2 * math.sqrt(noise) * nearest)

    def is_flat(self, belief: Belief, noise: float) -> bool:
        """Whether the ranges to a point near the plane and to its image differ by less than the noise."""
        if self.thickness * self.thickness <= noise:
            return True
        return self.thickness <= _FLATTEST * self.span and self.thickness <= self._blind_depth(belief, noise) / 2

    def is_near(self, belief: Belief) -> bool:
        """Whether the point could cross unseen."""
        return self._height(belief) ** 2 <= DECISIVE * belief.variance_of(self.normal)

    def _known_side(self, belief: Belief, noise: float) -> float:
        """1 or −1 where the bounds leave no room on the other side that ranges could tell from the plane; else 0."""
        if self.bounds is None:
            return 0.0
        above, below = -self.level, self.level
        for axis, part in self.normal.slopes:
            ends = [part * end for end in self.bounds[axis]]
            above, below = above + max(ends), below - min(ends)
        if min(above, below) > min(self._blind_depth(belief, noise), max(above, below) / 2):
            return 0.0
        return 1.0 if above > below else -1.0

    def bounds_choose(self, belief: Belief, noise: float) -> bool:
        """Whether the bounds rule out the image."""
        if self._known_side(belief, noise):
            return True
        return self.bounds is not None and is_within(belief, self.bounds) > is_within(self.image(belief), self.bounds)

    def on_known_side(self, belief: Belief, noise: float) -> Belief:
        return self.image(belief) if self._known_side(belief, noise) * self._height(belief) < 0 else belief

    def image(self, belief: Belief) -> Belief:
        """Of the position, and of the velocity if the belief has one."""
        mean = self._reflected(belief.mean)
        for axis, part in self.normal.slopes:
            mean[axis] += 2 * self.level * part
        half = [self._reflected(line) for line in belief.covariance]
        whole = [self._reflected([line[index] for line in half]) for index in range(len(half))]
        return Belief(mean, [[whole[min(i, j)][max(i, j)] for j in range(len(whole))] for i in range(len(whole))])

    def _reflected(self, vector: list[float]) -> list[float]:
        size, result = len(self.normal.slopes), vector.copy()
        for first in range(0, min(len(vector), 2 * size), size):
            height = self.normal.along(vector[first:])
            for axis, part in self.normal.slopes:
                result[first + axis] -= 2 * height * part
        return result


def is_within(belief: Belief, bounds: Bounds | None) -> bool:
    """Whether the position may be inside the bounds."""
    for axis, (lowest, highest) in enumerate(bounds or ()):
        outside = max(lowest - belief.mean[axis], belief.mean[axis] - highest, 0.0)
        if outside * outside > DECISIVE * belief.covariance[axis][axis]:
            return False
    return True


def _length(vector: list[float]) -> float:
    return math.hypot(*vector)


def _without(vector: list[float], direction: list[float]) -> list[float]:
    share = sum([part * direction[axis] for axis, part in enumerate(vector)], 0.0) / _length(direction) ** 2
    return [part - share * direction[axis] for axis, part in enumerate(vector)]
