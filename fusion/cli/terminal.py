"""What the commands share: logging and output files."""

import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from fusion.runtime.errors import InputError, printable

if TYPE_CHECKING:
    from fusion.runtime.offline.rows import Row


class _StderrHandler(logging.Handler):
    """Looks up `sys.stderr` each time, so that a live display can keep its place below the log."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


def log_to_stderr() -> None:
    log = logging.getLogger("fusion")
    log.handlers = [_StderrHandler()]
    log.setLevel(logging.INFO)
    # aiomqtt logs what it also raises.
    logging.getLogger("mqtt").setLevel(logging.CRITICAL)


def check_is_no_input(out: Path, inputs: Iterable[Path]) -> None:
    if out.resolve() in [path.resolve() for path in inputs]:
        raise InputError(f"{out} is also an input; choose another name for the output")


def write_rows(rows: Iterable["Row"], path: Path | None) -> int:
    """Writes to the file, or JSON Lines to standard output. Returns the number of rows."""
    from fusion_adapters.outputs import open_writer

    count = 0
    with open_writer(path) as writer:
        for record, sensors in rows:
            writer.write(record, sensors)
            count += 1
    return count
