"""The long trials behind docs/reference/operation.md. Needs Linux and Mosquitto; takes about ten minutes.

    python benchmarks/endurance.py [kills] [garbage] [year] [disk]

`disk` mounts a small tmpfs, so it needs root or `unshare -rm`, and runs only when named.
"""

import asyncio
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import endurance
from support import Processes


@contextlib.contextmanager
def site(folder):
    processes = Processes(folder)
    try:
        with contextlib.closing(endurance.Site(folder, processes).open()) as opened:
            yield opened
    finally:
        processes.kill_all()


def kills(folder):
    with site(folder) as opened:
        return endurance.kills(opened, 100)


def garbage(folder):
    with site(folder) as opened:
        return endurance.garbage(opened, 100_000)


def year(folder):
    return asyncio.run(endurance.year(folder, period=300))


def disk(folder):
    state = folder / "state"
    state.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", state], check=True)

    def fill():
        with contextlib.suppress(OSError):
            (state / "filler").write_bytes(bytes(4_000_000))

    try:
        with site(folder) as opened:
            figures = {"full": endurance.failing_disk(opened, fill, (state / "filler").unlink)["said"]}
            subprocess.run(["mount", "-o", "remount,ro", state], check=True)
            opened.start()
            opened.says("NOT RECORDING")
            opened.send("a", 20, timed=True)
            opened.has_counted(103)
            subprocess.run(["mount", "-o", "remount,rw", state], check=True)
            opened.says("recording again")
            opened.send("a", 20, timed=True)
            opened.has_counted(104)
            opened.stop()
            assert opened.replayed()["mean"] == opened.records["mean"]
            return figures | {"read-only": next(x for x in opened.daemon.output().splitlines() if "NOT REC" in x)}
    finally:
        subprocess.run(["umount", state], check=True)


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (kills, garbage, year, disk)}
    for name in sys.argv[1:] or ["kills", "garbage", "year"]:
        # Away from the checkout, whose source would hide an installed wheel.
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            for figure, value in trials[name](Path(scratch)).items():
                print(f"{name}: {figure}: {value}", flush=True)
