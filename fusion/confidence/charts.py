"""Coordinates for beliefs: the differentiable structure that fields and flows need (§3.1)."""

import sys
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fusion.confidence.arrays import Array, distribution, finite
from fusion.confidence.errors import UnsupportedError

Belief = TypeVar("Belief")


class Chart(Protocol[Belief]):
    def coordinates(self, belief: Belief) -> Array:
        """The belief as a flat vector."""

    def belief(self, coordinates: Array, like: Belief) -> Belief:
        """The inverse. `like` is a nearby belief, for whatever the coordinates leave out, such as a shape."""


class Vectors:
    """The chart of beliefs that are numbers or arrays of any shape, such as a network's weights."""

    def coordinates(self, belief: ArrayLike) -> Array:
        return finite("belief", np.ravel(belief))

    def belief(self, coordinates: Array, like: ArrayLike) -> Any:
        return np.array(coordinates).reshape(np.shape(like))[()]


class Simplex:
    """The chart of probability vectors. Whatever strays from the simplex is put back on it."""

    def coordinates(self, belief: ArrayLike) -> Array:
        return distribution(belief)

    def belief(self, coordinates: Array, like: ArrayLike) -> Array:
        # An overshoot must not make a possible world impossible, or conditioning on it would be undefined.
        masses = np.where(coordinates < 0, sys.float_info.min, coordinates)
        return masses / float(masses.sum())


def chart_of(learner: Any) -> Chart[Any]:
    chart: Chart[Any] | None = getattr(learner, "chart", None)
    if chart is None:
        raise UnsupportedError(f"{type(learner).__name__} needs a `chart`, such as Vectors() or Simplex()")
    return chart
