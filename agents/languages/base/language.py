"""The record of all that AutoDev knows of a language. Only `name` is required: what is left out is not done.

To have a language detected and its tests run, start with `suffixes`, `manifests` and a `find_packages` that gives a
`Package` its `test_command`. Unless that writes JUnit XML, add `runner.read_output` for each test's result.

Patterns are regular expressions as text, and an empty one matches nothing.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from autodev.agents.languages.base.folder import Folder, Reader
from autodev.agents.languages.base.outline import Examples, Unit
from autodev.agents.languages.base.package import Package
from autodev.agents.languages.base.results import DottedNames, Results


class Toolchain(NamedTuple):
    """How to find a compiler, an interpreter or a build tool on this machine, or else to fetch it."""

    name: str  # For messages.
    program: str
    version_argument: str = "--version"
    versioned_names: Sequence[str] = ()  # Globs for other releases on PATH: `program` with digits and dots.
    prefix_arguments: Sequence[str] = ()  # Make it print the folder that it is installed in.
    # Where version managers install: the variable that moves a folder, its default, and a glob for the releases in it.
    installs: Sequence[tuple[str, str, str]] = ()
    # Set in a package that uses it. `{program}` is its path, and `{home}` the package's own folder for installs.
    variables: Mapping[str, str] = {}
    # Downloads something small, outside the checkout. The hosts that it reaches are open to a model's recipe.
    registry_probe: str = ""

    # Its packages on conda-forge, of which the first has the version. With none, it is never fetched.
    conda: Sequence[str] = ()
    # Fetched where a project leaves the choice. By default the newest is, and a series has two numbers.
    usual_series: str = ""
    conda_bin: str = "bin"  # The folder in their prefix that holds `program`.
    # In place of their activation scripts, and expanded by the shell. `{prefix}` is where they are.
    conda_variables: Mapping[str, str] = {}
    conda_removed: Sequence[str] = ()  # Files in the prefix that are in the way.
    # It runs on another toolchain, as Maven does on a JDK. A package requires both, and no second JDK is fetched.
    is_add_on: bool = False


class SetupRules(NamedTuple):
    """How dependencies are installed once, and used without a network afterwards."""

    variables: Mapping[str, str] = {}  # For every command.
    online_variables: Mapping[str, str] = {}  # For set-up only.
    offline_variables: Mapping[str, str] = {}  # For the commands after it.
    proxy_variables: Sequence[str] = ()  # Get the proxy's URL, for tools that ignore HTTPS_PROXY.
    ca_variables: Sequence[str] = ()  # Get the path of the operator's certificates.
    package_managers: Mapping[str, str] = {}  # The command that fetches each, run if set-up calls it.
    task_runners: Mapping[str, str] = {}  # Likewise, run after set-up if the test command calls it.
    # Adds what a repository's own `setup` commands need, given their words.
    complete: Callable[[Package, Collection[str]], Package] = lambda package, _words: package
    # Commands that end every package's set-up, by their name in an error. `{folder}` is the package's.
    last_steps: Mapping[str, str] = {}
    rebuilds: Sequence[str] = ()  # Tried before the tests, if those turn out to load what set-up built from the base.
    bin_folders: Sequence[str] = ()  # Put on PATH, from each package's folder.
    dependency_folders: Sequence[str] = ()  # Installed inside the checkout, and mounted from the cache.
    written_folders: Sequence[str] = ()  # Where test runners write inside those.
    build_output: Sequence[str] = ()  # Globs for names that are not cached. A closing slash means a folder.
    content_caches: Sequence[str] = ()  # Folders in the build cache that go by content, and so fit any commit.
    is_build_output: Callable[[Path], bool] = lambda _folder: False  # For folders that no name gives away.


class MessagePatterns(NamedTuple):
    """Patterns for what the language's tools print, by what it means for a test run."""

    not_started: str = ""
    no_tests: str = ""
    stopped_early: str = ""
    build_failed: str = ""
    missing: str = ""  # A module or a name does not exist.
    maybe_missing: str = ""  # The same, but only where the test itself is known to have asked for it.
    no_such_parameter: str = ""  # Likewise, for a call with an argument that the function does not take.
    frames: Callable[[str], list[str]] = lambda _trace: []  # The project's files in a stack trace, innermost first.


