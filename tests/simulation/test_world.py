import asyncio
import json

import numpy as np
import pytest

from fusion.simulation.scenario import Scenario
from fusion.simulation.world import simulate
from fusion_adapters.simulated import SimulatedSource
from support import eventually


def world(seed=1, duration=4000, **sensor):
    return simulate(Scenario(duration=duration, signal={"ramp": 0.01}, sensors={"s": sensor}), seed, start=0)


def test_a_seed_fixes_the_run():
    assert world(noise=1).messages() == world(noise=1).messages() != world(2, noise=1).messages()


def test_a_sensor_has_the_flaws_it_was_given():
    run = world(noise=0.5, bias=2, resolution=0.25, loss=0.2, period=2, delay=3)
    error = run.readings["s"] - run.truth
    assert (np.nanmean(error), np.nanstd(error), np.isnan(error).mean()) == pytest.approx((2, 0.5, 0.2), abs=0.04)
    assert np.nanmax(run.readings["s"] % 0.25) == 0
    assert all(m.received - json.loads(m.payload)["time"] == 3 for m in run.messages())


@pytest.mark.parametrize(
    ("kind", "during"),
    [("offset", [1, 1, 1]), ("drift", [0, 0.5, 1]), ("stuck", [0, -0.01, -0.02]), ("silent", [np.nan] * 3)],
)
def test_a_fault_acts_only_in_its_time(kind, during):
    run = world(duration=7, faults=[{"kind": kind, "start": 2, "end": 5, "size": 1}])
    np.testing.assert_allclose(run.readings["s"] - run.truth, [0, 0, *during, 0, 0], atol=1e-12)


async def test_the_simulated_source_plays_a_file(tmp_path):
    (tmp_path / "s.toml").write_text("duration = 0.03\nsignal.start = 7\nsensors.s.period = 0.01")
    inbox = asyncio.Queue()
    await SimulatedSource({"scenario": str(tmp_path / "s.toml")}, None).run(inbox)
    assert [json.loads(inbox.get_nowait().payload)["value"] for _ in range(inbox.qsize())] == [7, 7, 7]


def test_a_scenario_publishes_to_a_real_broker(mosquitto, processes):
    processes.fusion("simulate", "demo", "--publish", mosquitto.url)
    assert json.loads(eventually(lambda: mosquitto.read("sim/north")))["trust"] == 0.9
