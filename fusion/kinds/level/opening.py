"""The first readings, before there is any scale by which to judge them."""

import math

from fusion.kinds.level.peer import Peer
from fusion.kinds.level.zero import UNKNOWN
from fusion.trust.consensus import Consensus, median
from fusion.trust.outliers import GATE
from fusion.trust.repeats import rounding_variance, written_step


def first_guess(peers: list[Peer]) -> tuple[float, float]:
    """A robust centre of what has been heard, and its variance, which is infinite unless noises are declared."""
    heard = [p for p in peers if p.dossier.first_values]
    pivots = [p for p in heard if p.is_reference] or heard
    noises = [p.dossier.last_noise for p in pivots]
    is_declared = min(noises) > 0
    consensus = Consensus(
        [p.latest() for p in pivots], noises if is_declared else [UNKNOWN] * len(pivots), [p.voice() for p in pivots]
    )
    if not is_declared:
        return consensus.centre, math.inf
    return consensus.centre, 1 / sum([p.voice() / (p.dossier.last_noise + consensus.scatter) for p in pivots], 0.0)


def first_noise(peer: Peer, peers: list[Peer]) -> float:
    """No less than its peers' typical noise, since too high a guess is harmless and too low a one rejects the truth."""
    if peer.dossier.last_noise > 0:
        return peer.dossier.last_noise
    known = [p.first_noise() if p.is_new() else p.dossier.last_noise for p in peers]
    known = [noise for noise in known if noise > 0]
    if not known:
        # Nothing has changed yet, which leaves the last digit and the differences between the sensors.
        values = [p.latest() for p in peers if p.dossier.first_values]
        middle = median(values)
        step, apart = written_step(peer.latest()), GATE * median([abs(value - middle) for value in values])
        return max(rounding_variance(step), apart * apart)
    return max(peer.first_noise(), median(known))
