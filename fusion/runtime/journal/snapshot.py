"""A core's whole state as one row of the journal."""

import json
import zlib
from collections.abc import Iterator
from typing import Any, Final, NamedTuple

from fusion.runtime.journal.core import Core
from fusion.runtime.journal.store import Kind, Row

# How deep in the saved state each estimate's part lies.
_ESTIMATE_DEPTH: Final = 3


def _json_pieces(value: Any, depth: int) -> Iterator[str]:
    if not (depth and value and isinstance(value, dict)):
        yield json.dumps(value, separators=(",", ":"))
        return
    for index, (key, item) in enumerate(value.items()):
        yield f"{',' if index else '{'}{json.dumps(str(key))}:"
        yield from _json_pieces(item, depth - 1)
    yield "}"


class Snapshot(NamedTuple):
    kind: Kind
    time: float
    state: dict[str, Any]

    def packed(self) -> Row:
        """An estimate at a time, because the JSON encoder lets no other thread run."""
        packer = zlib.compressobj(1)
        parts = [packer.compress(piece.encode()) for piece in _json_pieces(self.state, _ESTIMATE_DEPTH)]
        return Row(self.kind, self.time, b"".join([*parts, packer.flush()]))


def take_snapshot(core: Core, kind: Kind) -> Snapshot:
    """It shares nothing changeable with the core, so another thread may pack it."""
    return Snapshot(kind, core.now, core.save())
