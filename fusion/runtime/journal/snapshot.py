"""A core's whole state as rows of the journal: one of JSON, and then the estimates that are packed, if any."""

import json
import struct
import zlib
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from fusion.engine.packed import Form, Packed
from fusion.engine.record import Record, SensorReport, SensorStatus, Status
from fusion.engine.stored import ENGINE
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.inflating import inflate
from fusion.runtime.journal.store import Kind, Row

# Estimates in a part, which makes it about half a megabyte.
_PART: Final = 100
_LENGTH: Final = struct.Struct("<I")
# How deep in the saved state each estimate's part lies.
_ESTIMATE_DEPTH: Final = 3
_json: Final = json.JSONEncoder(separators=(",", ":")).encode
_STATUSES: Final = {status.value: status for status in SensorStatus}


class Snapshot(NamedTuple):
    kind: Kind
    time: float
    declarations: str
    state: dict[str, Any]
    packed: list[tuple[str, Packed, bytes]]  # with its bytes, which a reload may take from it

    def packed_bytes(self) -> int:
        return sum(len(data) for _, _, data in self.packed)

    def rows(self) -> Iterator[Row]:
        """A little at a time, because the JSON encoder lets no other thread run, and a copy of all would be large."""
        starts = range(0, len(self.packed), _PART)
        packer = zlib.compressobj(1)
        head = [packer.compress(f'{{"parts":{len(starts)},"declarations":{self.declarations}'.encode())]
        head += [packer.compress(piece.encode()) for piece in _json_members(self.state, _ESTIMATE_DEPTH, ",")]
        yield Row(self.kind, self.time, b"".join([*head, packer.flush()]))
        for start in starts:
            yield Row(Kind.PART, self.time, _part(self.packed[start : start + _PART]))


def take_snapshot(core: Core, kind: Kind) -> Snapshot:
    """It shares nothing changeable with the core, so another thread may write it."""
    state = core.snapshot()
    learned, firsts = state["learned"], dict[int, str]()
    every = learned["estimates"].items()
    learned["estimates"] = {name: entry for name, entry in every if not isinstance(entry, Packed)}
    learned["declared"] = {
        name: declared if (first := firsts.setdefault(id(declared), name)) == name else first
        for name, declared in learned["declared"].items()
    }
    packed = [(name, entry, entry.data) for name, entry in every if isinstance(entry, Packed)]
    return Snapshot(kind, core.now, core.config.declarations_text(), state, packed)


def _json_members(table: dict[str, Any], depth: int, opening: str) -> Iterator[str]:
    for index, (key, item) in enumerate(table.items()):
        yield f"{',' if index else opening}{_json(str(key))}:"
        if depth > 1 and item and isinstance(item, dict):
            yield from _json_members(item, depth - 1, "{")
        else:
            yield _json(item)
    yield "}"


def _part(estimates: list[tuple[str, Packed, bytes]]) -> bytes:
    forms: list[tuple[int, list[Any]]] = []
    index = []
    for name, packed, data in estimates:
        form = packed.form.version, packed.form.table
        if form not in forms:
            forms.append(form)
        due, heard = ENGINE.encode(packed.due), ENGINE.encode(packed.heard)
        index.append([name, forms.index(form), len(data), due, heard, packed.awaits, _row(packed.latest)])
    text = _json([forms, index]).encode()
    return b"".join([_LENGTH.pack(len(text)), text, *(data for _, _, data in estimates)])


def _row(record: Record | None) -> list[Any] | None:
    if record is None:
        return None
    try:
        details = ENGINE.encode(dict(record.details)) if record.details else None
    except TypeError:  # a kind can put anything there
        return None
    reports = {
        name: [r.status, r.trust, r.noise, r.bias, r.reason, r.gain, r.lag] for name, r in record.sensors.items()
    }
    head = [record.time, record.value, record.sd, record.unit, record.kind]
    return [*head, record.status, record.expires, reports, record.reason, details]


def _record(name: str, row: list[Any]) -> Record:
    time, value, sd, unit, kind, status, expires, reports, reason, details = row
    sensors = {sensor: SensorReport(_STATUSES[report[0]], *report[1:]) for sensor, report in reports.items()}
    return Record(name, time, value, sd, unit, kind, Status(status), expires, sensors, reason, ENGINE.decode(details))


def head_of(row: Row) -> dict[str, Any]:
    """All of a snapshot but its packed estimates. Each of the others is a function that gives its state."""
    return inflate(row.data, ("learned", "estimates"))


def complete(saved: dict[str, Any], rows: Iterator[Row]) -> None:
    """Makes a head what `Core.load` takes, with the parts that `rows` go on with. Raises if they are not all there."""
    learned = saved["learned"]
    declared = learned["declared"]
    declared |= {name: declared[first] for name, first in declared.items() if isinstance(first, str)}
    for _ in range(saved.get("parts", 0)):
        row = next(rows, None)
        if row is None or row.kind is not Kind.PART:
            raise ValueError("some of its estimates are missing")
        at = _LENGTH.size + int.from_bytes(row.data[: _LENGTH.size], "little")
        listed, index = json.loads(row.data[_LENGTH.size : at])
        forms = [Form(version, table) for version, table in listed]
        for name, form, size, due, heard, awaits, record in index:
            latest = None if record is None else _record(name, record)
            due, heard = ENGINE.decode(due), ENGINE.decode(heard)
            learned["estimates"][name] = Packed(row.data[at : at + size], forms[form], latest, due, heard, awaits)
            at += size
        if at != len(row.data):
            raise ValueError("a part is not as long as it says")
