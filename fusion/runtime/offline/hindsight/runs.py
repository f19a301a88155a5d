"""The two runs of a log: the first dates each fault, and the second leaves it out from its beginning."""

import math
from typing import Final

from fusion.engine.estimator import Estimator
from fusion.engine.hindsight import Hindsight, Run
from fusion.engine.observation import Observation
from fusion.engine.record import SensorReport, SensorStatus
from fusion.runtime.offline.hindsight.backward import StepLog
from fusion.trust.outliers import GATE_SQUARED
from fusion.trust.shift import JUMP_RUN, Shift

_FAULTS: Final = (SensorStatus.STUCK, SensorStatus.DRIFTING, SensorStatus.OFFSET, SensorStatus.NOISY)
_SHIFTS: Final = (SensorStatus.DRIFTING, SensorStatus.OFFSET)
# A shifted sensor's `bias` is its mean error over about this many readings, so that it keeps up with a drift.
_SHIFT_MEMORY: Final = 8.0


class Episode:
    """A fault of one sensor under one name. `report` tells of it at its largest, or else as it last showed."""

    def __init__(self, began: float, report: SensorReport) -> None:
        self.began = began
        self.ended = math.inf
        self.faded = math.inf  # since when it has not shown
        self.report = report
        self.shift = Shift()  # of the sensor's readings, as the second run goes through it

    def follow(self, time: float, error: float) -> None:
        shift, noise = self.shift, (self.report.noise or 0.0) * (self.report.noise or 0.0)
        if not shift.count:
            shift.mean, shift.count, shift.variance = error, 1.0, noise
            return
        rest = error - shift.mean
        shift.note(rest, noise, rest * rest > GATE_SQUARED * (noise + shift.variance))
        if shift.run >= JUMP_RUN:
            shift.jump(time, noise)
        else:
            shift.follow(rest, noise, _SHIFT_MEMORY)

    def told(self) -> SensorReport:
        report = self.report
        if not self.shift.count:
            return report
        return SensorReport(
            report.status, report.trust, report.noise, self.shift.mean, report.reason, report.gain, report.lag
        )


class FirstRun(Run):
    def __init__(self, hindsight: Hindsight) -> None:
        self.hindsight = hindsight
        self.episodes: dict[str, list[Episode]] = {}
        self._open: dict[str, Episode] = {}

    def learned(self, time: float, readings: list[Observation]) -> None:
        self.hindsight.watch(time, readings)

    def review(self, sensor: str, time: float, report: SensorReport) -> SensorReport:
        if report.status is SensorStatus.OK and not self._open:
            return report
        episode = self._open.get(sensor)
        if episode is not None and episode.report.status is report.status:
            shows = self.hindsight.shows(sensor, time)
            episode.faded = math.inf if shows else min(episode.faded, time)
            if shows and _size(report) >= _size(episode.report):
                episode.report = report
            return report
        if episode is not None:
            episode.ended = min(time, episode.faded) if report.status is SensorStatus.OK else time
            del self._open[sensor]
        if report.status in _FAULTS:
            earlier = self.episodes.setdefault(sensor, [])
            began = min(time, max(self.hindsight.onset(sensor, time), earlier[-1].ended if earlier else -math.inf))
            earlier.append(Episode(began, report))
            self._open[sensor] = earlier[-1]
        return report


def _size(report: SensorReport) -> float:
    """Of a shift. A fault of another sort is best told by its last report."""
    return abs(report.bias or 0.0) if report.status is SensorStatus.DRIFTING else 0.0


class SecondRun(Run):
    def __init__(self, hindsight: Hindsight, episodes: dict[str, list[Episode]], steps: StepLog) -> None:
        self._hindsight, self._steps = hindsight, steps
        self._estimator: Estimator = hindsight.estimator
        self._ahead = {sensor: own[::-1] for sensor, own in episodes.items()}
        self._latest: dict[str, Observation] = {}  # the faulty ones that no record has told of yet
        hindsight.begin()

    def _fault(self, sensor: str, time: float) -> Episode | None:
        ahead = self._ahead.get(sensor) if self._ahead else None
        while ahead and ahead[-1].ended <= time:
            ahead.pop()
        return ahead[-1] if ahead and ahead[-1].began <= time else None

    def admit(self, time: float, readings: list[Observation]) -> list[Observation]:
        admitted = []
        for reading in readings:
            sensor = reading.sensor
            fault = self._fault(sensor, time)
            if fault is not None:
                self._latest[sensor] = reading
            is_handled = self._hindsight.set_aside(
                sensor, time, SensorStatus.OK if fault is None else fault.report.status
            )
            if fault is None or is_handled or not self._can_spare(sensor, time):
                admitted.append(reading)
        return readings if len(admitted) == len(readings) else admitted

    def _can_spare(self, sensor: str, time: float) -> bool:
        """Where it cannot, the filter makes the best of the faulty sensor."""
        members = self._estimator.reported
        sound = [each.name for each in members if each.is_present(time) and self._fault(each.name, time) is None]
        return self._hindsight.can_spare(sensor, sound)

    def learned(self, time: float, readings: list[Observation]) -> None:
        for step in self._hindsight.steps(time, readings):
            self._steps.add(self._estimator.name, time, step, self._hindsight.shown)

    def is_sound(self, sensor: str, time: float) -> bool:
        return self._fault(sensor, time) is None

    def review(self, sensor: str, time: float, report: SensorReport) -> SensorReport:
        fault = self._fault(sensor, time)
        if fault is None or report.status in (SensorStatus.STALE, SensorStatus.INVALID):
            return self._hindsight.reported(sensor, report)
        reading = self._latest.pop(sensor, None)
        if reading is not None and fault.report.status in _SHIFTS:
            error = self._hindsight.error(reading, time)
            if error is not None:
                fault.follow(time, error)
        return fault.told()
