"""Work out which Node.js a project needs, from its pins, its workflow and what its tools ask for."""

import re
from collections.abc import Collection

from autodev.agents.languages.base.folder import Folder, Table, first_match, table
from autodev.agents.languages.base.package import Requirement
from autodev.agents.languages.javascript.managers import Manager

Version = tuple[int, ...]
Spans = list[tuple[Version, Version]]  # Each from its first version to the first that is too new.

PIN_FILES = (".nvmrc", ".node-version", ".tool-versions")
_ANY: tuple[Version, Version] = ((0, 0, 0), (9999, 0, 0))
_OLDEST: Version = (10, 0, 0)  # That the hooks run on.
_LTS = {"fermium": "14", "gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22", "krypton": "24"}
# The least that a package manager runs on, from one of its versions on.
_FOR_MANAGER = {
    "pnpm": {11: "22.13", 9: "18.12", 8: "16.14"},
    "yarn": {4: "18.12"},
    "npm": {12: "22.22", 11: "20.17", 10: "18.17"},
}
_LOADED_BY_RUNNERS = ("vite", "jsdom", "happy-dom")
_COMPARISON = re.compile(r"([<>]=?|[=^~]?) {0,3}v?(\d{1,4}(?:\.\d{1,4}){0,2})[\w.*+-]*")
_PNPM_ENGINES = re.compile(
    r"(?m)^  /?([\w.-]++)[@/]\d[^\n]*+\n    resolution[^\n]*+\n    engines: \{node: '?([^',}]++)"
)


async def required_node(folder: Folder, manifest: Table, manager: Manager, programs: Collection[str]) -> Requirement:
    """A pin is obeyed. Otherwise each wish narrows the range, unless it contradicts those before it."""
    pin, pin_file = await _pin(folder, manifest)
    if pin and not folder.by_convention:
        return Requirement("node", pin, source=pin_file)
    own, runtime = folder.path("package.json"), table(manifest, "devEngines", "runtime")
    major = int(first_match(r"^(\d{1,4})", manager.major) or 0)
    least = next((node for since, node in _FOR_MANAGER.get(manager.name, {}).items() if major >= since), "0")
    wishes = [
        (runtime.get("version") if runtime.get("name") == "node" else "", own),
        (table(manifest, "engines").get("node"), own),
        (f">={least}", own),
        *await _locked(folder, {*programs, *_LOADED_BY_RUNNERS}),
        (_tested(folder.job.versions.get("node", ())), folder.job.source),
        (pin.partition(".")[0], pin_file),
    ]
    spans, source = [(_OLDEST, _ANY[1])], ""
    for wish, file in wishes:
        both = [(max(a, c), min(b, d)) for a, b in spans for c, d in _spans(wish) if max(a, c) < min(b, d)]
        if both and (both := sorted(set(both))[-20:]) != spans:
            spans, source = both, file if _hull(both) != _hull(spans) else source
    first, below = _hull(spans)
    below = _ANY[1] if folder.by_convention and not pin else below
    return Requirement("node", _text(first), True, source, _text(below)) if source else Requirement("node")


async def _pin(folder: Folder, manifest: Table) -> tuple[str, str]:
    for name in PIN_FILES:
        if path := folder.nearest(name):
            text, start = (await folder.text(path)).lower(), "node(?:js)? +" if name == ".tool-versions" else " *"
            version = first_match(rf"^{start}v?(\d+(?:\.\d+)*)", text) or _LTS.get(first_match(r"lts/(\w+)", text))
            if version:
                return version, folder.path(path)
    return first_match(r"^(\d+(?:\.\d+)*)", table(manifest, "volta").get("node")), folder.path("package.json")


async def _locked(folder: Folder, names: Collection[str]) -> list[tuple[object, str]]:
    """The `engines` of these packages, as the lock file has them. Those of yarn and Bun have none."""
    npm, pnpm = "package-lock.json", "pnpm-lock.yaml"
    packages = table(await folder.data(npm), "packages")
    found = [(table(packages, f"node_modules/{name}", "engines").get("node"), npm) for name in sorted(names)]
    found += [(wish, pnpm) for name, wish in _PNPM_ENGINES.findall(await folder.text(pnpm)) if name in names]
    return [(wish, folder.path(file)) for wish, file in found if wish]


def _tested(versions: Collection[str]) -> str:
    """The range from a workflow's oldest release series to its newest."""
    majors = sorted(int(major) for version in versions if (major := first_match(r"^(\d{1,4})", version)))
    return f">={majors[0]} <={majors[-1]}" if majors else ""


def _spans(wish: object) -> Spans:
    """What a range in npm's notation allows."""
    spans = []
    for alternative in (wish[:300] if isinstance(wish, str) else "").split("||"):
        first, below = _ANY
        for operator, text in _COMPARISON.findall(re.sub(r"(\S+) - ", r">=\1 <=", alternative)):
            given = [int(number) for number in text.split(".")]
            fixed = given[: {"^": 1, "~": 2}.get(operator, 3)]
            at, after = (*given, 0, 0)[:3], (*fixed[:-1], fixed[-1] + 1, 0, 0)[:3]
            first = max(first, after if operator == ">" else first if operator.startswith("<") else at)
            below = min(below, at if operator == "<" else below if operator.startswith(">") else after)
        spans.append((first, below))
    return spans


def _hull(spans: Spans) -> tuple[Version, Version]:
    """One span for all, from above any gap that leaves out a whole long-term release. Those have even numbers."""
    first, below = spans[0]
    for start, end in spans[1:]:
        if any(major % 2 == 0 and (major, 0, 0) >= below for major in range(below[0], start[0])):
            first = start
        below = max(below, end)
    return first, below


def _text(version: Version) -> str:
    return "" if version in _ANY else re.sub(r"(\.0)+$", "", ".".join(map(str, version)))
