"""Turns the tests of a sensor into one status that does not flap."""

from typing import Final

from fusion.kinds.level.peer import Dossier
from fusion.trust.cusum import CEILING

# A fault that returns within this many readings is the same fault. Each return doubles the probation, up to as many.
RELAPSE: Final = 300.0


def pass_verdict(time: float, dossier: Dossier) -> None:
    """Names the fault. While one lasts, its name changes at once only for a plainer one."""
    held = dossier.fault
    fault, since = _finding(time, dossier)
    dossier.sound_run += 0.0 if held else 1.0
    if held == fault or (held in ("offset", "drifting") and fault in ("offset", "drifting")):
        dossier.unsupported = 0
        return
    dossier.unsupported += 1
    is_plainer = not held or fault == "stuck" or (fault == "noisy" and held != "stuck")
    # A sensor that starts to move again waits as long as any other test takes to clear.
    wait = 2 * CEILING if fault else dossier.probation + (CEILING if held == "stuck" else 0.0)
    if not is_plainer and dossier.unsupported <= wait:
        return
    if not held:
        is_relapse = dossier.sound_run < RELAPSE
        dossier.probation = min(RELAPSE, 2 * (dossier.probation + CEILING)) if is_relapse else 0.0
        dossier.sound_run = 0.0
    dossier.fault, dossier.fault_since, dossier.unsupported = fault, since, 0


def _finding(time: float, dossier: Dossier) -> tuple[str, float]:
    """The plainest fault that the tests show just now, and when it began."""
    noisy, shifted = dossier.noise.noisy, dossier.shifted
    if dossier.repeats.stuck:
        return "stuck", dossier.repeats.since
    if noisy.raised and not dossier.is_far:
        return "noisy", noisy.since
    if shifted.raised:
        is_sudden = dossier.is_far or dossier.shift.jumped_at >= shifted.since
        return "offset" if is_sudden else "drifting", shifted.since
    return "", time
