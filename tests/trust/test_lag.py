import json
import math
import random
from pathlib import Path

import pytest

from fusion import BeliefManager, Estimate, Observation, Sensor
from fusion.engine.plain import objects_with

PERIOD = 10.0
ESTIMATES = {"air": Estimate(sensors={name: Sensor() for name in "abc"})}


def waves(time, lag=0.0):
    """Two sines, as a first-order lag leaves each: later by its phase, and smaller."""
    parts = [(size, math.tau / period) for size, period in ((3.0, 2900.0), (1.0, 1300.0))]
    return 20 + sum(a * math.sin(w * time - math.atan(w * lag)) / math.hypot(1, w * lag) for a, w in parts)


def run(third, signal=waves, seed=1, steps=600):
    """Each sensor reads at another moment of the period. Gives the manager, and each lag that it ever published."""
    noise, manager, published = random.Random(seed), BeliefManager(ESTIMATES), set()
    for step in range(steps):
        for index, (name, read) in enumerate(zip("abc", (signal, signal, third), strict=True)):
            time = (step + index / 3) * PERIOD
            manager.observe(Observation(name, read(time) + index / 5 + noise.gauss(0, 0.1), time))
        published |= {name for name, report in manager.latest("air").sensors.items() if report.lag is not None}
    return manager, published


@pytest.mark.parametrize(("lag", "gain"), [(20, 1.0), (60, 1.05)])
def test_a_lag_is_measured_and_its_prompt_peers_have_none(lag, gain):
    manager, published = run(lambda time: gain * waves(time, lag))
    sensors = manager.latest("air").to_dict()["sensors"]
    assert sensors["c"]["lag"] == pytest.approx(lag, rel=0.15)
    assert published == {"c"}
    assert "lag" not in sensors["a"]
    manager.reset("air", "c")
    manager.observe(Observation("c", 20.0, 600 * PERIOD))
    assert manager.latest("air").sensors["c"].lag is None


@pytest.mark.parametrize(
    ("third", "signal"),
    [(lambda time: 1.05 * waves(time) + time / 10_000, waves), (lambda time: 20.0, lambda time: 20.0)],
    ids=["a gain and a drift", "a still signal"],
)
def test_other_errors_are_no_lag(third, signal):
    assert run(third, signal)[1] == set()


@pytest.mark.parametrize("version", [3, 4])
def test_an_older_state_goes_on_with_the_same_values_and_the_lag_that_it_had(version):
    """The file is this run as the method's version 4 saved it. Version 3 had no lags."""
    manager = run(lambda time: waves(time, 60))[0]
    saved = json.loads(Path(__file__).parents[1].joinpath("stored/level_method_4.json").read_text(encoding="utf-8"))
    if version == 3:
        for state in objects_with(saved, "tracks", "lags"):
            del state["lags"]
        for method in objects_with(saved, "version", "data"):
            method["version"] = 3
    restored = BeliefManager(ESTIMATES, saved)
    later = [Observation(name, waves(t, 60 * (name == "c")), t) for t in range(6000, 6300, 10) for name in "abc"]
    for each in (manager, restored):
        each.observe(*later)
    ours, theirs = manager.latest("air"), restored.latest("air")
    assert (theirs.value, theirs.sd) == pytest.approx((ours.value, ours.sd), rel=1e-12)
    assert theirs.sensors["c"].lag == (pytest.approx(ours.sensors["c"].lag) if version == 4 else None)
