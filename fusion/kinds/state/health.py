"""The health of a sensor of named states, tested against its peers. Each has one vote, however often it reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from fusion.trust.cusum import ALARM, CEILING, MOST_AGAINST, Cusum

# Two outvote one, and three outvote two; a slightly more trusted sensor does not outvote another.
MAJORITY: Final = 1.5
# The vote left to a sensor that contradicts its own history: little enough that one steady peer outvotes it.
ERRATIC_VOTE: Final = 0.5
# Added to each peer's odds before pooling, so that a fast sensor's certainty does not outweigh a slow one.
BELIEF_FLOOR: Final = 0.02
# A peer takes a side once it is this share of the way from indifference to the most that it could agree or disagree.
DECIDED: Final = 0.5
_TINY: Final = 1e-300


def _expected(likelihood: Sequence[float], belief: Sequence[float]) -> float:
    return max(_TINY, sum(chance * share for chance, share in zip(likelihood, belief, strict=True)))


class Peer(NamedTuple):
    vote: float
    belief: Sequence[float]
    may_oppose: bool


@dataclass(slots=True)
class Health:
    """`belief` is what this sensor's readings alone would give."""

    belief: list[float]
    value: float | str | None = None
    unchanged_since: float = 0.0
    outvoted: Cusum = field(default_factory=Cusum)
    disputed: Cusum = field(default_factory=Cusum)  # opposed by peers of about its own weight
    erratic: Cusum = field(default_factory=Cusum)
    stuck: bool = False
    retest: Cusum | None = None  # a fresh test of one that was stuck, has moved, and is still excluded
    readings: int = 0  # since `outvoted` began to build
    contradictions: int = 0
    others_state: int = 0

    def is_excluded(self) -> bool:
        return self.outvoted.raised or self.stuck

    def trust(self) -> float:
        """1 until the CUSUM is half way to its alarm, and then falling to 0 at the alarm."""
        return 0.0 if self.is_excluded() else min(1.0, 2 * (1 - self.outvoted.evidence / ALARM))

    def vote(self, declared: float) -> float:
        return declared * ERRATIC_VOTE if self.erratic.raised else declared

    def count_agreement(self, time: float) -> None:
        """Counts a held value that contradicts nobody."""
        self.outvoted.weigh(time, -MOST_AGAINST)
        self.disputed = Cusum()
        if not self.outvoted.raised:
            self.retest = None

    def mark_stuck(self) -> None:
        """It is stuck, whatever its peers say."""
        self.outvoted, self.stuck = Cusum(CEILING, True, self.unchanged_since), True

    def note(self, time: float, value: float | str) -> None:
        if value != self.value:
            self.retest = Cusum() if self.stuck else self.retest
            self.value, self.unchanged_since, self.stuck = value, time, False

    def learn(self, time: float, value: float | str, likelihood: Sequence[float], usual: Sequence[float]) -> float:
        """Returns how much better chance explains the reading than the sensor's own history does, in nats."""
        self.note(time, value)
        foreseen = _expected(likelihood, self.belief)
        surprise = math.log(_expected(likelihood, usual) / foreseen)
        self.erratic.weigh(time, surprise)
        start = self.belief if foreseen > _TINY else usual
        total = _expected(likelihood, start)
        self.belief = [chance * share / total for chance, share in zip(likelihood, start, strict=True)]
        return surprise

    def compare(
        self,
        time: float,
        likelihood: Sequence[float],
        usual: Sequence[float],
        vote: float,
        peers: Sequence[Peer],
        may_dispute: bool = True,
    ) -> None:
        """Weighs a reading against the sound peers.

        A faulty sensor's reading is taken to have nothing to do with the state.
        """
        by_chance = _expected(likelihood, usual)
        pooled, against, allies = list(usual), 0.0, vote
        largest = max(peer.vote for peer in peers)
        for their_vote, belief, may_oppose in peers:
            lean = _expected(likelihood, belief) - by_chance
            against += their_vote if may_oppose and lean < DECIDED * (min(likelihood) - by_chance) else 0.0
            allies += their_vote if lean > DECIDED * (max(likelihood) - by_chance) else 0.0
            exponent = their_vote / largest
            pooled = [p * (BELIEF_FLOOR + o / u) ** exponent for p, o, u in zip(pooled, belief, usual, strict=True)]
            total = sum(pooled)
            pooled = [share / total for share in pooled]
        evidence = math.log(by_chance / _expected(likelihood, pooled))
        lost = against >= MAJORITY * allies
        tied = may_dispute and not lost and MAJORITY * against > allies
        if self.outvoted.evidence == 0:
            self.readings = self.contradictions = 0
        self.readings += 1
        self.outvoted.weigh(time, evidence if lost else min(0.0, evidence))
        self.disputed.weigh(time, evidence if tied else min(0.0, evidence))
        if self.retest is not None:
            self.retest.weigh(time, evidence if lost else min(0.0, evidence))
            if self.retest.raised or not self.outvoted.raised:
                self.retest = None
        if lost:
            self.contradictions += 1
            self.others_state = pooled.index(max(pooled))
            # It stays stuck until its value changes, even while the true state happens to match it.
            self.stuck |= self.outvoted.raised and self.unchanged_since <= self.outvoted.since
