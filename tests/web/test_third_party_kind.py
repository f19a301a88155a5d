"""The kind on the architecture page, installed by pip and used everywhere that a shipped kind is."""

import csv
import io
import json

from pytest import approx

from support import eventually, fusion, install_example, is_listening, unused_port


def test_the_documented_kind_works_once_installed(page, mosquitto, processes, tmp_path):
    config, environment = install_example("design/architecture.md", "gust.py", tmp_path)
    assert len((tmp_path / "package" / "gust.py").read_text().splitlines()) < 100
    port, there = unused_port(), {"cwd": tmp_path, "env": environment}
    sinks = f"sinks.web.port = {port}\nsinks.homeassistant = {{}}"
    (tmp_path / "fusion.toml").write_text(f'mqtt.url = "{mosquitto.url}"\n{sinks}\n{config}')

    def start():
        daemon = processes.fusion("run", "fusion.toml", "--state", "state", **there)
        eventually(lambda: is_listening(port), "the page's start")
        return daemon

    def record_after(speed, earlier):
        def newer():
            mosquitto.publish("wind/mast", speed)
            record = json.loads(mosquitto.read("fusion/estimates/wind") or "{}")
            return record.get("samples", 0) > earlier and record

        return eventually(newer, "a record")

    daemon = start()
    first = record_after(17.5, 0)
    assert (first["kind"], first["value"], first["unit"]) == ("gust", approx(17.5, abs=0.1), "m/s")
    daemon.terminate()
    assert daemon.wait() == 0

    daemon = start()
    assert record_after(3, first["samples"] + 5)["value"] == approx(17.5, abs=0.1)
    assert "Samples seen" in eventually(
        lambda: mosquitto.retained("homeassistant/device/fusion_wind/config"), "discovery"
    )
    page.goto(f"http://127.0.0.1:{port}/")
    page.wait_for_selector(".chart .main-svg")
    assert "Samples seen" in page.inner_text("body") and "17.5" in page.inner_text("body")
    page.close()
    daemon.terminate()
    assert daemon.wait() == 0

    recorded = [json.loads(line) for line in fusion("replay", "state", **there).stdout.splitlines()]
    assert first in recorded

    (tmp_path / "log.csv").write_text("time,mast\n0,8\n1800,2\n")
    assert fusion("replay", "log.csv", "--config", "fusion.toml", "-o", "out.csv", **there).returncode == 0
    last = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text(encoding="utf-8"))))[-1]
    assert (float(last["value"]), int(last["samples"])) == (approx(8 * 0.5 ** (1800 / 86400)), 2)
