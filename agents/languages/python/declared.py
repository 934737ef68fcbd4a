"""Follow what a project says of its tests, through task runners and scripts, to its installs and its test command."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from autodev.agents.languages.base.folder import Folder, Table
from autodev.agents.languages.base.targets import read_targets
from autodev.agents.languages.python import hatch, installing, nox, runners, tox
from autodev.agents.languages.python.steps import Step, after_options, bare, of_script, options

_TASK_RUNNERS = {"tox": tox.environments, "nox": nox.environments, "hatch": hatch.environments}
_MOST_STEPS, _DEEPEST, _LARGEST_SCRIPT = 2000, 4, 20_000


@dataclass
class Declared:
    installs: list[Step] = field(default_factory=list)
    test: Step | None = None
    pythons: Sequence[str] = ()  # Those of the task runner's environment.

    @property
    def source(self) -> str:
        return self.installs[0].source if self.installs else ""


async def read(folder: Folder, pyproject: Table) -> Declared:
    """What the test job does, or else what a task runner would. One that names its installs too comes first."""
    start = Step((), folder=folder.name, variables=folder.job.variables)
    job = [
        step
        for command in folder.job.commands
        for step in of_script(command.text, start._replace(source=command.source, folder=command.folder))
    ]
    reader, found = _Reader(folder, pyproject), []
    for steps in (job, *([start.running(name)] for name in _TASK_RUNNERS)):
        found.append(declared := Declared())
        await reader.follow(steps, declared)
        if declared.test and declared.installs:
            return declared
    return next((declared for declared in found if declared.test), found[0])


@dataclass
class _Reader:
    folder: Folder
    pyproject: Table
    steps_left: int = _MOST_STEPS

    async def follow(self, steps: Iterable[Step], declared: Declared, depth: int = 0) -> None:
        """Note the installs, up to the first command that runs the suite. Later ones repeat it in other ways."""
        for launched in steps:
            self.steps_left -= 1
            if declared.test or self.steps_left < 0 or depth > _DEEPEST:
                return
            step, uv_options = bare(launched)
            if uv_options is not None:
                declared.installs += _of_uv_run(step, uv_options, is_first=not declared.installs)
            if installing.is_install(step.words):
                declared.installs += [step] if self._is_ours(step.folder) or not step.folder else []
            elif runners.is_test(step.words):
                declared.test = step if self._is_ours(step.folder) else None
            elif step.words[0] in _TASK_RUNNERS:
                await self._enter(step, declared, depth)
            else:
                await self.follow(await self._inside(step), declared, depth + 1)

    def _is_ours(self, place: str) -> bool:
        return not place.startswith("/") and f"{place}/".startswith(f"{self.folder.name}/".lstrip("/"))

    async def _enter(self, call: Step, declared: Declared, depth: int) -> None:
        """Take a task runner's first environment that runs tests. What was installed outside it does not count."""
        self.steps_left -= 200
        if call.folder != self.folder.name:
            return
        for environment in await _TASK_RUNNERS[call.words[0]](self.folder, call):
            await self.follow(environment.steps, inner := Declared(), depth + 1)
            if inner.test:
                declared.installs, declared.test, declared.pythons = inner.installs, inner.test, environment.pythons
                return

    async def _inside(self, step: Step) -> Iterable[Step]:
        """The commands of the shell script, the Makefile's target or the task that a step calls."""
        program, *arguments = step.words
        if targets := await read_targets(self.folder.at(step.folder), program):
            self.steps_left -= 100
            lines = targets.lines(arguments, step.variables) or ()
            return of_script("\n".join(lines), step._replace(source=targets.file))
        file = step.path("".join(after_options(arguments, ())[:1]) if program in ("sh", "bash") else program)
        text = await self.folder.at("").text(file)
        self.steps_left -= 20 * bool(text)
        if file.endswith(".sh") or re.match(r"#!.{0,30}\b(?:ba)?sh\b", text):
            return of_script(text[:_LARGEST_SCRIPT], step._replace(source=file))
        return of_script(hatch.task(self.pyproject, step), step._replace(source=self.folder.path("pyproject.toml")))


def _of_uv_run(step: Step, given: Sequence[str], *, is_first: bool) -> list[Step]:
    """What `uv run` installs before it runs. After another install, only what it asks for by name counts."""
    chooses = any(re.search("group|extra", word) for word in given)
    more = [value for option, value in options(given, ("--with",)) if option == "--with"]
    syncs = (is_first or chooses) and not {"--no-sync", "--no-project"} & set(given)
    return [step.running("uv", "sync", *given)] * syncs + [step.running("pip", "install", *more)] * bool(more)
