"""Every ```python block in the README and the docs runs, and prints what a ```text block right after it shows."""

import re
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


def text(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(text(page))], ids=lambda page: page.name)
def test_examples_run(page, capsys, tmp_path, monkeypatch):
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.chdir(tmp_path)
    for code, shown in EXAMPLE.findall(text(page)):
        exec(compile(code, page.name, "exec"), vars(module))
        printed = capsys.readouterr().out
        assert not shown or printed == shown
