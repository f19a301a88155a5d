"""A level with hindsight: where its faults began, its final calibrations, and its bank of filters as one."""

import math
from dataclasses import replace
from typing import Any, Final

from mypy_extensions import mypyc_attr

from fusion.engine.hindsight import Hindsight, Lean, Matrix, Step, narrowed
from fusion.engine.observation import Observation
from fusion.engine.plain import copied
from fusion.engine.record import Record, SensorReport, SensorStatus
from fusion.filtering.angles import nearest_turn, wrapped
from fusion.kinds.level.ballot import Ballot
from fusion.kinds.level.bank import Bank
from fusion.kinds.level.calibration import Calibrator
from fusion.kinds.level.comparison import Comparison
from fusion.kinds.level.consensus import SHARED
from fusion.kinds.level.group import SHORTEST_INTERVAL, Group
from fusion.kinds.level.health import CEILING, Health
from fusion.kinds.level.running import clip, square
from fusion.kinds.level.source import Source

# A shift that only just reaches the limit is best told from none at half of it.
PARTED: Final = 0.5
# An update beyond this many standard deviations was a jump, which says nothing of where the signal was before.
JUMP: Final = 3.0
# A jump is believed within four readings. Twice as many refused ones are remembered.
MOST_REFUSED: Final = 8
# One of them saw the jump if it lay within this share of it from where that led.
NEAR: Final = 0.2


@mypyc_attr(allow_interpreted_subclasses=True)
class ScalarHindsight(Hindsight):
    """A step's frame is the lowest and the highest that the value may be, if it has any."""

    def begin(self) -> None:
        self.shown = 1

    def error(self, reading: Observation, time: float) -> float | None:
        sensor, summary, raw = self.declared.sensors[reading.sensor], self.estimator.summarise(time), reading.value
        if sensor.measures is not None or summary is None or summary.value is None or not isinstance(raw, float):
            return None
        gain: float = sensor.gain or 1.0
        value: float = summary.value
        return nearest_turn(
            raw / gain - value if sensor.bias is None else raw - gain * value, 0.0, self.estimator.circle
        )

    def revise(self, record: Record, frame: Any, correction: list[float], change: Matrix) -> None:
        value, sd = record.value, record.sd
        if isinstance(value, float):
            value += correction[0]
            circle: float = self.estimator.circle
            record.value = wrapped(value, circle) if circle or frame is None else clip(value, frame[0], frame[1])
        if isinstance(sd, float):
            record.sd = narrowed(sd * sd, change[0][0])


class TextbookHindsight(ScalarHindsight):
    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.time, self.mean, self.variance = -math.inf, 0.0, math.inf

    def steps(self, time: float, readings: list[Observation]) -> list[Step]:
        belief = self.estimator.state
        if belief.variance == math.inf:
            return []
        step = Step(None, [[belief.variance]], [0.0], [[belief.variance]])
        if self.variance < math.inf:
            prior = self.variance + self.estimator.walk * (time - self.time)
            step = Step([[1.0]], [[prior]], [belief.mean - self.mean], [[belief.variance]])
        self.time, self.mean, self.variance = time, belief.mean, belief.variance
        return [step]


class Trend:
    """The published value and its rate, with the covariance of the bank's mixture."""

    def __init__(self, time: float, value: float, bank: Bank, scale: float) -> None:
        p01 = p11 = 0.0
        for model in bank.filters:
            p01 += model.weight * (model.p01 + (model.level - bank.mean) * (model.rate - bank.rate))
            p11 += model.weight * (model.p11 + square(model.rate - bank.rate))
        self.time, self.value, self.rate = time, value, scale * bank.rate
        self.p00, self.p01, self.p11 = scale * scale * bank.variance, scale * scale * p01, scale * scale * p11

    def covariance(self) -> Matrix:
        return [[self.p00, self.p01], [self.p01, self.p11]]


