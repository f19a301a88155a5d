"""Drives a real Home Assistant core and a real daemon through a broker on loopback. It takes about two minutes.

Run it with the Python that has Home Assistant, and give it the `fusion` command:

    micromamba create -y -p ha -c conda-forge python=3.14 pip
    ha/bin/pip install homeassistant paho-mqtt ifaddr fnv-hash-fast psutil-home-assistant aiohasupervisor
    ha/bin/python tests/home_assistant.py .venv/bin/fusion
"""

import asyncio
import json
import logging
import random
import re
import signal
import sys
import tempfile
import time
from datetime import timedelta
from functools import partial
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, core, core_config, loader
from homeassistant.components import mqtt, persistent_notification, recorder
from homeassistant.components.recorder import history, statistics, tasks
from homeassistant.helpers import entity_registry
from homeassistant.helpers.recorder import async_initialize_recorder
from homeassistant.setup import async_setup_component
from homeassistant.util import dt, yaml

from support import PATIENCE, Mosquitto, Processes

ROOT = Path(__file__).parents[1]
BEAT = 0.25
USE = 0.01  # kWh in a beat
CONFIGURATION = """
mqtt = {{ url = "{url}", username = "fusion" }}
state.folder = "state"
sinks.homeassistant = {{ interval = 0.2, classes.gas = "gas", classes.dust = "humidity" }}

[estimates.air]
unit = "°C"
sensors.north = {{ topic = "sensors/north", timeout = 8 }}
sensors.south = {{ topic = "sensors/south", timeout = 8 }}
sensors.shed = {{ topic = "sensors/shed", timeout = 8 }}
sensors.spare = {{ topic = "sensors/spare", timeout = 8 }}

[estimates.energy]
kind = "total"
unit = "kWh"
sensors.meter = {{ topic = "sensors/meter", timeout = 60 }}
sensors.plug = {{ topic = "sensors/plug", timeout = 60 }}

[estimates]
"Küche" = {{ unit = "°C", sensors."Tür" = {{ topic = "sensors/once", timeout = "1h" }} }}
"Büro" = {{ unit = "°C", sensors.a = {{ topic = "sensors/once", timeout = "1h" }} }}
cellar = {{ unit = "°C", sensors.a = {{ topic = "sensors/once", timeout = "1h" }} }}
dust = {{ unit = "ug/m3", sensors.a = {{ topic = "sensors/pm25", timeout = "1h" }} }}
gas = {{ unit = "m3", sensors.a = {{ topic = "sensors/once", timeout = "1h" }} }}
rain = {{ kind = "total", unit = "mm", sensors.a = {{ topic = "sensors/once", timeout = "1h" }} }}
vane = {{ kind = "angle", sensors.a = {{ topic = "sensors/wind", timeout = "1h" }} }}
room = {{ kind = "state", states = ["occupied", "empty"], sensors.a = {{ topic = "sensors/room", timeout = "1h" }} }}
dew = {{ unit = "°C", formula = "dew_point(air, 50)" }}

[estimates.car]
kind = "position"
sensors.fix = {{ topic = "sensors/fix", measures = "gnss", noise = 3, timeout = 8 }}
sensors.wheel = {{ topic = "sensors/still", measures = "speed", timeout = 8 }}

[estimates.body]
kind = "attitude"
sensors.gyro = {{ topic = "sensors/gyro", measures = "angular-velocity", timeout = 60 }}
sensors.level = {{ topic = "sensors/gravity", measures = "acceleration", timeout = 60 }}

[estimates.swing]
kind = "model"
model = "{root}/simulations/pendulum.py:model"
sensors.camera = {{ topic = "sensors/still", measures = "sideways", timeout = 60 }}
"""
ONCE = {"once": 19.5, "pm25": 7.0, "wind": 270.0, "room": "occupied"}
# As the first release named it.
OLD_ID = "fusion_b_ro_8ca9dd15"


