"""Calibrates the ordinary sensors to a reference, and says what they come to while it is there and once it has gone."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.kinds.level.diagnosis import HALF, STEPS, material
from fusion.kinds.level.group import Group
from fusion.kinds.level.health import GRACE, Health
from fusion.kinds.level.regression import Line
from fusion.kinds.level.running import MEMORY, TINY, Ballot, clip, square
from fusion.kinds.level.source import Source
from fusion.filtering.angles import nearest_turn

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


@dataclass(slots=True)
class Comparison:
    """One sensor against the reference."""

    line: Line = field(default_factory=Line)
    versus: Health = field(default_factory=Health)
    agreed: float = -math.inf  # when it last did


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

    def forecast(self, time: float, noise: float) -> tuple[float, float]:
        lasting = max(self.power - noise, self.power / 2)
        alike = clip(self.echo / (lasting + TINY), 0.0, MOST_ALIKE)
        steps = (time - self.at) / (self.gap + TINY)
        kept = math.pow(alike, min(steps, 1 / TINY)) if self.count else 0.0
        return kept * self.mean, kept * kept * self.variance + (1 - kept * kept) * lasting

    def learn(self, time: float, seen: float, noise: float) -> None:
        mean, variance = self.forecast(time, noise)
        self.count += 1
        rate = 1 / min(self.count, MEMORY)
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
    pooled: Line = field(default_factory=Line)
    miss: Miss = field(default_factory=Miss)
    reference_noise: float = 0.0
    result: float = math.nan  # before the miss
    result_variance: float = 0.0
    residual: float = 0.0


class Calibrator:
    def __init__(self, sensors: Group, references: Group) -> None:
        self.sensors, self.references = sensors, references
        self.state = Calibration()

    def has_reference(self, time: float) -> bool:
        return any([time < s.member.presence.usable + s.member.timeout for s in self.references.known])

    def health(self, source: Source, has_reference: bool) -> Health:
        """The reference's verdict comes first. Where it has lately agreed, the peers' verdict is void."""
        comparison = self.state.comparisons.get(source.name)
        if comparison is None or not has_reference or source.flatline.is_stuck:
            return source.health
        if comparison.versus.is_named or comparison.agreed > source.health.since:
            return comparison.versus
        return source.health

    def compare(self, time: float, consensus: Consensus, truth: float, noise: float, covariates: list[float]) -> None:
        state, bank = self.state, self.sensors.bank
        state.reference_noise = noise
        truth = nearest_turn(truth, bank.mean, self.sensors.circle)
        for source in self.sensors.live:
            comparison = state.comparisons.get(source.name)
            if comparison is None:
                comparison = state.comparisons[source.name] = Comparison()
            if source.latest.time <= state.miss.at and not source.deadband:
                continue
            reading, line, versus = self._reading(source, consensus), comparison.line, comparison.versus
            baseline, error = versus.baseline, reading - truth
            slope = 0.0 if source.has_known_gain else baseline.slope(noise)
            allowed = material(self.references.bank) + STEPS * square(source.step())
            ratio = versus.measure(error, baseline.error_at(truth, slope), allowed, math.inf, source.tolerance)
            versus.judge(time, ratio, 1.0, not source.standing.is_believed, False)
            versus.learn(truth, error, slope, 1.0, 1.0)
            if ratio < 1 and versus.is_ready():
                comparison.agreed = time
            reach = ABSURD * ABSURD * (bank.extent.spread + bank.innovation + source.variance())
            is_absurd = square(reading - bank.mean - source.offset.mean) > reach and not source.is_new()
            if not (is_absurd or source.flatline.is_stuck or (LEARN_SOUND and versus.is_named)):
                line.add([*covariates, reading, truth], 1.0)
                line.solve(source.variance(), noise, source.has_known_gain or source.is_anchor)
        pooled, variance = self._pool(consensus, covariates, True)
        if not math.isnan(pooled):
            if state.miss.count >= GRACE and REPOOL:
                state.pooled.add([*covariates, pooled, truth], 1.0)
                state.pooled.solve(variance, noise, self.sensors.circle > 0)
            self.combine(consensus, covariates, True)
            state.miss.learn(time, truth - state.result, noise)

    def combine(self, consensus: Consensus, covariates: list[float], has_reference: bool) -> None:
        state = self.state
        state.result, state.result_variance = self._pool(consensus, covariates, has_reference)
        if state.pooled.comparisons > MEMORY:
            state.result = state.pooled.at(state.result, covariates)

    def moments(self, time: float) -> tuple[float, float]:
        state = self.state
        miss, variance = state.miss.forecast(time, state.reference_noise)
        return state.result + miss, variance + state.result_variance + (0.0 if self.has_reference(time) else AGEING * state.residual)

    def _pool(self, consensus: Consensus, covariates: list[float], has_reference: bool) -> tuple[float, float]:
        """Each sensor weighs as well as it predicted the reference."""
        values, doubts, residuals = Ballot(), Ballot(), Ballot()
        for source in self.sensors.live:
            comparison = self.state.comparisons.get(source.name)
            if comparison is None or not comparison.line.comparisons:
                continue
            line, health, standing = comparison.line, self.health(source, has_reference), source.standing
            vote = standing.vote + 2 * standing.voice
            if health is not source.health:
                vote = 0.0 if health.is_named else source.trust
            reading = self._reading(source, consensus)
            residual = line.residual + (source.variance() * square(line.slope) + self.state.miss.power) / line.comparisons
            weight = vote / math.pow(residual + TINY, POWER)
            values.add(line.at(reading, covariates), weight)
            doubts.add(0.0 if source.has_known_gain else line.extrapolation(reading), weight)
            residuals.add(residual, weight)
        if not values.entries:
            return math.nan, 0.0
        self.state.residual = residuals.median()
        return values.median(CALIBRATED_BAND), doubts.median() + self.sensors.bank.variance * 0

    def _reading(self, source: Source, consensus: Consensus) -> float:
        smooth = self.sensors.bank.mean + source.standing.view
        if source.standing.soundness < HALF:
            return source.latest.value
        if RAW and source.is_fresh() and (source.standing.is_believed or len(self.sensors.live) > 2):
            return source.latest.value
        return smooth


LEARN_SOUND = 0
REPOOL = 0
POWER = 1.0
RAW = 1
