"""The trust in a sensor that sees a vector through a model, and so is judged by its residuals alone."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.trust.noise import FIRST_GUESS_WEIGHT, Noise
from fusion.trust.outliers import GATE_SQUARED, Reliability
from fusion.trust.repeats import Repeats, rounding_variance
from fusion.trust.shift import JUMP_RUN, SHIFT_MEMORY, Shift
from fusion.trust.suspicion import Suspicion

# A first guess at the noise includes motion and may be far off. For this many readings it is learned, not tested.
SETTLING: Final = 24
# A reading of at least this weight is likelier sound than a spike.
BELIEVED: Final = 0.5
# Remembering only this share of the readings so far forgets a wrong first guess as n⁻⁴.
_YOUNG_MEMORY: Final = 0.25
# The readings' worth of information that a learned noise needs before a departure from it means anything.
_KNOWN_NOISE: Final = 9.0
# `offset` is tested as a shift of this many standard deviations. The evidence breaks even at half of it, because
# real residuals wander by two or so with multipath and with what the model leaves out.
_TESTED_SHIFT: Final = 6.0
# Readings over which the correlation of successive errors is learned, what chance gives it, and its limit.
ECHO_MEMORY: Final = 200.0
_CHANCE_ECHO: Final = 1 / math.sqrt(ECHO_MEMORY)
_MOST_ECHO: Final = 0.75
# A guess at a variance that is this many times too high would take hundreds of readings to unlearn.
_WILD_GUESS: Final = 1e5
# Keeps a variance positive on noiseless data, as a share of its first guess.
_QUIETEST: Final = 1e-10
# Noise alone keeps the running mean of the residuals within this share of their variance, at three standard
# deviations. A larger shift is not learned as noise, or a slow drift would excuse itself.
_CHANCE_SHIFT: Final = 0.25


@dataclass(slots=True)
class Part:
    """One number of the sensor's reading."""

    noise: Noise = field(default_factory=Noise)
    shift: Shift = field(default_factory=lambda: Shift(count=SHIFT_MEMORY))
    repeats: Repeats = field(default_factory=Repeats)
    least: float = 0.0
    usual: float = 0.0  # the variance of the last reading, declared or learned
    doubt: float = 0.0  # and that of its prediction
    score: float = 0.0  # the last residual, in standard deviations
    echo: float = 0.0  # the mean product of successive scores
    power: float = 1.0  # and their mean square

    def hear_score(self, score: float) -> None:
        self.echo += (score * self.score - self.echo) / ECHO_MEMORY
        self.power += (score * score - self.power) / ECHO_MEMORY
        self.score = score

    def novelty(self) -> float:
        """The share of a reading that is new. With correlation ρ, errors average (1 + ρ)/(1 − ρ) times more slowly."""
        correlation = min(self.echo / self.power - _CHANCE_ECHO, _MOST_ECHO) if self.echo > 0 else 0.0
        return (1 - correlation) / (1 + correlation) if correlation > 0 else 1.0

    def guess(self, variance: float) -> None:
        self.noise.usual, self.least = variance, _QUIETEST * variance

    def learned(self, resolution: float) -> float:
        step = resolution or self.repeats.resolution()
        return max(self.noise.usual, rounding_variance(step))


