import os
import shutil
import subprocess
from pathlib import Path

import pytest

from fusion.runtime.config import load_config
from fusion.runtime.config.mqtt import MqttConfig
from fusion.runtime.errors import InputError
from fusion_adapters.connection import connect
from fusion_adapters.mqtt import check_secrets
from support import PATIENCE, Mosquitto, eventually, fusion, unused_port

pytestmark = pytest.mark.skipif(
    not (Mosquitto.program() and shutil.which("openssl")), reason="needs: apt install mosquitto openssl"
)

DEPLOY = Path(__file__).parents[2] / "deploy"
SECRET = "correct horse é"
# Mosquitto started as root changes to a user who cannot read the test's folder.
STAY = "user root\n" if os.name == "posix" and os.getuid() == 0 else ""


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("ca", "other", "server", "client"):
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        command += f" -keyout {name}.key -out {name}.pem"
        if name in ("server", "client"):
            command += " -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        else:
            command += " -addext keyUsage=keyCertSign"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def ports(tmp_path, processes, keys):
    tls = f"cafile {keys}/ca.pem\ncertfile {keys}/server.pem\nkeyfile {keys}/server.key\n"
    listeners = {"mqtts": tls, "strict": tls + "require_certificate true\n", "ws": "protocol websockets\n"}
    listeners["wss"] = tls + listeners["ws"]
    free = set()
    while len(free) < len(listeners):
        free.add(unused_port())
    ports = dict(zip(listeners, free, strict=True))
    settings = "".join(f"listener {ports[n]} 127.0.0.1\nsocket_domain ipv4\n{text}" for n, text in listeners.items())
    (tmp_path / "broker.conf").write_text(f"{STAY}allow_anonymous true\n{settings}")
    broker = processes.start(Mosquitto.program(), "-c", tmp_path / "broker.conf")
    eventually(lambda: "running" in broker.output())
    return ports


async def echo(**settings):
    async with connect(MqttConfig.model_validate(settings)) as client:
        await client.subscribe("echo")
        await client.publish("echo", "hello", qos=1)
        return (await anext(client.messages)).payload


async def test_every_transport_carries_messages(ports, keys):
    trusting = {"ca_file": keys / "ca.pem"}
    own = {"cert_file": keys / "client.pem", "key_file": keys / "client.key"}
    for version in ("3.1.1", "5"):
        for scheme, port, settings in [
            ("mqtts", "mqtts", trusting),
            ("mqtts", "mqtts", {"verify": False}),
            ("mqtts", "strict", trusting | own),
            ("ws", "ws", {}),
            ("wss", "wss", trusting),
        ]:
            assert await echo(url=f"{scheme}://127.0.0.1:{ports[port]}", version=version, **settings) == b"hello"


async def test_a_bad_certificate_is_named(ports, keys):
    for url, settings, cause in [
        (f"mqtts://127.0.0.1:{ports['mqtts']}", {}, "not trusted.*ca_file"),
        (f"mqtts://127.0.0.1:{ports['mqtts']}", {"ca_file": keys / "other.pem"}, "not trusted"),
        (f"mqtts://localhost:{ports['mqtts']}", {"ca_file": keys / "ca.pem"}, "for another name"),
        (f"mqtts://127.0.0.1:{ports['strict']}", {"ca_file": keys / "ca.pem"}, "client certificate"),
        (f"mqtt://127.0.0.1:{ports['mqtts']}", {}, "mqtts://"),
    ]:
        with pytest.raises(ConnectionError, match=cause):
            await echo(url=url, **settings)


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        ('url = "mqtt://me:hunter2@127.0.0.1"', "keep the password out"),
        ('password = "hunter2"', "password_env"),
        ('username = "me"\npassword_env = "hunter2"', "no variable"),
        ('username = "me"\npassword_file = "absent"', "No such file"),
        ('url = "mqtt://127.0.0.1"\nca_file = "fusion.toml"', "needs TLS"),
        ('url = "mqtts://127.0.0.1"\nca_file = "fusion.toml"', "not usable as PEM"),
    ],
)
def test_mistakes_with_secrets_are_refused_without_repeating_them(tmp_path, table, advice):
    (tmp_path / "fusion.toml").write_text(f"[mqtt]\n{table}\n[estimates.x.sensors.s]")
    with pytest.raises(InputError, match=advice) as refusal:
        check_secrets(load_config(tmp_path / "fusion.toml"))
    assert "hunter2" not in str(refusal.value)


def test_the_shipped_broker_and_daemon_configurations_work_together(tmp_path, processes):
    broker = Mosquitto(tmp_path, processes)
    settings = (DEPLOY / "mosquitto/mosquitto.conf").read_text()
    for shipped, here in [
        ("listener 1883", f"listener {broker.port} 127.0.0.1"),
        ("/mosquitto/config/acl", str(DEPLOY / "mosquitto/acl")),
        ("/mosquitto/data", str(tmp_path)),
    ]:
        assert shipped in settings
        settings = settings.replace(shipped, here)
    broker.file.write_text(STAY + settings)
    (tmp_path / "passwords").touch(0o600)
    for user in ("fusion", "sensor", "reader"):
        subprocess.run(["mosquitto_passwd", "-b", tmp_path / "passwords", user, SECRET], check=True)
    broker.start()

    config = (DEPLOY / "fusion.toml").read_text(encoding="utf-8").replace("mqtt://mosquitto:1883", broker.url)
    config = config.replace("/run/secrets/mqtt_password", "secret").replace("9464", str(unused_port()))
    (tmp_path / "fusion.toml").write_text(config, encoding="utf-8")
    (tmp_path / "secret").write_text("hunter2\n")
    daemon = processes.fusion("run", tmp_path / "fusion.toml", "--state", tmp_path / "state")
    eventually(lambda: "refused the user name 'fusion' or its password" in daemon.output())
    (tmp_path / "secret").write_text(SECRET + "\r\n", encoding="utf-8")
    eventually(lambda: "listening" in daemon.output())

    def read(user, topic):
        return broker._client("mosquitto_sub", topic, "-C", "1", "-W", "1", "-u", user, "-P", SECRET).stdout

    broker.publish("sensors/north", 21.5, "-u", "sensor", "-P", SECRET)
    eventually(lambda: '"value": 21.5' in read("reader", "fusion/estimates/air"))
    for user in ("sensor", "reader"):
        broker.publish("fusion/estimates/air", "not a record", "-r", "-u", user, "-P", SECRET)
    assert '"value": 21.5' in read("reader", "fusion/estimates/air")
    anonymous = broker._client("mosquitto_sub", "fusion/estimates/air", "-C", "1", "-W", str(PATIENCE // 2))
    assert "not authorised" in anonymous.stderr and not anonymous.stdout
    assert fusion("reset", tmp_path / "fusion.toml", "air", "north").returncode == 0

    daemon.terminate()
    daemon.wait()
    broker.stop()
    assert (tmp_path / "mosquitto.db").exists()
    stored = b"".join(file.read_bytes() for file in (tmp_path / "state").iterdir()) + daemon.output().encode()
    assert b"hunter2" not in stored and b"horse" not in stored
