"""The health of a sensor that sees a vector through a model, and so is judged by its residuals alone."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.trust.cusum import Cusum
from fusion.trust.noise import FIRST_GUESS_WEIGHT, Noise
from fusion.trust.outliers import GATE_SQUARED, Reliability
from fusion.trust.repeats import Repeats, rounding_variance
from fusion.trust.shift import JUMP_RUN, SHIFT_MEMORY, Shift

# A first guess at the noise includes motion and may be far off. For this many readings it is learned, not tested.
SETTLING: Final = 24
# A reading of at least this weight is likelier sound than a spike.
INLIER: Final = 0.5
# Remembering only this share of the readings so far forgets a wrong first guess as n⁻⁴.
_YOUNG_MEMORY: Final = 0.25
# The readings' worth of information that a learned noise needs before a departure from it means anything.
_KNOWN_NOISE: Final = 9.0
# `offset` is tested as a shift of this many standard deviations. The evidence breaks even at half of it, because
# real residuals wander by two or so with multipath and with what the model leaves out.
_TESTED_SHIFT: Final = 6.0
# Readings over which the correlation of successive errors is learned, what chance gives it, and its limit.
CORRELATION_MEMORY: Final = 200.0
_CHANCE_CORRELATION: Final = 1 / math.sqrt(CORRELATION_MEMORY)
_MOST_CORRELATION: Final = 0.75
# A guess at a variance that is this many times too high would take hundreds of readings to unlearn.
_WILD_GUESS: Final = 1e5
# Keeps a variance positive on noiseless data, as a share of its first guess.
_QUIETEST: Final = 1e-10
# Noise alone keeps the running mean of the residuals within this share of their variance, at three standard
# deviations. A larger shift is not learned as noise, or a slow drift would excuse itself.
_CHANCE_SHIFT: Final = 0.25


@dataclass(slots=True)
class Axis:
    """One number of the sensor's reading."""

    noise: Noise = field(default_factory=Noise)
    shift: Shift = field(default_factory=lambda: Shift(count=SHIFT_MEMORY))
    repeats: Repeats = field(default_factory=Repeats)
    least: float = 0.0
    usual: float = 0.0  # the variance of the last reading, declared or learned
    predicted_variance: float = 0.0  # and that of its prediction
    score: float = 0.0  # the last residual, in standard deviations
    lag_product: float = 0.0  # the mean product of successive scores
    mean_square: float = 1.0  # and their mean square

    def learn_correlation(self, score: float) -> None:
        self.lag_product += (score * self.score - self.lag_product) / CORRELATION_MEMORY
        self.mean_square += (score * score - self.mean_square) / CORRELATION_MEMORY
        self.score = score

    def independence(self) -> float:
        """The share of a reading that is new. With correlation ρ, errors average (1 + ρ)/(1 − ρ) times more slowly."""
        correlation = (
            min(self.lag_product / self.mean_square - _CHANCE_CORRELATION, _MOST_CORRELATION)
            if self.lag_product > 0
            else 0.0
        )
        return (1 - correlation) / (1 + correlation) if correlation > 0 else 1.0

    def guess(self, variance: float) -> None:
        self.noise.usual, self.least = variance, _QUIETEST * variance

    def learned(self, resolution: float) -> float:
        step = resolution or self.repeats.resolution()
        return max(self.noise.usual, rounding_variance(step))