@dataclass(slots=True)
class Witness:
    """A raised `offset` leads to `aside` where the others outvote this sensor, and else to `disputed`."""

    parts: list[Part] = field(default_factory=list)
    reliability: Reliability = field(default_factory=Reliability)
    offset: Suspicion = field(default_factory=Suspicion)
    readings: int = 0
    objections: int = 0  # outliers in a row
    calm: int = 0  # readings in a row that show the guess at its noise to be wild
    jumped: bool = False  # it left the others at a stroke, so its own history speaks against it
    aside: bool = False
    disputed: bool = False
    stuck: bool = False

    def is_sound(self) -> bool:
        return not (self.aside or self.stuck)

    def standing(self) -> float:
        """The confidence left to a sensor that is set aside: its shift counts as an error that never averages out."""
        least = 1.0
        for part in self.parts:
            lasting = SHIFT_MEMORY * part.shift.mean * part.shift.mean
            least = min(least, part.usual / (part.usual + lasting) if self.aside else part.novelty())
        return least

    def knows_noise(self) -> bool:
        """Whether its noise is declared, or has had time to be learned."""
        return self.readings >= SETTLING // 2 or (self.parts[0].usual > 0 and not self.parts[0].noise.usual)

    def was_misjudged(self, guess: float) -> bool:
        """Whether a wild reading among the first set its noise. Takes the guess that each later one would give."""
        is_wild = any(part.noise.usual > _WILD_GUESS * guess for part in self.parts)
        self.calm = self.calm + 1 if is_wild else 0
        return self.calm >= JUMP_RUN

    def is_noisy(self) -> bool:
        return any(part.noise.noisy.raised for part in self.parts)

    def unrest(self) -> float:
        return max([1.0] + [part.noise.unrest for part in self.parts])

    def shift(self) -> float:
        """Signed for a single number, and otherwise a length."""
        shifts = [part.shift.mean for part in self.parts]
        return shifts[0] if len(shifts) == 1 else math.hypot(*shifts)

    def hear(self, time: float, residuals: list[float], doubts: list[float], weight: float, crowd: float) -> None:
        """Learns from one reading. A residual is against the other sensors' prediction, whose variance is its doubt."""
        self.readings += 1
        settled = self.readings > SETTLING
        self.reliability.learn(weight)
        self.objections = self.objections + 1 if weight < BELIEVED else 0
        teaches = not settled or (weight >= BELIEVED and self.is_sound())
        score = -math.inf
        for index, part in enumerate(self.parts):
            residual, doubt, noise, shift = residuals[index], doubts[index], part.noise, part.shift
            variance = noise.variance(part.usual) + doubt
            part.doubt, rest = doubt, residual - shift.mean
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
                part.hear_score(residual / math.sqrt(variance))
            if noise.information >= _KNOWN_NOISE or noise.usual == 0:
                noise.watch(time, residual, doubt, part.usual, crowd)
            if teaches and noise.usual > 0 and not noise.noisy.raised and not part.repeats.is_frozen():
                noise.information = min(noise.information, FIRST_GUESS_WEIGHT + _YOUNG_MEMORY * self.readings)
                is_shifted = self.offset.evidence > 0 or (
                    settled and shift.mean * shift.mean > _CHANCE_SHIFT * variance
                )
                noise.learn(rest if is_shifted else residual, doubt)
                noise.usual = max(noise.usual, part.least)
        if not self.offset.raised:
            self.jumped = self.objections >= JUMP_RUN or (self.jumped and self.offset.evidence > 0)
        if settled or self.parts[0].noise.usual == 0:
            self.offset.weigh(time, _TESTED_SHIFT * (score - _TESTED_SHIFT / 2))
        if not self.offset.raised:
            self.aside = self.disputed = False

    def watch_repeats(self, time: float, values: list[float], residuals: list[float], doubts: list[float]) -> bool:
        """Whether the whole reading has stayed the same while its prediction moved."""
        all_repeat, any_stuck = True, False
        for index, part in enumerate(self.parts):
            repeats, predicted = part.repeats, values[index] - residuals[index]
            repeats.hear(time, values[index], predicted)
            if repeats.run:
                repeats.test(predicted, residuals[index], repeats.resolution(), part.usual + doubts[index])
            all_repeat, any_stuck = all_repeat and repeats.run > 0, any_stuck or repeats.stuck
        return all_repeat and any_stuck

    def acquit(self) -> None:
        """Drops what was held against it, because the belief that it was judged by was wrong."""
        self.offset, self.objections = Suspicion(), 0
        self.jumped = self.aside = self.disputed = False
        for part in self.parts:
            part.shift, part.noise.last_residual = Shift(count=SHIFT_MEMORY), 0.0
            if not part.noise.noisy.raised:
                part.noise.noisy, part.noise.unrest = Suspicion(), 1.0
