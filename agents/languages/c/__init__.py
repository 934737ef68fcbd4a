"""C and C++: CMake, Meson, Autotools or a plain Makefile. The build is a part of the test command."""

from autodev.agents.languages.base import language, patterns
from autodev.agents.languages.base.language import Toolchain
from autodev.agents.languages.c import builds, outline, results

_SOURCES = ("c", "cc", "cpp", "cxx")
_FUNCTION_BELOW_ITS_TYPE = rf"\n(?:\w{{1,80}}+::){{0,4}}+{patterns.NAME} ?\("

LANGUAGE = language.Language(
    "C and C++",
    suffixes=(*_SOURCES, "h", "hh", "hpp", "hxx"),
    manifests=("CMakeLists.txt", "meson.build", "configure.ac"),
    find_packages=builds.find,
    loose_files=tuple(f"{folder}*.{suffix}" for folder in ("", "*/") for suffix in _SOURCES),
    test_globs=tuple(f"**/{place}.{suffix}" for place in ("*test*", "test*/**/*") for suffix in _SOURCES),
    dependency_files=("conanfile.*", "vcpkg.json"),  # The build files list the sources, so many changes touch them.
    generated_files=("*.pb.cc", "*.pb.h"),
    toolchains=(
        # Later compilers refuse much that older C relies on.
        Toolchain("the C compiler", "cc", conda=("gcc",), usual_series="13"),
        Toolchain("the C++ compiler", "c++", conda=("gxx",), usual_series="13"),
        Toolchain("make", "make", conda=("make",)),
        Toolchain("CMake", "cmake", conda=("cmake",), usual_series="3.31"),  # 4 refuses many older projects.
        Toolchain("Meson", "meson", conda=("meson", "ninja")),
        Toolchain("Automake", "automake", conda=("automake", "autoconf", "libtool", "pkg-config")),
    ),
    runner=language.Runner(
        shims={"ctest": results.CTEST_SHIM, "meson": results.MESON_SHIM},
        read_output=results.read_output,
        read_report=results.read_report,
        ids_start_with_file=False,
    ),
    messages=language.MessagePatterns(
        not_started=r"^-- Configuring incomplete|^configure: error: |meson\.build:\d+:\d+: ERROR: ",
        no_tests=r"^No tests were found!!!|^No tests defined\.",
        build_failed=results.BUILD_FAILED,
    ),
    tests=language.TestRules(
        files=r"(test[_-][^/]*|[^/]*[_.-](unit)?tests?)\.(c|cc|cpp|cxx)",
        outline=outline.read,
        needs_test_name=lambda _unit: False,
    ),
    search=language.SearchRules(
        (patterns.DECLARATION, patterns.TYPED_FUNCTION, _FUNCTION_BELOW_ITS_TYPE),
        (patterns.QUOTED,),
        more_suffixes=("m", "mm"),
    ),
)
