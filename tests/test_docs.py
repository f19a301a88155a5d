"""The README and the docs are true: their examples run, and their links lead somewhere."""

import re
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TEXT_FILES = {".py", ".js", ".html", ".toml", ".yaml", ".service", ".conf"}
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


def test_the_pages_that_the_code_names_exist():
    folders = ("fusion", "adapters", "benchmarks", "deploy", "simulations", "tests")
    sources = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in TEXT_FILES]
    named = {page for path in sources for page in re.findall(r"\bdocs/[\w/-]+\.\w+", text(path))}
    assert named
    assert not [page for page in named if not (ROOT / page).exists()]
