"""Read tox's environments, from tox.ini, setup.cfg, tox.toml or pyproject.toml, as plain commands."""

import configparser
import contextlib
import itertools
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from autodev.agents.languages.base.commands import words
from autodev.agents.languages.base.folder import Folder, Table, table
from autodev.agents.languages.python.steps import LONGEST, UNKNOWN, Environment, Step, is_known, of_script, options
from autodev.agents.sandbox_paths import WORKDIR

Sections = dict[str, dict[str, str]]  # Keys have no underscores, since tox takes `set_env` for `setenv`.

_MOST_NAMES, _MOST_TRIED = 500, 12
_PYTHON = re.compile(r"py(?:thon)?3?|(?:py|python|cpython)?(\d)\.?(\d{1,2})")
# Factors of environments that are not the ordinary suite.
_UNUSUAL = re.compile(
    r"pypy.*|graal.*|.*\dt|.*(?:main|master|dev|devel|nightly|trunk|tip)|pre|min.*|lowest|oldest|lint.*|flake8|mypy|typ.*"
    r"|docs?|doctests?|perf|bench.*|stress|random|examples?|integration|e2e|win.*|mac.*|darwin|oracle|postgis.*"
)
_DATABASES = {"postgres": r"postgres.*|pg|psycopg.*", "mysql": r"mysql.*|mariadb"}
_FOR_LINTING = ("check", "lint", "style", "type")  # Such extras hold plugins that run linters as tests.


