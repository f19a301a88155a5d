"""What is known of a sensor that is judged by its residuals, in the stored state's physical terms."""

import math
from typing import Any, Final

from fusion.trust.noise import USUAL_MEMORY, Noise
from fusion.trust.outliers import Reliability
from fusion.trust.repeats import Repeats
from fusion.trust.shift import Shift
from fusion.trust.suspicion import CEILING, Suspicion
from fusion.trust.witness import Part, Witness

# The dataclasses that kinds keep in their state. A change to one changes the method of each kind that lists it.
NOISE_PARTS: Final[tuple[type, ...]] = (Noise, Reliability, Repeats, Shift, Suspicion)
WITNESS_PARTS: Final[tuple[type, ...]] = (Witness, Part, *NOISE_PARTS)


def one_or_all(numbers: list[float]) -> float | list[float]:
    """A size is stored as a number, or as a list for a sensor that reads several."""
    return numbers[0] if len(numbers) == 1 else numbers


def each(size: float | list[float] | None) -> list[float]:
    return [] if size is None else size if isinstance(size, list) else [size]


def describe_witness(witness: Witness, bias: float | None, gain: float, noise: float | None) -> dict[str, Any]:
    """`bias`, `gain` and `noise` are as declared."""
    parts = witness.parts
    noises = [gain * math.sqrt(part.usual) for part in parts]
    known: dict[str, Any] = {"offset": bias, "gain": gain, "readings": witness.readings}
    known["noise"] = one_or_all(noises) if all(noises) else noise
    noisy = [part.noise.noisy.since for part in parts if part.noise.noisy.raised]
    if witness.stuck:
        return known | {"status": "stuck", "since": max(part.repeats.since for part in parts)}
    if witness.aside:
        status, shifts = "offset" if witness.jumped else "drifting", [gain * part.shift.mean for part in parts]
        return known | {"status": status, "since": witness.offset.since, "fault": one_or_all(shifts)}
    return known | {"status": "noisy", "since": min(noisy)} if noisy else known


def resume_witness(witness: Witness, known: dict[str, Any], gain: float) -> None:
    """Fills a fresh witness. A stuck sensor is found again within a few readings."""
    noises, status = each(known["noise"]), known["status"]
    if len(noises) != len(witness.parts) or not all(noises):
        return
    witness.readings = known["readings"] or 0
    for part, noise in zip(witness.parts, noises, strict=True):
        part.usual = (noise / gain) ** 2
        part.guess(part.usual)
        part.noise.information += min(witness.readings, USUAL_MEMORY)
        if status == "noisy":
            part.noise.noisy = Suspicion(CEILING, True, known["since"])
    for part, fault in zip(witness.parts, each(known["fault"]), strict=False):
        part.shift.mean = fault / gain
    if status in ("offset", "drifting"):
        witness.offset = Suspicion(CEILING, True, known["since"])
        witness.aside, witness.jumped = True, status == "offset"
