"""Holds each reading against what the others say. A difference is a fault only where it is material."""

import math
from dataclasses import dataclass
from typing import Final

from fusion.kinds.level.ballot import Ballot
from fusion.kinds.level.bank import Bank
from fusion.kinds.level.health import CEILING, EVIDENCE, SIGMAS
from fusion.kinds.level.reasons import likely_unit
from fusion.kinds.level.running import HALF, TINY, clip, square
from fusion.kinds.level.source import Source, is_rough, peer_of
from fusion.trust.repeats import rounding_variance

# An error below this share of the signal's standard deviation is no fault.
MATERIAL: Final = 0.1
# Nor is one below this multiple of how far the signal has just moved, which a lag explains.
LAG: Final = 1.5
# Nor is one within this multiple of how far the median sensor is off just now.
PEERS: Final = 1.5
# But a sensor's own habit excuses no more than this multiple of the median sensor's.
FAR: Final = 6.0
# Two rounded sensors that are both right can be this many squared steps apart.
STEPS: Final = 2.0
# Rounding aside, more than half of the others must have changed for a repeat to count.
MOST: Final = 0.51


@dataclass(slots=True)
class Discord:
    """A CUSUM on two sensors that have parted ways, where neither can be blamed."""

    odds: float = -CEILING
    is_raised: bool = False
    since: float = 0.0
    heard: float = 0.0  # votes cast so far
    moved: float = 0.0  # and those that came with a changed value

    def count(self, source: Source) -> None:
        self.heard += source.standing.vote
        self.moved += source.standing.vote if source.latest.has_changed else 0.0

    def judge(self, time: float, ratio: float) -> None:
        if self.odds <= -CEILING / 2:
            self.since = time
        self.odds = clip(self.odds + EVIDENCE * min(1.0, ratio - 1), -CEILING, CEILING)
        self.is_raised = self.odds > (-CEILING / 2 if self.is_raised else CEILING / 2)


def material(bank: Bank) -> float:
    """The square of the least error that matters to this signal just now."""
    return MATERIAL * MATERIAL * bank.extent.spread + square(LAG * (bank.mean - bank.extent.trail)) + bank.variance


@dataclass(slots=True)
class Excuses:
    """What the group as a whole excuses in one sensor's error. All but the last three are variances."""

    noise: float = 0.0
    peers: float = 0.0
    habit: float = 0.0
    bases: float = 0.0
    votes: float = 0.0
    step: float = 0.0
    tolerance: float = 0.0

    def review(self, live: list[Source], ballot: Ballot) -> None:
        noise = self.tolerance = 0.0
        ballot.clear()
        for source in live:
            ballot.add(source.health.baseline.fast.ee + rounding_variance(source.step()), source.standing.vote)
            noise += source.standing.vote * source.variance()
            self.tolerance = max(self.tolerance, source.tolerance)
        self.votes, self.habit = ballot.total, ballot.median()
        self.noise = SIGMAS * SIGMAS * noise / self.votes
        ballot.clear()
        for source in live:
            ballot.add(square(source.offset.mean - source.frame.base), source.standing.vote)
            ballot.add(square(source.health.excess), 2 * source.standing.voice)
        self.peers = PEERS * PEERS * ballot.median() if len(live) > 2 else 0.0
        ballot.clear()
        for source in live:
            ballot.add(square(source.frame.base), source.standing.vote)
        self.bases = ballot.median()
        ballot.clear()
        for source in live:
            step = min(source.step(), max(source.noise.grain, max(source.resolution, source.deadband)))
            ballot.add(step, source.standing.vote)
        self.step = ballot.median()


class Diagnosis:
    """Holds one instant's readings against the group."""

    def __init__(
        self, time: float, bank: Bank, live: list[Source], discord: Discord, excuses: Excuses, unit: str | None
    ) -> None:
        self.time, self.bank, self.live, self.discord, self.excuses = time, bank, live, discord, excuses
        self.unit = unit
        self.material = material(bank)
        self.furthest = FAR * math.sqrt(self.material + excuses.habit + excuses.bases)

    def run(self, sources: list[Source], level: float) -> None:
        """Examines those that are fresh. `level` is the signal, within what has been read."""
        discord = 0.0
        for source in sources:
            if source.is_fresh():
                discord = max(discord, self._examine(source, source.latest.value - level))
        self.discord.judge(self.time, discord)

    def _examine(self, source: Source, error: float) -> float:
        """Returns how far out of line the sensor is, if that cannot be held against it."""
        standing, health, flatline, excuses = source.standing, source.health, source.flatline, self.excuses
        others = max(excuses.votes - standing.vote, TINY)
        news = self._catch_up(source, others)
        if source.is_new() or len(self.live) == 1:
            health.judge(self.time, 1.0 if health.is_named else 0.0, 1.0, False, flatline.is_stuck)
            return 0.0
        base, is_misread = clip(source.frame.base, -self.furthest, self.furthest), self._is_in_another_unit(source)
        if is_misread:
            base, error = 0.0, source.latest.value - peer_of(source, self.live).latest.value
        is_noisy = is_rough(source, self.live) and 2 * source.roughness.noise() > source.tolerance
        # One peer cannot outvote a sensor that has kept to its own course.
        has_kept_course = standing.is_believed and health.odds < 0 and not (is_noisy or is_misread)
        is_judged, is_tied = others > HALF, HALF < others < 1 + HALF and has_kept_course
        rounding = STEPS * square(max(source.step(), excuses.step))
        allowed = self.material + rounding + (excuses.noise if is_tied else excuses.peers)
        tolerance = excuses.tolerance / 2 if is_tied else source.tolerance
        is_spike = source.is_spike()
        ratio = health.measure(error, base, allowed, FAR * FAR * excuses.habit, tolerance, is_spike)
        flatline.judge(ratio > 1)
        charge = math.inf if is_noisy else ratio if is_judged and not is_tied else 0.0
        is_sudden = not standing.is_believed or base != source.frame.base
        health.judge(self.time, charge, news if is_judged else 1.0, is_sudden, flatline.is_stuck)
        if is_judged and not is_spike:
            health.learn(self.bank.mean, error, source.frame.slope, news, standing.soundness)
        if health.odds > 0 and standing.soundness < HALF:  # a fault is never calibrated away
            source.offset.restart(source.frame.base, max(source.offset.variance, health.baseline.fast.ee))
        return ratio if is_tied else 0.0

    def _catch_up(self, source: Source, others: float) -> float:
        """The share of the others that spoke since it last did. It weighs the evidence, so speed adds none."""
        standing, discord = source.standing, self.discord
        news = clip((discord.heard - standing.heard - standing.vote) / others, 0.0, 1.0)
        have_changed = len(self.live) > 1 and discord.moved - standing.moved > MOST * others
        could_show = abs(self.bank.mean - source.flatline.level) >= max(source.resolution, source.deadband)
        if have_changed and could_show and not source.latest.has_changed:
            source.flatline.extend()
        standing.heard, standing.moved = discord.heard, discord.moved
        return news

    def _is_in_another_unit(self, source: Source) -> bool:
        """Two cannot outvote each other, but a conversion that makes them agree is evidence enough."""
        if len(self.live) != 2 or source.is_anchor:
            return False
        reading, other = source.latest.value, peer_of(source, self.live).latest.value
        return square(reading - other) > self.excuses.noise and likely_unit(reading, other, self.unit) != ""