@dataclass(slots=True)
class Health:
    """An alarm of the `offset` test makes a sensor `excluded` if the others outvote it, and else `disputed`."""

    axes: list[Axis] = field(default_factory=list)
    reliability: Reliability = field(default_factory=Reliability)
    offset: Cusum = field(default_factory=Cusum)
    readings: int = 0
    outlier_run: int = 0
    overestimates: int = 0  # readings in a row that show the guess at its noise to be wild
    jumped: bool = False  # its offset began with a run of outliers, and not as a drift
    excluded: bool = False
    disputed: bool = False
    stuck: bool = False
    components: list[int] = field(default_factory=list)  # of the state, on which its last reading depended

    def is_sound(self) -> bool:
        return not (self.excluded or self.stuck)

    def confidence(self) -> float:
        """Lowered by correlated errors, or once excluded by its shift, as an error that never averages out."""
        least = 1.0
        for axis in self.axes:
            lasting = SHIFT_MEMORY * axis.shift.mean * axis.shift.mean
            least = min(least, axis.usual / (axis.usual + lasting) if self.excluded else axis.independence())
        return least

    def knows_noise(self) -> bool:
        """Whether its noise is declared, or has had time to be learned."""
        return self.readings >= SETTLING // 2 or (self.axes[0].usual > 0 and not self.axes[0].noise.usual)

    def guess_noise(self, time: float, values: list[float]) -> bool:
        """Takes the change between its first readings as the first scale of its noise. Returns whether it has one."""
        if self.readings <= JUMP_RUN:
            for index, axis in enumerate(self.axes):
                if not math.isnan(axis.repeats.value):
                    axis.guess(max(axis.noise.usual, (values[index] - axis.repeats.value) ** 2))
                axis.repeats.hear(time, values[index], values[index])
        largest = max([axis.noise.usual for axis in self.axes])
        for axis in self.axes:
            if not axis.noise.usual:
                axis.guess(largest)
        return largest > 0

    def noise_was_overestimated(self, guess: float) -> bool:
        """Whether a wild reading among the first set its noise. `guess` is the variance that this one suggests."""
        is_wild = any(axis.noise.usual > _WILD_GUESS * guess for axis in self.axes)
        self.overestimates = self.overestimates + 1 if is_wild else 0
        return self.overestimates >= JUMP_RUN

    def is_noisy(self) -> bool:
        return any(axis.noise.noisy.raised for axis in self.axes)

    def noise_ratio(self) -> float:
        return max([1.0] + [axis.noise.ratio for axis in self.axes])

    def shift(self) -> float:
        """Signed for a single number, and otherwise a length."""
        shifts = [axis.shift.mean for axis in self.axes]
        return shifts[0] if len(shifts) == 1 else math.hypot(*shifts)

    def learn(
        self, time: float, residuals: list[float], variances: list[float], weight: float, peer_ratio: float
    ) -> None:
        """Learns from one reading. `residuals` are against the others' prediction, which has these `variances`."""
        self.readings += 1
        settled = self.readings > SETTLING
        self.reliability.learn(weight)
        self.outlier_run = self.outlier_run + 1 if weight < INLIER else 0
        teaches = not settled or (weight >= INLIER and self.is_sound())
        score = -math.inf
        for index, axis in enumerate(self.axes):
            residual, predicted, noise, shift = residuals[index], variances[index], axis.noise, axis.shift
            variance = noise.variance(axis.usual) + predicted
            axis.predicted_variance, rest = predicted, residual - shift.mean
            is_stray = rest * rest > GATE_SQUARED * variance
            shift.note(rest, variance, is_stray)
            if shift.run >= JUMP_RUN:
                shift.jump(time, variance)
            elif not is_stray:
                shift.follow(rest, variance, SHIFT_MEMORY)
            score = max(
                score, (residual if shift.mean + shift.run * shift.stray > 0 else -residual) / math.sqrt(variance)
            )
            if settled and teaches:
                axis.learn_correlation(residual / math.sqrt(variance))
            if noise.information >= _KNOWN_NOISE or noise.usual == 0:
                noise.watch(time, residual, predicted, axis.usual, peer_ratio)
            if teaches and noise.usual > 0 and not noise.noisy.raised and not axis.repeats.is_frozen():
                noise.information = min(noise.information, FIRST_GUESS_WEIGHT + _YOUNG_MEMORY * self.readings)
                is_shifted = self.offset.evidence > 0 or (
                    settled and shift.mean * shift.mean > _CHANCE_SHIFT * variance
                )
                noise.learn(rest if is_shifted else residual, predicted)
                noise.usual = max(noise.usual, axis.least)
        if not self.offset.raised:
            self.jumped = self.outlier_run >= JUMP_RUN or (self.jumped and self.offset.evidence > 0)
        if settled or self.axes[0].noise.usual == 0:
            self.offset.weigh(time, _TESTED_SHIFT * (score - _TESTED_SHIFT / 2))
        if not self.offset.raised:
            self.excluded = self.disputed = False

    def watch_repeats(self, time: float, values: list[float], residuals: list[float], variances: list[float]) -> bool:
        """Whether the whole reading has stayed the same while its prediction moved."""
        all_repeat, any_stuck = True, False
        for index, axis in enumerate(self.axes):
            repeats, predicted = axis.repeats, values[index] - residuals[index]
            repeats.hear(time, values[index], predicted)
            if repeats.run:
                repeats.test(predicted, residuals[index], repeats.resolution(), axis.usual + variances[index])
            all_repeat, any_stuck = all_repeat and repeats.run > 0, any_stuck or repeats.stuck
        return all_repeat and any_stuck

    def reset_tests(self) -> None:
        """Clears its alarms and shift, because the belief that it was tested against was wrong."""
        self.offset, self.outlier_run = Cusum(), 0
        self.jumped = self.excluded = self.disputed = False
        for axis in self.axes:
            axis.shift, axis.noise.last_residual = Shift(count=SHIFT_MEMORY), 0.0
            if not axis.noise.noisy.raised:
                axis.noise.noisy, axis.noise.ratio = Cusum(), 1.0
