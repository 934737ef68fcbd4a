"""What a runner of GitHub Actions gives a step, and what it takes back: inputs, outputs, annotations and a summary."""

import contextlib
import json
import secrets
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from autodev.app.cli.terminal import printable
from autodev.app.core.errors import SetupError


class Runner:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        # Kept from one step to the next, and emptied after the job.
        self.folder = Path(environ["RUNNER_TEMP"], "autodev")
        self.event_name = environ["GITHUB_EVENT_NAME"]
        self.is_hosted = environ.get("RUNNER_ENVIRONMENT") == "github-hosted"
        self._commands: list[str] = []

    @cached_property
    def event(self) -> Any:
        return json.loads(Path(self.environ["GITHUB_EVENT_PATH"]).read_bytes())

    def input(self, name: str) -> str:
        return self.environ.get(f"INPUT_{name.upper().replace('-', '_')}", "").strip()

    def choice(self, name: str, *allowed: str) -> str:
        """An input that has one of these values. The first is its default."""
        if (value := self.input(name).lower() or allowed[0]) not in allowed:
            raise SetupError(f"The input `{name}` cannot be {value!r}. Give one of: {', '.join(allowed)}.")
        return value

    def set_output(self, name: str, value: object) -> None:
        end = secrets.token_hex(16)
        self._append("GITHUB_OUTPUT", f"{name}<<{end}\n{value}\n{end}")

    def summarise(self, markdown: str) -> None:
        self._append("GITHUB_STEP_SUMMARY", markdown)

    def _append(self, variable: str, text: str) -> None:
        with Path(self.environ[variable]).open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{text}\n")

    def annotate(self, level: str, message: str, **properties: object) -> None:
        """Show a message on the run's page, and with `file` and `line` in the diff. It is sent when the step ends."""
        listed = ",".join(
            f"{name}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
            for name, value in properties.items()
        )
        self._commands.append(f"::{f'{level} {listed}'.strip()}::{_escaped(message)}")

    @contextlib.contextmanager
    def commands_stopped(self) -> Iterator[None]:
        """Keep the runner from obeying what is printed meanwhile: a test's name or output could hold a command."""
        resume = secrets.token_hex(16)
        print(f"::stop-commands::{resume}", flush=True)
        try:
            yield
        finally:
            print("", f"::{resume}::", *self._commands, sep="\n", flush=True)


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")
