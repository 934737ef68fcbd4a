"""Runs in the sandbox, where AutoDev is not installed: wait for the app, run one test, and print the result."""

import base64
import contextlib
import io
import json
import re
import shutil
import socket
import sys
import time
import traceback
from pathlib import Path
from typing import Any

WAIT_MS = 5000
MAX_CONSOLE_LINES = 50
MAX_SCREENSHOT = 2**21


def wait_for_app(folder: Path, port: int, seconds: float) -> str | None:
    """Wait until the app answers, or return why it did not. A command that ends well may leave a server behind."""
    deadline, status = time.monotonic() + seconds, folder / "status"
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("localhost", port), timeout=1):
            return None
        if status.exists() and (code := status.read_text().strip()) not in ("", "0"):
            return f"The app's command ended with status {code}."
        time.sleep(0.1)
    return f"Nothing listened on port {port} within {seconds:g} s."


def run_test(code: str, page: Any, expect: Any) -> dict[str, str]:
    names, printed = {"expect": expect, "re": re}, io.StringIO()
    outcome, message = "passed", ""
    try:
        with contextlib.redirect_stdout(printed):
            exec(compile(code, "<test>", "exec"), names)
            names["test"](page)
    except Exception as error:
        lines = [frame.lineno or 1 for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<test>"]
        statement = code.split("\n")[lines[-1] - 1].strip() if lines else ""
        outcome = "failed" if isinstance(error, AssertionError) else "broken"
        # The call log counts retries, so it differs each time.
        message = f"Failed at: {statement}\n{type(error).__name__}: {str(error).partition('Call log:')[0].strip()}"
    return {"outcome": outcome, "message": message[:2000], "printed": printed.getvalue()[:4000]}


def visit(job: dict[str, Any], chromium: str) -> dict[str, Any]:
    from playwright.sync_api import Error, expect, sync_playwright

    console: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_context(base_url=job["url"]).new_page()
        page.set_default_timeout(WAIT_MS)
        page.set_default_navigation_timeout(6 * WAIT_MS)  # A development server builds a page when first asked.
        page.on("console", lambda entry: console.append(f"{entry.type}: {entry.text} ({entry.location['url']})"))
        page.on("pageerror", lambda error: console.append(f"uncaught: {error}"))
        result: dict[str, Any] = run_test(job["code"], page, expect)
        with contextlib.suppress(Error):  # The test may have closed the page.
            result["page"] = f"{page.url}\n{page.locator('body').aria_snapshot()}"[:8000]
            if result["outcome"] == "failed" and len(picture := page.screenshot(timeout=6 * WAIT_MS)) <= MAX_SCREENSHOT:
                result["screenshot"] = base64.b64encode(picture).decode()
    return result | {"console": [line[:300] for line in console[-MAX_CONSOLE_LINES:]]}


def main(folder: Path) -> dict[str, Any]:
    job = json.loads((folder / "job.json").read_text())
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        return {"outcome": "unavailable", "message": "`chromium` is not on the sandbox's PATH. Install that package."}
    if problem := wait_for_app(folder, job["port"], job["start_seconds"]):
        log = (folder / "app.log").read_bytes()[-2000:].decode(errors="replace")
        return {"outcome": "unavailable", "message": f"{problem}\n{log}".strip()}
    return visit(job, chromium)


if __name__ == "__main__":
    print(f"\n{json.dumps(main(Path(sys.argv[1])))}")
