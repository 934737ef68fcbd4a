"""Runs the steps of `action.yml` as a runner of GitHub Actions does: with its variables, files and commands."""

import asyncio
import json
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from support import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def documented(page, language):
    """The blocks of code in a page of the manual."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "docs/use" / page).read_text())


@dataclass
class Result:
    code: int = 0
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)
    commands: list = field(default_factory=list)  # The lines that the runner would obey.


class Job:
    """One job on a fresh machine in `folder`. Unless it is to `install`, it finds these tests' own AutoDev there."""

    def __init__(self, folder, event_name, event, *, token="", install=False, **variables):
        self.folder, self.workspace, self.temp = folder, folder / "workspace", folder / "temp"
        for path in (self.workspace, self.temp / "autodev", folder / "home"):
            path.mkdir(parents=True, exist_ok=True)
        if not install:
            (self.temp / "autodev/venv").symlink_to(sys.prefix)
            (self.temp / "autodev/installed").write_text("extras: \n")
        (folder / "event.json").write_text(json.dumps(event))
        self._context = {"github.token": token, "runner.temp": str(self.temp)}
        self.environ = {
            **{name: value for name, value in os.environ.items() if re.search("^PIP_|CERT|_CA", name)},
            "PATH": os.environ["PATH"],
            "HOME": str(folder / "home"),
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_EVENT_NAME": event_name,
            "GITHUB_EVENT_PATH": str(folder / "event.json"),
            "GITHUB_REPOSITORY": "acme/project",
            "GITHUB_RUN_ID": "77",
            "GITHUB_SERVER_URL": "http://127.0.0.1:9",
            "GITHUB_WORKSPACE": str(self.workspace),
            "RUNNER_ENVIRONMENT": "github-hosted",
            "RUNNER_TEMP": str(self.temp),
            **variables,
        }

    async def run(self, **inputs):
        given = {name.replace("_", "-"): value for name, value in inputs.items()}
        assert given.keys() <= ACTION["inputs"].keys()
        context, result = dict(self._context), Result()
        for name, declared in ACTION["inputs"].items():
            context[f"inputs.{name}"] = given.get(name, _filled(declared["default"], context))
        for step in ACTION["runs"]["steps"]:
            assert step.keys() <= {"name", "id", "shell", "run", "env"} and "${{" not in step["run"]
            if not result.code:
                await self._step(step, context, result)
        result.outputs = {name: _filled(output["value"], context) for name, output in ACTION["outputs"].items()}
        return result

    async def _step(self, step, context, result):
        files = {name: self.temp / name.lower() for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_ENV")}
        for file in files.values():
            file.write_text("")
        env = self.environ | files | {name: _filled(value, context) for name, value in step["env"].items()}
        shell = ("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"])
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
        process = await asyncio.create_subprocess_exec(*shell, cwd=self.workspace, env=env, **pipes)
        log = (await process.communicate())[0].decode()
        result.code, result.log = process.returncode, result.log + log
        result.commands += _obeyed(log)
        result.summary += files["GITHUB_STEP_SUMMARY"].read_text()
        assert files["GITHUB_ENV"].read_text() == ""
        outputs = re.findall(r"(?m)^([\w-]+)(?:=(.*)|<<(\w+)\n((?s:.*?))\n\3)$", files["GITHUB_OUTPUT"].read_text())
        context |= {f"steps.{step['id']}.outputs.{name}": short or long for name, short, _, long in outputs}


def _filled(text, context):
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: context.get(found[1], ""), text)


def _obeyed(log):
    resume = None
    for line in map(str.strip, log.splitlines()):
        if resume:
            resume = None if line == resume else resume
        elif line.startswith("::stop-commands::"):
            resume = f"::{line.rpartition(':')[2]}::"
        elif line.startswith("::") or "##[" in line:
            yield line


def without_bubblewrap(folder: Path):
    """A PATH on which bubblewrap fails as it does in a container, and where nobody can become root to mend that."""
    folder.mkdir()
    for name in ("bwrap", "sudo"):
        (folder / name).write_text(f"#!/bin/sh\necho '{name}: Operation not permitted' >&2; exit 1\n")
        (folder / name).chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"
