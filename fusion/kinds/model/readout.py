"""How a sensor sees a user's own model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class ModelError(ValueError):
    """A user's model raised, or gave something of the wrong shape."""


@dataclass(frozen=True, slots=True)
class Readout:
    """`function(state)` is what a perfect sensor would read: a number, or several. `noise` is its covariance.

    `jacobian(state)` replaces numerical slopes, and `residual(reading, predicted)` a subtraction, as angles need.
    """

    function: Callable[..., Any]
    jacobian: Callable[..., Any] | None = None
    residual: Callable[..., Any] | None = None
    noise: Any = None
