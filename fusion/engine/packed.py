"""An estimate that is not in use, in a quarter of the room: a checkpoint, and the readings that came after it."""

import math
from typing import Any

from fusion.engine.channel import Channel
from fusion.engine.declarations import Change
from fusion.engine.observation import Observation
from fusion.engine.packing import as_json
from fusion.engine.plain_pickle import dumps, loads
from fusion.engine.record import Output, Record
from fusion.engine.saving import adopt_told, bounds, load_channel, save_channel, shown_record, told_of
from fusion.engine.spec import Estimate
from fusion.engine.stored import ENGINE
from fusion.engine.timeline import CHECKPOINT_SPACING, Instant


class Form:
    """How estimates were packed: their method's version and its packer's table. One from a disk has no `spec`."""

    def __init__(self, version: int, table: list[Any], spec: Estimate | None = None, fields: Any = ()) -> None:
        self.version, self.table, self.spec, self.fields = version, table, spec, fields
        # Asked for at every reading, and quicker to reach here than in a spec, which is not compiled.
        self.sensors: set[str] = set() if spec is None else set(spec.sensors)
        self.window: float = 0.0 if spec is None else spec.window


def form_of(channel: Channel) -> Form:
    estimator = channel.estimator
    return Form(estimator.method().version, estimator.packer().table, channel.spec, estimator.fields)


class Packed:
    """Beside the bytes is all that is asked of an estimate that has no news. `awaits` says that `expect` is news."""

    def __init__(self, data: bytes, form: Form, latest: Record | None, due: float, heard: float, awaits: bool) -> None:
        self.data, self.form, self.latest = data, form, latest
        self.due, self.heard, self.awaits = due, heard, awaits


def pack(channel: Channel, form: Form) -> Packed | None:
    """`None` while readings wait to be applied, or where the state is such as only `save_channel` can deal with."""
    estimator, timeline, latest = channel.estimator, channel.timeline, channel.latest
    if timeline.waits() or channel.gathering.held or estimator.packer().table != form.table:
        return None
    instants = timeline.instants[timeline.first_needed() :]
    try:
        before = instants[0].before if instants else None
        checkpoint = estimator.checkpoint() if before is None else before
        since = estimator.packer().pack([estimator.presence, [instant.readings for instant in instants]])
        packings = checkpoint[0], ENGINE.encode(checkpoint[1]), since[0], ENGINE.encode(since[1])
        data = dumps((packings, bounds(timeline), told_of(channel), estimator.physical() | estimator.promises()))
    except Exception:
        return None
    if latest is not None and latest.fields == form.fields:
        latest.fields = form.fields  # shared, which saves 400 bytes
    awaits = latest is None or any(member.resumed == math.inf for member in estimator.members)
    return Packed(data, form, latest, channel.due, timeline.newest, awaits)


def unpack(packed: Packed, channel: Channel, is_kept: bool) -> None:
    """Into a new channel whose form is the same. See `Channel.adopt_pauses` for `is_kept`."""
    packings, ends, told, described = loads(packed.data)
    estimator, timeline = channel.estimator, channel.timeline
    channel.adopt_pauses(set(told["paused"]), is_kept)
    estimator.adopt_promises(described)
    checkpoint = packings[0], ENGINE.decode(packings[1])
    estimator.rollback(checkpoint)
    timeline.newest, timeline.closed = ENGINE.decode(ends["newest"]), ENGINE.decode(ends["closed"])
    instants: list[list[Observation]] = estimator.packer().unpack((packings[2], ENGINE.decode(packings[3])))[1]
    # Only the first checkpoint is packed again, so it is moved up to the first instant that is still open.
    is_behind = False
    for readings in instants:
        instant = Instant(timeline.cell(readings[0].time), readings)
        if instant.cell < timeline.cell(timeline.newest - timeline.lateness):
            timeline.closed, is_behind = instant.time, True
        else:
            if not timeline.instants:
                instant.before = estimator.checkpoint() if is_behind else checkpoint
            timeline.instants.append(instant)
        estimator.update(instant.time, instant.readings)
    timeline.since_checkpoint = CHECKPOINT_SPACING
    adopt_told(channel, told, None, True)
    channel.latest = packed.latest
    if packed.latest is None and told["shown"] is not None:
        channel.latest = shown_record(channel, told, told["shown"])


def told_in(packed: Packed) -> dict[str, Any]:
    told: dict[str, Any] = loads(packed.data)[2]
    return told


def load_packed(channel: Channel, packed: Packed, change: Change | None, out: list[Output]) -> None:
    """As `load_channel`, for a channel whose form or declarations differ. The packed estimate is then spent."""
    if packed.form.spec is None:
        load_channel(channel, _as_saved(packed), change, out)
    else:
        try:
            old = Channel(channel.name, packed.form.spec, channel.is_live)
            unpack(packed, old, False)
            load_channel(channel, save_channel(old), change, out)
        except Exception as error:  # a reload cannot be refused once others are spent
            channel.restart(error, packed.heard, out)
    packed.data = b""


def _as_saved(packed: Packed) -> dict[str, Any]:
    """It needs none of the classes that were packed. Its `method` is `rewound` to before the open instants."""
    packings, ends, told, described = loads(packed.data)
    presence, state = as_json(packings[0], packings[1], packed.form.table)
    present, instants = as_json(packings[2], packings[3], packed.form.table)
    before = {"presence": presence, "method": {"version": packed.form.version, "data": state}}
    timeline = {**ends, "before": before, "instants": instants}
    return {**described, **before, "presence": present, "rewound": True, "told": told, "timeline": timeline}
