"""Positions and own models from a configuration, as their documentation has them."""

import json
import math
import re
from pathlib import Path

import pytest

from position_support import distance, stroll
from support import eventually, fusion

DOCS = Path(__file__).parents[2] / "docs"
ANCHORS = {"dock": (0, 0, 3), "office": (30, 0, 3), "racks": (30, 20, 3), "gate": (0, 20, 3)}


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def replay(folder, config, header, rows):
    (folder / "fusion.toml").write_text(config, encoding="utf-8")
    (folder / "log.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    result = fusion("replay", folder / "log.csv", "-c", folder / "fusion.toml", "-o", folder / "out.jsonl")
    assert result.returncode == 0, result.stderr
    return json.loads((folder / "out.jsonl").read_text().splitlines()[-1]), result.stderr


def test_the_documented_anchors(tmp_path):
    def row(time):
        *metres, last = (distance(stroll(time), anchor) for anchor in ANCHORS.values())
        return time, *metres, 100 * last

    record, _ = replay(
        tmp_path,
        example("kinds/positions.md", "toml"),
        "time," + ",".join(ANCHORS),
        [row(step / 5) for step in range(51)],
    )
    assert (record["status"], record["unit"]) == ("ok", "m")
    assert record["value"] == pytest.approx(stroll(10), abs=0.05)


def test_a_mix_of_sensors_units_and_spellings(tmp_path):
    config = """
    [estimates.car]
    kind = "position"
    [estimates.car.sensors]
    lidar = { column = ["x", "y"], unit = "cm", noise = 50 }
    wheels = { measures = "velocity", unit = "km/h", noise = 0.1 }
    sight = { measures = "bearing", anchor = [0, 0], compass = true, noise = 0.1 }
    """
    rows = [(t, 100 * t, 500, "3.6 0" if t != 9 else "1 2 3", math.degrees(math.atan2(t, 5))) for t in range(21)]
    record, said = replay(tmp_path, config, "time,x,y,wheels,sight", rows)
    assert [*record["value"], *record["velocity"]] == pytest.approx([20, 5, 1, 0], abs=0.02)
    assert "wrong length" in said


def test_the_documented_model_on_a_real_broker(tmp_path, mosquitto, processes):
    (tmp_path / "tank.py").write_text(example("tasks/own-model.md", "python"))
    (tmp_path / "fusion.toml").write_text(f'mqtt.url = "{mosquitto.url}"\n' + example("tasks/own-model.md", "toml"))
    daemon = processes.fusion("run", tmp_path / "fusion.toml", "--state", tmp_path / "state")
    eventually(lambda: "listening" in daemon.output())
    mosquitto.publish("tank/gauge", 9.81 * 2.5)
    record = json.loads(eventually(lambda: mosquitto.read("fusion/estimates/tank")))
    assert record["value"][0] == pytest.approx(2.5, abs=0.01)


def test_a_model_that_does_not_load_is_a_plain_error(tmp_path):
    (tmp_path / "tank.py").write_text("model = 1 / 0")
    (tmp_path / "fusion.toml").write_text(example("tasks/own-model.md", "toml"))
    result = fusion("check", tmp_path / "fusion.toml")
    assert result.returncode == 2
    assert "ZeroDivisionError" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("scenario", "culprit"), [("warehouse", "dock"), ("ferry", "bow"), ("rover", "wheels"), ("pendulum", "left")]
)
def test_a_scenario_names_its_culprit_and_beats_its_baseline(scenario, culprit):
    result = fusion("simulate", scenario)
    said = result.stdout + result.stderr
    assert re.findall(r"(\S+) has read .*\[offset\]", said) == [culprit]
    assert float(re.search(r"^(?:least squares|kalman) +\S+ +(\S+)", said, re.MULTILINE)[1]) > 3
    assert float(re.search(r"held the truth ([\d.]+)%", said)[1]) > 85
