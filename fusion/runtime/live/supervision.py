"""Keeps an adapter running, so that its failure never stops the others."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import Final

from fusion.runtime.errors import printable

log = logging.getLogger("fusion")

# Quick enough that a broker's restart is barely noticed; slow enough in the end not to hammer a dead one.
FIRST_PAUSE: Final = 0.25
LONGEST_PAUSE: Final = 15.0
# How long a cancelled adapter has to clean up before it is cancelled again.
CLEANUP_TIME: Final = 1.0


async def surely_cancellable(work: Awaitable[None]) -> None:
    """In Python 3.11 `wait_for`, which aiomqtt uses, can swallow a cancellation. This repeats it until it holds."""
    task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.add_done_callback(lambda done: done.cancelled() or done.exception())  # a failure no longer matters
        while task.cancel():
            await asyncio.wait([task], timeout=CLEANUP_TIME)
        raise
    task.result()


async def supervise(name: str, run: Callable[[], Awaitable[None]]) -> None:
    """Runs until `run` returns. After a failure it waits, twice as long each time, and runs it again."""
    pause, last_failure = FIRST_PAUSE, ""
    while True:
        started = time.monotonic()
        try:
            return await surely_cancellable(run())
        except Exception as error:
            if time.monotonic() - started > LONGEST_PAUSE:
                pause, last_failure = FIRST_PAUSE, ""
            failure = printable(str(error) or type(error).__name__)
            if failure != last_failure:
                log.warning("%s: %s; trying again", name, failure)
            last_failure = failure
        # Jitter keeps a fleet from reconnecting in step.
        await asyncio.sleep(pause * random.uniform(0.5, 1.0))
        pause = min(2 * pause, LONGEST_PAUSE)
