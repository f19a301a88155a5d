"""What a kind tells the smoother, which runs a log twice and then goes back over it. See docs/design/hindsight.md."""

import math
from typing import Any, Final, TypeAlias

from mypy_extensions import mypyc_attr

from fusion.engine.observation import Observation
from fusion.engine.record import Record, SensorReport, SensorStatus

Matrix: TypeAlias = list[list[float]]

# A shift is dated to where the error last came within this share of its limit, about half a standard deviation.
SLACK: Final = 1 / 8
# The readings whose mean error shows the side and the height of a drift, and the factor by which its ramp may bend.
_RECENT: Final = 10.0
_LONGEST_RAMP: Final = 1.5


class Lean:
    """Page's CUSUM of a sensor's error, on the side to which that leans. Its last zero is the likeliest change."""

    def __init__(self, time: float) -> None:
        self.recent = self.area = self.count = 0.0
        self.since = time

    def add(self, time: float, error: float) -> None:
        """`error` is a share of the limit, which is three or four standard deviations."""
        error, before = max(-1.0, min(error, 1.0)), self.recent
        self.recent += (error - before) / _RECENT
        if self.area <= 0 or before * self.recent <= 0:
            self.area, self.count, self.since = 0.0, 0.0, time
        self.area += (error if self.recent > 0 else -error) - SLACK
        self.count += 1

    def onset(self, time: float) -> float:
        """A real sensor may lean a little for hours. A drift is no longer than a ramp with the same area."""
        ramp = self.count * (abs(self.recent) - SLACK) / 2
        share = min(1.0, _LONGEST_RAMP * self.area / ramp) if ramp > 0 else 1.0
        return time - max(share, 0.0) * (time - self.since)


class Step:
    """One prediction and update of a filter: the covariances before and after, and what the update added to the mean.

    `transition` is F from the step before, or `None` where no motion links the two. A step with no components ends
    the filter's say. `frame` is what `revise` must know of it. If its update was a jump that was only believed late,
    `began` is when that happened.
    """

    def __init__(
        self, transition: Matrix | None, prior: Matrix, update: list[float], posterior: Matrix, frame: Any = None
    ) -> None:
        self.transition = transition
        self.prior = prior
        self.update = update
        self.posterior = posterior
        self.frame = frame
        self.began = math.inf


@mypyc_attr(allow_interpreted_subclasses=True)
class Hindsight:
    """An estimator's part in smoothing. This one has no steps, so only its faults are dated back."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.declared = estimator.spec  # by the owner, whatever `again` has added
        self.shown = 0  # the leading components of the state that a record depends on

    def watch(self, time: float, readings: list[Observation]) -> None:
        """In the first run: the estimator has just learned from these."""

    def onset(self, sensor: str, time: float) -> float:
        """When the fault began that the sensor has just been found to have."""
        since = self.estimator.describe_sensor(sensor, time).get("since")
        return time if since is None else float(since)

    def shows(self, sensor: str, time: float) -> bool:
        """Whether the fault that the sensor is said to have still shows. On probation it does not."""
        return True

    def again(self) -> Any:
        """A new estimator for the second run, which knows the calibrations that this one ended with."""
        return self.estimator.spec.resolved_kind().estimator(self.estimator.name, self.estimator.spec)

    def set_aside(self, sensor: str, time: float, status: SensorStatus) -> bool:
        """In the second run, before a reading: takes or gives back its sensor's say. If it cannot, it returns false."""
        return False

    def can_spare(self, sensor: str, sound: list[str]) -> bool:
        """In the second run: whether these others see all that a faulty sensor does, so that it may be left out."""
        sensors = self.estimator.spec.sensors
        return any(sensors[name].measures == sensors[sensor].measures for name in sound)

    def begin(self) -> None:
        """Before the second run."""

    def error(self, reading: Observation, time: float) -> float | None:
        """In the second run: the `bias` that would make a reading agree with the estimate, if there is one."""
        return None

    def reported(self, sensor: str, report: SensorReport) -> SensorReport:
        """In the second run: a report in the terms of what is `declared`."""
        return report

    def steps(self, time: float, readings: list[Observation]) -> list[Step]:
        """In the second run: those that the estimator has just made."""
        return []

    def revise(self, record: Record, frame: Any, correction: list[float], change: Matrix) -> None:
        """Adds to a record what hindsight adds to the mean and the covariance. It may use only the declarations."""


@mypyc_attr(allow_interpreted_subclasses=True)
class Run:
    """The smoother's hold on an estimator during one run of a log."""

    def admit(self, time: float, readings: list[Observation]) -> list[Observation]:
        return readings

    def learned(self, time: float, readings: list[Observation]) -> None:
        """The estimator has just learned from these."""

    def is_sound(self, sensor: str, time: float) -> bool:
        """Whether `review` would leave a sensor `ok`."""
        return True

    def review(self, sensor: str, time: float, report: SensorReport) -> SensorReport:
        return report


def narrowed(variance: float, change: float) -> float:
    """The standard deviation with hindsight. Rounding can leave an exact result just below 0."""
    return math.sqrt(max(variance + change, 0.0))
