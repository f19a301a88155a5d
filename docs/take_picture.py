"""Takes the README's picture of the demo's live page. Needs the `test` extra, and Chromium on PATH."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update"]
# By then one sensor has jumped and recovered, and another is stuck.
SECONDS = 80


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or sys.exit("Chromium is not on PATH")
    command = [sys.executable, "-m", "fusion", "demo", "--duration", str(2 * SECONDS)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as demo:
        try:
            url = next(found[0] for line in demo.stderr if (found := re.search(r"http://\S+", line)))
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
                page = browser.new_page(viewport={"width": 1100, "height": 800}, device_scale_factor=1.5)
                page.wait_for_timeout(1000 * (SECONDS - 5))
                page.goto(url)
                page.wait_for_selector(".chart .main-svg")
                page.screenshot(path=Path(__file__).with_name("live-page.png"), full_page=True)
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
