"""Find a configuration file and parse it. A wrong one is reported with its line and the cause."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import yaml

from autodev.app.core.errors import ConfigError, Refused
from autodev.app.github import text
from autodev.app.github.repository import Repository

MAX_BYTES = 64 * 1024
MAX_FAULTS = 10
NULL = "tag:yaml.org,2002:null"
_TOO_LARGE = f"the file is over {MAX_BYTES // 1024} KB"
# Advice for each of YAML's complaints, found by a part of its message. The first that fits is given.
_CURES = (
    (r"'\\t'", "Use spaces, not tabs"),
    ("'`'", "Remove Markdown's backticks"),
    ("escape", "Separate folders with `/`, and put other text with a backslash in single quotes"),
    ("flow sequence", "Close the `[`, and put an item with `#`, `?`, `{` or `[` in quotes"),
    ("alias| tag", "Put a value that begins with `*` or `!` in quotes"),
    (
        "'@'|block mapping",
        "Check the indentation, and put a value that has `#`, or begins with `@`, `{` or `[`, in quotes",
    ),
)
NOT_KEYS = "expected lines of the form `key: value`, with a space after the colon"


def line_of(place: yaml.Node | yaml.Event) -> int:
    return place.start_mark.line + 1 if place.start_mark else 1


@dataclass(frozen=True)
class ConfigFile:
    source: str
    content: bytes

    @classmethod
    def on_disk(cls, path: Path) -> "ConfigFile":
        try:
            with path.open("rb") as file:
                return cls(str(path), file.read(MAX_BYTES + 1))
        except OSError as error:
            raise wrong([str(error)]) from error

    def parse(self, *, max_depth: int, max_aliases: int) -> yaml.MappingNode | None:
        """The keys and values as nodes, which know their lines. None for an empty file."""
        if len(self.content) > MAX_BYTES:
            raise self.error([(1, _TOO_LARGE)])
        try:
            self._check_limits(max_depth, max_aliases)
            documents = [node for node in yaml.compose_all(self.content, yaml.SafeLoader) if node.tag != NULL]
        except (yaml.YAMLError, ValueError, OverflowError) as error:  # The last two, from an escape like \UFFFFFFFF.
            raise self._syntax_error(error) from None
        match documents:
            case []:
                return None
            case [yaml.MappingNode() as keys]:
                return keys
            case [other]:
                raise self.error([(line_of(other), ". ".join(filter(None, [NOT_KEYS, self._false_space()])))])
        raise self.error([(line_of(documents[1]), "a second document begins here; remove the `---` before it")])

    def error(self, faults: Iterable[tuple[int, str]]) -> ConfigError:
        lines = [f"{self.source}, line {line}: {cause}" for line, cause in sorted(faults)[:MAX_FAULTS]]
        return wrong(lines, self.content)

    def _syntax_error(self, error: Exception) -> ConfigError:
        if not (isinstance(error, yaml.MarkedYAMLError) and error.problem_mark):
            line = self.content[: getattr(error, "position", 0)].count(b"\n") + 1
            return self.error([(line, "this is not text; save the file as UTF-8")])
        cause = ", ".join(filter(None, [error.context, error.problem]))
        cure = self._false_space() or next((cure for sign, cure in _CURES if re.search(sign, cause)), "")
        return self.error([(error.problem_mark.line + 1, f"this is not valid YAML: {cause}. {cure}".rstrip(". "))])

    def _check_limits(self, max_depth: int, max_aliases: int) -> None:
        depth = aliases = 0
        for event in yaml.parse(self.content, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > max_depth:
                raise self.error([(line_of(event), f"it is nested more than {max_depth} deep")])
            if aliases > max_aliases:
                cause = f"it may have {max_aliases or 'no'} aliases. Put a value that begins with `*` in quotes"
                raise self.error([(line_of(event), cause)])

    def _false_space(self) -> str:
        """Name a character that looks like a space. YAML's own message points at nothing, or at another line."""
        for number, line in enumerate(self.content.decode(errors="replace").splitlines(), 1):
            if found := re.search(r"(?:^ *-?|:)([\t\xa0])", line):
                name = "tab" if found[1].isascii() else "no-break space"
                return f"Line {number} has a {name}. Use plain spaces, not {name}s"
        return ""


def wrong(faults: Iterable[str], content: bytes = b"") -> ConfigError:
    details = "\n".join(faults)
    error = ConfigError(f"The configuration is wrong:\n\n{text.fenced(details)}")
    error.details, error.content = details, content
    return error


async def fetch_files(repo: Repository, name: str) -> list[ConfigFile]:
    """The file in the owner's `.github` repository and then the repository's own, each if it exists."""
    files, pattern = [], re.compile(rf"\.github/{re.escape(name)}\.ya?ml", re.IGNORECASE)
    for organisation in (True, False):
        paths = [path for path in await repo.names_in(".github", organisation=organisation) if pattern.fullmatch(path)]
        if not paths:
            continue
        source = f"{repo.owner}/.github:{paths[0]}" if organisation else paths[0]
        if len(paths) > 1:
            raise ConfigFile(source, b"").error([(1, f"{paths[1]} exists as well; keep one")])
        try:
            files.append(ConfigFile(source, await repo.read(paths[0], organisation=organisation) or b""))
        except Refused as refusal:
            if refusal.status != 413:
                raise
            raise ConfigFile(source, b"").error([(1, _TOO_LARGE)]) from refusal
    return files
