"""Where the sensors put the level. Precision decides the quick movements, and one vote for each sensor the rest."""

import math
from typing import Final

from fusion.kinds.level.ballot import Ballot
from fusion.kinds.level.bank import Bank
from fusion.kinds.level.running import HALF, LONG, TINY, bell, square
from fusion.kinds.level.source import Source

# The middle share of the votes from which the pool starts: all of the median sensor of three.
POOL_BAND: Final = 1 / 3
# A view has half its weight at this many times the median view's squared distance from there (Cauchy's weight).
POOL_WIDTH: Final = 1.5
# Views within this many standard errors of each other cannot be told apart, and are weighed by their precision.
STANDARD_ERRORS: Final = 6.0
# Once the signal's variance for each instant is well above this share of the noise's, smoothing is no use.
PLAIN: Final = 0.4
# A sensor that was not believed may yet be right about a change of up to this many of the signal's usual ones.
CREDIBLE: Final = 20.0
# That credit fades for a sensor whose share of spikes is above this.
SPIKY: Final = 0.05
# The share of the views' variance that is taken as common to all sensors, so that no averaging removes it.
SHARED: Final = 0.5
# A declared accuracy raises a vote by at most this factor, which leaves room in a sum of votes.
MOST_ACCURATE: Final = 1e6
# Steady offsets show that errors are mostly slow, but the quick part is taken as at least this share of the noise.
LEAST_QUICK: Final = 1 / 12


def fix_gauge(bank: Bank, known: list[Source], live: list[Source], ballot: Ballot) -> None:
    """Only signal + offset is observed. So the median base and slope, and the live sensors' median wander, are 0."""
    level, has_anchor, has_known_gain = bank.mean, False, False
    for source in known:
        has_anchor, has_known_gain = has_anchor or source.is_anchor, has_known_gain or source.has_known_gain
    # Where only one of two moves, that is its drift, and no gain.
    may_have_gains = len(known) != 2 or all(source.health.baseline.responds() for source in known)
    ballot.clear()
    for source in known:
        frame, baseline = source.frame, source.health.baseline
        frame.slope = baseline.slope() if may_have_gains and not source.is_angle else 0.0
        frame.base = baseline.error_at(level, frame.slope)
        source.weight = source.trust * (source.soundness() if source.health.is_named else 1.0)
        ballot.add(frame.base, source.weight if source.is_anchor or not has_anchor else 0.0)
    zero = ballot.median()
    ballot.clear()
    for source in known:
        ballot.add(source.frame.slope, source.weight if source.has_known_gain or not has_known_gain else 0.0)
    unit = 1 + ballot.median()
    has_newcomer = any(source.is_new() for source in live)
    for source in known:
        source.frame.base -= zero
        if has_newcomer:  # it moves the zero at once, which is no error of the others
            source.health.baseline.shift(-zero)
        source.frame.slope = 0.0 if source.has_known_gain else (1 + source.frame.slope) / unit - 1
    ballot.clear()
    for source in live:
        ballot.add(source.offset.mean - source.frame.base, source.standing.vote)
        ballot.add(source.latest.value - level - source.frame.base, source.standing.voice)
    by = ballot.median()
    for source in live:
        source.offset.follow(-by, 0.0)
    bank.shift(by)


def take_views(time: float, bank: Bank, live: list[Source], floor: float, may_be_raw: bool, ballot: Ballot) -> float:
    """A sensor's view of the level is its offset, and the share of its last reading that smoothing would lose.

    Returns that share.
    """
    ballot.clear()
    since = math.inf  # readings from then on are as recent as the fresh ones allow
    for source in live:
        ballot.add(square(source.offset.mean), source.standing.vote)
        if source.is_fresh():
            since = min(since, source.latest.previous_time)
    # Smoothing removes only the quick part of the errors.
    quick, motion = floor * max(LEAST_QUICK, floor / (floor + ballot.median())), bank.growth * bank.interval
    rawness = square(square(motion / (motion + PLAIN * quick + TINY))) if may_be_raw else 0.0
    for source in live:
        latest, standing, offset = source.latest, source.standing, source.offset.mean
        residual = latest.value + bank.rate * (time - latest.time) - bank.mean - offset
        share = rawness if latest.time >= since else 0.0
        if not standing.is_believed:
            share *= bell(residual, CREDIBLE * CREDIBLE * bank.extent.change + TINY)
            share *= bell(source.noise.spike_rate, SPIKY * SPIKY)
        standing.view = offset + share * residual
    return rawness


def pool(bank: Bank, known: list[Source], ballot: Ballot) -> tuple[float, float]:
    """The level that the views come to, less the filter's, and the variance that their errors add."""
    has_anchor = any(source.is_anchor for source in known)
    ballot.clear()
    for source in known:
        if source.standing.is_live:
            base = source.frame.base if has_anchor and not source.is_anchor else 0.0
            ballot.add(source.standing.view - base, source.standing.vote)
    scatter = ballot.scatter(0.0)
    ballot.clear()
    for source in known:
        standing, base = source.standing, source.frame.base
        # One that is away or set aside stands at its base, so that the value does not jump.
        wander = (standing.view - base) * standing.soundness if standing.is_live else 0.0
        source.pooled = wander if has_anchor and not source.is_anchor else base + wander
        source.weight = source.trust * source.latest.trust
        if source.health.is_named and abs(base) > source.health.limit:
            source.weight *= standing.soundness
        if source.accuracy:
            source.weight *= min(MOST_ACCURATE, (scatter + bank.variance) / (square(source.accuracy) + TINY))
        source.weight = max(source.weight, TINY)
        ballot.add(source.pooled, source.weight)
    centre, votes = ballot.median(POOL_BAND), ballot.total
    ballot.clear()
    for source in known:
        ballot.add(square(source.pooled - centre), source.weight)
    between, unit = ballot.median(), scatter + bank.variance + TINY
    total = pull = declared = 0.0
    for source in known:
        error = STANDARD_ERRORS * STANDARD_ERRORS * source.variance() / square(1 + source.frame.slope)
        error /= min(float(source.latest.count), LONG)
        gap = source.pooled - centre
        weight = source.weight / votes * unit / (POOL_WIDTH * (between + error) + gap * gap + TINY * unit) + TINY
        total += weight
        pull += (gap - pull) * (weight / total)
        declared += square(source.weight / votes * source.accuracy)
        if source.standing.is_live and not source.latest.has_changed:  # repetition averages no error away
            declared += square(source.weight / votes) * source.variance()
    return centre + pull, SHARED * scatter + declared + _outnumbered(known, bank.mean + centre + pull)


def _outnumbered(known: list[Source], level: float) -> float:
    """Where most sensors are set aside, they may be right after all, so two standard deviations reach the nearest."""
    margin, nearest = 0, math.inf
    for source in known:
        if source.standing.is_live and not source.flatline.is_stuck:
            is_aside = source.standing.soundness < HALF or source.dissent.persists()
            margin += 1 if is_aside else -1
            if is_aside:
                nearest = min(nearest, abs(source.latest.value - source.frame.base - level))
    return square(nearest / 2) if margin > 0 else 0.0
