"""What the parts of a daemon may know of the whole."""

from typing import Protocol

from fusion.engine.record import Record
from fusion.runtime.tally import Tally


class DaemonStatus(Protocol):
    tally: Tally

    def records(self) -> list[Record]: ...

    def received(self) -> int: ...

    def is_recording(self) -> bool: ...

    def failures(self) -> dict[str, str]: ...
