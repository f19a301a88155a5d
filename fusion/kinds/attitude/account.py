"""What an attitude's records say of its status, its sensors and its error, from one step to the next."""

import math
from typing import Any, Final

from fusion.engine.record import SensorReport, SensorStatus, Status
from fusion.filtering.angles import wrapped
from fusion.kinds.attitude.inertial import COMPASS
from fusion.kinds.attitude.motion import HEADING, IRON, UNKNOWN
from fusion.kinds.attitude.reasons import trouble
from fusion.kinds.attitude.rotation import DEGREE, Quaternion, Vector, angles, length, plus, scaled, vector_at
from fusion.kinds.attitude.source import Source, Sources
from fusion.kinds.attitude.strapdown import LONGEST_WAIT
from fusion.kinds.attitude.tracker import Track, Tracker
from fusion.kinds.attitude.vote import disputants
from fusion.trust import wording

# An accelerometer's own bias tilts the vertical by about this much, unseen.
TILT_FLOOR: Final = 0.5 * DEGREE
# The heading's standard deviation where the field that gave it has hardly been seen again, as with wrong axes. The
# heading may then be anything, and three of these cover the circle.
UNCONFIRMED_HEADING: Final = 60 * DEGREE
# Angles are published to this many parts of a degree, which keeps records short.
_PARTS: Final = 10_000.0


class Account:
    """`began` is the time of the estimate's first reading."""

    def __init__(self, tracker: Tracker, sources: Sources, began: float) -> None:
        self.reports = {name: _report(source, tracker) for name, source in sources.named.items()}
        self.status, self.reason = _verdict(tracker, sources, began)
        self.variances = _variances(tracker)


def offset_of(source: Source, tracker: Tracker) -> Vector:
    """What has been learned to take from a sensor's readings, in the body's frame."""
    if source.quantity == COMPASS:
        compass = tracker.track.compasses[source.name]
        return scaled(vector_at(tracker.belief().mean, compass.start + IRON), compass.strength)
    return plus(source.stream.offset, tracker.bias, 1.0 if source.is_gyro else 0.0)


def published(attitude: Quaternion, north: str) -> tuple[Quaternion, dict[str, Any]]:
    """A record's value, and its further fields."""
    if attitude[0] < 0:
        attitude = (-attitude[0], -attitude[1], -attitude[2], -attitude[3])
    roll, pitch, heading = angles(attitude)
    heading = _rounded(wrapped(_rounded(heading), 360.0))
    return attitude, {"roll": _rounded(roll), "pitch": _rounded(pitch), "heading": heading, "north": north}


def sd_of(variance: float, missed: float) -> float:
    return _rounded(math.sqrt(min(UNKNOWN, variance + missed * missed)) / DEGREE)


def _rounded(degrees: float) -> float:
    return math.floor(degrees * _PARTS + 0.5) / _PARTS


def _is_north_unconfirmed(track: Track) -> bool:
    return bool(track.compasses) and all(compass.is_unconfirmed() for compass in track.compasses.values())


def _variances(tracker: Tracker) -> Vector:
    """The filter's, and what it does not know of."""
    if tracker.is_distrusted():
        return UNKNOWN, UNKNOWN, UNKNOWN
    track, covariance = tracker.track, tracker.belief().covariance
    tilt = TILT_FLOOR * TILT_FLOOR + track.disputed_tilt * track.disputed_tilt
    heading = track.disputed_heading * track.disputed_heading
    if not track.compasses:
        heading = UNKNOWN if track.is_blind else 0.0
    elif tracker.keeps_losing_north():
        heading = UNKNOWN
    elif _is_north_unconfirmed(track):
        heading += UNCONFIRMED_HEADING * UNCONFIRMED_HEADING
    return covariance[0][0] + tilt, covariance[1][1] + tilt, covariance[HEADING][HEADING] + heading


def _report(source: Source, tracker: Tracker) -> SensorReport:
    track = tracker.track
    status, reason = trouble(source, track.filter.time)
    trust = source.trust if status is SensorStatus.OK else 0.0
    if source.is_accelerometer:
        trust *= track.sway.confidence()
    elif not source.is_gyro:
        compass = track.compasses[source.name]
        trust *= compass.confidence()
        if status is SensorStatus.OK and compass.disturbed.raised:
            reason = f"has been in a disturbed field for {wording.duration(compass.time - compass.disturbed.since)}"
            reason += "; if that never ends, check its `axes`" if compass.is_unconfirmed() else ""
    return SensorReport(
        status, round(trust, 3), source.noise() or None, length(offset_of(source, tracker)) or None, reason
    )


def _verdict(tracker: Tracker, sources: Sources, began: float) -> tuple[Status, str | None]:
    track, time = tracker.track, tracker.track.filter.time
    if not track.has_levelled:
        wrong = [
            f"{source.name} {trouble(source, time)[1]}" for source in sources.accelerometers if not source.is_sound()
        ]
        return Status.STARTING, wrong[0] if wrong else "waiting for an accelerometer to show the vertical"
    for sort in (sources.gyros, sources.accelerometers, sources.compasses):
        if names := disputants(sort):
            return Status.CONFLICT, f"{' and '.join(names)} disagree, and too few are left to outvote one"
    if track.is_blind and time - began > LONGEST_WAIT:
        return Status.DEGRADED, "no gyro can be used, so each moment's attitude is only a rough one"
    if tracker.is_distrusted():
        return Status.CONFLICT, "the gyro and the accelerometer keep disagreeing; check their `axes` and `unit`"
    if tracker.keeps_losing_north():
        return Status.CONFLICT, "the gyro and the compass keep disagreeing; check their `axes` and `unit`"
    if track.alignment is not None:
        return Status.STARTING, "finding the vertical"
    if _is_north_unconfirmed(track):
        return Status.DEGRADED, "the magnetic field keeps changing; if that never ends, check each sensor's `axes`"
    tests = [track.compasses[source.name].disturbed for source in sources.compasses if source.is_sound()]
    if tests and all(test.raised for test in tests):
        lasted = wording.duration(time - max([test.since for test in tests]))
        return Status.DEGRADED, f"the magnetic field has been disturbed for {lasted}; the gyro carries the heading"
    return Status.OK, None
