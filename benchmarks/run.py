"""Measures each row beside its peer, and prints a Markdown table. Names choose some: python benchmarks/run.py live"""

import importlib
import os
import platform
import sys
from importlib.metadata import version
from pathlib import Path

from fusion.engine import manager

BENCHMARKS = ("replay", "frames", "position", "attitude", "live", "late", "joining", "wear", "scaling", "size")
PEERS = ("filterpy", "ahrs", "vqf", "aiomqtt")

if __name__ == "__main__":
    chosen = sys.argv[1:] or BENCHMARKS
    if unknown := set(chosen) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(BENCHMARKS)}")
    os.chdir(Path(__file__).parent)  # in the root, `python -m fusion` would find the source and not the installed build
    build = "plain Python" if manager.__file__.endswith(".py") else "compiled"
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, {build}")
    print(", ".join(f"{peer} {version(peer)}" for peer in PEERS), end="\n\n")
    print("| Work | fusion | Peer | Result | Target | Met |\n|---|---|---|---|---|---|")
    for name in chosen:
        for row in importlib.import_module(name).measure():
            cells = (row.work, row.fusion, row.peer, row.result, row.target, "yes" if row.met else "no")
            print(f"| {' | '.join(cells)} |", flush=True)