async def start_home_assistant(folder, port):
    """With no web server, whose start looks for this host's address on the network."""
    (folder / "configuration.yaml").write_text("{}")
    hass = core.HomeAssistant(str(folder))
    loader.async_setup(hass)
    hass.config.skip_pip = True
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.auth = await auth.auth_manager_from_config(hass, [], [])
    await core_config.async_process_ha_core_config(hass, {"time_zone": "UTC", "unit_system": "metric", "country": "DE"})
    for component in ("http", "file_upload"):
        hass.config.components.add(component)
    page = (ROOT / "docs/tasks/home-assistant.md").read_text(encoding="utf-8")
    automations = re.search(r"```yaml\n(.*?)```", page, re.S)[1].replace("00:02:00", "00:00:05")
    thermostat = {"platform": "generic_thermostat", "name": "heating", "heater": "input_boolean.heater"}
    thermostat |= {"target_sensor": "sensor.fusion_air", "target_temp": 25, "initial_hvac_mode": "heat"}
    config = {"homeassistant": {}, "recorder": {"commit_interval": 1}, "persistent_notification": {}, "mqtt": {}}
    config |= {"input_boolean": {"heater": {}}, "climate": [thermostat]}
    async_initialize_recorder(hass)
    for component in config:
        assert await async_setup_component(hass, component, config), component
    entity_registry.async_get(hass).async_get_or_create(
        "sensor", "mqtt", f"{OLD_ID}__value", suggested_object_id=OLD_ID
    )
    data = {"broker": "127.0.0.1", "port": port, "username": "homeassistant", "protocol": "5"}
    unset = {"discovery_keys": {}, "options": {}, "subentries_data": None, "unique_id": None}
    entry = config_entries.ConfigEntry(
        domain="mqtt", title="broker", source="user", data=data, version=2, minor_version=1, **unset
    )
    await hass.config_entries.async_add(entry)
    await hass.async_start()
    return hass, {"automation": yaml.parse_yaml(automations)}


