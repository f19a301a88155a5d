"""Where the sensors put the level. Precision decides the quick movements, and one vote for each sensor the rest."""

import math
from typing import Final

from fusion.kinds.level.bank import Bank
from fusion.kinds.level.diagnosis import HALF
from fusion.kinds.level.running import TINY, Ballot, square
from fusion.kinds.level.source import Source

# The middle share of the votes that the published value averages: all of the median sensor of three.
PUBLISHED_BAND: Final = 1 / 3
# Once the signal's variance for each instant is well above this share of the noise's, smoothing is no use.
PLAIN: Final = 0.6
# The share of the offsets' variance that is taken as common to all sensors, so that no averaging removes it.
SHARED: Final = 0.5
CAUCHY = 2.0
DOUBT = 16.0
SC = 1.0
# A declared accuracy changes a vote by at most this factor, which leaves room in a sum of votes.
MOST_ACCURATE: Final = 1e6


def fix_gauge(bank: Bank, known: list[Source], live: list[Source], floor: float) -> None:
    """Only signal + offset is observed. So the median base and slope, and the live sensors' median wander, are 0."""
    level, bases, slopes, wanders = bank.mean, Ballot(), Ballot(), Ballot()
    has_anchor, has_known_gain = False, False
    for source in known:
        has_anchor, has_known_gain = has_anchor or source.is_anchor, has_known_gain or source.has_known_gain
    for source in known:
        frame, baseline = source.frame, source.health.baseline
        frame.slope = 0.0 if source.is_angle else baseline.slope(floor)
        frame.base = baseline.error_at(level, frame.slope)
        vote = source.trust * (source.soundness() if source.health.is_named else 1.0)
        bases.add(frame.base, vote if source.is_anchor or not has_anchor else 0.0)
        slopes.add(frame.slope, vote if source.has_known_gain or not has_known_gain else 0.0)
    zero, unit = bases.median(), 1 + slopes.median()
    for source in known:
        source.frame.base -= zero
        source.frame.slope = 0.0 if source.has_known_gain else (1 + source.frame.slope) / unit - 1
    for source in live:
        wanders.add(source.offset.mean - source.frame.base, source.standing.vote)
        wanders.add(source.latest.value - level - source.frame.base, source.standing.voice)
    by = wanders.median()
    for source in live:
        source.offset.follow(-by, 0.0)
    bank.shift(by)


class Consensus:
    """Each sensor's view of the level, and the value and variance that they come to."""

    def __init__(self, time: float, bank: Bank, known: list[Source], live: list[Source], floor: float) -> None:
        self.time, self.bank, self.known, self.live = time, bank, known, live
        motion = bank.growth * bank.interval
        gaps = Ballot()
        for source in live:
            gaps.add(source.offset.mean, source.standing.vote)
        quick = floor * floor / (floor + SC * gaps.scatter(0.0))
        self.rawness = square(square(motion / (motion + PLAIN * quick + TINY)))
        self.round = math.inf  # readings since then are as recent as the fresh ones allow
        self.is_lost = len(live) > 1  # no sound sensor was believed, so the filter knows no better than they
        for source in live:
            if source.is_fresh():
                self.round = min(self.round, source.latest.previous_time)
            if source.standing.is_believed and source.standing.vote > HALF:
                self.is_lost = False

    def view(self, source: Source) -> float:
        """Its offset, and as much of its last reading as smoothing would lose."""
        latest, offset = source.latest, source.offset.mean
        if latest.time < self.round or not (source.standing.is_believed or self.is_lost):
            return offset
        return offset + self.rawness * (
            latest.value + self.bank.rate * (self.time - latest.time) - self.bank.mean - offset
        )

    def moments(self) -> tuple[float, float]:
        """A sensor that is away or set aside stands at its base, so that the value does not jump."""
        has_anchor = any([source.is_anchor for source in self.known])
        views, offsets = Ballot(), Ballot()
        rows = []
        for source in self.live:
            offsets.add(source.offset.mean - (source.frame.base if has_anchor else 0.0), source.standing.vote)
        scatter, declared = offsets.scatter(0.0), 0.0
        for source in self.known:
            standing, base = source.standing, source.frame.base
            wander = (self.view(source) - base) * standing.soundness if standing.is_live else 0.0
            vote = source.trust * source.latest.trust
            if source.health.is_named and abs(base) > source.health.limit:
                vote *= standing.soundness
            if source.accuracy:
                vote *= min(MOST_ACCURATE, (scatter + self.bank.variance) / (square(source.accuracy) + TINY))
                declared += square(vote * source.accuracy)
            views.add(wander if has_anchor else base + wander, vote)
            rows.append((wander if has_anchor else base + wander, vote, source.variance() / min(source.latest.count, 600)))
        shift = views.median(PUBLISHED_BAND)
        if CAUCHY:
            gaps = Ballot()
            for view, vote, doubt in rows:
                gaps.add(square(view - shift), vote)
            between, total, pulled = gaps.median(), 0.0, 0.0
            for view, vote, doubt in rows:
                weight = vote / (CAUCHY * (between + DOUBT * doubt) + square(view - shift) + TINY)
                total += weight
                pulled += weight * (view - shift)
            shift += pulled / total
        variance = self.bank.variance + SHARED * scatter + declared / (square(views.total) + TINY)
        return self.bank.mean + shift, variance
