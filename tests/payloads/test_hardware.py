"""Local sources on pseudo-terminals, loopback sockets and a made-up /sys."""

import asyncio
import contextlib
import json
import os
import shutil
import tty
from functools import partial

import pytest

from fusion.runtime.config import Config
from fusion.runtime.live.supervision import supervise
from fusion.runtime.routing.router import Router
from fusion.runtime.tally import Tally
from fusion_adapters.hardware import lines
from fusion_adapters.hardware.lines import LONGEST_LINE, SerialSource, TcpSource
from fusion_adapters.hardware.sysfs import SysfsSource
from support import PATIENCE, until


def config_of(**topics):
    estimates = {name: {"sensors": {name: {"topic": topic, "format": "sysfs"}}} for name, topic in topics.items()}
    return Config.model_validate({"estimates": estimates})


ANY = config_of(unused="t")


@contextlib.asynccontextmanager
async def running(source):
    inbox = asyncio.Queue()
    task = asyncio.create_task(supervise("source", partial(source.run, inbox)))
    try:
        async with asyncio.timeout(PATIENCE):
            yield inbox
    finally:
        task.cancel()
        await asyncio.wait([task])


async def payloads(inbox, count):
    return [(await inbox.get()).payload for _ in range(count)]


def plug_in(link):
    """The device's end of a new pseudo-terminal, and the end that `link` names."""
    device, port = os.openpty()
    tty.setraw(port)
    link.unlink(missing_ok=True)
    link.symlink_to(os.ttyname(port))
    return device, port


async def test_a_serial_port_survives_being_absent_and_unplugged(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(lines, "SETTLING", 0)
    caplog.set_level("INFO", "fusion")
    link = tmp_path / "ttyUSB0"
    async with running(SerialSource({"port": str(link), "baud": 4800}, ANY)) as inbox:
        await until(lambda: "could not open" in caplog.text)
        for attempt in (1, 2):
            ends = plug_in(link)
            await until(lambda attempt=attempt: caplog.text.count("as $local/ttyUSB0") == attempt)
            os.write(ends[0], b"20.5\r\n2")
            assert await payloads(inbox, 1) == [b"20.5"]
            os.write(ends[0], b"1.5\r\n22")
            assert await payloads(inbox, 1) == [b"21.5"]
            link.unlink()
            for end in ends:
                os.close(end)
        assert inbox.empty()


@contextlib.asynccontextmanager
async def tcp_source(serve, **options):
    async def connected(reader, writer):
        with contextlib.closing(writer):
            await serve(reader, writer)

    async with await asyncio.start_server(connected, "127.0.0.1", 0) as server:
        address = {"host": "127.0.0.1", "port": server.sockets[0].getsockname()[1]}
        async with running(TcpSource({**address, **options}, ANY)) as inbox:
            yield inbox


async def test_tcp_drops_cut_and_endless_lines_and_reconnects(monkeypatch, caplog):
    monkeypatch.setattr(lines, "SETTLING", PATIENCE)

    async def serve(reader, writer):
        writer.write(b"1.5\n21.5\n" + b"9" * 3 * LONGEST_LINE + b"\n22.5\n2")

    async with tcp_source(serve) as inbox:
        assert await payloads(inbox, 4) == [b"21.5", b"22.5"] * 2
    assert "baud rate" in caplog.text


async def test_a_polled_instrument_is_asked_and_a_silent_one_reopened():
    requests = []

    async def answer_once(reader, writer):
        requests.append(await reader.readline())
        writer.write(b"7\r")
        with contextlib.suppress(ConnectionError):
            await reader.read()

    async with tcp_source(answer_once, send="MEAS?\n", interval=60, timeout=0.3) as inbox:
        assert await payloads(inbox, 2) == [b"7", b"7"]
    assert requests[:2] == [b"MEAS?\n"] * 2


def make(folder, **files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_text(f"{content}\n")
    return folder


async def test_sysfs_finds_channels_by_name_and_follows_them_when_they_move(tmp_path):
    pad = "40 01 4b 46 7f ff 10 10 1d"
    probe = make(tmp_path / "bus/w1/devices/28-00000abc0001", w1_slave=f"{pad} : crc=1d YES\n{pad} t=20000")
    chip = make(tmp_path / "class/hwmon/hwmon4", name="lm90", temp2_input=41000, temp2_label="Hot end", in0_input=5)
    (chip / "temp3_input").mkdir()  # reading it fails
    for number in (0, 1):
        folder = make(tmp_path / f"class/hwmon/hwmon{number}", name="nvme", temp1_input=30000 + number)
        (folder / "device").symlink_to(make(tmp_path / f"nvme{number}"))
    scales = {"in_voltage_scale": 2, "in_voltage1_scale": 0.5, "in_voltage_offset": 10, "in_voltage0_calibbias": 99}
    make(tmp_path / "bus/iio/devices/iio:device0", name="adc", in_voltage0_raw=100, in_voltage1_raw=100, **scales)
    config = config_of(
        probe="$local/w1/28-00000abc0001",
        hot="$local/hwmon/lm90/Hot end",
        disabled="$local/hwmon/lm90/temp3",
        disk="$local/hwmon/nvme@nvme1/temp1",
        ambiguous="$local/hwmon/nvme/temp1",
        shared="$local/iio/adc/voltage0",
        own="$local/iio/adc/voltage1",
    )
    router, latest = Router(config, Tally()), {}

    async def hear_until(expected):
        while latest != expected:
            (seen,) = router.from_message(await inbox.get())
            latest[seen.sensor] = "offline" if seen.offline else seen.value

    async with running(SysfsSource({"root": str(tmp_path), "interval": 0.02}, config)) as inbox:
        expected = {"probe": 20, "hot": 41, "disabled": None, "disk": 30.001, "shared": 220, "own": 55}
        await hear_until(expected)
        shutil.rmtree(probe)
        (chip.rename(chip.with_name("hwmon7")) / "temp2_input").write_text("42000")
        await hear_until({**expected, "probe": "offline", "hot": 42})


async def test_sysfs_does_not_outrun_a_chip(tmp_path):
    make(tmp_path / "class/hwmon/hwmon0", name="slow", temp1_input=1, update_interval=3_600_000)
    make(tmp_path / "class/hwmon/hwmon1", name="quick", temp1_input=2)
    config = config_of(all="$local/hwmon/+/temp1")
    async with running(SysfsSource({"root": str(tmp_path), "interval": 0.01}, config)) as inbox:
        assert [json.loads(payload)["temp1_input"] for payload in await payloads(inbox, 5)] == list("12222")


async def test_a_blocking_read_leaves_the_event_loop_free(tmp_path):
    fifo = make(tmp_path / "bus/w1/devices/28-00000abc0001") / "w1_slave"
    os.mkfifo(fifo)
    async with running(SysfsSource({"root": str(tmp_path), "interval": 999}, config_of(a="$local/w1/+"))) as inbox:
        # Opening fails until the source is blocked on the other end, and only this loop can release it.
        writer = None
        while writer is None:
            await asyncio.sleep(0.01)
            with contextlib.suppress(OSError):
                writer = os.open(fifo, os.O_WRONLY | os.O_NONBLOCK)
        os.write(writer, b"done")
        os.close(writer)
        assert await payloads(inbox, 1) == [b'{"w1_slave": "done"}']


def test_a_wrong_option_is_explained():
    with pytest.raises(ValueError, match="did you mean 'baud'"):
        SerialSource({"port": "/dev/null", "baudrate": 9600}, ANY)
