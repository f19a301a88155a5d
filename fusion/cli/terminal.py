"""What the commands share: logging, output files and stopping."""

import contextlib
import logging
import signal
import sys
from collections.abc import Coroutine, Iterable
from pathlib import Path
from typing import Any

from fusion.engine.record import Event, Record
from fusion.runtime.errors import printable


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


def write_records(outputs: Iterable[Record | Event], path: Path | None) -> int:
    """Writes to the file, or JSON Lines to standard output. Returns the number of records."""
    from fusion_adapters.outputs import open_writer

    count = 0
    with open_writer(path) as writer:
        for output in outputs:
            if isinstance(output, Record):
                writer.write(output)
                count += 1
    return count


def run_until_stopped(work: Coroutine[Any, Any, None], duration: float | None = None) -> None:
    """Ctrl-C, SIGTERM or the end of `duration` cancels the work, which then cleans up."""
    import asyncio

    async def guarded() -> None:
        task, loop = asyncio.ensure_future(work), asyncio.get_running_loop()

        def stop() -> None:
            if not task.cancelling():
                task.cancel()

        for number in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(NotImplementedError):  # Windows
                loop.add_signal_handler(number, stop)
        if duration is not None:
            loop.call_later(duration, stop)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    asyncio.run(guarded())