class House:
    """The sensors, which publish through Home Assistant's connection, and what Home Assistant shows."""

    def __init__(self, hass):
        self.hass, self.noise = hass, random.Random(1)
        self.errors = {"north": 0.0, "south": 0.2, "shed": -0.2, "spare": 0.1}
        self.counters, self.is_using, self.beats = {"meter": 4700.0, "plug": 4.71}, False, 0
        self.others = {"fix": [51.5, -0.25], "still": 0.0, "gyro": [0, 0, 0], "gravity": [0, 0, 9.81]}

    async def send(self, readings):
        for name, value in readings.items():
            await mqtt.async_publish(self.hass, f"sensors/{name}", json.dumps(value))

    async def run(self):
        while True:
            self.counters = {name: round(count + USE * self.is_using, 2) for name, count in self.counters.items()}
            air = {name: 21 + error + self.noise.gauss(0, 0.05) for name, error in self.errors.items()}
            others = {
                name: [part + self.noise.gauss(0, 1e-5) for part in value] if isinstance(value, list) else value
                for name, value in self.others.items()
            }
            await self.send(air | self.counters | others)
            self.beats += 1
            await asyncio.sleep(BEAT)

    def state(self, entity):
        found = self.hass.states.get(entity)
        return found and found.state

    def attribute(self, entity, name):
        return self.hass.states.get(entity).attributes.get(name)

    async def until(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, what()
            await asyncio.sleep(0.05)

    async def shows(self, entity, *states):
        await self.until(
            lambda: self.state(entity) in states, lambda: f"{entity} is {self.state(entity)}, not {states}"
        )

    async def after_beats(self, count):
        end = self.beats + count
        await self.until(lambda: self.beats >= end, lambda: "the sensors have stopped")

    async def call(self, service, entity):
        await self.hass.services.async_call(entity.split(".")[0], service, {"entity_id": entity}, blocking=True)

    async def in_database(self, function, *arguments):
        database = recorder.get_instance(self.hass)
        await database.async_block_till_done()
        return await database.async_add_executor_job(function, self.hass, *arguments)


async def check_start(house):
    await house.shows("sensor.fusion_air_status", "ok")
    await house.send(ONCE)
    await house.shows("sensor.fusion_kuche", "19.5")
    await house.shows(f"sensor.{OLD_ID}", "19.5")
    await house.shows("binary_sensor.fusion_room", "on")
    await house.shows("device_tracker.fusion_car", "not_home")
    await house.shows("sensor.fusion_body_roll", "0.0")
    await house.shows("switch.fusion_kuche_tur_pause", "off")
    for name, expected in {
        "air": ("temperature", "measurement", "°C"),
        "dew": ("temperature", "measurement", "°C"),
        "dust": ("pm25", "measurement", "μg/m³"),
        "gas": ("gas", "total", "m³"),
        "rain": ("precipitation", "total_increasing", "mm"),
        "rain_rate": ("precipitation_intensity", "measurement", "mm/h"),
        "energy": ("energy", "total_increasing", "kWh"),
        "energy_rate": ("power", "measurement", "kW"),
        "vane": ("wind_direction", "measurement_angle", "°"),
        "car_heading": (None, "measurement_angle", "°"),
    }.items():
        keys = ("device_class", "state_class", "unit_of_measurement")
        found = tuple(house.attribute(f"sensor.fusion_{name}", key) for key in keys)
        assert found == expected, (name, found)


async def check_rows(house):
    await house.after_beats(60)
    since, entity = dt.utcnow(), "binary_sensor.fusion_air_north_problem"
    await house.after_beats(30)
    rows = await house.in_database(
        partial(history.get_significant_states, significant_changes_only=False), since, None, [entity]
    )
    assert len(rows[entity]) == 1, rows


async def check_fault_and_pause(house):
    house.errors["shed"] = 5.0
    await house.shows("binary_sensor.fusion_air_shed_problem", "on")
    await house.shows("binary_sensor.fusion_air_problem", "on")
    await house.shows("binary_sensor.fusion_problem", "on")
    assert "air" in house.attribute("binary_sensor.fusion_problem", "estimates")
    assert "above the others" in house.attribute("binary_sensor.fusion_air_shed_problem", "reason")
    await house.call("turn_on", "switch.fusion_air_shed_pause")
    await house.shows("switch.fusion_air_shed_pause", "on")
    await house.shows("binary_sensor.fusion_air_shed_problem", "off")
    await house.shows("binary_sensor.fusion_air_problem", "off")


async def check_counters(house):
    """Returns the energy used."""
    first, house.is_using = house.counters["meter"], True
    await house.after_beats(30)
    house.counters["plug"] = 0.0
    await house.after_beats(28)
    house.is_using = False
    await house.after_beats(8)
    return house.counters["meter"] - first


async def check_reload(house, daemon, file):
    changes = []
    stop = house.hass.bus.async_listen(
        "state_changed", core.callback(lambda event: changes.append(event.data["entity_id"]))
    )
    file.write_text(re.sub(r"(?m)^(sensors\.spare|cellar) = .*\n", "", file.read_text("utf-8")), "utf-8")
    daemon.send_signal(signal.SIGHUP)
    for entity in ("binary_sensor.fusion_air_spare_problem", "switch.fusion_air_spare_pause", "sensor.fusion_cellar"):
        await house.shows(entity, None)
        assert entity_registry.async_get(house.hass).async_get(entity) is None
    await house.after_beats(12)
    stop()
    assert "sensor.fusion_kuche" not in changes


async def check_resume(house):
    await house.shows("sensor.fusion_kuche", "19.5")
    await house.shows("switch.fusion_air_shed_pause", "on")
    house.errors["shed"] = -0.2
    await house.call("press", "button.fusion_air_shed_reset")
    await house.call("turn_off", "switch.fusion_air_shed_pause")
    await house.shows("switch.fusion_air_shed_pause", "off")
    await house.shows("sensor.fusion_air_status", "ok")


async def check_fail_safe(house):
    await house.shows("input_boolean.heater", "on")
    errors, house.errors, others, house.others = house.errors, {}, house.others, {}
    await house.shows("sensor.fusion_air", "unknown")
    await house.shows("device_tracker.fusion_car", "unavailable")
    await house.shows("input_boolean.heater", "off")
    told = persistent_notification._async_get_or_create_notifications(house.hass)
    await house.until(lambda: any("air" in note["message"] for note in told.values()), lambda: f"no alert in {told}")
    house.errors, house.others = errors, others
    await house.shows("input_boolean.heater", "on")


async def check_statistics(house, began, used):
    """Home Assistant compiles five minutes at a time. The last of them need not be waited out."""
    first = start = began.replace(minute=began.minute // 5 * 5, second=0, microsecond=0)
    await house.in_database(statistics.validate_statistics)
    while start < dt.utcnow():
        recorder.get_instance(house.hass).queue_task(tasks.StatisticsTask(start, False))
        start += timedelta(minutes=5)
    await asyncio.to_thread(recorder.get_instance(house.hass).block_till_done)
    wanted = (first, None, None, "5minute", None, {"sum", "min", "max"})
    found = await house.in_database(statistics.statistics_during_period, *wanted)
    counted, air = found["sensor.fusion_energy"][-1]["sum"], found["sensor.fusion_air"]
    lowest, highest = min(row["min"] for row in air), max(row["max"] for row in air)
    print(f"{counted:.3f} kWh for {used:.3f}; {lowest} to {highest} °C for 21")
    assert abs(counted - used) <= 2 * USE and 20.7 < lowest <= highest < 21.3
    assert not await house.in_database(statistics.validate_statistics)


async def drive(folder, command, processes, broker):
    began, file = dt.utcnow(), folder / "fusion.toml"
    file.write_text(CONFIGURATION.format(url=broker.url, root=ROOT.as_posix()), encoding="utf-8")
    hass, automations = await start_home_assistant(folder, broker.port)
    house, daemon = House(hass), processes.start(command, "run", file)
    sensors = asyncio.create_task(house.run())
    try:
        await check_start(house)
        assert await async_setup_component(hass, "automation", automations)
        await check_rows(house)
        await check_fault_and_pause(house)
        used = await check_counters(house)
        await check_reload(house, daemon, file)
        daemon.terminate()
        await house.shows("sensor.fusion_kuche", "unavailable")
        await asyncio.to_thread(daemon.wait)
        daemon = processes.start(command, "run", file)
        await check_resume(house)
        await check_fail_safe(house)
        await check_statistics(house, began, used)
        assert "air.shed was reset" in daemon.output() and "class humidity of dust needs" in daemon.output()
    except BaseException:
        print(daemon.output(), file=sys.stderr)
        raise
    finally:
        sensors.cancel()
        await hass.async_stop()


def main(command):
    warnings = []
    logging.basicConfig(level=logging.WARNING)
    logging.getLogger().handlers[0].addFilter(lambda record: warnings.append(record) or True)
    with tempfile.TemporaryDirectory() as name:
        folder, processes = Path(name), Processes(Path(name))
        # The broker that is started as root reads its access list as another user.
        folder.chmod(0o755)
        (folder / "acl").write_text((ROOT / "deploy/mosquitto/acl").read_text() + "topic write sensors/#\n")
        broker = Mosquitto(folder, processes, f"allow_anonymous true\nacl_file {folder / 'acl'}")
        try:
            broker.start()
            asyncio.run(drive(folder, command, processes, broker))
        finally:
            processes.kill_all()
    # A new thermostat says so, whatever its sensor.
    warnings = [record for record in warnings if "No previously saved temperature" not in record.getMessage()]
    assert not warnings, f"Home Assistant logged {len(warnings)} warnings or errors"
    print("all held, and Home Assistant logged no warning")


if __name__ == "__main__":
    main(sys.argv[1])
