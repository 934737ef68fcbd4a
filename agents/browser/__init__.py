"""Start a web app and Chromium in one sandbox, run one Playwright test, and bring back what happened."""

import importlib.util
import json
import shlex
import sys
from dataclasses import dataclass, replace
from importlib.machinery import ModuleSpec
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Base64Bytes, BaseModel, Field, ValidationError

from autodev.agents.environment.environments import PreparedSandbox
from autodev.agents.evidence.reproduction import ReproductionRun
from autodev.agents.prompts import encodable
from autodev.agents.sandbox import Mount, Sandbox, SandboxUnavailable
from autodev.agents.sandbox.bubblewrap import Bubblewrap
from autodev.agents.sandbox.host_folders import SYSTEM
from autodev.agents.workspace import Checkout

TEST_SECONDS = 60
LAUNCH_SECONDS = 30
MAX_OUTPUT = 2**22
FOLDER = "/tmp/autodev-qa"
LIBRARIES = "/autodev-qa"
# Not every version of Playwright needs them all.
_PACKAGES = ("playwright", "greenlet", "pyee", "typing_extensions")
_PNG = b"\x89PNG\r\n\x1a\n"

_Text = Annotated[str, AfterValidator(lambda text: encodable(text[:8000]))]


@dataclass(frozen=True)
class App:
    command: str
    port: int
    path: str = "/"
    start_seconds: float = 60

    @property
    def url(self) -> str:
        return f"http://localhost:{self.port}{self.path}"


class BrowserResult(BaseModel):
    """The result of one test. `broken` is the test's fault; `unavailable` is the app's or the browser's."""

    outcome: Literal["passed", "failed", "broken", "unavailable"]
    message: _Text = ""
    printed: _Text = ""
    page: _Text = ""
    console: list[_Text] = Field([], max_length=100)
    screenshot: Base64Bytes = b""

    def as_attempt(self) -> ReproductionRun:
        picture = self.screenshot if self.screenshot.startswith(_PNG) else b""
        if self.outcome == "passed" or self.outcome == "failed":
            return ReproductionRun(self.outcome, self.message, self.console, picture)
        return ReproductionRun("void", self.message)


@dataclass(frozen=True)
class Browser:
    sandbox: Sandbox
    app: App

    async def first_page(self, checkout: Checkout) -> BrowserResult:
        return await self.run(checkout, f"def test(page):\n    page.goto({self.app.url!r})")

    async def run(self, checkout: Checkout, code: str) -> BrowserResult:
        try:
            sandbox, python = _with_playwright(self.sandbox)
        except SandboxUnavailable as error:
            return BrowserResult(outcome="unavailable", message=str(error))
        timeout = self.app.start_seconds + LAUNCH_SECONDS + TEST_SECONDS
        ran = await sandbox.run(checkout, self._script(python, code), timeout=timeout, max_output=MAX_OUTPUT)
        if ran.timed_out:
            return BrowserResult(outcome="broken", message="The test did not end in time.")
        try:
            return BrowserResult.model_validate(json.loads(ran.output.rstrip().rpartition("\n")[2]))
        except (ValidationError, ValueError, RecursionError):
            return BrowserResult(outcome="unavailable", message=f"Playwright gave no result.\n{ran.output[-2000:]}")

    def _script(self, python: str, code: str) -> str:
        app = self.app
        job = {"code": code, "url": app.url, "port": app.port, "start_seconds": app.start_seconds}
        texts = {"job.json": json.dumps(job), "driver.py": (files(__package__) / "driver.py").read_text("utf-8")}
        start = f"(export PORT={app.port}; eval {shlex.quote(app.command)}); echo $? >{FOLDER}/status"
        copies = [f"printf %s {shlex.quote(text)} >{FOLDER}/{name}" for name, text in texts.items()]
        run = [f"({start}) >{FOLDER}/app.log 2>&1 </dev/null &", f"{python} {FOLDER}/driver.py {FOLDER}"]
        return "\n".join([f"mkdir -p {FOLDER}", *copies, *run])


def _with_playwright(sandbox: Sandbox) -> tuple[Sandbox, str]:
    """The sandbox with AutoDev's own Python and Playwright to read, and how to start that Python there."""
    prepared = PreparedSandbox(sandbox, "", (), None) if isinstance(sandbox, Bubblewrap) else sandbox
    if not (isinstance(prepared, PreparedSandbox) and isinstance(prepared.sandbox, Bubblewrap)):
        return sandbox, '"${BASE_PYTHON:-python3}"'  # A container's image brings its own.
    if importlib.util.find_spec("playwright") is None:
        raise SandboxUnavailable("Playwright is not installed. The operator can install AutoDev's extra `qa`.")
    mounts = [_library(found) for name in _PACKAGES if (found := importlib.util.find_spec(name))]
    home = Path(sys.base_prefix).resolve()
    if not any(map(home.is_relative_to, SYSTEM)):
        if not prepared.sandbox.may_mount(home):
            raise SandboxUnavailable("AutoDev's Python is in a folder that holds private files, so it cannot be lent.")
        mounts.append(Mount(home, str(home)))
    if (flags := Path("/etc/chromium.d")).is_dir():  # Debian's launcher fails without it.
        mounts.append(Mount(flags, str(flags)))
    python = f"PYTHONPATH={LIBRARIES} {shlex.quote(str(Path(sys.executable).resolve()))} -S"
    return replace(prepared, toolchains=[*prepared.toolchains, *mounts]), python


def _library(found: ModuleSpec) -> Mount:
    [place, *_] = found.submodule_search_locations or [str(found.origin)]
    return Mount(Path(place).resolve(), f"{LIBRARIES}/{Path(place).name}")
