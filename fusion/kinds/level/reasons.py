"""Says what is wrong in words that a technician can act on."""

import math
from typing import Final

from fusion.engine.record import SensorStatus
from fusion.kinds.level.health import CEILING, EVIDENCE, Health
from fusion.kinds.level.source import Source
from fusion.trust import wording

# A reading is taken to be in the wrong unit if converting it removes all but this share of its error.
UNIT_MATCH: Final = 0.05
# (a sensor's unit, the estimate's, scale, offset): reading = scale · estimate + offset.
_UNIT_ERRORS: Final = (
    ("°F", "°C", 1.8, 32.0),
    ("K", "°C", 1.0, 273.15),
    ("°C", "°F", 1 / 1.8, -32 / 1.8),
    ("°C", "K", 1.0, -273.15),
)


def likely_unit(reading: float, estimate: float, unit: str | None) -> str:
    """The temperature unit in which the reading would agree with the estimate, or "". No unit is taken as °C."""
    for theirs, ours, scale, offset in _UNIT_ERRORS:
        is_near = abs(reading - scale * estimate - offset) < UNIT_MATCH * abs(reading - estimate)
        if is_near and (unit or "°C").lstrip("°").removeprefix("deg").upper() == ours[-1]:
            return theirs
    return ""


def sensor_reason(source: Source, health: Health, time: float, level: float, unit: str | None) -> str:
    """`health` is the verdict that stands, and `level` the present value of those that gave it."""
    lasted, flatline = wording.duration(time - health.since), source.flatline
    others = "the others" if health is source.health else "the reference"
    if flatline.is_stuck:
        moved = level - flatline.level
        return (
            f"has read {wording.reading(source.latest.raw, unit)} for {wording.duration(time - flatline.since)} "
            f"while the others {'rose' if moved > 0 else 'fell'} by {wording.size(moved, unit)}"
        )
    if not health.is_named:
        return f"agrees with {others} again, but its fault has returned before, so it is on probation"
    if health.status is SensorStatus.STUCK:
        return f"has begun to change again after {lasted}, and is on probation"
    if health.status is SensorStatus.NOISY:
        habit = min(source.variance(), health.baseline.fast.ee)
        now, usual = wording.size(math.sqrt(health.scatter), unit), wording.size(math.sqrt(habit), unit)
        return f"has scattered by {now} for {lasted}, against its usual {usual}"
    if health.ratio < 1 and health.odds < CEILING - EVIDENCE * 2:
        return f"agrees with {others} again after {lasted}, and is on probation"
    apart = f"{wording.size(health.size, unit)} {'above' if health.size > 0 else 'below'} {others}"
    if theirs := likely_unit(level + health.size, level, unit):
        return f'has read {apart} for {lasted}: likely a unit error, so try unit = "{theirs}" for it'
    if health.status is SensorStatus.DRIFTING:
        return f"has drifted {apart}, and has been out of line for {lasted}"
    if abs(source.frame.base) > abs(health.size) / 2 and health is source.health:
        return f"has read {apart} for {lasted}, far more than they differ"
    return f"has read {apart} for {lasted}, since a sudden change"
