"""A sensor's view of the state, with the bias and the gain that have been learned of it."""

import math

from fusion.filtering.belief import Belief, Matrix, Row
from fusion.filtering.innovation import View
from fusion.kinds.position.biases import GAIN
from fusion.kinds.position.geometry import PointView
from fusion.kinds.position.sources import Source
from fusion.kinds.position.stored import PositionState


class Anchors:
    """Where the anchors of the ranges stand. `span` is the greatest distance between two."""

    def __init__(self, views: list[PointView], dimensions: int) -> None:
        places = [view.anchor for view in views if view.is_range]
        self.span = max([math.dist(place, other) for place in places for other in places], default=0.0)
        self.centre = [sum([at[axis] for at in places], 0.0) / (len(places) or 1) for axis in range(dimensions)]
        self.has_fixes = any(view.is_direct and not view.is_of_speed for view in views)

    def show_gain(self, belief: Belief) -> bool:
        """Far from the anchors, the ranges' gain passes for a greater distance, and small biases would decide it."""
        return self.has_fixes or math.dist(belief.mean[: len(self.centre)], self.centre) < self.span


class BiasedView(View):
    """A range is linearised at `place` if that is set."""

    def __init__(self, source: Source, anchors: Anchors, state: PositionState) -> None:
        self.source, self.anchors, self.state = source, anchors, state
        self.place: list[float] | None = None

    def linearise(self, values: list[float], belief: Belief) -> tuple[list[Row], Matrix | None]:
        view, place = self.source.view, self.place
        if place is not None and view.is_range:
            rows = view.rows(values, place)
            rows[0].innovation += rows[0].along(place) - rows[0].along(belief.mean)
        else:
            rows = view.rows(values, belief.mean)
            if not view.is_direct:
                rows[0].nonlinearity = view.nonlinearity(rows[0], belief)
        biases, name = self.state.biases, self.source.name
        if self.source.shares_gain and GAIN in biases.places:
            distance = values[0] - rows[0].innovation
            biases.apply_gain(self.source, rows[0], distance, belief, self.anchors.show_gain(belief))
        is_first = self.state.odometry is not None and not (name in biases.places or name in biases.parked)
        biases.apply(self.source, rows, belief)
        if is_first and view.is_range and name in biases.places:
            # The place has taken up this bias so far, and a driven track would not soon forget that.
            index = biases.places[name]
            for axis in range(view.dimensions):
                belief.covariance[axis][axis] += belief.covariance[index][index] / view.dimensions
        return rows, None
