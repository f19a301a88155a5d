"""Weighs one instant's readings against the prediction and each other, and tells a real step from spikes."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.kinds.level.peer import Peer
from fusion.trust.consensus import median
from fusion.trust.outliers import GATE, GATE_SQUARED, inlier_weight
from fusion.trust.shift import JUMP_SLACK

# Evidence, in nats, that the world has moved: two sensors that rarely spike, or three that often do.
STEP_EVIDENCE: Final = 9.0
# A sensor that repeats itself adds less than a peer would, since faults last. Alone it needs three or four readings.
REPEAT_EVIDENCE: Final = 2.0
LEAST_CREDIT: Final = 3.1
# A working sensor seldom misses a real step, while shared wiring can make several jump together.
BACKERS_PER_DOUBTER: Final = 2
# A signal that has just stepped needs this much less evidence to do so again, though still more than one reading's.
PRECEDENT: Final = 2.5
PRECEDENT_MEMORY: Final = 1000.0
# Where a trend turns round, the prediction misses by twice the signal's change.
OWN_CHANGE_SLACK: Final = 2.0


class Evidence:
    """One reading. `distance` is its corrected value less the prediction."""

    def __init__(self, peer: Peer, distance: float, usual: float, is_held: bool) -> None:
        self.peer = peer
        self.value = peer.dossier.last_value
        self.is_held = is_held  # not sent now, but implied by a deadband
        self.distance = distance
        self.usual = usual
        self.noise = peer.dossier.noise.variance(usual)
        self.trust = peer.voice()
        self.counts = False  # it may move the estimate
        self.may_deny = False  # it may say that the world has not moved
        self.is_admitted = False
        self.residual = 0.0  # less what the prediction and the other readings say
        self.doubt = 0.0  # the variance of what they say
        self.weight = 0.0
        self.error = 0.0  # less the estimate after this instant


def absorb_discord(item: Evidence, variance: float, carried: float) -> None:
    """A surprise that the sensor's own change cannot explain is a difference between sensors, and joins its shift.

    Otherwise precise sensors that move apart, and take turns, would pass for a signal that hops between them.
    `carried` is how far the prediction has moved since the last instant, for which no sensor is to blame.
    """
    dossier = item.peer.dossier
    own_change = max(dossier.repeats.change, dossier.repeats.mean_change)
    apart = min(abs(item.distance), abs(item.distance + carried))
    unexplained = apart - OWN_CHANGE_SLACK * own_change - GATE * math.sqrt(item.noise)
    is_stray = dossier.shift.run > 0 or item.distance * item.distance > GATE_SQUARED * (variance + item.noise)
    if unexplained > 0 and not is_stray:
        discord = math.copysign(unexplained, item.distance)
        dossier.shift.mean += discord
        item.distance -= discord


def weigh(evidence: list[Evidence], variance: float) -> None:
    """Sets each reading's leave-one-out residual and weight, removing the worst outlier until the rest agree."""
    for item in evidence:
        item.is_admitted = item.counts and item.distance * item.distance < GATE_SQUARED * (variance + item.noise)
    while True:
        precision, moment, admitted = 1 / variance, 0.0, 0
        for item in evidence:
            if item.is_admitted:
                precision += 1 / item.noise
                moment += item.distance / item.noise
                admitted += 1
        worst, worst_surprise = -1, GATE_SQUARED
        for index in range(len(evidence)):
            item = evidence[index]
            own = 1 / item.noise if item.is_admitted else 0.0
            item.doubt = 1 / max(precision - own, 1 / variance)
            item.residual = item.distance - (moment - own * item.distance) * item.doubt
            surprise = item.residual * item.residual / (item.noise + item.doubt)
            item.weight = inlier_weight(surprise)
            if item.is_admitted and surprise > worst_surprise:
                worst, worst_surprise = index, surprise
        if worst < 0 or admitted < 2:
            return
        evidence[worst].is_admitted = False


@dataclass(slots=True)
class Challenge:
    """The claim that the world has moved by `size`, with the evidence of the sensors for and against it."""

    size: float = 0.0
    precedent: float = 0.0
    backers: dict[str, float] = field(default_factory=dict)
    doubters: dict[str, float] = field(default_factory=dict)

    def hear(self, evidence: list[Evidence]) -> bool:
        """Whether the claim now stands."""
        self.precedent *= 1 - 1 / PRECEDENT_MEMORY
        strays = [item for item in evidence if item.counts and item.weight < 0.5]
        if not strays and not self.backers:
            return False
        if strays:
            # The member nearest the median, so that two spikes in opposite directions do not cancel.
            middle = median([item.distance for item in strays])
            lead = min(strays, key=lambda item: abs(item.distance - middle))
            is_same_claim = lead.peer.name in self.backers and lead.distance * self.size > 0
            if not is_same_claim and not self._agrees(lead):
                self.dismiss()
            self.size = lead.distance

        repeats, will_not_repeat = [], False
        for item in evidence:
            name = item.peer.name
            credit = max(LEAST_CREDIT, item.peer.dossier.reliability.credit())
            if item.counts and item.weight < 0.5 and self._agrees(item):
                self.doubters.pop(name, None)
                will_not_repeat = will_not_repeat or item.peer.deadband > 0
                if name in self.backers:
                    repeats.append(name)
                else:
                    self.backers[name] = credit
            else:
                self.backers.pop(name, None)
                is_apart = abs(item.distance - self.size) > GATE * math.sqrt(item.noise)
                if item.may_deny and item.weight >= 0.5 and is_apart:
                    self.doubters[name] = math.inf if item.peer.is_reference else credit
                elif item.weight < 0.5 and item.distance * self.size > 0:
                    self.doubters.pop(name, None)  # it is following, slowly
        if not self.backers:
            self.dismiss()
        if will_not_repeat and not self.doubters:
            return True
        if self.is_outvoted():
            return False
        for name in repeats:
            self.backers[name] += REPEAT_EVIDENCE
        return sum(self.backers.values(), self.precedent) - sum(self.doubters.values(), 0.0) >= STEP_EVIDENCE

    def is_outvoted(self) -> bool:
        return len(self.backers) < BACKERS_PER_DOUBTER * len(self.doubters) or math.inf in self.doubters.values()

    def uphold(self) -> None:
        self.precedent = PRECEDENT
        self.dismiss()

    def dismiss(self) -> None:
        self.backers, self.doubters = {}, {}

    def _agrees(self, item: Evidence) -> bool:
        slack = GATE * math.sqrt(item.noise) + JUMP_SLACK * max(abs(item.distance), abs(self.size))
        return item.distance * self.size > 0 and abs(item.distance - self.size) < slack
