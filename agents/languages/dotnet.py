"""C# and the other languages of .NET: solutions and projects, `dotnet test`, and the outline of a test file."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from autodev.agents.languages.base import language, patterns, pins, reports, syntax, xunit
from autodev.agents.languages.base.folder import Folder, first_match, table
from autodev.agents.languages.base.outline import Unit
from autodev.agents.languages.base.package import Package, Requirement, all_of
from autodev.agents.languages.base.results import DottedNames, Outcome, Results, TestResult
from autodev.agents.languages.base.syntax import Grammar, field, text
from autodev.agents.sandbox_paths import DEPS, WORKDIR

if TYPE_CHECKING:
    from tree_sitter import Node

_PROJECTS = ("*.csproj", "*.fsproj", "*.vbproj")
_SOLUTIONS = ("*.sln", "*.slnx")
_INPUTS = (*_PROJECTS, *_SOLUTIONS, "*.props", "*.targets", "global.json", "packages.lock.json", "*et.*onfig")
_MOST_PROJECTS = 200
_TEST_PROJECT = r"(?i)\"(Microsoft\.NET\.Test\.Sdk|xunit(\.v3)?|nunit|MSTest[\w./]*|TUnit)\"|<IsTestProject>true"
_FRAMEWORK = r"[>;]\s*net(\d\d?\.\d)(?=\s*[<;])"  # Those of .NET Framework, and those for one system, look otherwise.
_COMPILE_ERROR = rf"\s*({WORKDIR}/[^(]+\.(?:cs|fs|vb))\([\d,]+\): error "
_OUTCOMES: dict[str, Outcome] = {"Passed": "passed", "NotExecuted": "skipped", "Inconclusive": "skipped"}


async def _find(folder: Folder) -> list[Package]:
    """The test projects are run one by one, since a solution often holds projects that only Windows can build."""
    names = folder.glob(*(f"**/{glob}" for glob in _PROJECTS))[:_MOST_PROJECTS]
    projects = {name: await folder.text(name) for name in names}
    tests = [name for name in names if re.search(_TEST_PROJECT, projects[name]) or re.search(r"Tests?\.\w+$", name)]
    tests = [name for name in tests if "BenchmarkDotNet" not in projects[name]]
    shared = await folder.text(folder.nearest("Directory.Build.props") or "")
    newest = {name: _newest(projects[name]) or _newest(shared) for name in names}
    commands = []
    for name in tests:
        has_several = "<TargetFrameworks" in (projects[name] if "<TargetFramework" in projects[name] else shared)
        framework = f" --framework net{newest[name]}" if has_several and newest[name] else ""
        commands.append(
            f"dotnet test {await _project_option(folder)}{shlex.quote(f'./{name}')} --no-restore{framework}"
        )
    setup = tuple(f"dotnet restore {shlex.quote(f'./{name}')}" for name in tests)
    sdk = await _sdk(folder, max(filter(None, newest.values()), key=pins.numbers, default=""))
    inputs = tuple(f"**/{glob}" for glob in _INPUTS)
    return [Package(folder.name, setup, all_of(commands) or None, toolchains=(sdk,), inputs=inputs)] if names else []


def _newest(project: str) -> str:
    return max(re.findall(_FRAMEWORK, project), key=pins.numbers, default="")


async def _project_option(folder: Folder) -> str:
    settings = await folder.data(folder.nearest("global.json") or "global.json")
    return "--project " if table(settings, "test").get("runner") == "Microsoft.Testing.Platform" else ""


async def _sdk(folder: Folder, framework: str) -> Requirement:
    file = folder.nearest("global.json") or "global.json"
    asked = table(await folder.data(file), "sdk")
    if version := first_match(r"^(\d{1,2}\.\d)", asked.get("version")):
        return Requirement("dotnet", version, "major" in str(asked.get("rollForward")).lower(), folder.path(file))
    return Requirement("dotnet", framework, True)  # An SDK builds for its own release and for older ones.


def _narrow(command: str, files: Sequence[str]) -> str | None:
    classes = [PurePosixPath(file).stem for file in files if re.search(r"(^|/)\w+\.cs$", file)]
    if not classes or "dotnet test" not in command or re.search("--filter|--project", command):
        return None
    names = "|".join(f"FullyQualifiedName~{name}" for name in classes)
    return command.replace("dotnet test", f"dotnet test --filter '{names}'")


def _read_report(kind: str, report: bytes, names: DottedNames) -> Results:
    """The results in a TRX file, which lists the tests apart from them."""
    if kind != "trx":
        return
    methods = {test.get("id"): test.find("{*}TestMethod") for test in reports.elements(report, "UnitTest")}
    for result in reports.elements(report, "UnitTestResult"):
        if (method := methods.get(result.get("testId"))) is not None:
            owner, name = method.get("className", "").partition(",")[0], method.get("name", "").partition("(")[0]
            arguments = result.get("testName", "").partition("(")[2].removesuffix(")")
            name = name.rpartition(".")[2] + (f"[{arguments}]" if arguments else "")
            outcome = _OUTCOMES.get(result.get("outcome", ""), "failed")
            yield TestResult(names.in_class(owner, name, ("cs", "fs", "vb")), outcome)


def _is_row(node: Node) -> bool:
    return node.type == "attribute" and text(field(node, "name")) in ("InlineData", "TestCase", "DataRow", "Arguments")


_DIALECT = xunit.Dialect(
    Grammar(
        functions=("method_declaration", "lambda_expression", "local_function_statement"),
        strings=("string_literal", "verbatim_string_literal", "raw_string_literal"),
        values=("integer_literal", "real_literal", "character_literal", "boolean_literal"),
        declarations={"variable_declarator": ("name", 1), "assignment_expression": ("left", "right")},
        loops=("for_statement", "foreach_statement", "while_statement"),
        compounds=("attribute_argument_list",),
        row_wrappers=("attribute",),
        calls=("invocation_expression",),
        catches_failures=r"catch\s*(\{|\((System\.)?(Xunit|Assert\w*)?Exception\b)",
    ),
    classes=("class_declaration",),
    methods=("method_declaration",),
    test=r"\n.*[\[,] ?\w{0,40}(Fact|Theory|Test|TestCase|TestCaseSource|TestMethod)[\](,]",
    skip_marks={
        r"[(,] ?(Skip|Ignore) ?= |[(,] ?Skip=|[\[,] ?(Ignore|Explicit|Skip)[\](,]": "skipped",
        r"[\[,] ?(Platform|OSCondition)\(": "skipped under a condition",
    },
    skip_calls={
        r"Assert\.(Ignore|Inconclusive|Skip)": "skipped",
        r"Assert\.Skip(When|Unless)|Skip\.If(Not)?|Assume\.That": "skipped under a condition",
    },
    is_row=_is_row,
    raises_mark=r"ExpectedException\(typeof\(([\w.]+)",
)


def _outline(path: str, source: bytes) -> list[Unit]:
    import tree_sitter_c_sharp

    return xunit.outline(_DIALECT, path, syntax.parse(tree_sitter_c_sharp.language(), source))


LANGUAGE = language.Language(
    "C#",
    suffixes=("cs",),
    manifests=(*_PROJECTS, *_SOLUTIONS, "Directory.Build.props", "global.json"),
    find_packages=_find,
    dependency_files=(*_PROJECTS, "Directory.Packages.props", "global.json"),
    lock_files=("packages.lock.json",),
    generated_files=("*.Designer.cs",),
    tool_caches=("**/bin/Debug/", "**/obj/Debug/"),
    toolchains=(
        language.Toolchain(
            ".NET SDK",
            "dotnet",
            registry_probe="dotnet new xunit --output probe",
            conda=("dotnet-sdk", "dotnet-runtime", "dotnet-aspnetcore"),
            usual_series="8.0",
            conda_bin="lib/dotnet",
            conda_variables={"DOTNET_ROOT": "{prefix}/lib/dotnet"},
        ),
    ),
    setup=language.SetupRules(
        variables={
            "NUGET_PACKAGES": f"{DEPS}/nuget",
            "NuGetAudit": "false",  # It needs a network, and a new advisory would fail a build that passed.
            "DOTNET_ROLL_FORWARD": "Major",  # Tests for an older release run on the one runtime that there is.
            "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
            "DOTNET_NOLOGO": "1",
            "DOTNET_EnableWriteXorExecute": "0",  # It maps a file that is larger than the sandbox allows.
        },
    ),
    runner=language.Runner(
        # MSBuild takes its properties from the environment too.
        variables={"VSTestLogger": "trx", "VSTestResultsDirectory": "$hooks/results/dotnet"},
        report_files={"trx": r"results/dotnet/[^/]*\.trx"},
        read_output=lambda lines: reports.compile_errors(_COMPILE_ERROR, lines),
        read_report=_read_report,
        narrow=_narrow,
    ),
    messages=language.MessagePatterns(
        not_started=r"error (NETSDK1004|NU1301|MSB1003|MSB1011)\b|A compatible \.NET SDK was not found",
        no_tests="^No test is available in ",
        stopped_early=r"^The active test run was aborted|\): error (CS|FS|BC)\d",
        build_failed=r"\): error (CS|FS|BC)\d",
    ),
    tests=language.TestRules(
        files=r"[^/]*[a-z]Tests?\.(cs|fs|vb)",
        support_files=r"[^/]*\.\w*(Tests?|Specs)/.*",
        outline=_outline,
        under_test=r'(StartsWith|Contains)\("(?i:xunit|nunit|testhost)',
    ),
    search=language.SearchRules(
        (patterns.DECLARATION, patterns.TYPED_FUNCTION), (patterns.IMPORT,), imports_folders=True
    ),
)
