"""Follow a test command through `make` and package scripts to the commands that those start."""

import posixpath
import re
from collections.abc import Sequence

from autodev.agents.evidence.results import Suite
from autodev.agents.languages import LANGUAGES
from autodev.agents.workspace import Mirror

_MAKE = re.compile(r"\bmake((?: +[\w:=.-]+)*)")
_RULE = re.compile(r"^(\w[\w-]*) *:(?!=)(.*)\n((?:\t.*\n?)*)", re.MULTILINE)
_LARGEST = 200_000


async def recipes(mirror: Mirror, commit: str, suites: Sequence[Suite]) -> list[Suite]:
    found = list(suites)
    for suite in found:  # It grows as recipes call each other.
        commands = await _called(mirror, commit, suite)
        found += [inner for command in commands if (inner := Suite(suite.folder, command)) not in found]
    return found[len(suites) :]


async def _called(mirror: Mirror, commit: str, suite: Suite) -> list[str]:
    async def read(name: str) -> bytes:
        return await mirror.read(commit, posixpath.join(suite.folder, name), _LARGEST) or b""

    commands = []
    if _MAKE.search(suite.command):
        commands += _of_make(suite.command, (await read("Makefile")).decode(errors="replace"))
    for follow in filter(None, (language.runner.called_commands for language in LANGUAGES)):
        commands += await follow(suite.command, read)
    return commands


def _of_make(command: str, makefile: str) -> list[str]:
    rules = _RULE.findall(makefile)
    targets = {word for words in _MAKE.findall(command) for word in words.split() if not re.search("^-|=", word)}
    commands = []
    for target, needs, recipe in rules:
        if target in (targets or {rules[0][0]}):
            commands += [f"make {need}" for need in needs.split() if re.search("test|check", need)]
            for line in recipe.replace("$(MAKE)", "make").splitlines():
                # A variable in front stands for an interpreter.
                commands.append(re.sub(r"^\$[({]\w+[)}]\S* ", "sh ", line.lstrip("\t @+-")))
    return commands