class Runner(NamedTuple):
    """How to get one result for each test out of a command that is run as it is. JUnit XML files are always read."""

    variables: Mapping[str, str] = {}  # Expanded by the shell. `$hooks/junit` is a pipe that takes JUnit XML.
    hook_files: Mapping[str, Path] = {}  # Copied into the sandbox, by their path in `$hooks`.
    shims: Mapping[str, str] = {}  # Shell code that runs before a program, and may change its arguments.
    # Gets the output of every test command, in any language, so it must match only what its own tools print.
    read_output: Callable[[Sequence[str]], Results] = lambda _lines: ()
    # Gets each report that a hook wrote to `$hooks/results/KIND-NUMBER`, with its kind.
    read_report: Callable[[str, bytes, DottedNames], Results] = lambda _kind, _report, _modules: ()
    # Reports that `read_report` gets too, though no hook named them: by kind, a pattern for the end of their path.
    report_files: Mapping[str, str] = {}
    # The scripts that a command runs through the language's own tool, given a reader of its folder.
    called_commands: Callable[[str, Reader], Awaitable[list[str]]] | None = None
    # A test command, cut down to these test files, which are relative to its folder. None if it is not this language's.
    narrow: Callable[[str, Sequence[str]], str | None] = lambda _command, _files: None
    ids_start_with_file: bool = True  # Otherwise with a package or a class.
    has_titles: bool = False  # Tests are named by free text, and groups are joined by ` > `.


class TestRules(NamedTuple):
    """How to tell tests from the product, and to see that a change weakens them."""

    files: str = ""  # A pattern for a file's name, or for the end of its path. `*_test.*` and `*_spec.*` always count.
    lookalikes: str = ""  # Names that match, but are not tests.
    support_files: str = ""
    outline: Callable[[str, bytes], list[Unit]] | None = None  # May raise `SyntaxError` or `ValueError`.
    # Whether a test runs only from a file that is named as a test. Many runners take all of `test/`.
    needs_test_name: Callable[[Unit], bool] = lambda unit: "test" not in unit.file.split("/")

    # The first file with the definitions that only the second has, so that a test which names them can be loaded.
    with_new_names: Callable[[bytes, bytes], bytes] | None = None
    under_test: str = ""  # A pattern for a line of the product that asks whether it is under test.

    # For tests inside the product's files:
    may_be_inline: Callable[[bytes], bool] = lambda _source: False
    with_tests_of: Callable[[bytes, bytes], bytes] | None = None  # The first file's product with the second's tests.
    is_product: Callable[[str, bytes, set[str]], bool] | None = None  # For a file in which these tests ran.
    # The line and the examples of each test in documentation, by its name. Asked of files in any language.
    doctests: Callable[[str, bytes], Mapping[str, tuple[int, Examples]]] = lambda _path, _source: {}

    # For loosened settings:
    runners: Sequence[str] = ()  # Tools, as they are named in their own files and in sections of `shared_settings`.
    linters: Sequence[str] = ()
    shared_settings: Sequence[str] = ()
    # Files with few settings that matter: the tool, and a pattern for those dotted keys.
    own_settings: Mapping[str, tuple[str, str]] = {}
    # The lines of a source file that tell the first of `runners` to pass over tests.
    deselections: Callable[[str, bytes], Iterable[tuple[int, str]]] = lambda _path, _source: ()


class SearchRules(NamedTuple):
    """What `locate` indexes. `patterns.py` has patterns that fit most languages, and the rules for new ones."""

    definitions: Sequence[str] = ()
    imports: Sequence[str] = ()
    more_suffixes: Sequence[str] = ()  # Searched like the language's own, and otherwise unknown.
    imports_folders: bool = False  # An import names a folder, not a file.
    folder_modules: Sequence[str] = ()  # The stems of files that are imported by their folder's name.


class Language(NamedTuple):
    name: str
    suffixes: Sequence[str] = ()  # Without the dot.

    manifests: Sequence[str] = ()  # Globs for files that make a folder a project. The first is the usual one.
    find_packages: Callable[[Folder], Awaitable[list[Package]]] | None = None  # Called for such a folder.
    loose_files: Sequence[str] = ()  # Globs that make a project of a repository with no manifest at all.
    # If given, the test command is only a guess unless one of these globs matches, and yields to another language's.
    test_globs: Sequence[str] = ()

    # As in .gitignore:
    dependency_files: Sequence[str] = ()  # Protected by default. Leave out where `manifests` says it all.
    lock_files: Sequence[str] = ()  # Not counted towards the size of a change.
    generated_files: Sequence[str] = ()  # Likewise. Names only.
    tool_caches: Sequence[str] = ()  # Never part of a change.

    parsers: Mapping[str, Callable[[bytes], object]] = {}  # By suffix. They raise at an edit's syntax error.
    toolchains: Sequence[Toolchain] = ()  # One for each program that a package's `Requirement` may name.
    setup: SetupRules = SetupRules()
    runner: Runner = Runner()
    messages: MessagePatterns = MessagePatterns()
    tests: TestRules = TestRules()
    search: SearchRules = SearchRules()
