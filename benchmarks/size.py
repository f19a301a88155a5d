"""A daemon of 10,000 estimates, beside as many FilterPy filters that are read from a pickle. Needs Linux.

It is set up as in live.py, and each sensor reports once a minute. To save time, a few estimates learn for two hours,
and the state folder starts with copies of them. The daemon is weighed after it has then run for a minute.
A restart lasts until it has subscribed, and is the quickest of a few.
"""

import contextlib
import json
import re
import signal
import sys
import time
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from live import SENSORS, cpu_seconds, megabytes, new_bench, packet, readings, require_all_fused, wait_for_the_last
from rows import Row

from fusion.engine.packed import Packed
from fusion.runtime.adapters import Message
from fusion.runtime.config.loading import load_config
from fusion.runtime.journal.core import Core
from fusion.runtime.journal.inputs import Batch
from fusion.runtime.journal.snapshot import take_snapshot
from fusion.runtime.journal.store import Kind, Writer
from fusion.runtime.tally import Tally
from support import PATIENCE, eventually

ESTIMATES, ORIGINALS = 10_000, 10
PERIOD, ROUNDS = 60, 120
AT_ONCE = 10
RESTARTS = 3
UNIT = Path(__file__).parents[1] / "deploy" / "fusion.service"
PEER = f"""
import pickle, sys, time
from pathlib import Path
from filterpy.kalman import KalmanFilter
path = Path("filters")
if not path.exists():
    path.write_bytes(pickle.dumps([KalmanFilter(dim_x=2, dim_z=3) for _ in range({ESTIMATES})]))
with path.open("rb") as file:
    filters = pickle.load(file)
print("listening", flush=True)
time.sleep({PATIENCE})
"""


def learn(folder):
    """Fills the state folder."""
    config = load_config(folder / "fusion.toml")
    core, count = Core(config, Tally()), ROUNDS * len(SENSORS) * ORIGINALS
    start = time.time() - ROUNDS * PERIOD
    for number, estimate, sensor, value in readings(count, ORIGINALS):
        stamp = start + number / count * ROUNDS * PERIOD
        payload = json.dumps({"value": value + number / count, "time": stamp}).encode()
        if number == count - len(SENSORS) * ORIGINALS:  # as if they had been idle among the others
            core.load(core.snapshot())
        core.apply(Batch("mqtt", [Message(f"s/{estimate}/{sensor}", payload, stamp)]))
    saved = core.snapshot()
    originals = list(saved["learned"]["estimates"].values())
    saved["learned"]["estimates"] = {
        name: copy_of(originals[n % ORIGINALS], name) for n, name in enumerate(config.estimates)
    }
    core.load(saved)
    (folder / "state").mkdir()
    with contextlib.closing(Writer(folder / "state", "size")) as writer:
        writer.append([take_snapshot(core, Kind.FRESH_SNAPSHOT)])


def copy_of(packed, name):
    return Packed(packed.data, packed.form, replace(packed.latest, estimate=name), packed.due, packed.heard, False)


def hear_all(bench):
    every = list(readings(len(SENSORS) * ESTIMATES, ESTIMATES))
    with bench.publisher() as link, bench.subscriber("fusion/estimates/last") as heard:
        started = time.monotonic()
        for number, estimate, sensor, value in every:
            if number % AT_ONCE == 0:
                time.sleep(max(0, started + number / len(every) * PERIOD - time.monotonic()))
            link.sendall(packet(number, estimate, sensor, value + 1, stamp := time.time()))
        wait_for_the_last(heard, stamp)
    return len(every)


def settled_peak(process):
    """The most megabytes that it has held, once it has all but stopped working. The count then starts again."""
    used = -1.0
    while cpu_seconds(process) - used > 0.1:
        used = cpu_seconds(process)
        time.sleep(1)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    return peak


def measure() -> list[Row]:
    with new_bench() as bench:
        command = bench.daemon(ESTIMATES)
        learn(bench.folder)
        daemon, _ = bench.start(command)
        settled_peak(daemon)
        cpu = cpu_seconds(daemon)
        count = hear_all(bench)
        cost = (cpu_seconds(daemon) - cpu) / count
        settled_peak(daemon)
        size = megabytes(daemon)

        with (bench.folder / "fusion.toml").open("a", encoding="utf-8") as file:
            file.write('[estimates.new]\nsensors.a.topic = "s/new/a"\n')
        daemon.send_signal(signal.SIGHUP)
        eventually(lambda: "reloaded" in daemon.output(), "the reload")
        reload_peak = settled_peak(daemon)
        require_all_fused(daemon, count)

        restarts = []
        for _ in range(RESTARTS):
            daemon, ready = bench.start(command)
            restarts.append((ready, cpu_seconds(daemon), settled_peak(daemon)))
            daemon.terminate()
            daemon.wait(PATIENCE)
        (ready, work, _), restart_peak = min(restarts), max(peak for *_, peak in restarts)

        peers = [bench.start([sys.executable, "-c", PEER]) for _ in range(2)]  # the first writes the pickle
        peer_size, peer_ready = megabytes(peers[1][0]), peers[1][1]

    allowed = int(re.search(r"MemoryMax=(\d+)M", UNIT.read_text())[1]) * 2**20 / 1e6
    peak = max(reload_peak, restart_peak)
    return [
        Row(
            f"Resident memory of a daemon with {ESTIMATES:,} estimates",
            f"{size:.0f} MB ({cost * 1e6:.0f} µs of processor a reading)",
            f"as many bare filters of FilterPy {version('filterpy')}: {peer_size:.0f} MB",
            f"{size / peer_size:.2f} times",
            "at most 200 MB",
            size <= 200,
        ),
        Row(
            "Its restart, until it has subscribed",
            f"{ready:.1f} s ({work:.1f} s of processor)",
            f"reading those from a pickle: {peer_ready:.1f} s",
            f"{ready / peer_ready:.2f} times as long",
            "at most 3 s",
            ready <= 3,
        ),
        Row(
            "Its peak memory in a reload, and in a restart",
            f"{reload_peak:.0f} MB, {restart_peak:.0f} MB",
            f"itself, running: {size:.0f} MB",
            f"{peak / size:.2f} times",
            f"at most 1.2 times, and the unit's {allowed:.0f} MB",
            peak <= min(1.2 * size, allowed),
        ),
    ]


if __name__ == "__main__":
    for row in measure():
        print(row)
