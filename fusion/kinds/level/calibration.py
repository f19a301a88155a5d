"""Calibrates the ordinary sensors to a reference, and says what they come to while it is there and once it has gone."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.confidence.floats import Information
from fusion.filtering.angles import nearest_turn
from fusion.kinds.level.bank import Bank
from fusion.kinds.level.consensus import SHARED
from fusion.kinds.level.diagnosis import STEPS, material
from fusion.kinds.level.group import Group
from fusion.kinds.level.health import SIGMAS, Health
from fusion.kinds.level.regression import Line
from fusion.kinds.level.running import HALF, LONG, MEMORY, RECENT, TINY, Ballot, clip, square
from fusion.kinds.level.source import Source

# The middle share of the calibrated sensors' weight that is averaged.
CALIBRATED_BAND: Final = 0.5
# A calibration ages, so its residual counts this many times.
AGEING: Final = 2.0
# A reading this many standard deviations of the signal from where it was expected teaches no line.
ABSURD: Final = 10.0
# What the calibrated sensors missed is at most this much alike from one comparison to the next.
MOST_ALIKE: Final = 0.98
# A miss this many standard deviations from the expected one has changed at once.
SURPRISE: Final = 3.0
# The first misses are those of a line not yet learned, so they are forgotten this many times as fast as in a mean.
YOUTH: Final = 5.0
# Smoothing is trusted to cut a calibration's residual variance by no more than this factor.
MOST_SMOOTHED: Final = 6.0
# A covariate's effect on a reading is its effect on the line over the slope, which counts as at least this.
LEAST_SLOPE: Final = 0.1


@dataclass(slots=True)
class Comparison:
    """One sensor against the reference."""

    line: Line = field(default_factory=Line)
    versus: Health = field(default_factory=Health)
    agreed: float = -math.inf  # when it last did
    removed: float = 0.0  # the sum of squares of what smoothing took from its readings
    gained: float = 0.0  # and of that times the line's error

    def smoothing(self) -> float:
        """The share of smoothing that has best predicted the reference."""
        return clip(self.gained / (self.removed + TINY), 0.0, 1.0)


@dataclass(slots=True)
class Miss:
    """Reference − calibrated sensors: a Kalman filter on a process that fades as AR(1)."""

    at: float = -math.inf
    mean: float = 0.0
    variance: float = 0.0
    last: float = 0.0
    power: float = 0.0  # the mean square of what was seen
    echo: float = 0.0  # the mean product of successive ones
    gap: float = 0.0  # the mean time between them
    count: float = 0.0

    def bound(self, noise: float) -> float:
        """A slow reference takes the signal's movement for noise. But its noise is within what the miss changes by."""
        return clip(self.power - self.echo, TINY, noise) if self.count > RECENT else noise

    def forecast(self, time: float, noise: float) -> tuple[float, float]:
        lasting = max(self.power - noise, self.power / 2)
        alike = clip(self.echo / (lasting + TINY), 0.0, MOST_ALIKE)
        steps = (time - self.at) / (self.gap + TINY)
        kept = math.pow(alike, min(steps, 1 / TINY)) if self.count else 0.0
        return kept * self.mean, kept * kept * self.variance + (1 - kept * kept) * lasting

    def learn(self, time: float, seen: float, noise: float) -> None:
        mean, variance = self.forecast(time, noise)
        self.count += 1
        rate = max(1 / MEMORY, YOUTH / (self.count + YOUTH - 1))
        self.power += rate * (seen * seen - self.power)
        self.echo += rate * (seen * self.last - self.echo)
        if self.count > 1:
            self.gap += (time - self.at - self.gap) / min(self.count - 1, MEMORY)
        variance = max(variance, square(seen - mean) - SURPRISE * SURPRISE * noise)
        gain = variance / (variance + noise + TINY)
        self.at, self.last, self.mean, self.variance = time, seen, mean + gain * (seen - mean), gain * noise


@dataclass(slots=True)
class Calibration:
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    covariates: list[str] = field(default_factory=list)  # the lines' columns
    miss: Miss = field(default_factory=Miss)
    reference_noise: float = 0.0
    value: float = 0.0  # what the calibrated sensors last came to
    origin: float = 0.0  # their group's own value then
    slope: float = 1.0  # of the one against the other
    doubt: float = 0.0  # the variance that it has for lying outside what was compared
    unchecked: float = 0.0  # and that which is added once nothing checks it


def _is_absurd(source: Source, reading: float, bank: Bank) -> bool:
    reach = ABSURD * ABSURD * (bank.extent.spread + bank.innovation + source.variance())
    return square(reading - bank.mean - source.offset.mean) > reach and not source.is_new()


