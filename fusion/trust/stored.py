"""What is known of a sensor that is judged by its residuals, in the stored state's physical terms."""

import math
from typing import Any, Final

from fusion.trust.cusum import CEILING, Cusum
from fusion.trust.health import Axis, Health
from fusion.trust.noise import USUAL_MEMORY, Noise
from fusion.trust.outliers import Reliability
from fusion.trust.repeats import Repeats
from fusion.trust.shift import Shift

# The dataclasses that kinds keep in their state. A change to one changes the method of each kind that lists it.
HEALTH_PARTS: Final[tuple[type, ...]] = (Health, Axis, Noise, Reliability, Repeats, Shift, Cusum)


def one_or_all(numbers: list[float]) -> float | list[float]:
    """A size is stored as a number, or as a list for a sensor that reads several."""
    return numbers[0] if len(numbers) == 1 else numbers


def each(size: float | list[float] | None) -> list[float]:
    return [] if size is None else size if isinstance(size, list) else [size]


def describe_health(health: Health, bias: float | None, gain: float, noise: float | None) -> dict[str, Any]:
    """`bias`, `gain` and `noise` are as declared."""
    axes = health.axes
    noises = [gain * math.sqrt(axis.usual) for axis in axes]
    known: dict[str, Any] = {"offset": bias, "gain": gain, "readings": health.readings}
    known["noise"] = one_or_all(noises) if all(noises) else noise
    noisy = [axis.noise.noisy.since for axis in axes if axis.noise.noisy.raised]
    if health.stuck:
        return known | {"status": "stuck", "since": max(axis.repeats.since for axis in axes)}
    if health.excluded:
        status, shifts = "offset" if health.jumped else "drifting", [gain * axis.shift.mean for axis in axes]
        return known | {"status": status, "since": health.offset.since, "fault": one_or_all(shifts)}
    return known | {"status": "noisy", "since": min(noisy)} if noisy else known


def resume_health(health: Health, known: dict[str, Any], gain: float) -> None:
    """Fills a fresh `Health`. A stuck sensor is found again within a few readings."""
    noises, status = each(known["noise"]), known["status"]
    if len(noises) != len(health.axes) or not all(noises):
        return
    health.readings = known["readings"] or 0
    for axis, noise in zip(health.axes, noises, strict=True):
        axis.usual = (noise / gain) ** 2
        axis.guess(axis.usual)
        axis.noise.information += min(health.readings, USUAL_MEMORY)
        if status == "noisy":
            axis.noise.noisy = Cusum(CEILING, True, known["since"])
    for axis, fault in zip(health.axes, each(known["fault"]), strict=False):
        axis.shift.mean = fault / gain
    if status in ("offset", "drifting"):
        health.offset = Cusum(CEILING, True, known["since"])
        health.excluded, health.jumped = True, status == "offset"
