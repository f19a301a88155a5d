"""The live page of a real daemon, behind a real broker, in a real browser."""

import random
import threading

import paho.mqtt.client as paho
import pytest

from support import eventually, is_listening, unused_port

HOSTILE = "<img src=x onerror=alert(1)>"
TOKEN = "correct-horse-battery-staple"


@pytest.fixture
def offsets(mosquitto):
    """Three thermometers that publish until the test ends. A test breaks one by setting its offset."""
    offsets, stop, noise = {"a": 0.0, "b": 0.0, "c": 0.0}, threading.Event(), random.Random(1)
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", mosquitto.port)

    def publish():
        while not stop.wait(0.04):
            for topic, offset in offsets.items():
                client.publish(topic, 20 + offset + noise.gauss(0, 0.1))

    thread = threading.Thread(target=publish)
    thread.start()
    yield offsets
    stop.set()
    thread.join()
    client.disconnect()


def start(processes, config, port):
    daemon = processes.fusion("run", config)
    eventually(lambda: is_listening(port), "the page's start")
    return daemon


def dots(page, name):
    script = "name => document.querySelector('.chart').data.find(trace => trace.name === name)?.y ?? []"
    return [value for value in page.evaluate(script, name) if value is not None]


def test_a_fault_appears_and_the_page_outlives_its_daemon(page, mosquitto, processes, offsets, tmp_path):
    port, config = unused_port(), tmp_path / "fusion.toml"
    (tmp_path / "token").write_text(TOKEN + "\n")
    config.write_text(f"""
        mqtt.url = "{mosquitto.url}"
        sinks.web = {{ port = {port}, token_file = "token" }}
        [estimates.air.sensors]
        north = {{ topic = "a", timeout = 60 }}
        south = {{ topic = "b", timeout = 60 }}
        "{HOSTILE}" = {{ topic = "c", timeout = 60 }}
    """)
    daemon = start(processes, config, port)
    page.goto(f"http://127.0.0.1:{port}/?token={TOKEN}")
    assert TOKEN not in page.url
    page.wait_for_selector(".chart .main-svg")
    eventually(lambda: len(dots(page, "north")) > 80, "raw readings on the chart")
    row = page.locator(".sensors tr", has_text=HOSTILE)
    row.locator(".badge.good").wait_for()

    offsets["c"] = 5.0
    row.locator(".badge.bad").wait_for()
    page.locator(".title .badge", has_text="degraded").wait_for()
    assert page.locator(".sensors .why").all_inner_texts() != []
    assert HOSTILE in page.inner_text(".events")
    assert max(dots(page, "&lt;img src=x onerror=alert(1)&gt;")) > 24
    assert float(page.inner_text(".value")) == pytest.approx(20, abs=0.5)
    assert page.locator("img").count() == 0
    assert page.problems == []

    page.set_viewport_size({"width": 360, "height": 700})
    eventually(lambda: page.evaluate("document.documentElement.scrollWidth") <= 360, "a phone's layout")

    daemon.kill()
    page.locator("#gone", has_text="not answering").wait_for()
    daemon.wait()
    start(processes, config, port)
    page.locator("#gone").wait_for(state="hidden")
    eventually(lambda: len(dots(page, "north")) > 0, "readings of the new daemon")
    # The browser itself logs each connection that the dead daemon did not take.
    page.problems[:] = [problem for problem in page.problems if "net::ERR_" not in problem]


def test_a_fleet_is_searched_and_a_member_is_opened(page, mosquitto, processes, tmp_path):
    port, config = unused_port(), tmp_path / "fusion.toml"
    config.write_text(f"""
        mqtt.url = "{mosquitto.url}"
        sinks.web.port = {port}
        estimates.room.sensors.probe = {{ topic = "rooms/{{room}}", timeout = 600 }}
    """)
    start(processes, config, port)
    page.goto(f"http://127.0.0.1:{port}/")
    page.get_by_text("Waiting for the first reading").wait_for()
    eventually(lambda: mosquitto.publish("rooms/0", 0) or mosquitto.read("fusion/estimates/room/0"))

    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", mosquitto.port)
    for room in [*range(1, 300), HOSTILE]:
        client.publish(f"rooms/{room}", 7)
    page.get_by_text("of 301").wait_for()
    client.disconnect()
    assert page.locator(".tile").count() == 50

    page.fill("#search", "IMG")
    page.locator(".tile", has_text=HOSTILE).click()
    page.locator(".title h2", has_text=f"room/{HOSTILE}").wait_for()
    assert float(page.inner_text(".value")) == 7
    assert page.locator("img").count() == 0
