"""The formatters, linters and type checkers that a project uses and that can be run on changed files."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autodev.agents.languages.base import pre_commit
from autodev.agents.languages.base.folder import Folder, Table, first_match, table
from autodev.agents.languages.base.package import Check
from autodev.agents.languages.python.installing import PIP
from autodev.agents.languages.python.steps import is_known


class Checks(NamedTuple):
    found: tuple[Check, ...]
    installs: tuple[str, ...]  # For the programs that are missing. They never fail.
    source: str


class _Tool(NamedTuple):
    command: str
    rewrites: bool = False
    hooks: Sequence[str] = ()  # Its ids in pre-commit, beside its name.
    files: Sequence[str] = ()  # Its own, beside a section with its name in a shared one.
    takes_hook_arguments: bool = True


# In the order in which they run.
_TOOLS = {
    "pyupgrade": _Tool("pyupgrade", True),
    "isort": _Tool("isort --quiet --filter-files", True, files=(".isort.cfg",)),
    "black": _Tool("black --quiet", True),
    "ruff format": _Tool("ruff format --force-exclude", True, ("ruff-format",), (), False),
    "ruff check": _Tool(
        "ruff check --no-fix --force-exclude", False, ("ruff", "ruff-check"), ("ruff.toml", ".ruff.toml"), False
    ),
    "flake8": _Tool("flake8", files=(".flake8",)),
    "pylint": _Tool("pylint"),
    "mypy": _Tool("mypy", files=("mypy.ini", ".mypy.ini"), takes_hook_arguments=False),
}
# Their settings often outlive them, so beside ruff these count only if something runs them.
_REPLACED_BY_RUFF = ("isort", "flake8", "pylint")
_BEFORE_A_PROGRAM = r"""(?:^[ \t]*+|commands *+= *+|[:&] |\}|-m |run |[\[(]\s*+["'])"""
_RUN_IN = ("tox.ini", "tox.toml", "noxfile.py", "scripts/check", "scripts/lint", "scripts/lint.sh")
_PINNED_IN = ("uv.lock", "poetry.lock", "pdm.lock", "pyproject.toml", "setup.cfg", "setup.py", *_RUN_IN)


async def find(folder: Folder, pyproject: Table) -> Checks:
    hooks, tools = await pre_commit.hooks(folder), table(pyproject, "tool")
    jobs = "\n".join(command.text for command in (*folder.job.commands, *folder.job.other_commands))
    run = re.sub(r"(?m)^[ \t]*+[#;].*", "", "\n".join([jobs, *[await folder.text(name) for name in _RUN_IN]]))
    shared = await folder.text("setup.cfg") + await folder.text("tox.ini")
    configured = {*tools, *re.findall(r"(?m)^\[(?:tool:)?(\w+)\]", shared)}
    configured |= {name.split()[0] for name, tool in _TOOLS.items() if folder.has(*tool.files)}
    if "ruff" in configured:
        configured = configured - set(_REPLACED_BY_RUFF) | {"ruff check"}
        configured |= {"ruff format"} if "format" in table(tools, "ruff") and "black" not in tools else set()
    checks: list[Check] = []
    installs: dict[str, str] = {}
    for name, tool in _TOOLS.items():
        hook = next((hook for hook in hooks if hook.id in (name, *tool.hooks)), None)
        call = _BEFORE_A_PROGRAM + name.replace(" ", r"""["', ]{1,4}""") + r"(?![\w.-])"
        if hook or name in configured or re.search(call, run, re.MULTILINE):
            hook = hook or pre_commit.Hook(name)
            checks.append(_check(name, hook, tools))
            program = name.split()[0]
            wanted = [program + await _pin(folder, program, hook, jobs), *_plugins(program, hook, tools)]
            installs.setdefault(program, f'test -x "$VIRTUAL_ENV/bin/{program}" || {PIP} {shlex.join(wanted)} || true')
    is_hooked = any(hook.id in (name, *tool.hooks) for hook in hooks for name, tool in _TOOLS.items())
    return Checks(tuple(checks), tuple(installs.values()), pre_commit.FILE if is_hooked else "")


def _check(name: str, hook: pre_commit.Hook, tools: Table) -> Check:
    tool = _TOOLS[name]
    given = hook.args if tool.takes_hook_arguments and all(map(is_known, hook.args)) else ()
    arguments = [shlex.quote(word) for word in given if not re.fullmatch(r"--check(-only)?|--diff|-c", word)]
    knows_its_files = name == "mypy" and bool({"files", "packages", "modules"} & set(table(tools, "mypy")))
    return Check(name, " ".join([tool.command, *arguments]), tool.rewrites, not knows_its_files, (".py", ".pyi"))


async def _pin(folder: Folder, program: str, hook: pre_commit.Hook, jobs: str) -> str:
    """The version that the project uses, as `==1.2`: another might format or judge differently."""
    # A commit has its tag in a comment.
    frozen = rf"{re.escape(hook.rev or '?')}\W{{1,9}}(?:frozen: )?(v?\d[\d.]*+)$"
    tag = first_match(frozen, (await folder.at("").text(pre_commit.FILE)).replace("\r", "")) or hook.rev
    if version := first_match(r"^v?(\d+\.[\d.]+)$", tag):
        return f"=={version}"
    files = [*_PINNED_IN, *folder.glob("*requirements*.txt", "requirements/*.txt")[:20]]
    pattern = rf'(?:(?<![\w-]){program} *== *|^name = "{program}"\r?\nversion = ")(\d[\w.]*+\*?)'
    for text in (jobs, *[await folder.text(name) for name in files]):
        if version := first_match(pattern, text):
            return f"=={version}"
    return ""


def _plugins(program: str, hook: pre_commit.Hook, tools: Table) -> Iterator[str]:
    if program == "flake8":
        yield from (each for each in hook.additional_dependencies if is_known(each) and re.match(r"\w", each))
        if "flake8" in tools and "flake8-pyproject" not in hook.additional_dependencies:
            yield "flake8-pyproject"  # flake8 itself does not read pyproject.toml.
