"""How the signal moves: interacting multiple models, each a Kalman filter, any of which may also jump."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.confidence.floats import kalman_update_trend
from fusion.kinds.level.running import LONG, RECENT, TINY, clip, normal, square

# Each filter's process noise for one instant, as a share of the mean squared innovation. They run from a signal
# that is all but still to one that no filter can smooth, in steps too small for the error to show.
WALKS: Final = tuple(math.pow(4.0, power) for power in range(-6, 3))
TRENDS: Final = tuple(math.pow(6.0, power) for power in range(-8, 1))
# The chance that the dynamics change in one instant.
SWITCH: Final = 5e-4
# The chance that the signal jumps in one instant. It is below a spike's, so one reading alone is not believed.
JUMP: Final = 3e-4
# Instants over which the size of the innovations is averaged. A shorter memory makes the filters restless.
INNOVATION_MEMORY: Final = 200.0
# With no peer to expose them, a lone sensor's errors are Student's t with these degrees of freedom and this peak.
FREEDOM: Final = 4.0
PEAK: Final = 3 / 8
# A wild reading lands anywhere in the signal's range, or within this many standard deviations of the noise.
WILD_WIDTH: Final = 10.0
# One innovation counts as no more than this many standard deviations, so a step does not end the smoothing.
LARGEST_INNOVATION: Final = 5.0
# Nor does one value widen the range by more than this many, so an absurd one is soon forgotten.
LARGEST_EXCURSION: Final = 20.0


@dataclass(slots=True)
class Filter:
    """A belief about the level and, for a damped trend, its rate."""

    agility: float
    has_trend: bool
    weight: float
    level: float = 0.0
    rate: float = 0.0
    p00: float = 0.0
    p01: float = 0.0
    p11: float = 0.0


@dataclass(slots=True)
class Extent:
    """Where the signal has been."""

    centre: float = 0.0
    spread: float = 0.0  # its variance about `centre`
    trail: float = 0.0  # where it was just now
    last: float = 0.0
    change: float = 0.0  # its mean square, from one instant to the next
    seen: float = 0.0

    def learn(self, level: float, innovation: float, widest: float) -> None:
        """`widest` bounds the spread of an angle, whose whole turns do not count."""
        self.seen += 1
        if self.seen == 1:
            self.centre = self.trail = self.last = level
        reach, rate = LARGEST_EXCURSION * math.sqrt(self.spread + innovation), 1 / self.seen
        gap = clip(level - self.centre, -reach, reach)
        self.centre += rate * gap
        self.spread = min(widest, self.spread + rate * ((1 - rate) * gap * gap - self.spread))
        self.change += (square(clip(level - self.last, -reach, reach)) - self.change) / min(self.seen, LONG)
        self.last = level
        self.trail += (level - self.trail) / RECENT


@dataclass(slots=True)
class Bank:
    """`mean`, `rate` and `variance` are those of the mixture. A `walk` is a declared variance per second."""

    filters: list[Filter] = field(default_factory=list)
    extent: Extent = field(default_factory=Extent)
    mean: float = 0.0
    rate: float = 0.0
    variance: float = 0.0
    innovation: float = 0.0  # its mean square, which scales the filters to the present regime
    growth: float = 0.0  # of the variance, per second
    interval: float = 0.0  # the mean time between instants
    instants: float = 0.0

    def restart(self, mean: float, variance: float, walk: float | None) -> None:
        self.mean, self.rate, self.variance, self.innovation = mean, 0.0, variance, variance
        models = [(agility, False) for agility in WALKS] + [(agility, True) for agility in TRENDS]
        if walk is not None:
            models = [(0.0, False)]
        self.filters = [Filter(agility, trend, 1 / len(models), mean, 0.0, variance) for agility, trend in models]

    def predict(self, elapsed: float, walk: float | None) -> None:
        self.instants += 1
        self.interval += (elapsed - self.interval) / min(self.instants, LONG)
        steps = elapsed / self.interval
        kept, reach = self.damping(steps)
        newcomer, grown = SWITCH / float(len(self.filters)), 0.0
        for model in self.filters:
            model.weight = (1 - SWITCH) * model.weight + newcomer
            mix, gap = newcomer / model.weight, self.mean - model.level
            model.level += mix * gap
            model.p00 += mix * (self.variance - model.p00 + (1 - mix) * gap * gap)
            model.p01 *= 1 - mix
            noise = model.agility * self.innovation * steps if walk is None else walk * elapsed
            if model.has_trend:
                model.rate += mix * (self.rate - model.rate)
                model.p11 += noise / square(self.interval)
                model.level += reach * model.rate
                model.rate *= kept
                noise = max(0.0, reach * (2 * model.p01 + reach * model.p11))
                model.p01 = kept * (model.p01 + reach * model.p11)
                model.p11 *= kept * kept
            model.p00 += noise
            grown += model.weight * noise
        self.growth = grown / elapsed
        self._collapse()

    def damping(self, steps: float) -> tuple[float, float]:
        """The share of a rate that is kept, since no trend lasts for ever, and the seconds for which it acts."""
        kept = math.exp(-steps / LONG)
        return kept, LONG * (1 - kept) * self.interval

    def wild(self, value: float, noise: float) -> float:
        """The density of a wild reading: a Cauchy about the signal."""
        width = self.extent.spread + WILD_WIDTH * WILD_WIDTH * (noise + self.innovation)
        return math.sqrt(width) / (math.pi * (width + square(value - self.mean))) + TINY

    def density(self, value: float, noise: float) -> float:
        """That of a true reading."""
        total = JUMP * self.wild(value, noise)
        for model in self.filters:
            total += model.weight * normal(value - model.level, model.p00 + noise)
        return total

    def update(self, value: float, noise: float, least_innovation: float, has_tails: bool) -> None:
        """Each filter merges its Kalman update with a restart at the value. Its weight follows Bayes' rule."""
        jump, surprise, total = JUMP * self.wild(value, noise), square(value - self.mean), 0.0
        for model in self.filters:
            expected, widened = model.p00 + noise, noise
            if has_tails:
                base = 1 + square(value - model.level) / (FREEDOM * expected)
                fit = PEAK / math.sqrt(expected) * math.pow(base, -(FREEDOM + 1) / 2)
                widened = noise * max(1.0, base * FREEDOM / (FREEDOM + 1))
            else:
                fit = normal(value - model.level, expected)
            level, rate, p00, p01, p11 = kalman_update_trend(
                model.level, model.rate, model.p00, model.p01, model.p11, value, widened
            )
            stays, gap = fit / (fit + jump), value - level
            model.level, model.rate = value - stays * gap, stays * rate
            model.p00, model.p01 = stays * p00 + (1 - stays) * (noise + stays * gap * gap), stays * p01
            model.p11 += stays * (p11 - model.p11)
            model.weight *= fit + jump
            total += model.weight
        for model in self.filters:
            model.weight /= total
        self._collapse()
        surprise = min(surprise, square(LARGEST_INNOVATION) * self.innovation)
        self.innovation += (surprise - self.innovation) / clip(self.instants, 1.0, INNOVATION_MEMORY)
        self.innovation = max(least_innovation, self.innovation)

    def shift(self, by: float) -> None:
        self.mean += by
        for model in self.filters:
            model.level += by

    def _collapse(self) -> None:
        origin, shift, rate, variance = self.filters[0].level, 0.0, 0.0, 0.0
        for model in self.filters:
            shift += model.weight * (model.level - origin)
            rate += model.weight * model.rate
        self.mean, self.rate = origin + shift, rate
        for model in self.filters:
            variance += model.weight * (model.p00 + square(model.level - self.mean))
        self.variance = variance