async def environments(folder: Folder, call: Step) -> list[Environment]:
    """What a call of tox may run: the environments that it names, then the most ordinary of those listed."""
    source, sections = await _read(folder)
    if not sections:
        return []
    given = list(options(call.words[1:], ("-e", "-f")))
    asked = [value for option, value in given if option == "-e"]
    named = _names(",".join(asked) or call.variables.get("TOXENV") or call.variables.get("TOX_ENV", ""))
    listed = _names(sections.get("tox", {}).get("envlist", ""))
    pythons: dict[frozenset[str], list[str]] = {}
    for name in (*named, *listed):
        pythons.setdefault(_features(name), []).extend(filter(None, map(_version, name.split("-"))))
    served = {service.name for service in folder.job.services}
    wanted = {value for option, value in given if option == "-f"}

    def rank(name: str) -> tuple[int, ...]:
        versions = sorted(set(pythons[features := _features(name)]), key=lambda each: (len(each), each))
        databases = {kind for kind, pattern in _DATABASES.items() for each in features if re.fullmatch(pattern, each)}
        # One in the middle stands for the range: the ends have their own backports and workarounds.
        is_middle = not versions or versions[len(versions) // 2] in map(_version, name.split("-"))
        return bool(databases - served), -len(wanted & features), -len(versions), bool(databases), not is_middle

    own = [name.removeprefix("testenv:") for name in sections if re.match(r"testenv:.*(?:test|unit)", name)]
    ordered = dict.fromkeys([*named, *sorted(listed, key=rank), "py", *own])
    usual = [name for name in ordered if is_known(name) and not any(map(_UNUSUAL.fullmatch, name.split("-")))]
    at = call._replace(source=folder.path(source), folder=folder.name)
    return [
        Environment(list(_Settings(sections, name, at).steps(folder)), pythons.get(_features(name), ()))
        for name in usual[:_MOST_TRIED]
    ]


def _version(factor: str) -> str:
    found = _PYTHON.fullmatch(factor)
    return f"{found[1]}.{found[2]}" if found and found[1] else ""


def _features(name: str) -> frozenset[str]:
    return frozenset(factor for factor in name.split("-") if not _PYTHON.fullmatch(factor))


def _names(text: str) -> list[str]:
    """Write out a list such as `py3{10-12}-{a,b}, docs`."""
    names = (name for item in re.findall(r"(?:[^,\n{}]|\{[^{}]*+\})++", text[:LONGEST]) for name in _combinations(item))
    return [name for name in itertools.islice(names, _MOST_NAMES) if name]


def _combinations(item: str) -> Iterator[str]:
    parts = re.split(r"\{([^{}]*+)\}", "".join(item.split()))
    choices = [re.sub(r"\b(\d{1,3})-(\d{1,3})\b", _range, part) if n % 2 else part for n, part in enumerate(parts)]
    return map("".join, itertools.product(*(choice.split(",") for choice in choices)))


def _range(found: re.Match[str]) -> str:
    return ",".join(map(str, range(int(found[1]), int(found[2]) + 1)[:20]))


@dataclass
class _Settings:
    """The settings of one environment."""

    sections: Sections
    name: str
    at: Step
    work_left: int = 5000  # References may go round in circles, and a short condition may stand for many.

    def steps(self, folder: Folder) -> Iterator[Step]:
        self.at = self.at.having(self._variables())
        self.at = at = self.at.having(self._variables())  # Again, since one may refer to another.
        deps = [word for line in self._get("deps") for word in (words(line) if line.startswith("-") else [line])]
        extras, groups = (
            [name for name in re.findall(r"[\w.-]+", " ".join(self._get(key))) if name not in _FOR_LINTING]
            for key in ("extras", "dependencygroups")
        )
        chosen = [*(f"--extra={name}" for name in extras), *(f"--group={name}" for name in groups)]
        if self._get("runner") == ["uv-venv-lock-runner"]:
            yield at.running("uv", "sync", *(["--no-default-groups"] if groups else []), *chosen)
        else:
            skips = [
                *self._get("skipinstall"),
                *self._get("package"),
                self.sections.get("tox", {}).get("skipsdist", ""),
            ]
            is_skipped = any(value.lower() in ("true", "skip") for value in skips)
            yield at.running("pip", "install", *deps, *chosen, *([] if is_skipped else ["."]))
        # tox often moves to an empty folder to test the installed copy, which here is the checkout.
        place = at.path("".join(self._get("changedir")))
        at = at._replace(folder=place) if folder.at(place).holds("**/*") else at
        for line in (*self._get("commandspre"), *self._get("commands")):
            yield from of_script(line.lstrip("-! "), at)

    def _variables(self) -> dict[str, str]:
        pairs = (line.partition("=") for line in self._get("setenv"))
        return {name.strip(): value.strip() for name, sign, value in pairs if sign}

    def _get(self, key: str) -> list[str]:
        text = self.sections.get(f"testenv:{self.name}", {}).get(key, self.sections.get("testenv", {}).get(key, ""))
        return [line.strip() for line in self._fill(text).splitlines() if line.strip()]

    def _fill(self, text: str) -> str:
        """Keep the lines that are for this environment, and put in what their braces stand for."""
        lines = re.sub(r"\\\n", " ", text[:LONGEST]).splitlines()
        text = "\n".join(self._if_applies(re.sub(r"(?:^|\s)#.*", "", line).strip()) for line in lines)
        for _ in range(5):
            text = re.sub(r"\{([^{}]*+)\}", self._value, text)[:LONGEST]
        return text

    def _if_applies(self, line: str) -> str:
        if not (found := re.fullmatch(r"((?:[\w.!-]|, *+|\{[\w,.! -]*+\})++) *+:(?:\s++(.*)|)", line)):
            return line
        factors = {*self.name.split("-"), "linux"}
        conditions = [condition.split("-") for condition in _names(found[1])] if self.work_left > 0 else []
        self.work_left -= len(conditions)
        holds = any(all((each.lstrip("!") in factors) != each.startswith("!") for each in all_) for all_ in conditions)
        return found[2] or "" if holds else ""

    def _value(self, found: re.Match[str]) -> str:
        kind, _, rest = found[1].partition(":")
        if reference := re.fullmatch(r"\[([^\]]*+)\](\w+)", found[1]):
            self.work_left -= 100
            text = self.sections.get(reference[1], {}).get(reference[2].replace("_", ""), "")
            return self._fill(text) if self.work_left > 0 else ""
        if kind == "env":
            name, _, default = rest.partition(":")
            return self.at.variables.get(name, default)[:200]
        root = f"{WORKDIR}/{self.at.folder}".rstrip("/")
        known = {"posargs": rest, "/": "/", "": ":", "toxinidir": root, "toxroot": root, "envname": self.name}
        return (known | {"envpython": "python", "envbindir": "venv/bin"}).get(kind.replace("_", ""), UNKNOWN)


async def _read(folder: Folder) -> tuple[str, Sections]:
    """The first file that configures tox, and its sections."""
    tool = table(await folder.data("pyproject.toml"), "tool", "tox")
    found = (
        ("tox.ini", _of_ini(await folder.text("tox.ini"))),
        ("setup.cfg", _of_ini(await folder.text("setup.cfg"))),
        ("pyproject.toml", _of_ini(_text(tool.get("legacy_tox_ini"))) or _of_toml(tool)),
        ("tox.toml", _of_toml(await folder.data("tox.toml"))),
    )
    return next((each for each in found if any(name.startswith("testenv") for name in each[1])), ("", {}))


def _of_ini(text: str) -> Sections:
    parser = configparser.ConfigParser(interpolation=None, strict=False, delimiters=("=",))
    with contextlib.suppress(configparser.Error):
        parser.read_string("\n".join(line[:1000] for line in text.splitlines()[:2000]))
    sections: Sections = {}
    for heading in parser.sections()[:100]:
        values = {key.replace("_", ""): _text(value) for key, value in parser[heading].items()}
        for name in _names(heading.replace("tox:tox", "tox")):
            sections[name] = sections.get(name, {}) | values
    return sections


def _of_toml(top: Table) -> Sections:
    tables = {"tox": top, "testenv": top.get("env_run_base")}
    tables |= {f"testenv:{name}": settings for name, settings in table(top, "env").items()}
    return {
        name: {key.replace("_", ""): "\n".join(_lines(key, value)) for key, value in settings.items()}
        for name, settings in tables.items()
        if isinstance(settings, dict)
    }


def _lines(key: str, value: object) -> Iterator[str]:
    """A setting of the TOML format, as the INI format has it."""
    if key == "set_env":
        for part in value if isinstance(value, list) else [value]:
            pairs = {} if "replace" in table(part) else table(part)
            yield from (f"{name}={_text(item)}" for name, item in pairs.items())
    else:
        yield from map(_text, value if isinstance(value, list) else [value])


def _text(value: object, depth: int = 0) -> str:
    if isinstance(value, list) and depth < 5:
        return " ".join(shlex.quote(item) if isinstance(item, str) else _text(item, depth + 1) for item in value)
    if isinstance(value, dict) and depth < 5:
        return _replacement(value, depth)
    return value if isinstance(value, str) else ""


def _replacement(value: Mapping[str, object], depth: int) -> str:
    match value:
        case {"replace": "ref", "of": [*_, "env_run_base", str(key)]}:
            return f"{{[testenv]{key}}}"
        case {"replace": "ref", "of": [*_, str(name), str(key)]} | {"env": str(name), "key": str(key)}:
            return f"{{[testenv:{name}]{key}}}"
        case {"product": Sequence() as axes}:
            return "-".join(f"{{{','.join(_text(axis, depth + 1).split())}}}" for axis in axes)
    return _text(value.get("default", value.get("else")), depth + 1)