class LevelHindsight(ScalarHindsight):
    def __init__(self, estimator: Any) -> None:
        super().__init__(estimator)
        self.calibrator: Calibrator = estimator.calibrator
        self.sources: dict[str, Source] = estimator.sources
        self.range: tuple[float, float] = estimator.lowest, estimator.highest
        self.leans: dict[str, Lean] = {}
        self.parted: dict[str, float] = {}  # since when each reading has been that far out
        self.aside: dict[str, Health] = {}
        self.last: Trend | None = None
        self.group: Group | None = None
        self.refused: list[tuple[float, float]] = []  # the instants just now that followed no reading, and one of each
        self.settled = 0.0  # the level before those

    def watch(self, time: float, readings: list[Observation]) -> None:
        has_reference = self.calibrator.references.is_present(time)
        for reading in readings:
            source = self.sources.get(reading.sensor)
            if source is not None:
                health, lean = self.calibrator.health(source, has_reference), self.leans.get(source.name)
                if lean is None or (health.is_named and health.ratio < 1):
                    lean = self.leans[source.name] = Lean(time)
                if health.limit:
                    lean.add(time, health.last_excess / health.limit)
                if abs(health.last_excess) > PARTED * health.limit:
                    self.parted.setdefault(source.name, time)
                elif self.parted:
                    self.parted.pop(source.name, None)

    def onset(self, sensor: str, time: float) -> float:
        source = self.sources[sensor]
        if source.flatline.is_stuck:
            return source.flatline.since
        health, lean = self.calibrator.health(source, self.calibrator.references.is_present(time)), self.leans[sensor]
        since = min(health.since, self.parted.get(sensor, time))
        return min(since, lean.onset(time)) if health.status is SensorStatus.DRIFTING else since

    def shows(self, sensor: str, time: float) -> bool:
        source = self.sources[sensor]
        health = self.calibrator.health(source, self.calibrator.references.is_present(time))
        if source.flatline.is_stuck or not health.is_named or health.status is SensorStatus.STUCK:
            return source.flatline.is_stuck
        return health.ratio >= 1 and (
            health.status is not SensorStatus.OFFSET or abs(health.last_excess) > health.limit
        )

    def again(self) -> Any:
        """Each sensor gets its line to the reference, or else is declared to have its final bias."""
        estimator, calibration, group = self.estimator, self.calibrator.state, self.calibrator.sensors
        spec, biases = estimator.spec, dict[str, float]()
        known = [source for source in group.known if source.health.is_ready()]
        if not calibration.comparisons:
            for source in known:
                bias = source.frame.base - source.frame.slope * (group.bank.mean - source.health.baseline.slow.x)
                if not source.is_anchor and not (source.health.is_named and abs(bias) > source.health.limit):
                    biases[source.name] = bias - group.belief.shift
        sensors = dict(spec.sensors)
        for name, bias in biases.items():
            sensors[name] = replace(sensors[name], bias=bias * self.sources[name].gain)
        again = spec.resolved_kind().estimator(estimator.name, replace(spec, sensors=sensors))
        offsets = Ballot()
        for source in known:
            if source.name in biases:
                offsets.add(biases[source.name] + group.belief.shift, source.trust)
                baseline = copied(source.health.baseline)
                baseline.slow.e = 0.0
                baseline.fast = copied(baseline.slow)
                again.sources[source.name].health.baseline = baseline
        if biases and not any(source.is_anchor for source in group.known):
            again.sensors.hidden = SHARED * offsets.scatter(0.0)
        for name, final in calibration.comparisons.items():
            if final.line.comparisons > 1:
                line = copied(final.line)
                again.calibrator.state.comparisons[name] = Comparison(line, removed=final.removed, gained=final.gained)
        return again

    def set_aside(self, sensor: str, time: float, status: SensorStatus) -> bool:
        """It is still heard, as in a live run: without it, the others would be judged against too few."""
        source = self.sources.get(sensor)
        if source is None:
            return False
        source.is_silenced = status not in (SensorStatus.OK, SensorStatus.DRIFTING)
        if status is not SensorStatus.OK:
            health = self.calibrator.health(source, self.calibrator.references.is_present(time))
            health.odds, self.aside[sensor] = CEILING, health
        elif self.aside and sensor in self.aside:
            self.aside.pop(sensor).clear()
        else:  # only the first run accuses, since a final bias need not fit every hour
            source.health.odds = min(source.health.odds, -CEILING / 2)
        return True

    def reported(self, sensor: str, report: SensorReport) -> SensorReport:
        """A learned bias is told in the estimate's unit, though `again` had to declare it in the sensor's."""
        source, bias = self.sources[sensor], report.bias
        if source.gain == 1 or bias is None or not source.is_anchor or self.declared.sensors[sensor].bias is not None:
            return report
        return SensorReport(
            report.status, report.trust, report.noise, bias / source.gain, report.reason, report.gain, report.lag
        )

    def steps(self, time: float, readings: list[Observation]) -> list[Step]:
        calibrator = self.calibrator
        is_calibrated = calibrator.leads(time)
        group = calibrator.sensors if is_calibrated else calibrator.plain_group(time)
        belief, last = group.belief, self.last if group is self.group else None
        if belief.time == -math.inf:
            return []
        value, scale = (calibrator.moments(time)[0], calibrator.state.slope) if is_calibrated else (belief.value, 1.0)
        now = Trend(time, value, group.bank, scale)
        if not belief.is_open:  # the bank holds a guess that it does not vouch for
            now.p00 = max(now.p00, scale * scale * belief.variance)
        # As in the filter, the value stays within what has been read.
        bounds = self.range
        if not is_calibrated:
            bounds = (max(bounds[0], belief.lowest), min(bounds[1], belief.highest))
        if last is None or not group.bank.interval:
            step = Step(None, now.covariance(), [0.0, 0.0], now.covariance(), bounds)
        else:
            step = self._linked(last, now, group, scale, bounds)
        self.last, self.group = now, group
        return [step]

    def _linked(self, last: Trend, now: Trend, group: Group, scale: float, bounds: tuple[float, float]) -> Step:
        """The mixture's process noise is taken with the weights that have seen this instant."""
        bank, elapsed = group.bank, max(now.time - last.time, SHORTEST_INTERVAL)
        steps, walk, shock = elapsed / bank.interval, 0.0, 0.0
        kept, reach = bank.damping(steps)
        for model in bank.filters:
            noise = scale * scale * model.weight * model.agility * bank.innovation * steps
            walk, shock = (walk, shock + noise) if model.has_trend else (walk + noise, shock)
        if group.walk is not None:
            walk = scale * scale * group.walk * elapsed
        p11 = last.p11 + shock / square(bank.interval)
        p00, p01 = last.p00 + reach * (2 * last.p01 + reach * p11) + walk, kept * (last.p01 + reach * p11)
        p11 *= kept * kept
        predicted = last.value + reach * last.rate
        moved, is_own = nearest_turn(now.value - predicted, 0.0, group.circle), group.belief.time == now.time
        if not is_own:  # only a reference or a covariate spoke
            now.p00, now.p01, now.p11, now.rate = p00, p01, p11, kept * last.rate
        jump = max(0.0, moved * moved - JUMP * JUMP * p00)
        prior = [[max(p00 + jump, now.p00), p01], [p01, max(p11, now.p11)]]
        step = Step([[1.0, reach], [0.0, kept]], prior, [moved, now.rate - kept * last.rate], now.covariance(), bounds)
        if is_own:
            step.began = self._began(now.time, group)
        return step

    def _began(self, time: float, group: Group) -> float:
        """The first of the readings just now that the value did not follow, though it has since jumped to them."""
        level, began = group.belief.value - group.belief.shift, math.inf
        refused: Source | None = None
        for source in group.live:
            if source.is_fresh() and not source.is_new():
                if not square(source.aligned - level) > JUMP * JUMP * source.doubt:
                    break
                refused = refused or source
        else:
            if refused is not None:
                self.refused = [*self.refused[1 - MOST_REFUSED :], (time, refused.aligned)]
                return began
        while self.refused:
            then, reading = self.refused.pop()
            if abs(reading - level) < NEAR * abs(level - self.settled):
                began = then
            else:
                self.refused = []
        self.settled = level
        return began
