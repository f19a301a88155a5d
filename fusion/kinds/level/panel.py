"""Judges each sensor of a level against its peers."""

import math
from dataclasses import dataclass, field
from typing import Final

from fusion.filtering.angles import nearest_turn
from fusion.kinds.level.peer import Peer
from fusion.kinds.level.zero import Zero, unaveraged
from fusion.trust.consensus import SD_PER_MAD, Consensus, median
from fusion.trust.cusum import ALARM, Cusum
from fusion.trust.outliers import GATE
from fusion.trust.repeats import rounding_variance
from fusion.trust.shift import SHIFT_MEMORY

# Squared scores of a deviation at which evidence turns against a sensor, and back in its favour.
ACCUSE: Final = 3.5 * 3.5
ACQUIT: Final = 2.5 * 2.5
# Rounds over which the wander of sound sensors is learned: far longer than a drift takes to show.
WANDER_MEMORY: Final = 1000.0
WANDER_CLIP: Final = 4.0
# Sensors that differ steadily also wander: at first by this share of their spread, and always by the second.
FIRST_WANDER: Final = 0.5
LEAST_WANDER: Final = 0.15
FIRST_WANDER_ROUNDS: Final = 200.0
# However slow a sensor is beside its peers, its shift is averaged over this share of the usual number of readings.
LEAST_MEMORY: Final = 0.25
# While all is well, the panel meets only once in this many rounds, in which a shift's mean hardly moves.
RECESS: Final = 4
# A value within this squared score of the estimate's long-run mean has kept to its history.
FAMILIAR: Final = 9.0


def _is_clear(peer: Peer) -> bool:
    return not peer.dossier.is_live or (not peer.dossier.fault and peer.dossier.surprise < ACQUIT)


def _repeated_error(peer: Peer, is_alone: bool) -> float:
    """Rounding error averages out only as far as successive readings differ. So does a lone sensor's echoed noise."""
    repeats, step = peer.dossier.repeats, peer.resolution()
    variance = repeats.mean_change * repeats.mean_change if is_alone and repeats.echoes() else rounding_variance(step)
    return peer.repeated(variance)


