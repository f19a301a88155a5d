"""The README and the docs are true: their examples run, and their links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
import types
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fusion.cli import build_app
from fusion.runtime.config import load_config
from support import PATIENCE, eventually

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXT_FILES = {".py", ".js", ".html", ".toml", ".yaml", ".service", ".conf"}
# The TOML of these is not fusion's configuration, or needs code that the page's own test installs.
OTHER_TOML = {"telegraf.md", "simulation.md", "adapters.md", "architecture.md", "own-model.md"}
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
BLOCK = re.compile(r"^```.*?^```$", re.DOTALL | re.MULTILINE)


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(text(page))], ids=lambda page: page.name)
def test_examples_run(page, capsys, tmp_path, monkeypatch):
    """Every ```python block runs, and prints what a ```text block right after it shows."""
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.chdir(tmp_path)
    for code, shown in EXAMPLE.findall(text(page)):
        exec(compile(code, page.name, "exec"), vars(module))
        printed = capsys.readouterr().out
        assert not shown or printed == shown


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```toml" in text(page) and page.name not in OTHER_TOML],
    ids=lambda page: page.name,
)
def test_configurations_are_valid(page, tmp_path):
    for block in blocks(text(page), "toml"):
        if "[estimates" not in block:
            block += "[estimates.air.sensors.north]"
        (tmp_path / "fusion.toml").write_text(block, encoding="utf-8")
        assert load_config(tmp_path / "fusion.toml").to_engine()


def test_the_walkthrough_on_a_real_broker(tmp_path, mosquitto, processes, monkeypatch):
    """As written, but on a free port and with faster sensors."""
    page = text(ROOT / "docs/walkthrough.md").replace("1884", str(mosquitto.port))
    _, sensors, init, run, subscribe, sunshine, replay = blocks(page, "sh")
    (config,), (sound, broken) = blocks(page, "toml"), blocks(page, "text")
    monkeypatch.chdir(tmp_path)

    def succeeds(command):
        return CliRunner().invoke(build_app(), shlex.split(command)[1:]).exit_code == 0

    def shell(command):
        return subprocess.check_output(["bash", "-c", command], encoding="utf-8", timeout=PATIENCE)

    def full_draft():
        """A loaded machine may not hear every sensor in so short a time."""
        file.unlink(missing_ok=True)
        return succeeds(init.replace("5s", "0.5s")) and text(file).count("topic =") == 3 and text(file)

    def has_logged(lines):
        """Up to their first figure."""
        return all(re.match(r"\D*", line)[0] in daemon.output() for line in lines.splitlines())

    processes.start("bash", "-c", "RANDOM=1\n" + sensors.replace("sleep 1", "sleep 0.1"))
    file = tmp_path / "fusion.toml"
    file.write_text(eventually(full_draft).replace('# unit = ""', 'unit = "°C"'), encoding="utf-8")
    assert tomllib.loads(text(file)) == tomllib.loads(config)

    daemon = processes.fusion(*shlex.split(run)[1:])
    eventually(lambda: has_logged(sound))
    eventually(lambda: (json.loads(shell(subscribe))["sd"] or 1) < 0.07)
    shell(sunshine)
    eventually(lambda: has_logged(broken))
    assert json.loads(shell(subscribe))["value"] == pytest.approx(21.15, abs=0.3)

    daemon.terminate()
    daemon.wait()
    assert succeeds(replay.replace("5s", "250ms"))
    assert "kitchen_temperature,21." in text(tmp_path / "kitchen.csv")
    assert "kitchen_window" in text(tmp_path / "kitchen.html")


def anchors(page):
    """Its headings, as GitHub spells them in a link."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", text(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", text(page))):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def test_links_resolve():
    broken = [
        f"{page.name}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert {target for target, _ in links(index)} == set(PAGES) - {index, ROOT / "README.md"}


def test_the_pages_that_the_code_names_exist():
    folders = ("fusion", "adapters", "benchmarks", "deploy", "simulations", "tests")
    sources = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in TEXT_FILES]
    named = {page for path in sources for page in re.findall(r"\bdocs/[\w/-]+\.\w+", text(path))}
    assert named
    assert not [page for page in named if not (ROOT / page).exists()]
