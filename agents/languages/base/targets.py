"""What `make TARGET` and `just TARGET` run, where the file says so plainly. Whatever needs the tool is left to it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from autodev.agents.languages.base.folder import Folder

_FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile", ".justfile")}
_ASSIGNMENT = re.compile(r"(export +)?([\w.-]++) *+([:?+!]{0,2}=)(.*)")
_RULE = re.compile(r"@?([^\s:=#][^:=#]*+)::?(?!=)([^#]*)")
_JUST_HEAD = re.compile(r"""@?([\w-]++)((?: ++[*+$]?\w++(?:=(?:"[^"]*+"|'[^']*+'))?)*+) *+:(?!=)([^#]*)""")
_REFERENCES = {"make": re.compile(r"\$(\([^()]*+\)|\{[^{}]*+\}|.)"), "just": re.compile(r"\{(\{[^{}]*+\})\}")}
_MAKE_KNOWS = r"CC|CXX|CPP|AR|AS|LD|RM|SHELL|CURDIR|PWD|HOME|PATH|MAKE\w+|(COMPILE|LINK)\..*"
_MOST_STEPS, _LONGEST_LINE = 300, 4000


class _NotPlain(Exception):
    pass


@dataclass
class _Rule:
    needs: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    has_conditions: bool = False
    parameters: dict[str, str | None] = field(default_factory=dict)


@dataclass
class Targets:
    """A Makefile or a justfile."""

    tool: str
    file: str
    rules: dict[str, _Rule] = field(default_factory=dict)
    variables: dict[str, str | None] = field(default_factory=dict)  # None where only the tool can tell.
    exported: list[str] = field(default_factory=list)
    has_includes: bool = False
    _steps: int = 0

    def lines(self, arguments: Sequence[str], environment: Mapping[str, str]) -> list[str] | None:
        """The scripts that a call with these arguments runs, each in a shell of its own. None if that is not plain."""
        given = dict(word.split("=", 1) for word in arguments if re.match(r"\w+=", word))
        names = [word for word in arguments if "=" not in word and not re.fullmatch(r"-s|-j\d*", word)]
        values = {"MAKE": "make", **environment, **self.variables, **given}
        self._steps = 0
        try:
            exports = [f'export {name}="{self._fill(values[name], values)}"' for name in self.exported]
            return [*exports, *self._walk(names, values, set())] if names else None
        except (_NotPlain, RecursionError):
            return None

    def _walk(self, names: Sequence[str], values: Mapping[str, str | None], done: set[str]) -> Iterator[str]:
        for name in names:
            # A name with a dot or a slash is a file, which make builds only if it is out of date.
            if name not in self.rules or self.rules[name].has_conditions or not re.fullmatch(r"[\w-]+", name):
                raise _NotPlain
            if name not in done:
                done.add(name)
                rule = self.rules[name]
                yield from self._walk(rule.needs, values, done)
                yield from (self._fill(line, {**values, **rule.parameters}).lstrip("@+- \t") for line in rule.lines)

    def _fill(self, text: str | None, values: Mapping[str, str | None]) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[1][1:-1].strip()
            if name in values:
                return self._fill(values[name], values)
            may_be_set = self.tool == "just" or self.has_includes or re.fullmatch(_MAKE_KNOWS, name)
            if found[1] != "$" and (may_be_set or not re.fullmatch(r"\w+", name)):
                raise _NotPlain
            return "$" if found[1] == "$" else ""

        self._steps += 1
        if text is None or self._steps > _MOST_STEPS or len(text) > _LONGEST_LINE or text.startswith("#!"):
            raise _NotPlain
        return _REFERENCES[self.tool].sub(value, text)


async def read_targets(folder: Folder, tool: str) -> Targets | None:
    """The file that `make` or `just` would read in this folder."""
    name = next(filter(folder.has, _FILES.get(tool, ())), None)
    if not name:
        return None
    return parse_targets(tool, folder.path(name), await folder.text(name))


def parse_targets(tool: str, file: str, text: str) -> Targets:
    targets, lines = Targets(tool, file), text.replace("\r\n", "\n").replace("\\\n", " ").split("\n")
    (_read_makefile if tool == "make" else _read_justfile)(lines, targets)
    return targets


def _read_makefile(lines: Sequence[str], targets: Targets) -> None:
    rules: list[_Rule] = []
    conditions = 0
    for line in lines:
        first = "" if line.startswith("\t") else "".join(line.split()[:1])
        conditions += (first in ("ifeq", "ifneq", "ifdef", "ifndef", "define")) - (first in ("endif", "endef"))
        targets.has_includes |= first in ("include", "-include", "define")
        if line.startswith("\t"):
            for rule in rules:
                rule.lines.append(line)
                rule.has_conditions |= bool(conditions)
        elif found := _ASSIGNMENT.match(line.lstrip()):
            is_plain = not conditions and found[3] not in ("+=", "!=")
            targets.variables[found[2]] = found[4].partition("#")[0].strip() if is_plain else None
            targets.exported += [found[2]] if found[1] else []
        elif found := _RULE.match(line):
            rules = [targets.rules.setdefault(name, _Rule()) for name in found[1].split()[:20]]
            for rule in rules:
                rule.needs += found[2].split()


def _read_justfile(lines: Sequence[str], targets: Targets) -> None:
    rule = _Rule()
    for line in lines:
        if line.startswith((" ", "\t")):
            rule.lines.append(line.strip())
        elif found := _ASSIGNMENT.match(line):
            quoted = re.fullmatch(r"""(["'])([^"']*)\1""", found[4].strip())
            targets.variables[found[2]] = quoted[2] if quoted else None
            targets.exported += [found[2]] if found[1] else []
        elif found := _JUST_HEAD.match(line):
            rule = targets.rules[found[1]] = _Rule(found[3].split())
            for sign, name, default in re.findall(r"""([*+$]?)(\w++)(?:=("[^"]*+"|'[^']*+'))?""", found[2]):
                rule.parameters[name] = default[1:-1] if default or sign == "*" else None
