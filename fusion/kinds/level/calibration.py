"""Calibrates the ordinary sensors to a reference, and says what they come to while it is there and once it has gone."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.confidence.floats import Information
from fusion.filtering.angles import nearest_turn
from fusion.kinds.level.ballot import Ballot
from fusion.kinds.level.comparison import ABSURD, Comparison
from fusion.kinds.level.consensus import SHARED
from fusion.kinds.level.diagnosis import material
from fusion.kinds.level.group import Group
from fusion.kinds.level.health import SIGMAS, Health
from fusion.kinds.level.miss import Miss
from fusion.kinds.level.regression import Line
from fusion.kinds.level.running import HALF, TINY, square
from fusion.kinds.level.source import Source

# The middle share of the calibrated sensors' weight that is averaged.
CALIBRATED_BAND: Final = 0.5
# A calibration ages, so its residual counts this many times.
AGEING: Final = 2.0
# Smoothing is trusted to cut a calibration's residual variance by no more than this factor.
MOST_SMOOTHED: Final = 6.0


@dataclass(slots=True)
class Calibration:
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    covariates: list[str] = field(default_factory=list)  # the lines' columns
    miss: Miss = field(default_factory=Miss)
    reference_noise: float = 0.0
    value: float = 0.0  # what the calibrated sensors last came to
    origin: float = 0.0  # their group's own value then
    time: float = -math.inf
    slope: float = 1.0  # of `value` against `origin`
    doubt: float = 0.0  # the variance that it has for lying outside what was compared
    unchecked: float = 0.0  # and that which is added once nothing checks it


class Calibrator:
    """The estimate is the calibrated sensors' value, plus what they miss of the reference."""

    def __init__(self, sensors: Group, references: Group, state: Calibration) -> None:
        self.sensors, self.references, self.state = sensors, references, state

    def adopt(self, state: Calibration, covariates: list[str]) -> None:
        self.state = state
        for comparison in state.comparisons.values():
            comparison.line.rearrange(state.covariates, covariates)
        state.covariates = list(covariates)

    def group_of(self, source: Source) -> Group:
        return self.references if source.is_reference else self.sensors

    def plain_group(self, time: float) -> Group:
        """The one whose own value is published, unless the calibration `leads`."""
        return self.references if self.references.is_present(time) else self.sensors

    def leads(self, time: float) -> bool:
        """Whether the calibrated sensors give the value."""
        if not self.state.comparisons:
            return False
        return self.sensors.is_present(time) or not self.references.is_present(time)

    def _comparison(self, source: Source) -> Comparison | None:
        return self.state.comparisons.get(source.name) if self.state.comparisons else None

    def line(self, source: Source) -> Line | None:
        comparison = self._comparison(source)
        return comparison.line if comparison is not None and comparison.line.comparisons else None

    def health(self, source: Source, has_reference: bool) -> Health:
        """The reference's verdict comes first. The peers' verdict on raw readings is void where the line agrees."""
        comparison = self._comparison(source)
        if comparison is None or source.flatline.is_stuck:
            return source.health
        if comparison.versus.is_named:
            return comparison.versus if has_reference else source.health
        has_agreed = comparison.agreed > source.health.since if has_reference else comparison.agreed == self.state.time
        return comparison.versus if has_agreed and (has_reference or source.health.is_named) else source.health

    def vote(self, source: Source, has_reference: bool) -> float:
        health = self.health(source, has_reference)
        if health is source.health:
            return source.standing.vote + (2 * source.standing.voice if self._has_majority() else 0.0)
        return 0.0 if health.is_named else source.trust

    def compare(self, time: float, covariates: list[float]) -> None:
        """Holds each sensor against the references that have just spoken."""
        self.combine(time, covariates)
        state, references, truths, origin = self.state, self.references, Information(), self.value()
        is_vouched = False
        for source in references.live:
            if source.is_fresh() and not (self._is_stuck(source) or source.health.is_named):
                value = source.latest.value - source.frame.base
                gap = nearest_turn(value - origin, 0.0, self.sensors.circle)
                # A leap that its own filter took for a spike is real if the sensors made most of it too.
                is_real = source.standing.is_believed or abs(gap) < abs(value - references.belief.value) / 2
                if is_real or len(references.live) == 1:
                    truths.add(gap, source.variance(), source.confidence())
                    is_vouched = is_vouched or is_real
        if not truths.precision:
            return
        truth, state.reference_noise = origin + truths.mean(), state.miss.bound(1 / truths.precision)
        for source in self.sensors.live:
            if source.member.is_present(time) and (source.latest.time > state.miss.at or source.deadband):
                self._compare(time, source, [*covariates, self._reading(source), truth])
        self.combine(time, covariates)
        if is_vouched:
            state.miss.learn(time, truth - self.value(), state.reference_noise)

    def combine(self, time: float, covariates: list[float]) -> None:
        """Each sensor weighs as well as it predicted the reference."""
        state, has_reference = self.state, self.references.is_present(time)
        values, slopes, doubts, residuals = Ballot(), Ballot(), Ballot(), Ballot()
        said: list[tuple[Comparison, float, float]] = []
        for source in self.sensors.live:
            line = self.line(source)
            if line is None:
                continue
            comparison, vote = state.comparisons[source.name], self.vote(source, has_reference)
            noise, fault = source.variance() * square(line.slope), comparison.fault()
            residual = line.residual + (noise + state.miss.power) / line.comparisons + TINY
            smoothed = 1.0 if self.sensors.is_smoothing_declared else comparison.smoothing()
            reading = self._reading(source)
            reading += smoothed * self._smoothing(source, reading)
            value = fault + (reading + line.effect(covariates) if source.is_anchor else line.at(reading, covariates))
            weight = vote / residual if vote > HALF * source.trust else 0.0
            said.append((comparison, value, residual))
            values.add(value, weight)
            slopes.add(line.slope * (1 + source.frame.slope), weight)
            doubts.add(line.doubt(reading, covariates, source.has_known_gain), weight)
            residuals.add(max(residual - smoothed * noise, residual / MOST_SMOOTHED) + square(fault / 2), weight)
        state.time = time
        if not values.count:
            self._stand_in(covariates)
            return
        state.value, state.origin = values.median(CALIBRATED_BAND), self.sensors.belief.value
        state.slope, state.doubt = slopes.median(), doubts.median()
        aged = AGEING * residuals.median()
        state.unchecked = max(aged, SHARED * values.scatter(state.value))
        for comparison, value, residual in said if not has_reference and len(said) > 1 else []:
            if square(value - state.value) < SIGMAS * SIGMAS * (residual + aged):
                comparison.agreed = time

    def _stand_in(self, covariates: list[float]) -> None:
        """With no sound calibrated sensor, the others say what those would have read. Nothing checks that."""
        state, belief, values = self.state, self.sensors.belief, Ballot()
        for source in self.sensors.known:
            line = self.line(source)
            if line is not None:
                fault = source.standing.soundness * state.comparisons[source.name].fault()  # as far as it was followed
                reading = belief.value - belief.shift + source.frame.base
                values.add(line.at(reading, covariates) + fault, 1 / (line.residual + TINY))
        if values.count:
            state.value, state.origin = values.median(CALIBRATED_BAND), belief.value
            state.unchecked = max(state.unchecked, square((state.value - state.origin) / 2), belief.variance)

    def value(self) -> float:
        state = self.state
        return state.value + state.slope * (self.sensors.belief.value - state.origin)

    def moments(self, time: float) -> tuple[float, float]:
        state, sensors, references = self.state, self.sensors, self.references
        miss, variance = state.miss.forecast(time, state.reference_noise)
        variance += state.doubt + square(state.slope) * sensors.bank.growth * (time - sensors.belief.time)
        if not self.references.is_present(time):
            return self.value() + miss, variance + state.unchecked + references.systematic()
        # The first few misses were measured on the very readings that made the lines, so they say little.
        young = state.unchecked + state.reference_noise + square(state.slope) * sensors.belief.variance
        variance += young / (1 + square(state.miss.count)) + references.systematic()
        if not references.belief.is_open:
            variance += square(max(abs(miss), abs(self.value() - sensors.belief.value)) / 2)
        return self.value() + miss, variance

    def _has_majority(self) -> bool:
        """Whether there are enough calibrated sensors to outvote one."""
        return len(self.state.comparisons) > 2

    def _is_stuck(self, reference: Source) -> bool:
        """A lone reference has only the ordinary sensors to show it."""
        flatline, level = reference.flatline, self.value()
        if len(self.references.live) == 1:
            if reference.latest.has_changed or reference.latest.count == 1:
                flatline.level = level
            elif abs(level - flatline.level) > reference.step():
                flatline.extend()
                noise = reference.variance() + self.state.unchecked
                flatline.judge(square(level - flatline.level) > SIGMAS * SIGMAS * noise + square(reference.tolerance))
        return flatline.is_stuck

    def _compare(self, time: float, source: Source, row: list[float]) -> None:
        comparison = self.state.comparisons.setdefault(source.name, Comparison())
        if comparison.line.comparisons == 1 and comparison.is_tentative:
            comparison.line = Line()
        # Nothing can expose a wild first reading, so it holds only until the next.
        comparison.is_tentative = source.is_new() or not self.references.belief.is_open
        bank = self.sensors.bank
        is_absurd = square(row[-2] - bank.mean - source.offset.mean) > ABSURD * ABSURD * (
            bank.extent.spread + source.variance()
        )
        if not (source.flatline.is_stuck or (is_absurd and source.is_spike())):
            comparison.learn(source, row, self.state.reference_noise, self._smoothing(source, row[-2]))
        comparison.judge(time, source, row, material(self.references.bank))

    def _reading(self, source: Source) -> float:
        """Its own, unless that is old or a spike that no majority would outvote."""
        standing = source.standing
        if standing.soundness < HALF or (source.is_fresh() and (standing.is_believed or self._has_majority())):
            return source.latest.value
        return self.sensors.bank.mean + (standing.view if standing.is_believed else source.offset.mean)

    def _smoothing(self, source: Source, reading: float) -> float:
        """What the group's filter would add to a reading."""
        return source.standing.soundness * (self.sensors.level() + source.standing.view - reading)
