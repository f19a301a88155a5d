import asyncio
import contextlib
import subprocess
import sys

import aiohttp
import pytest

from fusion.engine.record import Record, Status
from fusion.runtime.config import Config
from fusion.runtime.errors import InputError
from fusion.runtime.live.outbox import BoundedOutbox
from fusion.web.sink import WebSink
from support import PATIENCE, is_listening, unused_port

TOKEN = "correct-horse-battery-staple"
TABLE = {"estimates": {"air": {"sensors": {"north": {}}}}}
PATHS = ["/", "/static/live.js", "/api/overview", "/api/detail?name=air"]


def record(time):
    return Record("air", time, 21.0, 0.1, None, "level", Status.OK, None, {})


@contextlib.asynccontextmanager
async def serving(**options):
    port, outbox = unused_port(), BoundedOutbox()
    task = asyncio.create_task(WebSink({"port": port, **options}, Config.model_validate(TABLE)).run(outbox))
    outbox.extend([record(1.0)])
    async with asyncio.timeout(PATIENCE):
        while not is_listening(port):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", cookie_jar=aiohttp.DummyCookieJar()) as session:
            yield session, outbox, port
    task.cancel()
    await asyncio.wait([task])
    assert not is_listening(port)


async def statuses(session, paths=PATHS, **headers):
    found = set()
    for path in paths:
        async with session.get(path, headers=headers, allow_redirects=False) as response:
            found.add(response.status)
    return found


async def test_a_foreign_host_header_is_refused():
    async with serving() as (session, _, port):
        for host in ["127.0.0.1", f"localhost:{port}", f"[::1]:{port}", "LOCALHOST"]:
            assert await statuses(session, Host=host) == {200}
        for host in [f"evil.example:{port}", "127.0.0.1.evil.example", "localhost.evil.example", "203.0.113.5", "["]:
            assert await statuses(session, Host=host) <= {400, 403}


async def test_where_there_is_a_token_every_path_needs_it(monkeypatch):
    monkeypatch.setenv("PAGE_TOKEN", TOKEN)
    async with serving(token_env="PAGE_TOKEN", hostnames=["pi.example"]) as (session, _, _):
        assert await statuses(session) == {401}
        assert await statuses(session, ["/?token=", "/?token=wrong", "/?token=é"]) == {401}
        assert await statuses(session, Authorization="Bearer wrong") == {401}
        assert await statuses(session, Authorization=f"Bearer {TOKEN}", Host="pi.example") == {200}
        assert await statuses(session, Authorization=f"Bearer {TOKEN}", Host="evil.example") == {403}
        async with session.get(f"/?token={TOKEN}", allow_redirects=False) as response:
            cookie = response.headers["Set-Cookie"]
        assert "HttpOnly" in cookie
        assert TOKEN not in cookie
        assert await statuses(session, Cookie=cookie.split(";")[0]) == {200}


@pytest.mark.parametrize("options", [{"host": "0.0.0.0"}, {"host": "::"}, {"hostnames": ["pi.example"]}])
def test_a_page_beyond_loopback_does_not_start_without_a_token(options):
    with pytest.raises(InputError, match="needs a token"):
        WebSink(options, Config.model_validate(TABLE))


def test_an_unset_or_short_token_is_an_error(monkeypatch):
    monkeypatch.setenv("SHORT_TOKEN", "abc")
    for name in ["SHORT_TOKEN", "UNSET_TOKEN"]:
        with pytest.raises(InputError, match="must hold a token"):
            WebSink({"token_env": name}, Config.model_validate(TABLE))


async def test_the_page_only_reads_and_only_its_own_files():
    async with serving() as (session, _, _):
        assert await statuses(session, ["/static/..%2Faccess.py", "/static/report.html", "/other"]) == {404}
        assert await statuses(session, [f"/api/detail?name=air&span={s}" for s in ["x", "nan", "-1"]]) == {400}
        async with session.post("/api/overview") as response:
            assert response.status == 405


async def test_a_browser_that_never_reads_holds_nothing_up():
    async with serving() as (session, outbox, port):
        reader, stalled = await asyncio.open_connection("127.0.0.1", port)
        stalled.write(b"GET /static/plotly.min.js HTTP/1.1\r\nHost: localhost\r\n\r\n" * 10)
        assert b"200" in await reader.readline()
        outbox.extend([record(2.0)])
        async with session.get("/api/detail?name=air") as response:
            assert (await response.json())["values"][0] == [1.0, 2.0]
        stalled.transport.abort()


@pytest.mark.parametrize(("sinks", "loaded"), [({}, "[]"), ({"web": {}}, "['aiohttp', 'fusion.web']")])
def test_a_daemon_loads_the_page_only_if_it_has_one_and_never_plotly(sinks, loaded):
    program = f"""
import sys
from fusion.cli import build_app
from fusion.runtime.config import Config
from fusion.runtime.live.daemon import Daemon
build_app()
Daemon(Config.model_validate({TABLE | {"sinks": sinks}}))
print([name for name in ("aiohttp", "fusion.web", "plotly") if name in sys.modules])
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.strip() == loaded
