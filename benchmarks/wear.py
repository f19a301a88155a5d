"""The bytes that reach the disk for 30 sensors that report once a minute, with Mosquitto's defaults. Needs Linux.

Time is compressed. That leaves the writes as they are: the broker's limit makes 15 messages share one, as the delay
would. Each run ends with a snapshot, which in truth comes only every 10,800 messages. It may also count the 60 KiB that
are written once, to make `journal.tail`, so a run must be long: over 60 messages, those are 1,024 bytes each.
"""

import signal
import time
from pathlib import Path

from live import SENSORS, eventually, new_bench, packet, readings, require_all_fused, wait_for_the_last
from rows import Row

ESTIMATES, DELAY = 10, "30s"
A_DAY = ESTIMATES * len(SENSORS) * 24 * 60


def written(process):
    """By whole pages, as the kernel sends them to the disk."""
    counts = dict(line.split(": ") for line in Path(f"/proc/{process.pid}/io").read_text().splitlines())
    return int(counts["write_bytes"])


def trial(delay, count, pace):
    """Bytes for a message. With no delay, a quicker `pace` than 30 a second would share writes too."""
    with (
        new_bench("allow_anonymous true") as bench,
        bench.subscriber("fusion/estimates/last") as heard,
        bench.publisher() as link,
    ):
        process, _ = bench.start(bench.daemon(ESTIMATES, state=f'write_delay = "{delay}"'))
        first, before = time.time(), written(process)
        for reading in readings(count, ESTIMATES):
            time.sleep(max(0, first + reading[0] / pace - time.time()))
            link.sendall(packet(*reading, stamp := round(time.time(), 3)))
        wait_for_the_last(heard, stamp)
        process.send_signal(signal.SIGHUP)
        eventually(lambda: "reloaded" in process.output(), "the snapshot")
        time.sleep(0.5)
        size = (written(process) - before) / count
        require_all_fused(process, count)
    if not size:
        raise RuntimeError("nothing reached a disk; set TMPDIR to a folder on one")
    return size


def measure() -> list[Row]:
    size, usual = trial(DELAY, 2_400, 300), trial("0s", 240, 20)
    return [
        Row(
            f'Bytes written for 30 sensors that report once a minute, with `write_delay = "{DELAY}"`',
            f"{size:,.0f} a message, or {size * A_DAY / 1e6:.0f} MB a day",
            f"itself, with no delay: {usual:,.0f}, or {usual * A_DAY / 1e6:.0f} MB",
            f"1/{usual / size:.0f} as many",
            "at most 900, a tenth of 9 kB",
            size <= 900,
        )
    ]
