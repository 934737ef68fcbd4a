"""Tell the product from the fixtures, helpers and settings that lie outside the tests' folders."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal

from autodev.agents.evidence.layout import has_outline, is_named_as_test, on_test_side, outline
from autodev.agents.languages import every, language_of
from autodev.agents.workspace import Mirror

Side = Literal["product", "tests", "neither"]

_SETTINGS = (
    *every(lambda each: (*each.manifests, *each.lock_files, *each.tests.shared_settings)),
    *("Makefile", "justfile", "noxfile.py", "requirements*.txt", "*.config.*", "tsconfig*.json", "*.cmake"),
)
_NEVER_RUN = re.compile(r"(^|/)\.|^docs?/")
_PROSE = re.compile(r"\.(md|rst|adoc)$|^(?i:readme|changes|changelog|history|news|licen[cs]e)[^/]*$")
_AMONG_SOURCES = re.compile(r"(^|/)(src|lib)/(.*/)?[^/]*\.config\.")
_OTHER_CODE = re.compile(r"\.(sh|bash|lua|pl|pm|exs?|erl|dart|hs|ml|zig|r|jl|clj|pyx|vue|svelte)$|(^|/)bin/")
_FIXTURE = re.compile(r"(?i)(^|/)_*(fixtures?|goldens?|expected|snapshots?|cassettes|stubs?|mocks?|fakes?)(\b|_)")
_HELPER = re.compile(r"(?i)(^|[/_.-])(test[_-]?(utils?|lib|kit|ing)|(test)?helpers?|support|factories)([/_.-]|$)")
_FOR_TESTS = re.compile(r"tests?([_-](base|cases?|common|config|data|env|settings|setup|tools))?")
_USES_RUNNER = re.compile(rb"""(?m)^(import|from) (pytest|unittest)\b|(from |require\()['"](chai|vitest|node:test)""")
_TOOLS = re.compile(r"(tools?|tooling|scripts|dev|qa)/")
_VAGUE = re.compile(r"(utils?|common|tools|check(s|er)?|compare|match(ers)?|harness|oracle|samples?|cases)\.\w+")
_PROGRAM = re.compile(rb"\A#!|__main__|\bargv\b|\bmain\(")
_IMPORTS = re.compile(r"\b(import|require\w*|from|use|mod|include)\b")
_MOST_NAMES = 200


async def mentions(mirror: Mirror, commit: str, names: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each name, the source files and manifests that hold it as a word, with those lines."""
    names = sorted(name for name in set(names) if name and name.isprintable())[:_MOST_NAMES]
    kinds = [*(f"*.{suffix}" for suffix in every(lambda each: each.suffixes)), *(f"*{name}" for name in _SETTINGS)]
    # As one pattern, since git reads each file anew for each of several.
    any_name = "|".join(re.sub(r"[.[\\()*+?{|^$]", r"\\\g<0>", name) for name in names)
    search = ("grep", "-zwIE", f"-e({any_name})", commit, "--", *kinds)
    found: dict[str, dict[str, str]] = defaultdict(lambda: defaultdict(str))
    for record in os.fsdecode(await mirror.git.run(*search, ok=(0, 1)) if names else b"").split("\n"):
        path, _, line = record.removeprefix(f"{commit}:").partition("\0")
        for name in names:
            if name in line:
                found[name][path] += f"{line[:300]}\n"
    return found


def stem(path: str) -> str:
    """The name by which code refers to a file."""
    folder, name = posixpath.split(path)
    name = name.rpartition(".")[0] or name
    return posixpath.basename(folder) if name in language_of(path).search.folder_modules else name


async def find_sides(
    mirror: Mirror, commit: str, files: Collection[str], sources: Mapping[str, bytes]
) -> dict[str, Side]:
    """Whose each changed file is. `files` is the whole repository, and `sources` has the changed files' text."""
    by_path = on_test_side(sources, files)
    doubtful = [path for path, source in sources.items() if _is_doubtful(path, source, path in by_path)]
    doubtful += [path for path in sources.keys() - {*doubtful, *by_path} if _stands_beside_product(path, files)]
    sides: dict[str, Side] = {
        path: "tests" if path in by_path else "neither" if _is_setting(path) else "product" for path in sources
    }
    if not doubtful:
        return sides
    tests = on_test_side(files, files)
    has_coded_tests = any(map(has_outline, tests))
    doubtful = [path for path in doubtful if has_coded_tests or _is_code(path) or _FIXTURE.search(path)]
    named = await mentions(mirror, commit, (name for path in doubtful for name in _names(path)))
    code = [path for path in files if language_of(path).name and path not in tests and not _is_helper(path, b"")]
    homes = {path.partition("/")[0] for path in code if "/" in path} | set(map(posixpath.dirname, code))
    for path in doubtful:
        users = [{user: text for user, text in named[name].items() if user != path} for name in _names(path)]
        if _is_code(path):
            sides[path] = _side_of_code(path, sources[path], users[0], tests)
        else:
            sides[path] = _side_of_data(path, [set(each) for each in users], tests, homes)
    return sides


def _is_code(path: str) -> bool:
    return bool(language_of(path).name or _OTHER_CODE.search(path))


def _is_setting(path: str) -> bool:
    """Whether a file is a tool's setting or a document. `history.py` is neither, nor is `fixtures/page.md`."""
    if _NEVER_RUN.search(path):
        return True
    if _FIXTURE.search(path) or path.startswith("data/") or _AMONG_SOURCES.search(path):
        return False
    is_prose = bool(_PROSE.search(path)) and not _is_code(path)
    return is_prose or any(fnmatchcase(posixpath.basename(path), glob) for glob in _SETTINGS)


def _is_helper(path: str, source: bytes) -> bool:
    is_tool = source and _TOOLS.match(path) and not _PROGRAM.search(source)  # A program there may be what is tested.
    return bool(is_tool or _FIXTURE.search(path) or _HELPER.search(path) or _USES_RUNNER.search(source))


def _stands_beside_product(path: str, files: Collection[str]) -> bool:
    """Whether a module at the top has a name that fits a helper as well, and the product has other files."""
    if not (_VAGUE.fullmatch(path) and _is_code(path)):
        return False
    others = set(files) - on_test_side(files, files) - {path}
    return any(language_of(other).name and not _is_setting(other) for other in others)


def _is_doubtful(path: str, source: bytes, is_test_by_path: bool) -> bool:
    if not is_test_by_path:
        return not _is_setting(path) and (not _is_code(path) or _is_helper(path, source))
    if not is_named_as_test(path) or on_test_side([posixpath.join(posixpath.dirname(path), "any")], [path]):
        return False
    units = outline(path, source)  # `ab_test.py` holds no test, if it is the product's.
    return units is not None and not any(unit.is_test or unit.checks for unit in units)


def _names(path: str) -> list[str]:
    """What code would call a file: a module by its stem, and data by its name, its folder's or its top folder's."""
    *folders, name = path.split("/")
    return [stem(path)] if _is_code(path) else [name, *(folders[-1:] or [stem(path)]), path.partition("/")[0]]


def _side_of_code(path: str, source: bytes, users: Mapping[str, str], tests: Collection[str]) -> Side:
    """What looks like a test or its helper is the product if the product loads it, or a test is named after it."""
    loaders = [user for user, text in users.items() if _IMPORTS.search(text) or not language_of(user).name]
    if any(user not in tests and not _is_helper(user, b"") and not _NEVER_RUN.search(user) for user in loaders):
        return "product"
    own_test = re.compile(rf"test[_-]{re.escape(stem(path))}|{re.escape(stem(path))}[._-](test|spec)")
    if any(user in tests and own_test.fullmatch(stem(user)) for user in loaders):
        return "product"
    if is_named_as_test(path):
        is_apart = posixpath.dirname(path) not in map(posixpath.dirname, loaders)
        is_for_tests = stem(path).startswith("test") and (_FOR_TESTS.fullmatch(stem(path)) or not is_apart)
        return "product" if loaders and not is_for_tests and not _is_helper(path, source) else "tests"
    # In some languages a file is used without being named, so there must be a test that names it.
    return "tests" if _FIXTURE.search(path) or any(user in tests for user in loaders) else "product"


def _side_of_data(path: str, users: list[set[str]], tests: Collection[str], homes: Collection[str]) -> Side:
    """Data belongs to whoever names it. `homes` are the folders with the product's code, and their top ones."""
    is_at_home, is_beside_code = path.partition("/")[0] in homes, "/" in path and posixpath.dirname(path) in homes
    by_tests = [not each.isdisjoint(tests) for each in users]
    by_product = [any(user not in tests and not _is_setting(user) for user in each) for each in users]
    if by_product[0] and (is_at_home or not by_tests[0]):
        return "product"
    if by_tests[0] or _FIXTURE.search(path) or (by_tests[1] and not by_product[1] and not is_beside_code):
        return "tests"
    return "product" if is_at_home else "tests" if by_tests[2] else "product" if by_product[2] else "neither"
