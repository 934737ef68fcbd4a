"""Follow a test command through `make` and `npm run` to the commands that those start."""

import json
import posixpath
import re
from collections.abc import Sequence

from autodev.agents.evidence.results import Suite
from autodev.agents.workspace import Mirror

_MAKE = re.compile(r"\bmake((?: +[\w:=.-]+)*)")
_NPM = re.compile(r"\b(?:npm|pnpm|yarn)(?: +-\S+)*(?: +run(?:-script)?)?(?: +-\S+)* +([\w:.-]+)")
_RULE = re.compile(r"^(\w[\w-]*) *:(?!=)(.*)\n((?:\t.*\n?)*)", re.MULTILINE)
_LARGEST = 200_000


async def recipes(mirror: Mirror, commit: str, suites: Sequence[Suite]) -> list[Suite]:
    found = list(suites)
    for suite in found:  # It grows as recipes call each other.
        commands = []
        if _MAKE.search(suite.command):
            source = await mirror.read(commit, posixpath.join(suite.folder, "Makefile"), _LARGEST)
            commands += _of_make(suite.command, (source or b"").decode(errors="replace"))
        if _NPM.search(suite.command):
            source = await mirror.read(commit, posixpath.join(suite.folder, "package.json"), _LARGEST)
            commands += _of_npm(suite.command, source or b"")
        found += [inner for command in commands if (inner := Suite(suite.folder, command)) not in found]
    return found[len(suites) :]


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


def _of_npm(command: str, package: bytes) -> list[str]:
    try:
        scripts = dict(json.loads(package)["scripts"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return []
    return [scripts[name] for name in _NPM.findall(command) if isinstance(scripts.get(name), str)]
