"""The package on the adapters page, installed by pip and run by the daemon."""

import os
import re
import struct
import subprocess
import sys
from pathlib import Path

from support import eventually

PAGE = Path(__file__).parents[2] / "docs" / "adapters.md"


def test_the_documented_package_works_once_installed(tmp_path, processes, mosquitto):
    module, project, config = re.findall(r"^```\w+\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.S | re.M)
    package = tmp_path / "package"
    package.mkdir()
    (package / "frost.py").write_text(module, encoding="utf-8")
    (package / "pyproject.toml").write_text(project)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", tmp_path / "site", package], check=True
    )
    (tmp_path / "fusion.toml").write_text(f'mqtt.url = "{mosquitto.url}"\n{config}')
    processes.fusion("run", "fusion.toml", cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    alarm = tmp_path / "alarm.txt"

    def log_a_frost():
        with (tmp_path / "frames.bin").open("ab") as frames:
            frames.write(struct.pack("<BBh", 1, 0, -250) + struct.pack("<BBh", 2, 1, 8500))
        return alarm.exists() and alarm.read_text()

    assert eventually(log_a_frost) == "frost in orchard: -2.5\n"
