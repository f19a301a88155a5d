"""A daemon on brokers as people set them up: Mosquitto with its limits and access lists, and the embedded one."""

import asyncio
import contextlib
import json
import signal
import socket
from dataclasses import replace

import pytest

from fusion import BeliefManager, Observation
from fusion.cli import requests
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError
from fusion.runtime.journal.inputs import Reset
from fusion.runtime.live.daemon import Daemon
from fusion.runtime.live.outbox import BoundedOutbox
from fusion_adapters import connection, echoes, mqtt
from fusion_adapters.broker import with_broker
from fusion_adapters.connection import connect
from support import PATIENCE, Mosquitto, eventually, until, unused_port

VERSIONS = pytest.mark.parametrize("version", ["3.1.1", "5"])


@pytest.fixture
def broker(tmp_path, processes, monkeypatch):
    if not Mosquitto.program():
        pytest.skip("needs Mosquitto: apt install mosquitto")
    monkeypatch.setattr(echoes, "ECHO_TIME", 0.02)
    monkeypatch.setattr(echoes, "RETRY_PERIOD", 0.02)

    def start(settings=""):
        # Started as root, it would change to a user who cannot read the test's folder.
        started = Mosquitto(tmp_path, processes, f"user root\nallow_anonymous true\n{settings}")
        started.start()
        return started

    return start


def configured(topics, **settings):
    estimates = {"air": {"sensors": {f"s{n}": {"topic": topic, "timeout": "1h"} for n, topic in enumerate(topics)}}}
    return Config.model_validate({"mqtt": settings, "estimates": estimates})


@contextlib.asynccontextmanager
async def running(config, caplog):
    caplog.set_level("INFO", "fusion")
    daemon = Daemon(config)
    task = asyncio.create_task(daemon.run())
    try:
        async with asyncio.timeout(PATIENCE):
            yield daemon
    finally:
        task.cancel()
        await asyncio.wait([task])


async def count_of(payloads, config, caplog):
    """How many messages the daemon takes these for. A last one, on its topic `end`, shows that all have come."""
    async with running(config, caplog) as daemon, connect(config.mqtt) as sensor:
        await until(lambda: "listening" in caplog.text)
        for payload in payloads:
            await sensor.publish("s/a/t", payload, qos=1)
        await sensor.publish("end", "junk", qos=1)
        await until(lambda: daemon.tally.skipped["malformed"])
        return daemon.received() - 1


READINGS = ["20", "20", "20", "21", "20"]


@VERSIONS
@pytest.mark.parametrize("copies", ["true", "false"])
async def test_a_reading_counts_once_however_filters_overlap(broker, caplog, version, copies):
    url = broker(f"allow_duplicate_messages {copies}").url
    config = configured(["s/+/t", "s/a/+", "+/a/t/#", "end"], url=url, version=version)
    assert await count_of(READINGS, config, caplog) == len(READINGS)


@VERSIONS
async def test_a_filter_left_in_the_session_doubles_nothing(broker, caplog, version):
    config = configured(["s/+/t", "s/a/+", "end"], url=broker().url, version=version, client_id="daemon")
    async with connect(config.mqtt, receive=lambda _: None) as earlier:
        await earlier.subscribe([("s/#", 1), ("s/+/t", 1), ("s/a/+", 1)])
    assert await count_of(READINGS, config, caplog) == len(READINGS)


async def test_a_shared_filter_hears_every_reading_once(broker, caplog):
    config = configured(["$share/g/s/a/t", "end"], url=broker().url, client_id="daemon")
    async with connect(config.mqtt, receive=lambda _: None) as earlier:
        await earlier.subscribe("$share/g/s/a/t", 1)
    async with running(config, caplog) as daemon, connect(config.mqtt) as other:
        await other.subscribe("$share/g/s/a/t")
        await until(lambda: "listening" in caplog.text)
        for payload in [*READINGS, "junk"]:
            await other.publish("s/a/t", payload, qos=1)
        await until(lambda: daemon.tally.skipped["malformed"])
        assert daemon.tally.read == len(READINGS) + 1


async def next_record(config, topics=("s",)):
    """A reading is sent again and again, since the daemon may still be finding out the broker's limits."""
    async with connect(config.mqtt) as client:
        await client.subscribe("fusion/estimates/air")
        while True:
            for topic in topics:
                await client.publish(topic, "20")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.05):
                    if (payload := (await anext(client.messages)).payload) and json.loads(payload)["value"]:
                        return json.loads(payload)


