"""How a level moves, learned by a bank of Kalman filters that compete to predict it.

Each filter is a random walk or a damped trend with its own time constant. Their weights follow the Boltzmann
learner on each filter's log loss, and a small share of belief moves between them at each step, as in interacting
multiple models. The bank takes its scale from the readings, so it has no unit and no clock of its own.
"""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.confidence.floats import kalman_update, kalman_update_trend

# Time constants, in typical gaps between instants. Neighbours are close enough that falling between costs about 1%.
WALK_TIMES: Final[tuple[float, ...]] = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0)
TREND_TIMES: Final[tuple[float, ...]] = (0.7, 1.25, 2.2, 4.0, 7.0, 12.5, 22.0, 40.0, 80.0, 160.0, 400.0)
# A trend fades over this many of its time constants, so that a long silence is not extrapolated for ever.
TREND_LIFE: Final = 12.0
# The chance at each step that the signal changes its manner.
SWITCH_CHANCE: Final = 0.002
# One odd instant may cost a filter at most this factor of its weight against the best.
LEAST_LIKELIHOOD: Final = 0.002
SCALE_MEMORY: Final = 200.0
# A single jump counts as at most this many times the usual squared change, and an outage as this many gaps.
SCALE_CLIP: Final = 16.0
GAP_CLIP: Final = 100.0
# Jumps closer together than this many steps are no jumps, but a faster motion than the bank has allowed for.
JUMP_SPACING: Final = 10


@dataclass(slots=True)
class Filter:
    """The belief N((level, rate), [[p00, p01], [p01, p11]]). A walk's rate stays zero."""

    time_constant: float
    is_trend: bool
    weight: float
    level: float
    p00: float
    rate: float = 0.0
    p01: float = 0.0
    p11: float = 0.0

    def predict(self, gap: float, usual_gap: float, usual_change: float) -> None:
        time = self.time_constant * usual_gap
        if not self.is_trend:
            self.p00 += usual_change * usual_gap / (time * time) * gap
            return
        # White acceleration of density q, acting over the part of the gap that the fading rate remembers.
        kept = 1 / (1 + gap / (TREND_LIFE * time))
        reach = gap * kept
        q = usual_change * usual_gap / (time * time * time * time)
        self.level += reach * self.rate
        self.p00 += reach * (2 * self.p01 + reach * self.p11) + q * reach * reach * gap / 3
        self.p01 = kept * (self.p01 + reach * self.p11) + q * reach * reach / 2
        self.p11 = kept * kept * self.p11 + q * reach
        self.rate *= kept

    def update(self, value: float, noise: float) -> None:
        self.level, self.rate, self.p00, self.p01, self.p11 = kalman_update_trend(
            self.level, self.rate, self.p00, self.p01, self.p11, value, noise
        )


