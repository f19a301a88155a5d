"""Says what is wrong in words that a technician can act on."""

import math

from fusion.kinds.level.panel import ACQUIT, Panel
from fusion.kinds.level.peer import Peer
from fusion.kinds.level.zero import likely_unit
from fusion.trust import wording
from fusion.trust.noise import RECENT_SLACK


def sensor_reason(peer: Peer, panel: Panel, time: float, level: float, unit: str | None) -> str:
    """`level` is the filter's, with the panel's centre."""
    dossier = peer.dossier
    lasted = wording.duration(time - dossier.fault_since)
    if dossier.repeats.stuck:
        moved = level - dossier.repeats.estimate_then
        return (
            f"has read {wording.reading(dossier.repeats.value, unit)} for {lasted} "
            f"while the others {'rose' if moved > 0 else 'fell'} by {wording.size(moved, unit)}"
        )
    if dossier.fault == "stuck":
        return f"has begun to change again after {lasted}, and is on probation"
    if dossier.fault == "noisy" and dossier.noise.ratio > RECENT_SLACK:
        now, usual = math.sqrt(dossier.noise.variance(dossier.last_noise)), math.sqrt(dossier.last_noise)
        return f"has scattered by {wording.size(now, unit)} for {lasted}, against its usual {wording.size(usual, unit)}"
    others = "the reference" if panel.has_reference else "the others"
    if dossier.is_far:
        offset = dossier.calibration.error_at(level) - panel.zero.level
        reason = f"has read {_apart(offset, others, unit)} for {lasted}, far more than they differ"
        theirs = likely_unit(level + panel.zero.level + offset, level + panel.zero.level, panel.zero.unit)
        return f'{reason}: likely a unit error, so try unit = "{theirs}" for it' if theirs else reason
    if dossier.surprise < ACQUIT and not panel.is_deserted:
        return f"agrees with {others} again after {lasted}, and is on probation"
    if dossier.fault == "drifting":
        return f"has drifted {_apart(dossier.deviation, others, unit)}, and has been out of line for {lasted}"
    return f"has read {_apart(dossier.deviation, others, unit)} for {lasted}, since a sudden change"


def conflict_reason(peers: list[Peer], panel: Panel, time: float, unit: str | None) -> str:
    if panel.is_deserted:
        return "the only sensor that still reports was set aside, and nothing can check it"
    voters = [p for p in peers if p.votes()] or peers
    ranked = sorted([(p.dossier.calibration.offset + p.dossier.shift.mean, p.name) for p in voters])
    (low, lowest), (high, highest) = ranked[0], ranked[-1]
    lasted = f" for {wording.duration(time - panel.accord)}" if panel.is_split else ""
    return (
        f"{highest} and {lowest} differ by {wording.size(high - low, unit)}{lasted}, and nothing shows which is right"
    )


def _apart(amount: float, others: str, unit: str | None) -> str:
    return f"{wording.size(amount, unit)} {'above' if amount > 0 else 'below'} {others}"
