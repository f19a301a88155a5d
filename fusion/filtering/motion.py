"""How a state moves between readings."""

from abc import ABC, abstractmethod
from typing import TypeAlias

from mypy_extensions import mypyc_attr

from fusion.filtering.belief import Belief, Matrix, Row

# By name, what drives the motion and is no measurement: a valve's setting, a wheel's speed, a gyro's rates.
Inputs: TypeAlias = dict[str, list[float]]


@mypyc_attr(allow_interpreted_subclasses=True)
class Motion(ABC):
    """A belief's covariance is that of a small step from its mean.

    Where states do not add, as with angles and quaternions, override `retract` and `difference`. A step may then
    have fewer numbers than the mean, and all slopes are with respect to the step.
    """

    @abstractmethod
    def predict(self, belief: Belief, since: float, until: float, inputs: Inputs) -> Belief:
        """The belief at a later time. It may change the one given, but nothing else."""

    @abstractmethod
    def transition(self, belief: Belief, since: float, until: float, inputs: Inputs) -> Matrix:
        """F, the slopes of the predicted state. Only a smoother needs it."""

    def retract(self, mean: list[float], step: list[float]) -> list[float]:
        """The state that is `step` away from `mean`."""
        return [part + step[index] for index, part in enumerate(mean)]

    def difference(self, state: list[float], mean: list[float]) -> list[float]:
        """The step from `mean` to `state`: the inverse of `retract`."""
        return [part - mean[index] for index, part in enumerate(state)]

    def elapse(self, seconds: float) -> None:  # noqa: B027
        """Tells a motion that learns its process noise of each prediction that is kept."""

    def learn(self, row: Row, innovation: float, cross: list[float], variance: float) -> None:  # noqa: B027
        """And of each update, with its P·hᵀ and its innovation variance."""
