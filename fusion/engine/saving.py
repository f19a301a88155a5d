"""One estimate's state as strict JSON data, and back. See docs/reference/stored-state.md."""

import math
from typing import Any

from fusion.engine.channel import Channel
from fusion.engine.declarations import Change
from fusion.engine.estimator import Estimator
from fusion.engine.record import Output, Record, SensorStatus, Status
from fusion.engine.stored import ENGINE
from fusion.engine.timeline import Instant, Timeline


def save_channel(channel: Channel) -> dict[str, Any]:
    return {**channel.estimator.save(), "told": told_of(channel), "timeline": _save_timeline(channel.timeline)}


def told_of(channel: Channel) -> dict[str, Any]:
    """What no rollback takes back."""
    told: dict[str, Any] = {
        "until": ENGINE.encode(channel.told_until),
        "status": None if channel.told_status is None else channel.told_status.value,
        "sensors": {name: status.value for name, status in channel.told_sensors.items()},
        "shown": None if channel.latest is None else channel.latest.time,
        "due": ENGINE.encode(channel.due),
        "revision": ENGINE.encode(channel.revision_due),
        "lags": {member.name: member.lag for member in channel.estimator.members if member.lag},
        "paused": sorted(channel.paused),
        "resumed": {m.name: ENGINE.encode(m.resumed) for m in channel.estimator.members if m.resumed > -math.inf},
    }
    reports = {} if channel.latest is None else channel.latest.sensors
    told["lapsed"] = {
        member.name: member.name in reports and reports[member.name].status is SensorStatus.STALE  # as it was shown
        for member in channel.estimator.members
        if member.lapsed == member.presence.heard
    }
    gathering = channel.gathering
    if gathering.count:
        told["gathering"] = ENGINE.encode(
            [gathering.time, gathering.count, gathering.awaited, gathering.held, gathering.due]
        )
    return told


def load_channel(channel: Channel, saved: dict[str, Any], change: Change | None, out: list[Output]) -> None:
    """Raises for data that it cannot read. A belief that reads but is of no use is restarted."""
    if change is not None and not change.keeps_method:
        saved = saved | {"method": None}
    is_exact = channel.estimator.load(saved)
    if is_exact and saved.get("rewound"):
        _catch_up(channel.estimator, saved)
    is_unchanged = is_exact and change is None
    _load_timeline(channel.timeline, saved["timeline"], revisable=is_unchanged)
    adopt_told(channel, saved["told"], change, is_unchanged)
    shown = saved["told"]["shown"]
    if shown is not None:
        if not is_unchanged:
            # A shorter timeout may have passed already, so the statuses are looked at again.
            shown = channel.due = channel.told_until
        try:
            channel.latest = shown_record(channel, saved["told"], shown)
        except Exception as error:
            channel.restart(error, shown, out)


def _catch_up(estimator: Estimator, saved: dict[str, Any]) -> None:
    estimator.load(saved | saved["timeline"]["before"])
    for readings in ENGINE.decode(saved["timeline"]["instants"]):
        known = [reading for reading in readings if reading.sensor in estimator.member]
        estimator.update(max([reading.time for reading in readings]), known)


def adopt_told(channel: Channel, told: dict[str, Any], change: Change | None, is_unchanged: bool) -> None:
    channel.told_until, channel.due = ENGINE.decode([told["until"], told["due"]])
    channel.is_calm = False
    channel.told_status = None if told["status"] is None else Status(told["status"])
    channel.told_sensors = {
        name: SensorStatus(s) for name, s in told["sensors"].items() if name in channel.spec.sensors
    }
    for sensor in () if change is None else change.recalibrated:
        channel.estimator.forget(sensor)
    for member in channel.estimator.members:
        member.resumed = ENGINE.decode(told.get("resumed", {}).get(member.name, -math.inf))
    channel.switch({sensor for sensor in told.get("paused", []) if sensor in channel.spec.sensors})
    if is_unchanged:
        channel.revision_due = ENGINE.decode(told.get("revision", math.inf))
        if "gathering" in told:
            gathering = channel.gathering
            gathering.time, gathering.count, gathering.awaited, gathering.held, gathering.due = ENGINE.decode(
                told["gathering"]
            )
        for sensor, lag in told.get("lags", {}).items():
            channel.estimator.member[sensor].lag = lag
        stale = [sensor for sensor, status in channel.told_sensors.items() if status is SensorStatus.STALE]
        for sensor in told.get("lapsed", stale):
            channel.lapse(sensor)


def shown_record(channel: Channel, told: dict[str, Any], time: float) -> Record:
    """A sensor may have turned stale after the last record, with only an event to say so."""
    members = channel.estimator.members
    later = [member for member in members if not told.get("lapsed", {}).get(member.name, True)]
    lapses = [member.lapsed for member in later]
    for member in later:
        member.lapsed = math.nan
    record = channel.record(time)
    for member, lapsed in zip(later, lapses, strict=True):
        member.lapsed, member.status, member.has_changed = lapsed, SensorStatus.STALE, True
    return record


def bounds(timeline: Timeline) -> dict[str, Any]:
    """The ends of what a rollback needs."""
    keep = timeline.first_needed()
    closed = timeline.instants[keep - 1].time if keep else timeline.closed
    return {"newest": ENGINE.encode(timeline.newest), "closed": ENGINE.encode(closed)}


def _save_timeline(timeline: Timeline) -> dict[str, Any]:
    open_instants = timeline.instants[timeline.first_needed() :]
    before = open_instants[0].before if open_instants else None
    return {
        **bounds(timeline),
        "before": None if before is None else timeline.estimator.write(before),
        "unrevised": ENGINE.encode(timeline.unrevised),
        "instants": [ENGINE.encode(instant.readings) for instant in open_instants],
    }


def _load_timeline(timeline: Timeline, saved: dict[str, Any], revisable: bool) -> None:
    """Instants that were applied under other declarations, or by another method, are not `revisable`."""
    timeline.newest = timeline.closed = ENGINE.decode(saved["newest"])
    before = timeline.estimator.read(saved["before"]) if revisable and saved["instants"] else None
    if before is not None:
        timeline.closed = ENGINE.decode(saved["closed"])
        instants = ENGINE.decode(saved["instants"])
        timeline.instants = [Instant(timeline.cell(readings[0].time), readings) for readings in instants]
        timeline.instants[0].before, timeline.since_checkpoint = before, sum(map(len, instants))
        timeline.unrevised = ENGINE.decode(saved.get("unrevised", math.inf))
