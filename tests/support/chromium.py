"""Finds or fetches the browser that page tests drive."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
# Tests talk to loopback only, so no other name resolves.
FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)
# Playwright clicks what it sees, even before a page's scripts have run or htmx has taken up what it swapped in.
# It does wait for an element that takes no clicks.
CLICK_ONLY_WHEN_READY = """{
  const sheet = new CSSStyleSheet();
  sheet.replaceSync("* { pointer-events: none !important }");
  document.adoptedStyleSheets = [sheet];
  addEventListener("load", () => sheet.replaceSync(".htmx-settling * { pointer-events: none !important }"));
}"""


def launch(playwright):
    found = next(filter(None, map(shutil.which, NAMES)), playwright.chromium.executable_path)
    if not Path(found).exists():
        command = [sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
        if result.returncode:
            pytest.fail(f"No Chromium on PATH, and `playwright install chromium` failed:\n{result.stdout}", False)
    return playwright.chromium.launch(executable_path=found, args=FLAGS)


def collect_errors(context, errors):
    """Add the console errors and uncaught exceptions of every page in a context to `errors`."""

    def note(message):
        # Chromium reports what the content security policy refuses as console errors too.
        if message.type == "error":
            errors.append(f"{message.text} ({message.location.get('url', '')})")

    context.on("console", note)
    context.on("weberror", lambda event: errors.append(str(event.error)))