@dataclass(slots=True)
class Panel:
    """The estimate is the filter's level, plus `centre` (the sound sensors' present shift), plus the zero."""

    centre: float = 0.0
    zero: Zero = field(default_factory=Zero)
    gauge: float = 0.0  # what all shifts have moved in common since the last sitting, which belongs to the signal
    held: float = 0.0  # what remains of the step in `centre` when the pivots last changed
    pivots: list[str] = field(default_factory=list)  # the sensors that define `centre`
    voters: int = 0
    rounds: float = 0.0
    recess: int = 1  # the rounds between this sitting and the next
    # Variances.
    wander: float = 0.0  # of a sound sensor's shift
    lasting_tolerance: float = 0.0  # the same, with what the spread of offsets suggests
    tolerance: float = 0.0  # the same, with the doubt of a short acquaintance
    calibration_error: float = -1.0  # the wander against the reference; negative until there has been one
    systematic: float = 0.0  # the error in the estimate that averaging cannot remove
    crowd: float = 1.0  # the voters' typical unrest
    has_reference: bool = False
    is_split: bool = False
    is_deserted: bool = False  # only a sensor that was set aside is left
    accord: float = 0.0  # the last time that a majority agreed
    conflict: Cusum = field(default_factory=Cusum)
    usual_level: float = 0.0
    level_variance: float = 0.0

    def sit(self, time: float, peers: list[Peer], level: float, circle: float) -> None:
        """Meets after a round of readings, or a recess. `circle` is the turn of an angle, or 0."""
        for peer in peers:
            self._settle(peer, circle)
        self.gauge = 0.0
        voters = [p for p in peers if p.votes()]
        self.voters, self.is_deserted = len(voters), False
        voters = [p for p in voters if not self._has_leapt(p)]
        if not voters:
            responsive = [p for p in peers if p.responds()]
            self.is_deserted = len(responsive) == 1 and responsive[0].dossier.shifted.raised
            voters = self._nearest(responsive)
        self.zero.fix(peers, level + self.centre)
        if self.is_deserted:
            away = voters[0].dossier.shift.mean - self.centre
            self.systematic = away * away + self.zero.variance
        elif voters:
            self._schedule(peers, voters)
            self._compare(time, peers, voters, level)
        is_calm = self.rounds > FIRST_WANDER_ROUNDS and self.conflict.evidence == 0
        self.recess = RECESS if is_calm and all(_is_clear(p) for p in peers) else 1

    def _has_leapt(self, peer: Peer) -> bool:
        """It has jumped away where the world did not. Such sensors have no vote, however many they are."""
        dossier = peer.dossier
        is_fresh = dossier.shifted.evidence > 0 and dossier.shift.jumped_at >= dossier.shifted.since
        return is_fresh and not peer.is_reference and not self._agrees(peer, self.centre, dossier.last_noise)

    def _nearest(self, peers: list[Peer]) -> list[Peer]:
        """With nobody sound, those that keep the estimate about where it was."""
        distances = [abs(p.dossier.shift.mean - self.centre) for p in peers]
        reach = GATE * (min(distances, default=0.0) + math.sqrt(self.tolerance))
        return [p for p, distance in zip(peers, distances, strict=True) if distance <= reach]

    def _settle(self, peer: Peer, circle: float) -> None:
        dossier = peer.dossier
        away = nearest_turn(dossier.shift.mean - self.gauge - self.centre, 0.0, circle)
        if dossier.is_far:
            # It has no usual offset worth keeping. Following it closely lets it be forgiven once it is mended.
            zero = self.zero.level
            dossier.calibration.offset = nearest_turn(dossier.calibration.offset + away, zero, circle)
            dossier.calibration.count, away = SHIFT_MEMORY, 0.0
        dossier.shift.mean = self.centre + away

    def _schedule(self, peers: list[Peer], voters: list[Peer]) -> None:
        """Every shift is averaged over the same stretch of time, so that a fast sensor's does not absorb the signal."""
        usual = sorted([p.period for p in voters])
        period, total = usual[len(usual) // 2], 0.0
        for peer in peers:
            dossier, own = peer.dossier, peer.period
            dossier.memory = SHIFT_MEMORY * max(period / own if period and own else 1.0, LEAST_MEMORY)
            dossier.share = dossier.memory * peer.voice() / dossier.last_noise if peer.votes() else 0.0
            total += dossier.share
        for peer in peers:
            peer.dossier.share = peer.dossier.share / total if total else 1.0

    def _compare(self, time: float, peers: list[Peer], voters: list[Peer], level: float) -> None:
        self.rounds += self.recess
        first_wander = FIRST_WANDER * FIRST_WANDER * FIRST_WANDER_ROUNDS / (FIRST_WANDER_ROUNDS + self.rounds)
        # A median deviation among few understates how far any one strays, since one of them is the median itself.
        wander = self.wander * (len(voters) / (len(voters) - 2) if len(voters) > 2 and not self.has_reference else 1.0)
        self.lasting_tolerance = max(wander, LEAST_WANDER * LEAST_WANDER * self.zero.spread)
        self.tolerance = max(self.lasting_tolerance, first_wander * self.zero.spread)
        references = [p for p in voters if p.is_reference]
        self.has_reference = bool(references)
        pivots = references or voters
        consensus = self._consensus(pivots)
        self.is_split = not self._has_majority(pivots, consensus)
        if not self.is_split:
            self.accord = time
        else:
            favoured = self._break_tie(pivots, peers, level)
            if favoured:
                pivots, consensus, self.is_split = favoured, self._consensus(favoured), False
        self.conflict.weigh(time, ALARM if self.is_split else -ALARM)

        names = [p.name for p in pivots]
        self.held *= 1 - self.recess / SHIFT_MEMORY
        if names != self.pivots and self.accord == time and not self.has_reference:
            limit = GATE * math.sqrt(self.tolerance)
            self.held = max(-limit, min(limit, self.centre - consensus.centre))
        self.pivots, self.centre = names, consensus.centre + self.held

        # With three or more, the others' present scatter excuses as much in any one.
        allowed = consensus.noise + (consensus.scatter if len(pivots) > 2 else self.tolerance)
        for peer in peers:
            dossier = peer.dossier
            dossier.deviation = dossier.shift.mean - consensus.median
            own = peer.shift_variance() + dossier.last_noise / max(1.0, dossier.calibration.count)
            outward = self._outward(peer, dossier.deviation)
            dossier.surprise = outward * outward / (own + allowed)
        # Where most look faulty, the standard may be too strict, or the wrong ones may have been set aside.
        aside = [p for p in peers if p.responds() and not p.votes() and not p.dossier.is_far]
        is_outnumbered = len(aside) > len(voters) and not self.has_reference
        self._learn_wander(peers, voters + aside if is_outnumbered else voters)
        self.systematic = self.zero.variance + min([_repeated_error(p, len(voters) == 1) for p in voters])
        if self.has_reference:
            self.systematic += consensus.noise
        else:
            self.systematic += unaveraged(consensus.scatter, len(pivots)) + max(0.0, self.calibration_error) / 2
        if is_outnumbered:
            reach = min([abs(p.dossier.deviation) for p in aside]) / 2  # so the 95% interval reaches the nearest
            self.systematic += reach * reach
        unrest = sorted([p.dossier.noise.ratio for p in voters])
        self.crowd = max(1.0, unrest[(len(unrest) - 1) // 2])
        if self.accord == time:
            distance, rate = level + self.centre - self.usual_level, self.recess / self.rounds
            self.usual_level += rate * distance
            self.level_variance += rate * (distance * distance * (1 - rate) - self.level_variance)

    def _consensus(self, members: list[Peer]) -> Consensus:
        return Consensus(
            [p.dossier.shift.mean for p in members],
            [p.shift_variance() for p in members],
            [p.voice() for p in members],
            self.tolerance,
        )

    def _outward(self, peer: Peer, deviation: float) -> float:
        """The size of a deviation, less the part that only brings an uncalibrated sensor closer to its peers."""
        offset = peer.dossier.calibration.offset - self.zero.level
        is_inward = offset * deviation < 0 and self.calibration_error < 0 and not peer.is_anchor
        return max(0.0, abs(deviation) - abs(offset)) if is_inward else abs(deviation)

    def _agrees(self, peer: Peer, shift: float, variance: float) -> bool:
        distance = self._outward(peer, peer.dossier.shift.mean - shift)
        return distance * distance < ACCUSE * (peer.shift_variance() + variance + self.tolerance)

    def _has_majority(self, members: list[Peer], consensus: Consensus) -> bool:
        return 2 * sum([self._agrees(p, consensus.median, consensus.noise) for p in members]) > len(members)

    def _break_tie(self, voters: list[Peer], peers: list[Peer], level: float) -> list[Peer]:
        """With no majority: those that did not jump, or freeze, or that a suspect bears out, or that read as usual."""
        steady = [p for p in voters if p.dossier.shift.jumped_at < self.accord]
        lively = [p for p in voters if not p.dossier.repeats.is_frozen()]
        suspects = [p for p in peers if p.dossier.is_live and p.dossier.fault in ("offset", "drifting")]
        borne_out = [
            p for p in voters if any(self._agrees(s, p.dossier.shift.mean, p.dossier.shift.variance) for s in suspects)
        ]
        novelty = [
            (level + p.dossier.shift.mean - self.usual_level) ** 2
            / (self.level_variance + self.tolerance + p.dossier.last_noise)
            for p in voters
        ]
        least = min(novelty)
        familiar = [p for p, n in zip(voters, novelty, strict=True) if least < FAMILIAR and n < least + ALARM]
        for camp in (steady, lively, borne_out, familiar):
            if 0 < len(camp) < len(voters) and self._has_majority(camp, self._consensus(camp)):
                return camp
        return []

    def _learn_wander(self, peers: list[Peer], voters: list[Peer]) -> None:
        """How far sound sensors typically stray from their usual offsets, beyond what noise explains."""
        if self.has_reference:
            voters = [p for p in peers if self.calibrates(p) and not p.is_reference]
        if len(voters) < (1 if self.has_reference else 2):
            return
        spread = SD_PER_MAD * median([abs(p.dossier.deviation) for p in voters])
        noise = median([p.shift_variance() for p in voters])
        seen = min(spread * spread - noise, WANDER_CLIP * (self.tolerance + noise))
        self.wander += self.recess * (seen - self.wander) / min(FIRST_WANDER_ROUNDS + self.rounds, WANDER_MEMORY)
        if self.has_reference:
            self.calibration_error = max(0.0, self.wander)

    def calibrates(self, peer: Peer) -> bool:
        """A change of offset is a fault and is not calibrated away, except for a slow one that a reference shows."""
        dossier = peer.dossier
        if not dossier.is_live or peer.is_new() or dossier.is_far:
            return False
        if self.has_reference:
            return dossier.fault in ("", "drifting")
        return self.calibration_error < 0 and not dossier.fault and dossier.surprise < ACQUIT and not self.is_split