@dataclass(slots=True)
class Bank:
    """`mean` and `variance` are the moments of the mixture. A declared `walk` variance per second replaces the bank."""

    time: float
    mean: float
    variance: float
    usual_gap: float
    usual_change: float  # the mean square change between pooled readings: an upper bound on the process noise
    last_value: float
    last_time: float
    steps: float = 1.0
    since_jump: int = JUMP_SPACING
    filters: list[Filter] = field(default_factory=list)

    def populate(self) -> None:
        share = 1 / (len(WALK_TIMES) + len(TREND_TIMES))
        rate_variance = self.usual_change / (self.usual_gap * self.usual_gap)
        self.filters = [Filter(time, False, share, self.mean, self.variance) for time in WALK_TIMES]
        self.filters += [Filter(time, True, share, self.mean, self.variance, p11=rate_variance) for time in TREND_TIMES]

    def predict(self, time: float, walk: float | None) -> None:
        gap, self.time = time - self.time, time
        if walk is not None:
            self.variance += walk * gap
            return
        for member in self.filters:
            member.predict(gap, self.usual_gap, self.usual_change)
        self._take_moments()

    def forecast(self, time: float, walk: float | None) -> tuple[float, float]:
        """The mean and variance at a later time, leaving the bank as it is."""
        if time == self.time:
            return self.mean, self.variance
        ahead = Bank(self.time, self.mean, self.variance, self.usual_gap, self.usual_change, 0.0, 0.0)
        ahead.filters = [
            Filter(f.time_constant, f.is_trend, f.weight, f.level, f.p00, f.rate, f.p01, f.p11) for f in self.filters
        ]
        ahead.predict(time, walk)
        return ahead.mean, ahead.variance

    def allow_jump(self, size: float) -> None:
        """The world has moved by about `size`, which no filter could have foreseen."""
        self.variance += size * size
        is_motion = self.since_jump < JUMP_SPACING
        if is_motion:
            self.usual_change += size * size / SCALE_CLIP
        for member in self.filters:
            member.p00 += size * size
            if is_motion and member.is_trend:
                member.p11 += (size / self.usual_gap) * (size / self.usual_gap)
        self.since_jump = 0

    def update(self, value: float, noise: float, walk: float | None) -> None:
        """Learns an instant's readings, pooled by ⊕ into one `value` of variance `noise`."""
        self.since_jump = min(self.since_jump + 1, JUMP_SPACING)
        if walk is not None:
            self.mean, self.variance = kalman_update(self.mean, self.variance, value, noise)
            return
        self._learn_scale(value, noise)
        self._reweigh(value, noise)
        for member in self.filters:
            member.update(value, noise)
        self._take_moments()
        self._mix()

    def _learn_scale(self, value: float, noise: float) -> None:
        self.steps = min(self.steps + 1, SCALE_MEMORY)
        change = (value - self.last_value) * (value - self.last_value)
        seen = min(max(change, noise), SCALE_CLIP * self.usual_change)
        self.usual_change += (seen - self.usual_change) / self.steps
        self.usual_gap += (min(self.time - self.last_time, GAP_CLIP * self.usual_gap) - self.usual_gap) / self.steps
        self.last_value, self.last_time = value, self.time

    def _reweigh(self, value: float, noise: float) -> None:
        # Likelihoods are floored relative to the mixture's own, so that none overflows and none is wiped out.
        spread = self.variance + noise
        reference = (value - self.mean) * (value - self.mean) / spread
        total = 0.0
        for member in self.filters:
            error, own = value - member.level, member.p00 + noise
            ratio = math.sqrt(spread / own) * math.exp(min((reference - error * error / own) / 2, SCALE_CLIP))
            member.weight *= max(LEAST_LIKELIHOOD, min(ratio, 1 / LEAST_LIKELIHOOD))
            total += member.weight
        for member in self.filters:
            member.weight /= total

    def _take_moments(self) -> None:
        shift, second = 0.0, 0.0
        for member in self.filters:
            shift += member.weight * (member.level - self.mean)
        self.mean += shift
        for member in self.filters:
            distance = member.level - self.mean
            second += member.weight * (member.p00 + distance * distance)
        self.variance = second

    def _mix(self) -> None:
        """Each filter takes its share of the mixture, so one that was wrong for long is ready when its time comes."""
        rate = rate_variance = covariance = 0.0
        for member in self.filters:
            rate += member.weight * member.rate
        for member in self.filters:
            rate_variance += member.weight * (member.p11 + (member.rate - rate) * (member.rate - rate))
            covariance += member.weight * (member.p01 + (member.rate - rate) * (member.level - self.mean))
        gift = SWITCH_CHANCE / len(self.filters)
        for member in self.filters:
            member.weight = (1 - SWITCH_CHANCE) * member.weight + gift
            share = gift / member.weight
            distance = self.mean - member.level
            member.level += share * distance
            member.p00 += share * (self.variance - member.p00 + (1 - share) * distance * distance)
            if member.is_trend:
                lead = rate - member.rate
                member.rate += share * lead
                member.p01 += share * (covariance - member.p01 + (1 - share) * distance * lead)
                member.p11 += share * (rate_variance - member.p11 + (1 - share) * lead * lead)
