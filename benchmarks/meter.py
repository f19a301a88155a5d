"""The processor time and peak memory of a Python program that writes a CSV file."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

# Other work on the machine only ever adds time, so the least of some runs is taken.
REPEATS = 3
# A child's peak memory starts from its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cost(program: list[str | Path], out: Path, rows: int) -> Cost:
    """Processor time, user and system. Idle BLAS threads would add to it by spinning."""
    command = [sys.executable, "-c", METER, sys.executable, *program, out]
    done = subprocess.run(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    with out.open("rb") as written:
        if (found := sum(1 for _ in written) - 1) != rows:
            raise RuntimeError(f"{program} wrote {found:,} rows, not {rows:,}")
    return Cost(*map(float, done.stdout.split()))
