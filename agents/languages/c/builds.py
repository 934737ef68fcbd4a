"""The command that builds a C or C++ project and runs its tests: unoptimised, in parallel, and with no warnings.

Builds go to the checkout's cache folder, which a fresh checkout lacks. So no run sees what was built from other code.
"""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from autodev.agents.languages.base.commands import words
from autodev.agents.languages.base.folder import Folder, first_match, table
from autodev.agents.languages.base.package import Package, Requirement
from autodev.agents.languages.base.pins import numbers
from autodev.agents.sandbox_paths import BUILD_CACHE

_JOBS = '"$(nproc)"'
_OLDEST_CMAKE = "3.20"  # The first with `ctest --test-dir`.
_MOST_FILES = 40
# The last is for CMake 4, which otherwise refuses old projects.
_CMAKE_SETTINGS = (
    "--no-warn-unused-cli -G 'Unix Makefiles' -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-w"
    " -DCMAKE_CXX_FLAGS_DEBUG=-w -DCMAKE_POLICY_VERSION_MINIMUM=3.5"
)
_TEST_WORDS = {"TEST", "TESTS", "TESTING", "UNITTEST", "UNITTESTS", "DEVELOPER"}
_NEGATIONS = {"NO", "WITHOUT", "DISABLE", "SKIP"}
_FILLERS = {"BUILD", "ENABLE", "WITH", "UNIT", "MODE", "OPT"}
_NOT_WANTED = re.compile(
    r"^CMAKE_(?!(C|CXX)_STANDARD=(99|1\d|20)$)|WERROR|WARN|PEDANTIC|SANITI|[ATM]SAN|UBSAN|VALGRIND|COVERAGE|BENCH|FUZZ"
    r"|TIDY|(DOCS?|EXAMPLES?)=(ON|TRUE|1)",
    re.IGNORECASE,
)


async def find(folder: Folder) -> list[Package]:
    """By the build system that tells most of single tests. If that has failed, by the next one that has tests."""
    found = [package for system in (_cmake, _meson, _autotools) if (package := await system(folder))]
    found = found or [package for package in [await _makefile(folder)] if package]
    return found[1:2] if folder.by_convention and found[1:] else found[:1]


def _package(folder: Folder, file: str, command: str, *tools: Requirement) -> Package:
    return Package(folder.name, test_command=command, toolchains=tools, sources={"test_command": folder.path(file)})


def _compiler(folder: Folder) -> Requirement:
    return Requirement("c++" if folder.holds("**/*.cc", "**/*.cpp", "**/*.cxx") else "cc")


def _build_folder(folder: Folder, system: str) -> str:
    return shlex.quote(posixpath.relpath(f"/{BUILD_CACHE}/{system}/{folder.name}", f"/{folder.name}"))


async def _texts(folder: Folder, *globs: str) -> dict[str, str]:
    """The uppermost build files, without their comments."""
    names = sorted(folder.glob(*globs), key=lambda name: name.count("/"))[:_MOST_FILES]
    return {name: re.sub(r"(?m)^[ \t]*+#.*", "", await folder.text(name)) for name in names}


async def _cmake(folder: Folder) -> Package | None:
    if not folder.has("CMakeLists.txt"):
        return None
    files = await _texts(folder, "CMakeLists.txt", "*/CMakeLists.txt", "cmake/*.cmake")
    enabling = (name for name, text in files.items() if re.search(r"(?i)enable_testing|include ?\( ?CTest\b", text))
    if not (home := next(enabling, None)):
        return None
    build = _build_folder(folder, "cmake")
    # CTest finds tests only from the folder that turns them on.
    tests = build + shlex.quote(f"/{posixpath.dirname(home)}") if home.endswith("/CMakeLists.txt") else build
    options = {**dict(await _test_options(folder, files)), **dict(_job_options(folder))}
    settings = f"{_CMAKE_SETTINGS} {shlex.join(f'-D{name}={value}' for name, value in options.items())}"
    configure = f"cmake -S . -B {build} {settings}"
    fetching = [name for name, text in files.items() if re.search(r"(?i)FetchContent_Declare|CPMAddPackage", text)]
    setup: tuple[str, ...] = ()
    if fetching and folder.by_convention:
        configure += " -DFETCHCONTENT_TRY_FIND_PACKAGE_MODE=ALWAYS"
    elif fetching:
        kept = '"$PACKAGE_HOME/fetched"'
        setup = (
            f'mkdir -p {kept} && cmake -S . -B "$(mktemp -d)" {settings} -DFETCHCONTENT_BASE_DIR={kept}',
            f"rm -rf {kept}/*-build {kept}/*-subbuild",
        )
        configure = f"mkdir -p {build} && cp -au {kept}/. {build}/_deps && {configure}"
        configure += " -DFETCHCONTENT_FULLY_DISCONNECTED=ON"
    # A test that does not compile must not hide the others.
    run = f"cmake --build {build} -j {_JOBS} -- -k; built=$?; ctest --test-dir {tests} --output-on-failure"
    asked = first_match(r"(?i)cmake_minimum_required ?\(\s*+VERSION\s++(\d{1,3}\.\d{1,3})", files["CMakeLists.txt"])
    version = max(asked, _OLDEST_CMAKE, key=numbers)
    # Unless a project names its languages, CMake looks for both compilers.
    tools = (
        Requirement("cmake", version, True, folder.path("CMakeLists.txt")),
        Requirement("c++"),
        Requirement("make"),
    )
    package = _package(folder, "CMakeLists.txt", f"{configure} && {{ {run} && [ $built = 0 ]; }}", *tools)
    return replace(package, setup=setup, inputs=tuple(map(folder.path, fetching)))