@VERSIONS
@pytest.mark.parametrize(
    ("setting", "warning"),
    [
        ("allow_zero_length_clientid false", ""),
        ("max_qos 0", "only QoS 0"),
        ("retain_available false", "retains nothing"),
        ("max_keepalive 10", ""),  # Mosquitto enforces this under 3.1.1 from 2.0.12 on
    ],
)
async def test_it_keeps_within_a_brokers_limits(broker, caplog, version, setting, warning):
    config = configured(["s"], url=broker(setting).url, version=version)
    async with running(config, caplog) as daemon:
        assert (await next_record(config))["value"] == 20
        assert daemon.failures() == {}
    assert warning in caplog.text and "trying again" not in caplog.text


async def test_a_command_passes_a_broker_that_allows_only_qos_0(broker, caplog, monkeypatch):
    config = configured(["s"], url=broker("max_qos 0").url, version="3.1.1")
    async with running(config, caplog):
        await next_record(config)
        monkeypatch.setattr(connection, "_strict", set())  # as in the command's own process
        assert await requests._ask(config, Reset("air", "s0")) is None


async def test_the_answer_to_a_cancelled_request_is_no_error(broker, caplog):
    started = broker()
    async with connect(configured(["s"], url=started.url).mqtt) as client:
        started.process.send_signal(signal.SIGSTOP)
        request = asyncio.create_task(client.unsubscribe("one"))
        await asyncio.sleep(0)
        request.cancel()
        await asyncio.wait([request])
        started.process.send_signal(signal.SIGCONT)
        await client.unsubscribe("another")
    assert not caplog.messages


async def test_a_reload_deletes_the_record_of_an_estimate_that_it_removes(broker, caplog):
    started = broker()
    config = configured(["s"], url=started.url)
    other = Config.model_validate(
        {"mqtt": {"url": started.url}, "estimates": {"x": {"sensors": {"a": {"topic": "a"}}}}}
    )
    async with running(config, caplog) as daemon:
        await next_record(config)
        await daemon.reload(other)
        while await asyncio.to_thread(started.retained, "fusion/estimates/air"):
            pass


@VERSIONS
async def test_a_record_too_large_for_the_broker_goes_without_its_sensors(broker, caplog, version):
    topics = [f"greenhouse/north/bench/{number}" for number in range(20)]  # too many for one request, too
    config = configured(topics, url=broker("max_packet_size 500").url, version=version)
    async with running(config, caplog):
        while (record := await next_record(config, topics))["sensors"]:
            pass
    assert record["value"] == 20
    assert "`max_packet_size` of 500" in caplog.text and "TLS" not in caplog.text


@pytest.mark.parametrize("detail", [{1}, "\ud800"], ids=["a set", "half a character"])
async def test_a_record_that_is_not_json_holds_up_no_other(broker, detail):
    config = configured(["s"], url=broker().url)
    record = BeliefManager(config.to_engine()).observe(Observation("s0", 20, 0))[0]
    sink = mqtt.MqttSink({}, config)
    sink.recall([replace(record, estimate="odd", details={"extra": detail}), record])
    async with asyncio.timeout(PATIENCE), asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(sink.run(BoundedOutbox()))
        assert (await next_record(config))["value"] == 20
        assert "the record of odd cannot be written as JSON" in sink.problem()
        sending.cancel()


async def test_a_record_that_cannot_be_made_to_fit_is_a_failure(broker, caplog):
    started = broker("max_packet_size 120")
    async with running(configured(["s"], url=started.url, version="5"), caplog) as daemon:
        await until(lambda: "listening" in caplog.text)
        await asyncio.to_thread(started.publish, "s", 20)
        await until(lambda: "air is over the broker's `max_packet_size`" in daemon.failures().get("sink mqtt", ""))


@VERSIONS
async def test_one_connection_for_each_user_is_named_as_the_cause(broker, caplog, version):
    config = configured(["s"], url=broker("use_username_as_clientid true").url, version=version, username="fusion")
    async with running(config, caplog) as daemon:
        await until(lambda: "without `use_username_as_clientid`" in str(daemon.failures()))
    assert "TLS" not in caplog.text


async def test_a_broker_that_restarts_is_not_taken_for_a_strict_one(broker, caplog):
    started = broker()
    config = configured(["s"], url=started.url)
    async with running(config, caplog):
        await next_record(config)
        started.stop()
        started.start()
        await next_record(config)
    assert "use_username" not in caplog.text


@VERSIONS
@pytest.mark.parametrize("denied", ["fusion/status", "fusion/estimates/air"])
async def test_a_denied_publish_is_a_failure_until_it_is_allowed(broker, caplog, tmp_path, version, denied):
    allowed = {"s", "fusion/status", "fusion/estimates/air"} - {denied}
    (acl := tmp_path / "acl").write_text("topic read #\n" + "".join(f"topic write {topic}\n" for topic in allowed))
    started = broker(f"acl_file {acl}")
    async with running(configured(["s"], url=started.url, version=version), caplog) as daemon:
        await until(lambda: "listening" in caplog.text)
        await asyncio.to_thread(started.publish, "s", 20)
        await until(daemon.failures)
        assert f"on {denied} does not come back; the broker's access list" in daemon.failures()["sink mqtt"]
        assert daemon.failures()["sink mqtt"] in caplog.text
        acl.write_text("topic readwrite #\n")
        started.process.send_signal(signal.SIGHUP)
        await until(lambda: not daemon.failures())
        assert await asyncio.to_thread(started.retained, denied)


