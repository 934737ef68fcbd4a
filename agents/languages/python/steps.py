"""Commands in one plain form, whichever file they stand in and however they start Python."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from autodev.agents.languages.base import commands
from autodev.agents.sandbox_paths import WORKDIR

UNKNOWN = "\0"  # Stands in a text for what only running the tool would tell.
LONGEST = 4000  # Of a text that is filled in. Values may refer to each other without end.

_BLOCK_WORDS = re.compile(r"(?:^|[;\n]) *+(?:if|then|elif|else|fi|for|while|do|done)\b")
_VARIABLE = re.compile(r"\$(?:\{(\w++|@)(?::?[-=]([^{}]*+))?\}|(\w++|[@*]))")
_LAUNCHERS = r"(?:env|exec|time|sudo|xvfb-run|uvx|uv tool run|(?:uv|pipx|poetry|pdm|pipenv) run)(?= )"
_LAUNCHER_VALUES = (
    *("-u", "-p", "--python", "--from", "--spec", "--directory", "--project", "--package", "--env-file"),
    *("--with", "--with-editable", "--with-requirements", "--group", "--only-group", "--no-group", "--extra"),
    *("--resolution", "--prerelease", "--python-preference", "--exclude-newer"),
)
_PYTHON_VALUES = (
    "-W",
    "-X",
    "--source",
    "--rcfile",
    "--include",
    "--omit",
    "--data-file",
    "--context",
    "--concurrency",
)
_TEST_MODULE = re.compile(r"(?:\w++\.)*?(?:run_?)?tests?(?:\.\w++)*+")
_ALIASES = {"py.test": "pytest", "pip3": "pip", "django-admin": "django", "django-admin.py": "django"}


class Step(NamedTuple):
    words: Sequence[str]
    source: str = ""  # The file that it stands in.
    folder: str = ""  # Where it runs, from the repository's root.
    variables: Mapping[str, str] = {}

    def running(self, *words: str) -> "Step":
        return self._replace(words=words)

    def having(self, variables: Mapping[str, str]) -> "Step":
        return self._replace(variables={**self.variables, **variables})

    def path(self, word: str) -> str:
        """The path that a word names, from the repository's root. One outside the repository is absolute."""
        absolute = posixpath.normpath(posixpath.join(WORKDIR, self.folder, word))
        return f"{absolute}/".removeprefix(f"{WORKDIR}/").removesuffix("/")


class Environment(NamedTuple):
    """One of a task runner's environments, as the commands that would fill it and run in it."""

    steps: Sequence[Step]
    pythons: Sequence[str] = ()  # The versions that it is declared for.


def is_known(word: str) -> bool:
    return not re.search(r"[\0`\ud800-\udfff]|\$[\w({@]", word)


def of_script(script: str, at: Step) -> Iterator[Step]:
    """The commands of a shell script that starts `at`. Every branch of an `if` is taken, but exports nothing."""
    own: dict[str, str] = {}

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[3]
        default = "" if name in ("@", "*") else UNKNOWN if found[2] is None else found[2]
        return {"PWD": f"{WORKDIR}/{at.folder}", **at.variables, **own}.get(name, default)[:200]

    for block in commands.split(script):
        for text in commands.split(_BLOCK_WORDS.sub("\n", block)):
            text = re.sub(r"\$\([^()]*+\)", UNKNOWN, _VARIABLE.sub(value, text[:LONGEST]))
            words = [word for word in commands.words(text) if word]
            ends = (place for place, word in enumerate(words) if re.match(r"\||[\d&]?>|<", word))
            match words[: next(ends, None)]:
                case ["cd", folder]:
                    at = at._replace(folder=at.path(folder)) if is_known(folder) else at
                case ["export", *pairs] if not _BLOCK_WORDS.match(block):
                    at = at.having(dict(pair.split("=", 1) for pair in pairs if "=" in pair))
                case [pair] | ["export", pair] if re.match(r"\w+=", pair):
                    own[pair.partition("=")[0]] = pair.partition("=")[2]
                case [*kept] if kept:
                    yield at.running(*kept)


def options(words: Sequence[str], with_value: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each option with its value, and each other word as the value of no option."""
    rest = iter(words)
    for word in rest:
        if word in with_value:
            yield word, next(rest, "")
        elif word.startswith("--"):
            yield word.partition("=")[0], word.partition("=")[2]
        elif word[:2] in with_value:
            yield word[:2], word[2:].lstrip("= ")
        else:
            yield (word, "") if word.startswith("-") else ("", word)


def after_options(words: Sequence[str], with_value: Collection[str]) -> Sequence[str]:
    """The words from the first that is no option, or from Python's `-m`."""
    place = 0
    while place < len(words) and re.match(r"-(?![a-zA-Z]{0,3}m$)|\0$", words[place]):
        place += 2 if words[place] in with_value else 1
    return words[place:]


def bare(step: Step) -> tuple[Step, Sequence[str] | None]:
    """A step from its program on, with the options of `uv run` if that started it.

    `A=1 uv run python -m coverage run -m pytest` becomes `pytest`. Only a project's own test module keeps its `-m`.
    """
    uv_options = None
    for _ in range(20):
        first, *rest = step.words or [""]
        name = posixpath.basename(first)
        if re.match(r"\w+=", first):
            step = step.having(dict([first.split("=", 1)])).running(*rest)
        elif launcher := re.match(_LAUNCHERS, " ".join([name, *rest[:3]])):
            rest = rest[launcher[0].count(" ") :]
            step = step.running(*after_options(rest, _LAUNCHER_VALUES))
            uv_options = rest[: len(rest) - len(step.words)] if launcher[0] == "uv run" else uv_options
        elif re.fullmatch(r"python[\d.]*", name) or [name, *rest[:1]] == ["coverage", "run"]:
            step = step.running(*_started_by_python(rest[name == "coverage" :]))
        else:
            is_file = name.endswith((".py", ".sh")) or ("/" in first and not re.search(r"env\w*/bin/", first))
            return step.running(_ALIASES.get(name, first if is_file else name), *rest), uv_options
    return step.running(""), None


def _started_by_python(arguments: Sequence[str]) -> Sequence[str]:
    words = after_options(arguments, _PYTHON_VALUES)
    if len(words) < 2 or not words[0].startswith("-"):
        return () if "-c" in arguments[: len(arguments) - len(words)] else words
    return ("-m", *words[1:]) if _TEST_MODULE.fullmatch(words[1][:200]) else words[1:]
