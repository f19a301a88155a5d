"""Judges a sensor of named states against its peers. Each has one voice, however often it speaks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

from fusion.trust.suspicion import CONVICTION, Suspicion

# Two outvote one, and three outvote two; a slightly more trusted sensor does not outvote another.
MAJORITY: Final = 1.5
# The voice left to a sensor that contradicts its own history: little enough that one steady peer outvotes it.
ERRATIC_VOICE: Final = 0.5
# No sensor's opinion is surer than this allows, so that a fast one does not drown a slow one.
LEAST_DOUBT: Final = 0.02
# A peer takes a side once it is this share of the way from indifference to the most that it could agree or disagree.
DECIDED: Final = 0.5
_TINY: Final = 1e-300


def _expected(likelihood: Sequence[float], belief: Sequence[float]) -> float:
    return max(_TINY, sum(chance * share for chance, share in zip(likelihood, belief, strict=True)))


@dataclass(slots=True)
class Witness:
    """`opinion` is the belief that this sensor's readings alone would give."""

    opinion: list[float]
    value: float | str | None = None
    unchanged_since: float = 0.0
    outvoted: Suspicion = field(default_factory=Suspicion)
    disputed: Suspicion = field(default_factory=Suspicion)  # opposed by peers of about its own weight
    erratic: Suspicion = field(default_factory=Suspicion)
    stuck: bool = False
    relapse: Suspicion | None = None  # the fresh case against one that was stuck, has moved, and is not yet back
    readings: int = 0  # since `outvoted` began to build
    contradictions: int = 0
    others_say: int = 0

    def is_aside(self) -> bool:
        return self.outvoted.raised or self.stuck

    def trust(self) -> float:
        """Whole until the case against it is half made, and none once it is."""
        return 0.0 if self.is_aside() else min(1.0, 2 * (1 - self.outvoted.evidence / CONVICTION))

    def voice(self, declared: float) -> float:
        return declared * ERRATIC_VOICE if self.erratic.raised else declared

    def hear(self, time: float, value: float | str, likelihood: Sequence[float], usual: Sequence[float]) -> float:
        """Returns how much better chance explains the reading than the sensor's own history does, in nats."""
        if value != self.value:
            self.relapse = Suspicion() if self.stuck else self.relapse
            self.value, self.unchanged_since, self.stuck = value, time, False
        foreseen = _expected(likelihood, self.opinion)
        surprise = math.log(_expected(likelihood, usual) / foreseen)
        self.erratic.weigh(time, surprise)
        start = self.opinion if foreseen > _TINY else usual
        total = _expected(likelihood, start)
        self.opinion = [chance * share / total for chance, share in zip(likelihood, start, strict=True)]
        return surprise

    def face(
        self,
        time: float,
        likelihood: Sequence[float],
        usual: Sequence[float],
        voice: float,
        peers: Sequence[tuple[float, Sequence[float]]],
    ) -> None:
        """Weighs a reading against the sound peers, each a voice and an opinion.

        A faulty sensor's reading is taken to have nothing to do with the state.
        """
        by_chance = _expected(likelihood, usual)
        pooled, against, allies = list(usual), 0.0, voice
        loudest = max(their_voice for their_voice, _ in peers)
        for their_voice, opinion in peers:
            lean = _expected(likelihood, opinion) - by_chance
            against += their_voice if lean < DECIDED * (min(likelihood) - by_chance) else 0.0
            allies += their_voice if lean > DECIDED * (max(likelihood) - by_chance) else 0.0
            say = their_voice / loudest
            pooled = [p * (LEAST_DOUBT + o / u) ** say for p, o, u in zip(pooled, opinion, usual, strict=True)]
            total = sum(pooled)
            pooled = [share / total for share in pooled]
        evidence = math.log(by_chance / _expected(likelihood, pooled))
        lost = against >= MAJORITY * allies
        tied = not lost and MAJORITY * against > allies
        if self.outvoted.evidence == 0:
            self.readings = self.contradictions = 0
        self.readings += 1
        self.outvoted.weigh(time, evidence if lost else min(0.0, evidence))
        self.disputed.weigh(time, evidence if tied else min(0.0, evidence))
        if self.relapse is not None:
            self.relapse.weigh(time, evidence if lost else min(0.0, evidence))
            if self.relapse.raised or not self.outvoted.raised:
                self.relapse = None
        if lost:
            self.contradictions += 1
            self.others_say = pooled.index(max(pooled))
            # It stays stuck when the state comes round to its value, as a stopped clock does.
            self.stuck |= self.outvoted.raised and self.unchanged_since <= self.outvoted.since
