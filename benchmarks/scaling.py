"""`fusion replay` as a whole process, for more sensors in an estimate and for more estimates.

python benchmarks/scaling.py
"""

import math
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

from meter import REPEATS, cost
from rows import Row


class Load(NamedTuple):
    """Each second every sensor reads once: all together, or `in_turn`."""

    estimates: int
    sensors: int
    seconds: int
    in_turn: bool = False

    def write(self, log: Path, config: Path) -> None:
        rng = random.Random(1)
        with config.open("w", encoding="utf-8") as file:
            for estimate in range(self.estimates):
                file.write(f"[estimates.e{estimate}.sensors]\n")
                file.writelines(f"e{estimate}s{sensor} = {{}}\n" for sensor in range(self.sensors))
        with log.open("w", encoding="utf-8") as file:
            file.write("time,sensor,value\n")
            for second in range(self.seconds):
                truth = 20 + math.sin(second / 100)
                for sensor in range(self.sensors):
                    time = second + self.in_turn * sensor / self.sensors
                    for estimate in range(self.estimates):
                        file.write(f"{time:.3f},e{estimate}s{sensor},{rng.gauss(truth, 0.1):.3f}\n")

    def time(self) -> float:
        """Microseconds for each reading."""
        with tempfile.TemporaryDirectory() as folder:
            log, config, out = (Path(folder, name) for name in ("log.csv", "fusion.toml", "out.csv"))
            self.write(log, config)
            records = self.estimates * self.seconds * (self.sensors if self.in_turn else 1)
            program = ["-m", "fusion", "replay", log, "-c", config, "-o"]
            seconds = min(cost(program, out, records).seconds for _ in range(REPEATS))
        return 1e6 * seconds / (self.estimates * self.sensors * self.seconds)


def compare(work: str, few: Load, many: Load, most: float) -> Row:
    small, large = few.time(), many.time()
    return Row(
        work=work,
        fusion=f"{large:.1f} µs a reading",
        peer=f"{small:.1f} µs (itself)",
        result=f"{large / small:.1f} times the cost",
        target=f"at most {most} times",
        met=large <= most * small,
    )


def measure() -> list[Row]:
    return [
        compare("500 sensors for 5, read together", Load(1, 5, 100_000), Load(1, 500, 1_000), 1.2),
        compare("500 sensors for 5, read in turn", Load(1, 5, 50_000, True), Load(1, 500, 500, True), 3),
        compare("10,000 estimates for 1,000", Load(1_000, 3, 60), Load(10_000, 3, 60), 1.2),
    ]


if __name__ == "__main__":
    for row in measure():
        print(row)
