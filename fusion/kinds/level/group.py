"""Sensors of one number that check each other. Each instant goes through the same stages, in `Group.step`.

Some stages look at every sensor: the votes, the gauge, the excuses and the pool. Together they are a review. Where many
sensors take turns, one reading changes those little, so they are reviewed only a few times in each round.
"""

import math
from dataclasses import dataclass, field
from typing import Any, Final

from fusion.engine.learners import apply_learner
from fusion.filtering.angles import most_central, nearest_turn
from fusion.kinds.level.association import ROUGHLY, Association
from fusion.kinds.level.ballot import Ballot
from fusion.kinds.level.bank import Bank
from fusion.kinds.level.conflict import conflict
from fusion.kinds.level.consensus import fix_gauge, pool, take_views
from fusion.kinds.level.diagnosis import Diagnosis, Discord, Excuses
from fusion.kinds.level.lag import BLOCK, close_blocks
from fusion.kinds.level.running import HALF, MEMORY, TINY, clip, square
from fusion.kinds.level.source import Source, is_rough, peer_of
from fusion.trust.presence import TIMEOUT_PERIODS
from fusion.trust.repeats import rounding_variance

# A sensor that is only just out of line keeps this much of a vote, so that a verdict can be revised.
VOICE: Final = 0.5
# No learned noise is below the median sensor's by more than this factor, since such precision cannot be verified.
BEST: Final = 6.0
# Reviews in a round of all the sensors. Four cost simulated groups 3% of their accuracy, and eight 1%.
REVIEWS: Final = 8
# This many sound readings that are refused may be a jump, which takes a vote of all. Each one that is believed takes
# back only this share of one, so the reviews go on until the rest of the sensors have seen the jump.
REFUSALS: Final = 2.0
SETTLING: Final = 0.25
# Instants closer than this, in seconds, are one as far as the signal's motion goes.
SHORTEST_INTERVAL: Final = 1e-9


@dataclass(slots=True)
class Belief:
    """What the group says as of `time`."""

    time: float = -math.inf
    value: float = 0.0
    variance: float = math.inf
    shift: float = 0.0  # how far that usually is from the filter's level
    is_open: bool = False  # enough is known of the sensors to filter them
    lowest: float = math.inf  # of all that has been read
    highest: float = -math.inf
    learner_mean: float = 0.0  # the belief of a learner other than Kalman's
    learner_variance: float = math.inf


@dataclass(slots=True)
class Review:
    """What the last review found, and what has happened since."""

    time: float = -math.inf
    floor: float = 0.0  # the variance of all live sensors' readings pooled
    least_noise: float = 0.0
    rawness: float = 0.0
    pool_shift: float = 0.0
    pool_variance: float = 0.0
    readings: int = 0  # since
    refused: float = 0.0  # recent instants at which a sound sensor spoke, and none was believed
    moved: float = 0.0  # by the filter, which the offsets have yet to follow
    slack: float = 0.0  # the variance that those moves add to every offset


@dataclass(slots=True)
class GroupState:
    belief: Belief = field(default_factory=Belief)
    bank: Bank = field(default_factory=Bank)
    discord: Discord = field(default_factory=Discord)
    excuses: Excuses = field(default_factory=Excuses)
    review: Review = field(default_factory=Review)