async def test_only_the_denied_topic_is_named_on_a_broker_that_retains_nothing(broker, caplog, tmp_path):
    (acl := tmp_path / "acl").write_text("topic read #\ntopic write s\ntopic write fusion/status\n")
    started = broker(f"retain_available false\nacl_file {acl}")
    async with running(configured(["s"], url=started.url), caplog) as daemon:
        await until(lambda: "listening" in caplog.text)
        await asyncio.to_thread(started.publish, "s", 20)
        await until(lambda: "on fusion/estimates/air does not" in str(daemon.failures()))
    assert "fusion/status" not in caplog.text


async def test_hearing_nothing_points_to_the_access_list(broker, caplog, tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "SILENCE_TIME", 0.05)
    (acl := tmp_path / "acl").write_text("topic readwrite fusion/#\n")
    async with running(configured(["s"], url=broker(f"acl_file {acl}").url), caplog):
        await until(lambda: "on s; check the topics, and the broker's access list" in caplog.text)


@pytest.mark.parametrize(("topic", "is_missed"), [("sim/a", False), ("s", True)])
async def test_a_broker_is_not_blamed_for_topics_that_a_simulation_feeds(topic, is_missed, caplog, monkeypatch):
    monkeypatch.setattr(mqtt, "SILENCE_TIME", 0.0)
    table = {"sources": {"simulated": {"scenario": "drone"}}, "estimates": {"x": {"sensors": {"a": {"topic": topic}}}}}
    await mqtt.MqttSource({}, Config.model_validate(table))._warn_of_silence()
    assert ("nothing heard" in caplog.text) == is_missed


def packet(kind, *parts):
    return bytes([kind, len(b"".join(parts))]) + b"".join(parts)


def publish_and_leave(port, payload):
    """As `mosquitto_pub` does on a busy machine, where its last two packets are read together."""
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(packet(0x10, b"\0\4MQTT\4\2\0\x3c\0\0"))
        assert client.recv(4) == packet(0x20, b"\0\0")
        client.sendall(packet(0x30, b"\0\1s", payload) * 3 + packet(0xE0))
        client.shutdown(socket.SHUT_WR)
        return client.recv(1024)


async def test_the_embedded_broker_passes_on_the_last_words_of_a_client_and_sends_it_nothing_unasked():
    port = unused_port()
    async with with_broker(configured(["s"], port=port)) as config, connect(config.mqtt) as listener:
        await listener.publish("kept", "for subscribers", qos=1, retain=True)
        await listener.subscribe([("kept", 0), ("s", 0), ("+", 0)])
        unasked = [await asyncio.to_thread(publish_and_leave, port, b"%d" % number) for number in range(20)]
        await listener.publish("s", "end")
        heard = []
        while (message := await anext(listener.messages)).payload != b"end":
            heard += [] if message.retain else [int(message.payload)]
    assert heard == sorted(3 * list(range(20)))
    assert set(unasked) == {b""}


async def test_the_embedded_broker_counts_a_reading_once(caplog):
    async with with_broker(configured(["s/+/t", "s/a/+", "end"], port=unused_port())) as config:
        assert await count_of(READINGS, config, caplog) == len(READINGS)


async def test_the_embedded_brokers_port_is_where_commands_look_and_must_be_free():
    with socket.create_server(("127.0.0.1", 0)) as other:
        config = configured(["s"], port=other.getsockname()[1])
        assert config.mqtt.address() == other.getsockname()
        with pytest.raises(InputError, match=r"mqtt\.port: \d+ is taken"):
            async with with_broker(config):
                pass
    with pytest.raises(ValueError, match="goes in its `url`"):
        configured(["s"], url="mqtt://127.0.0.1", port=1884)


async def test_records_wait_for_a_full_socket_and_then_all_leave(mosquitto):
    settings = Config.model_validate({"mqtt": {"url": mosquitto.url}, "estimates": {"x": {"sensors": {"a": {}}}}}).mqtt
    async with connect(settings) as client, asyncio.timeout(PATIENCE):
        mosquitto.process.send_signal(signal.SIGSTOP)
        sending = asyncio.create_task(client.send_retained([("large", "x" * 2**20)] * 20 + [("last", "word")]))
        await until(client.paho.want_write)
        assert not sending.done()
        mosquitto.process.send_signal(signal.SIGCONT)
        await sending
        assert not client.paho.want_write()
    assert eventually(lambda: mosquitto.retained("last")) == "word"
