"""Made `version_1.tar.xz`. It runs under release 7717c17 alone, with Mosquitto, and `tests` on the path.

The archive has `saved.json` from `save()`, and the folders of three daemons: `stopped`, `killed` with inputs after its
last snapshot, and `unjournalled`. `expected.json` has the records that the release went on to give from each.
"""

import contextlib
import json
import shutil
import tarfile
import tempfile
import time
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client

from fusion import BeliefManager
from fusion.engine.record import rfc3339
from fusion.runtime.config.loading import load_config
from fusion.runtime.journal.playback import resume
from fusion.runtime.journal.store import Reader
from fusion.runtime.tally import Tally
from stored import plant
from support import Mosquitto, Processes, eventually

AFTER_RESTART = 15  # steps


def payload(topic, value, stamp):
    if not topic.startswith("hub"):
        return json.dumps({"value": value, "time": stamp})
    times = {"time": rfc3339(stamp), "expires": rfc3339(stamp + plant.RECORD_LIFETIME)}
    return json.dumps({"estimate": "air", "value": value, "sd": 0.1, "kind": "level", "status": "ok", **times})


def publish(client, steps, start):
    for step in steps:
        stamp = start + step * plant.PERIOD
        time.sleep(max(0.0, stamp - time.time()))
        for topic, value in plant.values(step).items():
            client.publish(topic, payload(topic, value, stamp), qos=1)
    time.sleep(0.7)  # for the daemons to write them


def run_daemons(work, made, processes):
    """Returns the time of step 0, and the next step for each folder."""
    broker = Mosquitto(work, processes, "allow_anonymous true\nmax_inflight_messages 0")
    broker.start()
    client = Client(CallbackAPIVersion.VERSION2)
    client.max_inflight_messages_set(0)
    client.connect("127.0.0.1", broker.port)
    client.loop_start()

    def started(name, journal):
        file = work / f"{name}.toml"
        head = f'[mqtt]\nurl = "{broker.url}"\nprefix = "{name}"\n[state]\njournal = {journal}\n'
        file.write_text(head + plant.CONFIGURATION.read_text(encoding="utf-8"), encoding="utf-8")
        daemon = processes.fusion("run", file, "--state", made / name)
        eventually(lambda: broker.read(f"{name}/status") == "online" or daemon.poll(), "the daemon's start")
        assert daemon.poll() is None, daemon.output()
        time.sleep(1)  # for its subscriptions
        return daemon

    daemons = [started("killed", "true"), started("unjournalled", "false")]
    start = float(round(time.time() + 1))
    publish(client, range(plant.SAVED_AT), start)
    for daemon in daemons:
        daemon.terminate()
        daemon.wait()
    shutil.copytree(made / "killed", made / "stopped")
    daemon = started("killed", "true")
    step = round((time.time() - start) / plant.PERIOD)
    publish(client, range(step, step + AFTER_RESTART), start)
    daemon.kill()
    daemon.wait()
    return start, {"stopped": plant.SAVED_AT, "unjournalled": plant.SAVED_AT, "killed": step + AFTER_RESTART}


def main(work):
    made, processes = work / "made", Processes(work)
    made.mkdir()
    try:
        start, steps = run_daemons(work, made, processes)
    finally:
        processes.kill_all()
    manager = BeliefManager(load_config(plant.CONFIGURATION).to_engine())
    for step in range(plant.SAVED_AT):
        manager.observe(*plant.readings(step, start))
    (made / "saved.json").write_text(json.dumps(manager.save()))
    managers = {"saved.json": manager}
    for name in steps:
        with contextlib.closing(Reader(shutil.copytree(made / name, work / name))) as reader:
            managers[name] = resume(reader, Tally())[0].manager
    expected = {}
    for name, manager in managers.items():
        step = steps.get(name, plant.SAVED_AT)
        expected[name] = {"step": step, "start": start, "records": plant.carry_on(manager, step, start)}
    (made / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(Path(__file__).with_name("version_1.tar.xz"), "w:xz") as archive:
        for path in sorted(made.iterdir()):
            archive.add(
                path, path.name, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False)
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
