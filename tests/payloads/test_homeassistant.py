"""Discovery messages, read as Home Assistant reads them: each entity's template rendered on the state."""

import json
import re

import jinja2
import pytest

from fusion import BeliefManager, Observation, Record
from fusion.runtime.config import Config
from fusion_adapters.homeassistant.entities import Device, slug
from support import eventually

TEMPLATES = jinja2.Environment(undefined=jinja2.StrictUndefined)


def shown(discovery, state):
    """Each entity's state and attributes."""

    def render(template):
        return template and TEMPLATES.from_string(template).render(value_json=json.loads(json.dumps(state)))

    return {
        key: (render(entity.get("value_template")), json.loads(render(entity.get("json_attributes_template")) or "{}"))
        for key, entity in discovery["components"].items()
    }


def device_after(estimate, *readings, name="e"):
    config = Config.model_validate({"estimates": {name: estimate}})
    device = Device(name, config)
    outputs = BeliefManager(config.to_engine()).replay(readings)
    record = next((output for output in reversed(list(outputs)) if isinstance(output, Record)), None)
    return device.discovery(), shown(device.discovery(), device.state(record))


@pytest.mark.parametrize(
    ("name", "keys", "expected"),
    [
        ("air", {"unit": "degF"}, ("temperature", "°F", "measurement")),
        ("air", {"unit": "%RH"}, ("humidity", "%", "measurement")),
        ("soil_humidity", {"unit": "%"}, ("moisture", "%", "measurement")),
        ("tank", {"unit": "%"}, (None, "%", "measurement")),
        ("wind", {"unit": "kt"}, ("wind_speed", "kn", "measurement")),
        ("wind", {"unit": "deg"}, ("wind_direction", "°", "measurement_angle")),
        ("co2", {"unit": "ppm"}, ("carbon_dioxide", "ppm", "measurement")),
        ("meter", {"unit": "kWh"}, ("energy", "kWh", "total")),
        ("temperature", {}, (None, None, "measurement")),
    ],
)
def test_class_and_unit(name, keys, expected):
    entities = device_after({**keys, "sensors": {"s": {}}}, name=name)[0]["components"]
    assert (
        tuple(entities["value"].get(key) for key in ("device_class", "unit_of_measurement", "state_class")) == expected
    )
    assert "device_class" not in entities["uncertainty"]
    assert entities["uncertainty"].get("unit_of_measurement") == expected[1]


def test_with_no_record_every_entity_is_unknown():
    _, entities = device_after({"sensors": {"a": {}}})
    assert {state for state, _ in entities.values()} == {"None"}


def test_a_problem_is_shown_with_its_reason_whatever_the_names():
    odd = "'}}{{ 7*7 }} é"
    sensors = {"items": {"noise": 0.5}, odd: {"noise": 0.5, "timeout": 1}}
    readings = [Observation(odd, 3.0, 0), *(Observation("items", 3.0, time) for time in range(9))]
    discovery, entities = device_after({"learn": False, "process_noise": 1, "sensors": sensors}, *readings, name="A/b")
    assert (entities["value"][0], entities["status"][0], entities["items_problem"][0]) == ("3.0", "degraded", "OFF")
    assert 0 < float(entities["uncertainty"][0]) < 0.5
    problem, attributes = entities[f"{slug(odd)}_problem"]
    assert (problem, attributes["status"]) == ("ON", "stale")
    assert "silent" in attributes["reason"]
    assert all(re.fullmatch(r"\w+", entity["unique_id"], re.ASCII) for entity in discovery["components"].values())
    assert len({slug(name) for name in ("a_b", "a/b", "a b", "A_b", "é", "ü")}) == 6


def test_positions():
    on_earth = {"kind": "position", "sensors": {"s": {"measures": "gnss", "noise": 3}}}
    discovery, entities = device_after(on_earth, Observation("s", (51.5, -0.25), 0))
    assert discovery["components"]["value"]["platform"] == "device_tracker"
    assert entities["value"][1].pop("gps_accuracy") == pytest.approx(18**0.5, rel=0.05)
    assert entities["value"][1] == pytest.approx({"latitude": 51.5, "longitude": -0.25})
    _, entities = device_after({"kind": "position", "sensors": {"s": {"noise": 3}}}, Observation("s", (1.0, 2.0), 0))
    assert [float(entities[axis][0]) for axis in "xy"] == pytest.approx([1, 2])


def test_a_state():
    estimate = {"kind": "state", "states": ["open", "shut"], "sensors": {"s": {}}}
    discovery, entities = device_after(estimate, Observation("s", "shut", 0))
    assert discovery["components"]["value"]["options"] == ["open", "shut"]
    assert (entities["value"][0], entities["probability"][0]) == ("shut", "90.0")


def test_one_line_of_configuration_shows_estimates_on_a_real_broker(mosquitto, processes, tmp_path):
    (tmp_path / "fusion.toml").write_text(
        f"""
        mqtt.url = "{mosquitto.url}"
        estimates.air = {{ unit = "°C", sensors.a = {{ topic = "a", timeout = 600 }} }}
        estimates.room = {{ unit = "°C", fleet.idle = 2, sensors.a.topic = "rooms/{{room}}" }}
        [sinks.homeassistant]
        """,
        encoding="utf-8",
    )
    daemon = processes.fusion("run", tmp_path / "fusion.toml", cwd=tmp_path)
    topic = "homeassistant/device/fusion_air/config"
    discovery = json.loads(eventually(lambda: mosquitto.read(topic), "discovery"))
    state_topic = discovery["components"]["value"]["state_topic"]
    client = ["mosquitto_sub", "-h", "127.0.0.1", "-p", mosquitto.port]
    heard = processes.start(*client, "-t", state_topic, "-t", "homeassistant/device/#", "-F", "%t %r %p")
    eventually(lambda: f"{topic} 1" in heard.output(), "the retained discovery")
    assert eventually(lambda: mosquitto.read(discovery["availability"][0]["topic"])) == "online"

    def has_a_value():
        mosquitto.publish("a", 21.5)
        mosquitto.publish("rooms/den", 19)
        return '"value": 21.5' in heard.output() and "fusion_room_den" in heard.output()

    eventually(has_a_value)
    state = next(line for line in heard.output().splitlines() if '"value": 21.5' in line).split(" ", 2)[2]
    assert shown(discovery, json.loads(state))["value"][0] == "21.5"
    mosquitto.publish("homeassistant/status", "online")
    eventually(lambda: f"{topic} 0" in heard.output(), "discovery after Home Assistant's restart")
    eventually(
        lambda: re.search(r"fusion_room_den\w*/config 0 $", heard.output(), re.M), "a forgotten member's removal"
    )
    daemon.kill()
    eventually(lambda: mosquitto.read("fusion/status") == "offline", "the last will")
    assert mosquitto.retained(state_topic) is None
    assert mosquitto.retained(topic) is not None