async def _test_options(folder: Folder, files: Mapping[str, str]) -> list[tuple[str, str]]:
    """The switches for the ordinary tests: `FOO_BUILD_TESTS`, and not `FOO_CUDA_TESTS`."""
    text = "\n".join(text for name, text in files.items() if not name.endswith("/CMakeLists.txt"))
    names = re.findall(r"(?i)option ?\(\s*+(\w++)", text)
    presets = (await folder.data("CMakePresets.json")).get("configurePresets")
    names += [name for each in (presets if isinstance(presets, list) else ()) for name in table(each, "cacheVariables")]
    parts = {name: set(name.upper().split("_")) for name in names if not name.startswith("CMAKE_")}
    counts = Counter(word for own in parts.values() for word in own)
    project = re.split(r"[_-]", first_match(r"(?i)\bproject ?\(\s*+([\w-]++)", text).upper())
    plain = {*_TEST_WORDS, *_NEGATIONS, *_FILLERS, *project, *(w for w, n in counts.items() if 2 * n > len(parts))}
    chosen = [(name, own) for name, own in parts.items() if own & _TEST_WORDS and own <= plain]
    return [("BUILD_TESTING", "ON"), *((name, "OFF" if own & _NEGATIONS else "ON") for name, own in chosen)]


def _job_options(folder: Folder) -> Iterator[tuple[str, str]]:
    """The project's own settings in the workflow's first call of CMake, but for those that only make it stricter."""
    calls = (words(command.text.replace("-D ", "-D")) for command in folder.job.commands)
    for word in next((call for call in calls if call[:1] == ["cmake"] and _settings(call)), ()):
        if (found := _settings([word])) and not _NOT_WANTED.search("=".join(found[0])):
            yield found[0]


def _settings(arguments: Iterable[str]) -> list[tuple[str, str]]:
    return [(found[1], found[2]) for word in arguments if (found := re.fullmatch(r"-D(\w+)(?::\w+)?=([\w.+-]+)", word))]


async def _meson(folder: Folder) -> Package | None:
    files = await _texts(folder, "**/meson.build") if folder.has("meson.build") else {}
    if not any(re.search(r"\btest ?\(", text) for text in files.values()):
        return None
    declared = await folder.text("meson.options") + await folder.text("meson_options.txt")
    options = "".join(
        f" -D{name}={'true' if kind == 'boolean' else 'enabled'}"
        for name, kind in re.findall(r"option\(\s*+'([\w-]++)',[^()]{0,200}?type ?: ?'(boolean|feature)'", declared)
        if (own := set(re.split("[_-]", name.upper()))) & _TEST_WORDS and own <= _TEST_WORDS | _FILLERS
    )
    build = _build_folder(folder, "meson")
    configure = f"meson setup {build} --optimization=0 -Ddebug=false -Dwerror=false{options}"
    version = first_match(r"meson_version ?: ?'>=? ?(\d+(?:\.\d+)*)", files["meson.build"])
    meson = Requirement("meson", version, True, folder.path("meson.build"))
    command = f"{configure} && meson test -C {build} --print-errorlogs"
    return _package(folder, "meson.build", command, meson, _compiler(folder))


async def _autotools(folder: Folder) -> Package | None:
    files = await _texts(folder, "**/Makefile.am", "**/Makefile.in") if folder.has("configure.ac") else {}
    if not any(re.search(r"(?m)^[ \t]*+(TESTS\b|check(-local)? ?:)", text) for text in files.values()):
        return None
    # Autotools writes beside the sources, so it gets a copy of them.
    build = _build_folder(folder, "autotools")
    copy = f"rm -rf {build} && mkdir -p {build} && tar -c --exclude={BUILD_CACHE} . | tar -x -C {build} && cd {build}"
    calls = (words(command.text) for command in folder.job.commands)
    given = next((call for call in calls if call and call[0].endswith("/configure")), ())
    options = [w for w in given if re.fullmatch(r"--(en|dis|with)[\w=-]+", w) and not _NOT_WANTED.search(w)]
    configure = shlex.join(["./configure", "CFLAGS=-O0 -w", "CXXFLAGS=-O0 -w", *options])
    command = f"({copy} && autoreconf -fi && {configure} && make -k -j {_JOBS} && make -k check VERBOSE=1)"
    return _package(folder, "configure.ac", command, Requirement("automake"), _compiler(folder), Requirement("make"))


async def _makefile(folder: Folder) -> Package | None:
    text = await folder.text("Makefile")
    target = next((name for name in ("test", "check", "tests") if re.search(rf"(?m)^{name} *:(?!=)", text)), None)
    if not target or not re.search(r"\$[({](CC|CXX)|\b(cc|gcc|clang)\b|[gc]\+\+|C(XX)?FLAGS|\.o\b", text):
        return None
    # Many Makefiles do not know which headers a file needs, so all is built anew.
    return _package(folder, "Makefile", f"make -B -k {target}", _compiler(folder), Requirement("make"))
