"""Read hatch's environments, and the scripts that other task runners keep in pyproject.toml, as plain commands."""

import re
import shlex
from collections.abc import Iterator

from autodev.agents.languages.base.folder import Folder, Table, strings, table
from autodev.agents.languages.python.steps import LONGEST, UNKNOWN, Environment, Step, after_options, of_script

_BUILT_IN = {"dependencies": ["pytest", "pytest-mock", "pytest-rerunfailures"], "scripts": {"run": "pytest {args}"}}


async def environments(folder: Folder, call: Step) -> list[Environment]:
    """What `hatch test` or `hatch run ENVIRONMENT:SCRIPT` runs. Bare `hatch` stands for any script named as tests."""
    source, declared = "hatch.toml", table(await folder.data("hatch.toml"), "envs")
    if not declared:
        source, declared = "pyproject.toml", table(await folder.data("pyproject.toml"), "tool", "hatch", "envs")
    match [word for word in call.words[1:] if not word.startswith("+")]:
        case ["test", *_]:
            calls = [("hatch-test", ["run"])]
        case ["run", target, *arguments]:
            name, _, script = target.rpartition(":")
            calls = [(name or call.variables.get("HATCH_ENV", "default"), [script, *arguments])]
        case []:
            names = [name for name in ("hatch-test", "test", "tests", "default") if name in declared]
            calls = [(name, [script]) for name in names for script in ("test", "run", "cov")]
        case _:
            calls = []
    at = call._replace(source=folder.path(source), folder=folder.name)
    return [Environment(list(_steps(_settings(declared, name), words, at))) for name, words in calls]


def _settings(declared: Table, name: str, depth: int = 0) -> Table:
    """An environment's settings, with those that it inherits."""
    own = table(declared, name) or table(declared, name := name.partition(".")[0])
    parent = str(own.get("template", "default"))
    inherited = _settings(declared, parent, depth + 1) if parent != name and depth < 5 else {}
    inherited = _BUILT_IN if name == "hatch-test" else inherited
    return inherited | own | {"scripts": table(inherited, "scripts") | table(own, "scripts")}


def _steps(settings: Table, words: list[str], at: Step) -> Iterator[Step]:
    at = at.having({name: _fill(text) for name, text in table(settings, "env-vars").items() if isinstance(text, str)})
    wanted = [_fill(each) for key in ("dependencies", "extra-dependencies") for each in strings(settings.get(key))]
    wanted += [f"--extra={name}" for name in strings(settings.get("features"))]
    wanted += [f"--group={name}" for name in strings(settings.get("dependency-groups"))]
    yield at.running("pip", "install", *wanted, ".")
    scripts, waiting = table(settings, "scripts"), [at.running(*words)]
    while waiting:
        step = waiting.pop(0)
        if script := scripts.pop(step.words[0], None):  # Only once, so that a loop among them ends.
            text = "\n".join(line.removeprefix("- ") for line in strings(script) or strings([script]))
            waiting[:0] = of_script(_fill(text, shlex.join(step.words[1:])), step)
        else:
            yield step


def _fill(text: str, arguments: str = "") -> str:
    def value(found: re.Match[str]) -> str:
        kind, _, rest = found[1].partition(":")
        return {"args": arguments or rest, "env": rest.partition(":")[2], "root": "."}.get(kind, UNKNOWN)

    return re.sub(r"\{([^{}]*+)\}", value, text[:LONGEST])[:LONGEST]


def task(pyproject: Table, step: Step) -> str:
    """The shell script behind `poe NAME`, taskipy's `task NAME`, or PDM's `pdm NAME` and `pdm run NAME`."""
    runner, words = step.words[0], after_options(step.words[1:], ())
    if runner not in ("poe", "task", "pdm"):
        runner, words = "pdm", step.words
    keys = {"poe": ("poe", "tasks"), "task": ("taskipy", "tasks"), "pdm": ("pdm", "scripts")}[runner]
    found = table(pyproject, "tool", *keys).get(words[0] if words else "")
    spec = table(found)
    lines = strings([found, spec.get("cmd"), spec.get("shell"), shlex.join(strings(spec.get("cmd")))])
    lines += [f"{runner} {name}" for name in strings(found) + strings(spec.get("sequence"))]
    return _fill("\n".join(filter(None, [*lines, *strings(spec.get("composite"))])))
