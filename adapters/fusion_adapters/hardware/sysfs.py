"""Polls the sensors that Linux shows as files: 1-Wire thermometers, hwmon chips and IIO devices."""

import asyncio
import json
import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from fusion.runtime.adapters import Inbox, Message
from fusion.runtime.config import Config
from fusion.runtime.config.fields import PositiveDuration, Section
from fusion.runtime.config.inputs import LOCAL
from fusion.runtime.config.loading import validate
from fusion.runtime.routing.router import Router
from fusion.runtime.tally import Tally
from fusion.runtime.topics import topic_matches

# The kernel gives at most one page.
_LARGEST_FILE: Final = 4096
# DS18S20, DS1822, DS18B20, DS1825 and DS28EA00.
_THERMOMETER: Final = re.compile(r"(10|22|28|3b|42)-[0-9a-f]{12}")


@dataclass(frozen=True, slots=True)
class Channel:
    """One quantity of one device. `topics` are the names that it answers to, the best first."""

    topics: Sequence[str]
    files: Sequence[Path]
    shortest_interval: float = 0.0

    def read(self) -> Message:
        """Blocks: a 1-Wire conversion takes most of a second."""
        contents = {file.name: _content(file) for file in self.files}
        return Message(self.topics[0], json.dumps(contents).encode(), time.time())


def _content(file: Path) -> str | None:
    try:
        with file.open("rb") as opened:
            return opened.read(_LARGEST_FILE).decode(errors="replace").strip()
    except OSError:
        return None


def _level(name: str) -> str:
    return re.sub(r"[/+#{}\x00-\x1f]", "_", name)


def _named(folders: Sequence[Path], parent: str) -> Iterator[tuple[Path, list[str]]]:
    """A folder's number can change at boot, so a device goes by `name`, or by `name@address` among namesakes."""
    names = {folder: _level(_content(folder / "name") or folder.name) for folder in folders}
    counts = Counter(names.values())
    for folder, name in names.items():
        address = (folder / parent).resolve().name if (folder / parent).exists() else folder.name
        yield folder, [*([name] if counts[name] == 1 else []), f"{name}@{_level(address)}"]


def _topics(bus: str, devices: list[str], channel: str, label_file: Path) -> list[str]:
    label = _content(label_file)
    names = [_level(label), channel] if label else [channel]
    return [f"{LOCAL}{bus}/{device}/{name}" for device in devices for name in names]


def _one_wire(root: Path) -> Iterator[Channel]:
    for folder in sorted(root.glob("bus/w1/devices/*")):
        if _THERMOMETER.fullmatch(folder.name):
            # Only `w1_slave` shows a failed CRC and the power-on value.
            file = next((name for name in ("w1_slave", "temperature") if (folder / name).exists()), "w1_slave")
            yield Channel([f"{LOCAL}w1/{folder.name}"], [folder / file])


def _hwmon(root: Path) -> Iterator[Channel]:
    for folder, devices in _named(sorted(root.glob("class/hwmon/*")), "device"):
        milliseconds = _content(folder / "update_interval") or ""
        for file in sorted(folder.glob("*_input")):
            channel = file.name.removesuffix("_input")
            topics = _topics("hwmon", devices, channel, folder / f"{channel}_label")
            files = [file, *folder.glob(f"{channel}_fault")]
            yield Channel(topics, files, int(milliseconds) / 1000 if milliseconds.isdecimal() else 0.0)


def _iio(root: Path) -> Iterator[Channel]:
    for folder, devices in _named(sorted(root.glob("bus/iio/devices/iio:device*")), ".."):
        readings = [*sorted(folder.glob("in_*_raw")), *sorted(folder.glob("in_*_input"))]
        # `_input` is already scaled, so it wins over `_raw`.
        for channel, file in {file.name.rpartition("_")[0]: file for file in readings}.items():
            files = [file]
            if file.name.endswith("_raw"):
                kind = re.split(r"[\d_]", channel.removeprefix("in_"))[0]
                owners = (channel, re.sub(r"\d", "", channel), f"in_{kind}", "in")
                for role in ("offset", "scale"):
                    files += [path for owner in owners if (path := folder / f"{owner}_{role}").exists()][:1]
            yield Channel(_topics("iio", devices, channel.removeprefix("in_"), folder / f"{channel}_label"), files)


def channels(root: Path) -> list[Channel]:
    return [*_one_wire(root), *_hwmon(root), *_iio(root)]


class _Options(Section):
    interval: PositiveDuration = 10.0
    root: Path = Path("/sys")


class SysfsSource:
    """Reads only the channels that a sensor names: a read can hold a bus, or wake a disk."""

    def __init__(self, options: Mapping[str, Any], config: Config) -> None:
        self._options = validate(_Options, options)
        self._filters = list(Router(config, Tally()).topics)
        self._present: set[str] = set()
        self._due: dict[str, float] = {}

    def _wanted(self) -> dict[str, Channel]:
        """Looks afresh each time, so that a probe can be plugged in at any moment."""
        wanted = {}
        for channel in channels(self._options.root):
            for pattern in self._filters:
                if topic := next((topic for topic in channel.topics if topic_matches(pattern, topic)), None):
                    wanted[topic] = Channel([topic], channel.files, channel.shortest_interval)
        return wanted

    async def run(self, inbox: Inbox) -> None:
        while True:
            started = time.monotonic()
            wanted = await asyncio.to_thread(self._wanted)
            for topic in sorted(self._present - wanted.keys()):
                self._due.pop(topic, None)
                await inbox.put(Message(topic, b"{}", time.time()))
            self._present = set(wanted)
            for topic, channel in wanted.items():
                # Sooner than the chip's own update, a read only repeats the last.
                if time.monotonic() >= self._due.get(topic, 0.0):
                    self._due[topic] = time.monotonic() + channel.shortest_interval
                    await inbox.put(await asyncio.to_thread(channel.read))
            await asyncio.sleep(started + self._options.interval - time.monotonic())