class Group:
    """`walk` is a declared variance per second, and `circle` an angle's whole turn or 0."""

    def __init__(
        self,
        sources: list[Source],
        state: GroupState,
        walk: float | None,
        learner: Any,
        circle: float,
        unit: str | None,
    ) -> None:
        self.unit = unit
        self.sources, self.walk, self.learner, self.circle = sources, walk, learner, circle
        self.is_smoothing_declared = learner is not None or walk is not None
        self.by_name = {source.name: source for source in sources}
        self.hidden = 0.0  # in hindsight: the variance from disagreements that final biases have taken out
        self._ballot = Ballot()
        self.adopt(state)

    def adopt(self, state: GroupState) -> None:
        self.belief, self.bank, self.discord = state.belief, state.bank, state.discord
        self.excuses, self.review = state.excuses, state.review
        self.roll()

    def roll(self) -> None:
        """Follows a change in who is known, live or new."""
        self.known = [source for source in self.sources if source.latest.count]
        self.live = [source for source in self.known if source.standing.is_live]
        self._voters = [source for source in self.live if not source.is_new()]

    def step(self, time: float, fresh: list[Source]) -> None:
        """`fresh` are the sources that have just been offered a reading."""
        bank, belief, review = self.bank, self.belief, self.review
        is_review = self._is_review_due(time, fresh)
        self._predict(time, fresh)
        if is_review:
            review.time, review.readings = time, 0
            self._follow(1)
        else:
            review.readings += len(fresh)
        self._hear(time, fresh)
        if is_review:
            self._take_votes(time)
        if belief.is_open:
            self._filter(time, self._voters if is_review else list(fresh), is_review)
        else:
            self._guess()
        if is_review:
            before = bank.mean
            fix_gauge(bank, self.known, self.live, self._ballot)
            belief.learner_mean += bank.mean - before
            self.excuses.review(self.live, self._ballot)
        bank.extent.learn(bank.mean, bank.innovation, rounding_variance(self.circle) or math.inf)
        diagnosis = Diagnosis(time, bank, self.live, self.discord, self.excuses, self.unit)
        diagnosis.run(self.live if is_review else fresh, clip(bank.mean, belief.lowest, belief.highest))
        if is_review:
            may_be_raw = not self.is_smoothing_declared
            review.rawness = take_views(time, bank, self.live, review.floor, may_be_raw, self._ballot)
            review.pool_shift, review.pool_variance = pool(bank, self.known, self._ballot)
            belief.shift += (review.pool_shift - belief.shift) / clip(bank.instants, 1.0, MEMORY)
        self._publish(time)

    def is_reviewed(self) -> bool:
        """Whether its last instant was a review. If not, it changed only the sensors that spoke in it."""
        return self.review.readings == 0

    def _is_review_due(self, time: float, fresh: list[Source]) -> bool:
        review = self.review
        if REVIEWS * (review.readings + len(fresh) + 1) > len(self.live) or not self.belief.is_open:
            return True
        if review.refused >= REFUSALS:
            return True
        for source in fresh:
            # Only a review takes the silence of sensors with a deadband for a reading.
            if source.is_new() or not source.standing.is_live or source.deadband > 0:
                return True
            if time - review.time >= source.member.timeout:  # the others may have gone
                return True
            # After a silence the signal may be anywhere. The timeout cannot tell, as that gap has just lengthened it.
            if time - source.latest.time > TIMEOUT_PERIODS * source.member.presence.mean_gap:
                return True
        return self.conflict(time) is not None

    def conflict(self, time: float) -> str | None:
        """A group that is in conflict is reviewed at every instant."""
        return conflict(self.live, self.discord, self.circle, time, self.unit) if self.is_reviewed() else None

    def learn_lags(self, time: float, fresh: list[Source]) -> None:
        if len(self.live) < 2:
            return
        for source in fresh:
            if source.shows_lag() and not source.is_spike():
                source.lag.hear(time, source.latest.value)
        if not self.is_reviewed():
            return
        count, is_full = 0, True
        for source in self.live:
            if source.shows_lag():
                count, is_full = count + 1, is_full and source.lag.filling.readings >= BLOCK
            else:
                source.lag.filling.readings = 0
        if is_full and count > 1:
            close_blocks([source.lag for source in self.live if source.shows_lag()], time)

    def level(self) -> float:
        """The filter's, or the declared learner's."""
        return self.bank.mean if self.learner is None else self.belief.learner_mean

    def is_present(self, time: float) -> bool:
        return self.belief.time > -math.inf and any(source.member.is_present(time) for source in self.known)

    def systematic(self) -> float:
        """The variance that disagreement and declared accuracy add to the filter's."""
        if len(self.known) > 1 and self.belief.time > -math.inf:
            return max(0.0, self.belief.variance - self.bank.variance)
        return square(self.known[0].accuracy) if self.known else 0.0

    def variance_at(self, time: float) -> float:
        return self.belief.variance + self.bank.growth * (time - self.belief.time)

    def _predict(self, time: float, fresh: list[Source]) -> None:
        bank, belief = self.bank, self.belief
        if not bank.filters:
            values = [source.corrected(source.offered) for source in fresh]
            bank.restart(most_central(values, self.circle), TINY, self.walk)
            return
        mean, variance = bank.mean, bank.variance
        bank.predict(max(time - belief.time, SHORTEST_INTERVAL), self.walk)
        belief.learner_mean += bank.mean - mean
        belief.learner_variance += max(0.0, bank.variance - variance)
        self.review.moved += bank.mean - mean

    def _follow(self, missed: int) -> None:
        """The offsets follow the filter's moves, as far as their sensors' gains differ."""
        review = self.review
        for source in self.known:
            source.offset.follow(source.frame.slope * review.moved, review.slack if source.standing.is_live else 0.0)
            source.latest.missed += missed
        review.moved = review.slack = 0.0

    def _hear(self, time: float, fresh: list[Source]) -> None:
        level, belief = self.bank.mean, self.belief
        for source in fresh:
            raw = source.offered
            value = nearest_turn(source.corrected(raw), level + source.frame.base, self.circle)
            moved = nearest_turn(value - source.latest.value, 0.0, self.circle)
            if source.effects and raw == source.latest.raw:  # a covariate must not hide that it repeats itself
                moved = 0.0
            if not self.is_reviewed():
                news = moved - self.bank.rate * (time - source.latest.time)
                source.news = news if source.standing.is_believed else 0.0
            change = source.hear(time, value, abs(moved))
            belief.lowest, belief.highest = min(belief.lowest, value), max(belief.highest, value)
            source.noise.hear(change, belief.highest - belief.lowest, 1 < source.latest.count <= source.opening)
            if change or source.latest.count == 1:
                source.flatline.end(time, level)
            self.discord.count(source)
            if source.is_new():
                source.offset.restart(source.guess() - level, source.variance() / source.latest.count)
                source.health.baseline.guess(source.offset.mean)
            else:
                source.roughness.hear(moved)
        if len(self.live) == 2:
            for source in self.live:
                if source.is_fresh():
                    source.roughness.compare(peer_of(source, self.live).roughness)

    def _take_votes(self, time: float) -> None:
        """Settles who is there and what say each has."""
        soundest = strongest = TINY
        has_changed = False
        for source in self.sources:
            latest, member = source.latest, source.member
            if source.deadband:
                is_live = latest.count > 0 and member.is_present(time)
                if is_live and not source.is_fresh():
                    source.hold(time)
                    self.discord.count(source)
            else:  # a silence that all shared takes nobody's vote
                is_recent = time - latest.time <= member.timeout or latest.missed <= TIMEOUT_PERIODS
                is_live = latest.count > 0 and is_recent and not member.presence.offline
            is_live = is_live or latest.time == time
            has_changed = has_changed or is_live != source.standing.is_live or (is_live and source.is_new())
            source.standing.is_live = is_live
            if is_live:
                source.standing.soundness = source.soundness()
                soundest = max(soundest, source.standing.soundness)
                strongest = max(strongest, source.confidence())
        if has_changed or len(self._voters) < len(self.live):
            self.roll()
        self.belief.is_open = 2 * len(self._voters) > len(self.live)
        precision = 0.0
        for source in self.live:
            standing, health = source.standing, source.health
            standing.vote = max(source.confidence(), TINY) / strongest
            standing.soundness /= soundest
            standing.voice = 0.0
            if (health.odds > 0 or health.is_named) and not (source.flatline.is_stuck or source.is_silenced):
                severity = (square(health.excess) + health.scatter) / (square(ROUGHLY * health.limit) + TINY)
                standing.voice = VOICE * source.trust * (1 - standing.soundness) / (1 + severity)
            precision += standing.vote / source.variance()
        self.review.floor = 1 / precision
        self._ballot.clear()
        for source in self.live:
            self._ballot.add(source.variance(), 0.0 if source.is_new() else source.standing.vote)
        self.review.least_noise = self._ballot.median() / BEST

    def _guess(self) -> None:
        """Too little is known yet to filter, so the level is the plain median."""
        values, noises = Ballot(), Ballot()
        for source in self.live:
            values.add(source.guess(), source.standing.vote)
            noises.add(source.variance(), 1.0)
        level = values.median()
        self.bank.restart(level, noises.median(), self.walk)
        self.belief.learner_mean, self.belief.learner_variance = level, self.bank.variance
        for source in self.live:
            source.offset.restart(source.guess() - level, source.offset.variance)
            source.health.baseline.guess(source.offset.mean)

    def _filter(self, time: float, voters: list[Source], everyone: bool) -> None:
        bank, belief, review = self.bank, self.belief, self.review
        for source in voters:
            is_noisy = everyone and is_rough(source, voters)
            source.noise.raise_to(square(source.roughness.noise()) if is_noisy else review.least_noise)
        association = Association(time, bank, voters, review.floor, everyone)
        chosen = association.choose()
        if chosen.believed:
            is_alone = len(self._voters) == 1 and voters[0].deadband == 0
            bank.update(chosen.value(), chosen.noise(), review.floor, is_alone)
            review.moved += bank.mean - association.predicted
            review.slack += association.slack(chosen.value())
            review.refused = max(0.0, review.refused - SETTLING)
            if everyone:
                self._follow(0)
            else:
                self._carry_pool(bank.mean - association.predicted, chosen.believed)
        elif any(source.is_fresh() and source.standing.vote > HALF for source in voters):
            review.refused = min(review.refused + 1, float(len(self.live)))
        if self.learner is not None:  # the bank still judges the sensors and predicts the motion
            taken = [(source.aligned, source.doubt, source.confidence()) for source in chosen.believed]
            belief.learner_mean, belief.learner_variance = apply_learner(
                self.learner, belief.learner_mean, belief.learner_variance, taken
            )
        association.teach(chosen)

    def _carry_pool(self, move: float, believed: list[Source]) -> None:
        """As far as views are raw readings, they do not follow the filter's `move`, and only fresh ones change."""
        news = 0.0
        for source in believed:
            news += source.news
        self.review.pool_shift += self.review.rawness * (news / float(len(self.live)) - move)

    def _publish(self, time: float) -> None:
        belief, review = self.belief, self.review
        value = review.pool_shift + self.level()
        own = self.bank.variance if self.learner is None else belief.learner_variance
        belief.time, belief.variance = time, review.pool_variance + own + self.hidden
        belief.value = value if self.circle else clip(value, belief.lowest, belief.highest)
