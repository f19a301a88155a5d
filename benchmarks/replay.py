"""`fusion replay` from CSV to CSV as a process, beside a FilterPy script, a log ten times as long, and `--smooth`.

python benchmarks/replay.py
"""

import math
import random
import tempfile
from datetime import datetime, timedelta
from importlib.metadata import version
from pathlib import Path

from meter import REPEATS, cost
from rows import Row

READINGS = 1_000_000
# The bias and the noise of each sensor, in °C.
SENSORS = {"a": (0.0, 0.05), "b": (0.2, 0.1), "c": (-0.1, 0.1), "d": (0.1, 0.2), "e": (-0.3, 0.3)}
# Memory counts as flat if ten times the readings add no more than this share.
FLAT = 0.1
PEER = Path(__file__).with_name("peer_replay.py")


def write_log(path: Path, readings: int) -> None:
    """A row a second, of a daily cycle and a slow wander."""
    rng, start, wander = random.Random(1), datetime(2026, 3, 10), 0.0
    with path.open("w", encoding="utf-8") as log:
        log.write(f"time,{','.join(SENSORS)}\n")
        for second in range(readings // len(SENSORS)):
            wander += rng.gauss(0, 0.002)
            truth = 20 + 3 * math.sin(math.tau * second / 86_400) + wander
            cells = ",".join(f"{truth + rng.gauss(*errors):.2f}" for errors in SENSORS.values())
            log.write(f"{(start + timedelta(seconds=second)).isoformat()}Z,{cells}\n")


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        log, long_log, out = (Path(folder, name) for name in ("log.csv", "long.csv", "out.csv"))
        write_log(log, READINGS)
        write_log(long_log, 10 * READINGS)
        rows = READINGS // len(SENSORS)
        runs = [
            (
                cost(["-m", "fusion", "replay", log, "-o"], out, rows),
                cost([PEER, log], out, rows),
                cost(["-m", "fusion", "replay", long_log, "-o"], out, 10 * rows),
                cost(["-m", "fusion", "replay", log, "--smooth", "-o"], out, rows),
            )
            for _ in range(REPEATS)
        ]
    ours, peer, longer, smooth = map(min, zip(*runs, strict=True))
    speed, growth = peer.seconds / ours.seconds, longer.seconds / ours.seconds
    swelling = longer.megabytes / ours.megabytes
    return [
        Row(
            work=f"Replay {READINGS:,} readings of {len(SENSORS)} sensors, CSV to CSV",
            fusion=f"{ours.seconds:.1f} s",
            peer=f"{peer.seconds:.1f} s (FilterPy {version('filterpy')})",
            result=f"{speed:.1f} times as fast",
            target="6 times as fast, and towards 15",
            met=speed >= 6,
        ),
        Row(
            work="Replay ten times the readings",
            fusion=f"{longer.seconds:.1f} s, {longer.megabytes:.0f} MB",
            peer=f"{ours.seconds:.1f} s, {ours.megabytes:.0f} MB (itself)",
            result=f"{growth:.1f} times the time, {swelling:.2f} times the memory",
            target="at most 12 times the time, memory flat",
            met=growth <= 12 and swelling <= 1 + FLAT,
        ),
        Row(
            work=f"Replay the {READINGS:,} readings with `--smooth`",
            fusion=f"{smooth.seconds:.1f} s, {smooth.megabytes:.0f} MB",
            peer=f"{ours.seconds:.1f} s, {ours.megabytes:.0f} MB (without)",
            result=f"{smooth.seconds / ours.seconds:.1f} times the time",
            target="at most 3 times the time",
            met=smooth.seconds <= 3 * ours.seconds,
        ),
    ]


if __name__ == "__main__":
    for row in measure():
        print(row)
