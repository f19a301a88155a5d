"""Takes the README's picture of the demo's live page. Needs the `test` extra, and Chromium on PATH."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update"]
# By the time that one sensor has been stuck for this long, another has jumped and recovered.
STUCK_SECONDS = 15
LONGEST_SECONDS = 180


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or sys.exit("Chromium is not on PATH")
    command = [sys.executable, "-m", "fusion", "demo", "--duration", str(LONGEST_SECONDS)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as demo:
        try:
            url = next(found[0] for line in demo.stderr if (found := re.search(r"http://\S+", line)))
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
                page = browser.new_page(viewport={"width": 1100, "height": 800})
                page.set_default_timeout(1000 * LONGEST_SECONDS)
                page.goto(url)
                page.get_by_role("button", name="All", exact=True).click()
                page.locator(".sensors .badge", has_text="stuck").wait_for()
                page.wait_for_timeout(1000 * STUCK_SECONDS)
                page.screenshot(path=Path(__file__).with_name("live-page.png"), full_page=True)
        finally:
            demo.terminate()


if __name__ == "__main__":
    main()