class Calibrator:
    """The estimate is the calibrated sensors' value, plus what they miss of the reference."""

    def __init__(self, sensors: Group, references: Group) -> None:
        self.sensors, self.references = sensors, references
        self.state = Calibration()

    def adopt(self, state: Calibration, covariates: list[str]) -> None:
        self.state = state
        for comparison in state.comparisons.values():
            comparison.line.rearrange(state.covariates, covariates)
        state.covariates = list(covariates)

    def has_reference(self, time: float) -> bool:
        return self.references.is_present(time)

    def line(self, source: Source) -> Line | None:
        comparison = self.state.comparisons.get(source.name)
        return comparison.line if comparison is not None and comparison.line.comparisons else None

    def health(self, source: Source, has_reference: bool) -> Health:
        """The reference's verdict comes first. Where it has lately agreed, the peers' verdict is void."""
        comparison = self.state.comparisons.get(source.name)
        if comparison is None or not has_reference or source.flatline.is_stuck:
            return source.health
        if comparison.versus.is_named or comparison.agreed > source.health.since:
            return comparison.versus
        return source.health

    def vote(self, source: Source, has_reference: bool) -> float:
        health = self.health(source, has_reference)
        if health is source.health:
            return source.standing.vote + 2 * source.standing.voice
        return 0.0 if health.is_named else source.trust

    def compare(self, time: float, covariates: list[float]) -> None:
        """Holds each sensor against the references that have just spoken."""
        self.combine(time, covariates)
        state, truths, origin, is_vouched = self.state, Information(), self.value(), False
        for source in self.references.live:
            if not source.is_fresh() or self._is_stuck(source) or source.health.is_named:
                continue
            gap = nearest_turn(source.latest.value - origin, 0.0, self.sensors.circle)
            # A leap that its own filter took for a spike is real if the sensors made most of it too.
            is_real = source.standing.is_believed or abs(gap) < abs(source.latest.value - self.references.bank.mean) / 2
            if is_real or not _is_absurd(source, source.latest.value, self.references.bank):
                truths.add(gap, source.variance(), source.confidence())
                is_vouched = is_vouched or is_real
        if not truths.precision:
            return
        truth, state.reference_noise = origin + truths.mean(), state.miss.bound(1 / truths.precision)
        for source in self.sensors.live:
            if source.is_present(time) and (source.latest.time > state.miss.at or source.deadband):
                self._compare(time, source, truth, covariates)
        self.combine(time, covariates)
        if is_vouched:
            state.miss.learn(time, truth - self.value(), state.reference_noise)

    def combine(self, time: float, covariates: list[float]) -> None:
        """Each sensor weighs as well as it predicted the reference."""
        state, has_reference = self.state, self.has_reference(time)
        values, slopes, doubts, residuals = Ballot(), Ballot(), Ballot(), Ballot()
        for source in self.sensors.live:
            line = self.line(source)
            if line is None:
                continue
            noise = source.variance() * square(line.slope)
            residual = line.residual + (noise + state.miss.power) / line.comparisons + TINY
            smoothed = 1.0 if self.sensors.is_smoothing_declared else state.comparisons[source.name].smoothing()
            reading = self._reading(source)
            reading += smoothed * self._smoothing(source, reading)
            value, weight = line.at(reading, covariates), self.vote(source, has_reference) / residual
            values.add(reading + line.effect(covariates) if source.is_anchor else value, weight)
            slopes.add(line.slope * (1 + source.frame.slope), weight)
            doubts.add(line.doubt(reading, covariates, source.has_known_gain), weight)
            residuals.add(max(residual - smoothed * noise, residual / MOST_SMOOTHED), weight)
        if values.entries:
            state.value, state.origin = values.median(CALIBRATED_BAND), self.sensors.belief.value
            state.slope, state.doubt = slopes.median(), doubts.median()
            state.unchecked = max(AGEING * residuals.median(), SHARED * values.scatter(state.value))

    def value(self) -> float:
        state = self.state
        return state.value + state.slope * (self.sensors.belief.value - state.origin)

    def moments(self, time: float) -> tuple[float, float]:
        state, sensors = self.state, self.sensors
        miss, variance = state.miss.forecast(time, state.reference_noise)
        variance += state.doubt + square(state.slope) * sensors.bank.growth * (time - sensors.belief.time)
        variance += self.references.accuracy()
        if not self.has_reference(time):
            variance += state.unchecked
        return self.value() + miss, variance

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

    def _compare(self, time: float, source: Source, truth: float, covariates: list[float]) -> None:
        noise = self.state.reference_noise
        comparison = self.state.comparisons.setdefault(source.name, Comparison())
        reading, line, versus = self._reading(source), comparison.line, comparison.versus
        error = reading - truth + (line.effect(covariates) / max(line.slope, LEAST_SLOPE) if line.effects else 0.0)
        slope = 0.0 if source.has_known_gain else versus.baseline.slope()
        allowed = material(self.references.bank) + STEPS * square(source.step())
        ratio = versus.measure(
            error, versus.baseline.error_at(truth, slope), allowed, math.inf, source.tolerance, False
        )
        versus.judge(time, ratio, 1.0, not source.standing.is_believed, False)
        versus.learn(truth, error, slope, 1.0, 1.0)
        if ratio < 1 and versus.is_ready():
            comparison.agreed = time
        if not (source.flatline.is_stuck or _is_absurd(source, reading, self.sensors.bank)):
            if line.comparisons:
                removed, kept = line.slope * self._smoothing(source, reading), 1 - 1 / LONG
                comparison.removed = kept * comparison.removed + removed * removed
                comparison.gained = kept * comparison.gained + removed * (truth - line.at(reading, covariates))
            line.add([*covariates, reading, truth])
            line.solve(source.variance(), noise, source.has_known_gain or source.is_anchor)

    def _reading(self, source: Source) -> float:
        """Its own, unless that is old or a spike that no majority would outvote."""
        standing = source.standing
        if standing.soundness < HALF or (source.is_fresh() and (standing.is_believed or len(self.sensors.live) > 2)):
            return source.latest.value
        return self.sensors.bank.mean + standing.view

    def _smoothing(self, source: Source, reading: float) -> float:
        """What the group's filter would add to a reading."""
        return source.standing.soundness * (self.sensors.level() + source.standing.view - reading)
