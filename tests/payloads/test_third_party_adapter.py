"""The package on the adapters page, installed by pip and run by the daemon."""

import struct

from support import eventually, install_example


def test_the_documented_package_works_once_installed(tmp_path, processes, mosquitto):
    config, environment = install_example("tasks/adapters.md", "frost.py", tmp_path)
    (tmp_path / "fusion.toml").write_text(f'mqtt.url = "{mosquitto.url}"\n{config}')
    processes.fusion("run", "fusion.toml", cwd=tmp_path, env=environment)
    alarm = tmp_path / "alarm.txt"

    def log_a_frost():
        with (tmp_path / "frames.bin").open("ab") as frames:
            frames.write(struct.pack("<BBh", 1, 0, -250) + struct.pack("<BBh", 2, 1, 8500))
        return alarm.exists() and alarm.read_text()

    assert eventually(log_a_frost) == "frost in orchard: -2.5\n"
