"""Offsets are known only up to a constant. This fixes it, and says how uncertain that leaves the estimate."""

import math
from dataclasses import dataclass
from typing import Final

from fusion.kinds.level.peer import Peer
from fusion.trust.consensus import NOISE_ALLOWANCE, Consensus
from fusion.trust.outliers import GATE, GATE_SQUARED

# The share of the offsets' variance that is taken to be common to all sensors, and so does not average out.
SHARED_BIAS: Final = 0.25
# An offset is a fault at this many times the peers' spread, and more where few peers make that spread uncertain.
FAR: Final = 4.0
# It is forgiven only once it is back within this share of that limit.
FAR_RELEASE: Final = 0.5
# A reading is taken to be in the wrong unit if converting it removes all but this share of its offset.
UNIT_MATCH: Final = 0.05
# (a sensor's unit, the estimate's, scale, offset): reading = scale · estimate + offset.
_UNIT_ERRORS: Final = (
    ("°F", "°C", 1.8, 32.0),
    ("K", "°C", 1.0, 273.15),
    ("°C", "°F", 1 / 1.8, -32 / 1.8),
    ("°C", "K", 1.0, -273.15),
)
# Stands in for a variance that is not known yet, so that it can be divided by.
UNKNOWN: Final = 1e-200


def unaveraged(variance: float, sensors: int) -> float:
    """What remains in a mean of errors with this variance."""
    return variance * (SHARED_BIAS + (1 - SHARED_BIAS) / sensors)


def likely_unit(reading: float, estimate: float, unit: str) -> str:
    """The temperature unit in which the reading would agree with the estimate, or "". No unit is taken as °C."""
    for theirs, ours, scale, offset in _UNIT_ERRORS:
        is_ours = (unit or "°C")[-1].upper() == ours[-1]
        if is_ours and abs(reading - scale * estimate - offset) < UNIT_MATCH * abs(reading - estimate):
            return theirs
    return ""


@dataclass(slots=True)
class Zero:
    """Every sensor that ever worked has a say, so that the zero holds when one leaves."""

    unit: str = ""
    level: float = 0.0
    spread: float = 0.0  # the variance of the sound sensors' offsets, beyond noise
    variance: float = 0.0
    exceeds_accuracy: bool = False  # they differ by more than their declared accuracies allow

    def fix(self, peers: list[Peer], level: float) -> None:
        known = [p for p in peers if p.has_worked()]
        if not known:
            return
        ordinary = [p for p in known if not p.is_reference]
        if len(ordinary) > 2:
            self._find_far(ordinary)
        elif len(known) == 2:
            self._find_wrong_unit(known, level)
        sound = [p for p in known if not p.dossier.is_far] or known
        offsets = self._consensus(sound)
        # One odd sensor among many must not pass for a wide spread.
        most = GATE * (offsets.spread + math.sqrt(offsets.noise)) if len(sound) > 3 else math.inf
        squares = noise = 0.0
        for peer in sound:
            distance = min(most, abs(peer.dossier.calibration.offset - offsets.centre))
            squares += distance * distance
            noise += peer.dossier.last_noise / peer.dossier.calibration.count
        self.spread = max(0.0, squares - NOISE_ALLOWANCE * noise) / max(1, len(sound) - 1)

        anchors = [p for p in known if p.is_reference] or [p for p in known if p.is_anchor]
        self.level = self._consensus(anchors).centre if anchors else offsets.centre
        self.variance = 0.0 if anchors else unaveraged(self.spread, len(sound))
        declared = [p.accuracy * p.accuracy for p in anchors or sound if p.accuracy]
        if declared:
            self.variance += 1 / sum([1 / variance for variance in declared], 0.0)
        is_promised = not anchors and len(declared) == len(sound)
        self.exceeds_accuracy = is_promised and self.spread > GATE_SQUARED * max(declared)

    def _find_far(self, peers: list[Peer]) -> None:
        offsets = self._consensus(peers)
        for peer in peers:
            dossier = peer.dossier
            limit = FAR * offsets.spread * len(peers) / (len(peers) - 2)
            limit += GATE * math.sqrt(max(dossier.last_noise, offsets.noise) + peer.accuracy * peer.accuracy)
            distance = abs(dossier.calibration.offset - offsets.median)
            dossier.is_far = not peer.is_anchor and distance > limit * (FAR_RELEASE if dossier.is_far else 1.0)

    def _find_wrong_unit(self, pair: list[Peer], level: float) -> None:
        """Two cannot outvote each other, but a conversion that makes them agree is evidence enough."""
        for index in range(2):
            peer, other = pair[index], pair[1 - index]
            mine, theirs = peer.dossier.calibration.error_at(level), other.dossier.calibration.error_at(level)
            is_apart = (mine - theirs) * (mine - theirs) > GATE_SQUARED * peer.dossier.last_noise
            is_judged = is_apart and not peer.is_anchor
            peer.dossier.is_far = is_judged and bool(likely_unit(level + mine, level + theirs, self.unit))

    def _consensus(self, peers: list[Peer]) -> Consensus:
        # A sensor that is declared more accurate than its peers' spread has that much more say.
        return Consensus(
            [p.dossier.calibration.offset for p in peers],
            [p.dossier.last_noise / p.dossier.calibration.count + p.accuracy * p.accuracy + UNKNOWN for p in peers],
            [p.voice() * (max(1.0, self.spread / (p.accuracy * p.accuracy)) if p.accuracy else 1.0) for p in peers],
        )
