"""Readings that join an instant beside ordinary ones, at 100 a second from three sensors. Needs Linux.

The engine is also measured alone, ticked as the daemon does, since a message's fixed cost could hide its share.
"""

import time

from live import SENSORS, cpu_seconds, new_bench, packet, readings, require_all_fused, wait_for_the_last
from meter import REPEATS
from rows import Row

from fusion import BeliefManager, Estimate, Observation, Sensor
from fusion.runtime.live.daemon import TICK

RATE = 100
SETTLING, MEASURED = 100, 500  # readings, in the daemon
IN_THE_ENGINE = 6_000


def taken(number, per_stamp):
    return number // per_stamp * per_stamp / RATE


def in_the_engine(window, per_stamp):
    """Seconds of processor for a reading."""
    estimate = Estimate(sensors={name: Sensor() for name in SENSORS}, window=window)
    manager = BeliefManager({"last": estimate}, live=True)
    made = [Observation(name, value, taken(number, per_stamp)) for number, _, name, value in readings(IN_THE_ENGINE, 1)]
    started = time.process_time()
    for number, reading in enumerate(made):
        manager.observe(reading)
        if number % round(TICK * RATE) == 0:
            manager.advance(number / RATE)
    return (time.process_time() - started) / len(made)


def in_the_daemon(window, per_stamp):
    with new_bench() as bench, bench.subscriber("fusion/estimates/last") as heard, bench.publisher() as link:
        process, _ = bench.start(bench.daemon(1, each=f"window = {window}"))
        first = time.time()
        for reading in readings(SETTLING + MEASURED, 1):
            time.sleep(max(0, first + reading[0] / RATE - time.time()))
            if reading[0] == SETTLING:
                cpu = cpu_seconds(process)
            link.sendall(packet(*reading, stamp := round(first + taken(reading[0], per_stamp), 6)))
        wait_for_the_last(heard, stamp)
        cost = (cpu_seconds(process) - cpu) / MEASURED
        require_all_fused(process, SETTLING + MEASURED)
    return cost


def costs(window=0.0, per_stamp=1):
    return in_the_daemon(window, per_stamp) * 1e6, min(in_the_engine(window, per_stamp) for _ in range(REPEATS)) * 1e6


def measure() -> list[Row]:
    usual_daemon, usual_engine = costs()
    works = {
        f"A reading with `window = 1`, at {RATE} Hz": costs(window=1.0),
        "A reading of three that share a time, each in its own message": costs(per_stamp=len(SENSORS)),
    }
    return [
        Row(
            work,
            f"{daemon:.0f} µs, of which the engine takes {engine:.0f}",
            f"itself, an ordinary reading: {usual_daemon:.0f} µs and {usual_engine:.0f}",
            f"{daemon / usual_daemon:.1f} times, and {engine / usual_engine:.1f} in the engine",
            "at most 3 times",
            daemon <= 3 * usual_daemon and engine <= 3 * usual_engine,
        )
        for work, (daemon, engine) in works.items()
    ]
