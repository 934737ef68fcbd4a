"""The test command: tell it from other commands, keep only what selects and configures tests, and cut it to files."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from autodev.agents.languages.base import commands
from autodev.agents.languages.base.folder import Folder
from autodev.agents.languages.python.steps import Step, bare, is_known
from autodev.agents.sandbox_paths import WORKDIR

PYTEST = "python3 -m pytest -q"

_OWN_RUNNER = re.compile(r"(?:run_?|all_?)?(?:unit)?tests?(?:_?suite|_?runner|_all)?\.py")
_WITHOUT_HOOKS = ("nosetests", "nose", "nose2", "green", "virtue", "stestr")  # pytest finds their tests too.
_NOT_THE_SUITE = re.compile(
    r"--version|--help|--co|--collect-only|--codspeed|--benchmark-only|--doctest-glob.*|README.*"
)
# Options for coverage, reports, linters, shards and stopping early, and for parallel runs, which memory may not allow.
_DROPPED_WITH_VALUE = re.compile(
    r"--cov(?:-report|-config|-fail-under|-context)?|--junit-?xml|--html|--basetemp|--durations|--maxfail|--color"
    r"|-n|--numprocesses|--maxprocesses|--dist|--parallel|--splits|--group|--verbosity"
)
_DROPPED = re.compile(
    r"--(?:no-)?cov(?:-[\w-]+|erage)?|-n\w+|-[vq]+\d?|--verbose|--quiet|-x|--exitfirst|--failfast|--self-contained-html"
    r"|--(?:flake8|mypy|black|isort|ruff|ruff-format|pylint|pep8|flakes|pycodestyle|pydocstyle)"
)
_PYTEST_FLAGS = re.compile(r"-[qvxsl]+|-r\w+|--.*=.*|--(?:doctest-modules|strict.*|no-.*|verbose|quiet|showlocals)")
_PYTEST_SECTION = re.compile(r"^\[(?:tool[:.])?pytest", re.MULTILINE)
_WARNINGS_FAIL = re.compile(r"""(?m)["']error["']|^[ \t]++error\r?$|(?:filterwarnings *=|-W=?) ?error(?!:)""")
_SETTINGS = ("tests/settings.py", "tests/test_settings.py", "test_settings.py", "tests/*/settings.py")
# Plugins, by the option or the setting that pytest would refuse without them.
_PLUGINS = {
    "pytest-cov": r"--cov\b",
    "pytest-xdist": r"[ '\"=]-n ?(?:auto|logical|\d)|--numprocesses|--dist\b",
    "pytest-asyncio": r"asyncio.mode",
    "pytest-timeout": r"^timeout *=|--timeout",
    "pytest-django": r"DJANGO_SETTINGS_MODULE|--ds\b",
}


def is_test(words: Sequence[str]) -> bool:
    """Whether a bare command runs the suite."""
    name = posixpath.basename(words[0])
    if name in ("django", "manage.py", "setup.py"):
        return "test" in words
    is_runner = name in ("pytest", "unittest", "-m", *_WITHOUT_HOOKS) or bool(_OWN_RUNNER.fullmatch(name))
    return is_runner and not any(map(_NOT_THE_SUITE.fullmatch, words))


def command(step: Step, folder: Folder) -> str | None:
    """A declared test command, as it is run from the package's folder. None if convention knows better."""
    program, *arguments = step.words
    if program in (*_WITHOUT_HOOKS, "setup.py") or not is_known(program):
        return None
    here = f"{WORKDIR}/{step.folder}".rstrip("/")
    start = ["-m", program] if program in ("pytest", "unittest", "django") else [program]
    words = [*start, *(["-q"] if program == "pytest" else []), *_kept(arguments)]
    relative = [re.sub(rf"(^|=){re.escape(here)}(/|$)", lambda at: at[1] if at[2] else f"{at[1]}.", w) for w in words]
    place = posixpath.relpath(f"/{step.folder}", f"/{folder.name}")
    return ("" if place == "." else f"cd {shlex.quote(place)} && ") + shlex.join(["python3", *filter(None, relative)])


def _kept(arguments: Sequence[str]) -> Iterator[str]:
    place = 0
    while place < len(arguments):
        word, following = arguments[place], "".join(arguments[place + 1 : place + 2])
        name, place = word.partition("=")[0], place + 1
        may_have_value = word.startswith("-") and word == name and not following.startswith("-")
        if _DROPPED_WITH_VALUE.fullmatch(name) or (word == "-v" and following.isdigit()):
            place += may_have_value
        elif may_have_value and not is_known(following) and not _PYTEST_FLAGS.fullmatch(word):
            place += 1
        elif is_known(word) and not _DROPPED.fullmatch(name):
            yield word


async def pytest_settings(folder: Folder) -> str:
    """The sections that configure pytest, as text."""
    found: list[str] = []
    for name in ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"):
        sections = re.split(r"(?m)^(?=\[)", re.sub(r"(?m)^[ \t]*+[#;].*", "", await folder.text(name)))
        found += filter(_PYTEST_SECTION.match, sections)
    return "\n".join(found)


def needs(test_command: str, settings: str) -> list[str]:
    """The packages without which a command cannot start, given pytest's settings."""
    if PYTEST not in test_command:
        return ["django"] if "-m django" in test_command else []
    return ["pytest", *(name for name, pattern in _PLUGINS.items() if re.search(pattern, settings, re.MULTILINE))]


def softened(test_command: str, settings: str, *, is_last_try: bool) -> str:
    """Undo pytest's settings that fail a run for no fault of the code: a coverage threshold, or newer dependencies.

    Where warnings are errors, one deprecation may stop the whole suite. Only the last try lets it pass.
    """
    if PYTEST not in test_command:
        return test_command
    if re.search(_PLUGINS["pytest-cov"], settings):
        test_command += " --no-cov"
    if is_last_try and _WARNINGS_FAIL.search(settings):
        test_command += " -W default::DeprecationWarning"
    return test_command


async def by_convention(folder: Folder, settings: str, installed: str) -> str:
    """The usual command for such a layout. `installed` is the text that names the dependencies."""
    if settings or folder.holds("**/conftest.py") or re.search("pytest.django", installed):
        return PYTEST
    if own := folder.glob("runtests.py", "run_tests.py", "tests/runtests.py"):
        return shlex.join(["python3", own[0]])
    if folder.has("manage.py"):
        return "python3 manage.py test"
    for path in folder.glob(*_SETTINGS)[:10]:
        if "INSTALLED_APPS" in await folder.text(path):
            return shlex.join(["python3", "-m", "django", "test", f"--settings={path[:-3].replace('/', '.')}"])
    if folder.holds("**/tests.py", "**/test.py") and not folder.holds("**/test_*.py", "**/*_test.py"):
        return f"{PYTEST} -o 'python_files=test*.py'"
    return PYTEST


def narrow(text: str, files: Sequence[str]) -> str | None:
    """Cut a command of pytest, unittest or Django down to these files."""
    found = re.fullmatch(r"(cd ([\w./-]+) && )?([^;&|<>$`()\n]+)", text)
    words = commands.words(found[3]) if found else []
    if not found or not words:
        return None
    program, *arguments = bare(Step(words))[0].words
    paths = [posixpath.relpath(f"/{file}", f"/{found[2] or ''}") for file in files if file.endswith(".py")]
    paths = [path for path in paths if not path.startswith("../")]
    if program == "pytest":
        start = " ".join(_quote(word) for word in words[: len(words) - len(arguments)])
        narrowed = _narrow_pytest(arguments, paths)
        return f"{found[1] or ''}{start} {shlex.join(narrowed)}" if narrowed else None
    is_django = posixpath.basename(program) in ("django", "manage.py") and "test" in arguments
    if not paths or "-k" in arguments or not (is_django or program == "unittest"):
        return None
    # Patterns, not labels: with those the folder that tests are imported from would change.
    modules = [path[:-3].split("/")[-2 if path.endswith("/tests.py") else -1 :] for path in paths]
    return f"{text} {shlex.join(word for parts in modules for word in ('-k', '*' + '.'.join(parts) + '.*'))}"


def _quote(word: str) -> str:
    """Quote a word, but leave an assignment one."""
    name, sign, value = word.partition("=")
    return f"{name}={shlex.quote(value)}" if sign and name.isidentifier() else shlex.quote(word)


def _narrow_pytest(arguments: Sequence[str], paths: Sequence[str]) -> list[str]:
    """The options, with those of the files that lie in the command's own targets."""
    kept: list[str] = []
    targets: list[str] = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        is_value = before.startswith("-") and not _PYTEST_FLAGS.fullmatch(before)
        (kept if is_value or word.startswith("-") else targets).append(word)
    folders = tuple(f"{posixpath.normpath(target)}/".removeprefix("./") for target in targets) or ("",)
    chosen = [f"./{path}" for path in paths if f"{path}/".startswith(folders)]
    return [*kept, *chosen] if chosen and "--pyargs" not in kept else []
