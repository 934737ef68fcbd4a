"""Java, and Kotlin on the same builds: Maven and Gradle, their reports, and the outline of a test file."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from autodev.agents.languages.base import language, patterns, pins, reports, syntax, xunit
from autodev.agents.languages.base.folder import Folder, first_match
from autodev.agents.languages.base.outline import Unit
from autodev.agents.languages.base.package import Package, Requirement
from autodev.agents.languages.base.results import DottedNames, Results
from autodev.agents.languages.base.syntax import Grammar, text
from autodev.agents.sandbox_paths import DEPS, WORKDIR

if TYPE_CHECKING:
    from tree_sitter import Node

_GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_GRADLE_HOME = ".gradle-home"  # In the checkout, because Gradle must write to it.
_GRADLE_INPUTS = ("**/*.gradle", "**/*.gradle.kts", "**/gradle.properties", "**/gradle.lockfile", "gradle/**/*")
# Not all of `target` or `build`, which also name folders of sources.
_BUILT = (
    *("target/classes", "target/test-classes", "target/maven-status", "target/surefire-reports"),
    *("build/classes", "build/reports", "build/test-results", "build/tmp"),
)

_MAVEN_OPTIONS = (
    f"-Dmaven.repo.local={DEPS}/maven/repository"
    " -Daether.syncContext.named.factory=rwlock-local"  # Maven 4 would lock files in that, which is read-only.
    " -XX:TieredStopAtLevel=1"  # Maven itself is done before optimised code would pay. The tests' JVM is another.
)
_NO_LINTERS = "-Dcheckstyle.skip -Dspotless.check.skip -Drat.skip -Dmaven.javadoc.skip"
_MAY_MATCH_NOTHING = "-Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false"
# Surefire fetches what runs the tests only once it has found a class. So set-up asks for a method that no class has.
_NO_TESTS = f"'-Dtest=*#noSuchTest' {_MAY_MATCH_NOTHING} -Dmaven.test.failure.ignore -Dmaven.compiler.failOnError=false"

_RELEASE = r"<(?:(?:maven\.compiler\.)?(?:release|source|target)|java\.version)>(?:1\.)?(\d\d?)<"
_COMPATIBILITY = r"(?:sourceCompatibility|options\.release)[^\d\n]{1,40}(?:1[._])?(\d\d?)"
_TOOLCHAIN = r"(?:JavaLanguageVersion\.of|jvmToolchain)\((\d\d?)\)"
# The first release of Gradle that runs on each long-lived JDK.
_GRADLE_NEEDED = {"17": (7, 3), "21": (8, 5), "25": (9, 1)}

_COMPILE_ERROR = rf"(?:\[ERROR\] |e: )?(?:file://)?({WORKDIR}/\S+\.(?:java(?=:\[\d|:\d+: error)|kt(?=:)))"


def _script(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


async def _find(folder: Folder) -> list[Package]:
    """A build is one package, however many modules it has. Of two builds in a folder, CI says which one counts."""
    called = " ".join(command.text for command in folder.job.commands)
    prefers_gradle = not folder.has("pom.xml") or ("gradle" in called and "mvn" not in called)
    is_gradle = prefers_gradle and folder.has(*_GRADLE_FILES)
    package = await (_gradle if is_gradle else _maven)(folder)
    return [_complete(package, " ".join(package.setup).split())]


async def _maven(folder: Folder) -> Package:
    pom = await folder.text("pom.xml")
    release = max(map(int, re.findall(_RELEASE, pom)), default=8)
    # Later JDKs refuse to compile for Java 6 and 7.
    oldest = Requirement(
        "javac", str(max(release, 8)), True, folder.path("pom.xml"), {6: "12", 7: "20"}.get(release, "")
    )
    is_wrapped = folder.has("mvnw") and folder.has(".mvn/wrapper/maven-wrapper.properties") and not folder.by_convention
    maven = f"{'sh ./mvnw' if is_wrapped else 'mvn'} --batch-mode"
    # A module may need another's jar, and not only its classes.
    packs = [each for each in folder.job.commands if re.search(r"\bmvnw? .*\b(package|verify|install)\b", each.text)]
    goal = "package" if packs and "<modules>" in pom else "test"
    options = folder.job.variables.get("MAVEN_OPTS")
    return Package(
        folder.name,
        (f"{maven} {goal} {_NO_LINTERS} {_NO_TESTS}",),
        f"{maven} --offline --fail-at-end {goal} {_NO_LINTERS}",
        toolchains=(await pins.required(folder, "java", oldest, 1),),
        inputs=tuple(map(folder.path, ("**/pom.xml", ".mvn/**/*"))),
        variables={"MAVEN_OPTS": f"{options} {_MAVEN_OPTIONS}"} if options is not None else {},
        sources={"test_command": packs[0].source} if goal == "package" else {},
    )


async def _gradle(folder: Folder) -> Package:
    file = next(name for name in _GRADLE_FILES if folder.has(name))
    build, wrapper = await folder.text(file), await folder.text("gradle/wrapper/gradle-wrapper.properties")
    version = pins.numbers(first_match(rf"^distributionUrl=.*gradle-{pins.VERSION}", wrapper))
    is_wrapped = bool(version) and folder.has("gradlew") and folder.has("gradle/wrapper/gradle-wrapper.jar")
    too_new = next((jdk for jdk, needed in _GRADLE_NEEDED.items() if is_wrapped and version < needed), "")
    release = max([17 if version >= (9,) or not is_wrapped else 8, *map(int, re.findall(_COMPATIBILITY, build))])
    jdk = await pins.required(folder, "java", Requirement("javac", str(release), True, folder.path(file), too_new), 1)
    if exact := first_match(_TOOLCHAIN, build):  # Gradle looks for just this one, and can use the one that it runs on.
        jdk = Requirement("javac", exact, source=folder.path(file)) if int(exact) >= release else jdk
    gradle = "sh ./gradlew" if is_wrapped and not folder.by_convention else "gradle"
    return Package(
        folder.name,
        (f'{gradle} --no-daemon --init-script "$HOME/no-tests.gradle" test',),
        f"{gradle} --offline --continue test",
        toolchains=(jdk,),
        inputs=tuple(map(folder.path, _GRADLE_INPUTS)),
    )


def _complete(package: Package, words: Collection[str]) -> Package:
    """Add the JDK, the build tool unless a wrapper fetches it, and the settings that lead them through the proxy."""
    if not {"mvn", "gradle", "./mvnw", "./gradlew"} & set(words):
        return package
    needed = {"javac", *words} & {"javac", "mvn", "gradle"} - {each.program for each in package.toolchains}
    toolchains = (*package.toolchains, *map(Requirement, sorted(needed)))
    steps = (_script("online.sh"), f"keep_java={shlex.quote(_script('keep.sh'))}")
    return replace(package, toolchains=toolchains, bootstrap=tuple(dict.fromkeys((*package.bootstrap, *steps))))


def _narrow(command: str, files: Sequence[str]) -> str | None:
    classes = [PurePosixPath(file).stem for file in files if re.search(r"(^|/)\w+\.(java|kt)$", file)]
    tool = re.fullmatch(r"(?:sh )?(?:\./)?(mvn|gradle)w? [^;&|]*", command)
    if not classes or not tool:
        return None
    if tool[1] == "mvn":
        return f"{command} -Dtest={','.join(classes)} {_MAY_MATCH_NOTHING}"
    return " ".join([command, *(f"--tests {name}" for name in classes)]) if command.endswith(" test") else None


def _read_report(kind: str, report: bytes, names: DottedNames) -> Results:
    for case in reports.elements(report, "testcase") if kind == "java" else ():
        method = re.sub(r"^(\w+)(?:\([\w\[\], ]*\)|\{[\w\[\], ]*\})", r"\1", case.get("name", ""))
        # The identity of an object in a case's name differs from run to run.
        method = re.sub(r"@[0-9a-f]{5,8}\b|\$\$Lambda[$/\w]*", "", method)
        yield reports.junit_result(names.in_class(case.get("classname", ""), method, ("java", "kt", "groovy")), case)


def _is_row(node: Node) -> bool:
    if node.type == "method_invocation":
        return text(node).startswith(("Arguments.of(", "arguments("))
    table = node.parent
    if not table or table.type != "element_value_array_initializer" or "comment" in node.type:
        return False
    annotation = table.parent
    while annotation and annotation.type != "annotation":
        annotation = annotation.parent
    return not text(annotation).startswith("@SuppressWarnings")


_DIALECT = xunit.Dialect(
    Grammar(
        functions=("method_declaration", "lambda_expression"),
        strings=("string_literal",),
        values=(
            "decimal_integer_literal",
            "hex_integer_literal",
            "decimal_floating_point_literal",
            "character_literal",
        ),
        declarations={"variable_declarator": ("name", "value"), "assignment_expression": ("left", "right")},
        loops=("for_statement", "enhanced_for_statement", "while_statement"),
        compounds=("argument_list",),
        row_wrappers=("method_invocation",),
        calls=("method_invocation",),
        catches_failures=r"[^{]*\b(Throwable|Error|Assertion\w+)\b",
    ),
    classes=("class_declaration",),
    methods=("method_declaration",),
    test=r"\n.*@[\w.]{0,60}(Test(Factory|Template)?|Property|Theory)\b|^(?=.* extends \w*TestCase\b).*\n.*void test",
    skip_marks={
        r"@(\w+\.){0,6}(Disabled|Ignore)\b|\benabled ?= ?false": "skipped",
        r"@(Dis|En)abled(If|On|For|In)": "skipped under a condition",
    },
    skip_calls={r"(\w+\.)?assum(e[A-Z]\w*|ingThat)": "skipped under a condition", r"Assumptions\.abort": "skipped"},
    is_row=_is_row,
    raises_mark=r"\bexpected(?:Exceptions)? ?= ?([\w.]+)\.class",
)


def _outline(path: str, source: bytes) -> list[Unit]:
    import tree_sitter_java

    return xunit.outline(_DIALECT, path, syntax.parse(tree_sitter_java.language(), source))


LANGUAGE = language.Language(
    "Java",
    suffixes=("java",),
    manifests=("pom.xml", *_GRADLE_FILES),
    find_packages=_find,
    test_globs=("**/src/*est/**/*",),
    dependency_files=("pom.xml", "build.gradle*", "settings.gradle*", "*.versions.toml", "*-wrapper.properties"),
    lock_files=("gradle.lockfile",),
    tool_caches=(".gradle/", f"{_GRADLE_HOME}/", ".kotlin/", *(f"**/{name}/" for name in _BUILT)),
    toolchains=(
        language.Toolchain(
            "JDK",
            "javac",
            "-version",
            installs=(("SDKMAN_DIR", "~/.sdkman", "candidates/java/[0-9]*"), ("", "/usr/lib/jvm", "java-[1-9][0-9]-*")),
            conda=("openjdk",),
            usual_series="21",
            conda_variables={"JAVA_HOME": "{prefix}/lib/jvm"},
        ),
        language.Toolchain(
            "Maven",
            "mvn",
            conda=("maven",),
            usual_series="3.9",
            registry_probe="mvn --batch-mode clean:help",
            is_add_on=True,
        ),
        language.Toolchain("Gradle", "gradle", conda=("gradle",), usual_series="8.11", is_add_on=True),
    ),
    setup=language.SetupRules(
        variables={"MAVEN_OPTS": _MAVEN_OPTIONS, "MAVEN_USER_HOME": f"{DEPS}/maven"},
        offline_variables={
            "MAVEN_ARGS": "--offline",
            "GRADLE_USER_HOME": f"{WORKDIR}/{_GRADLE_HOME}",
            "GRADLE_RO_DEP_CACHE": f"{DEPS}/gradle",
        },
        complete=_complete,
        last_steps={"keeping Java's downloads": '[ -z "${keep_java:-}" ] || (eval "$keep_java")'},
        build_output=("target/", ".gradle/", ".kotlin/"),
    ),
    runner=language.Runner(
        # Or a module with one failing test would keep those that depend on it from running theirs.
        variables={"MAVEN_OPTS": "${MAVEN_OPTS:-} -Dmaven.test.failure.ignore=true"},
        report_files={"java": r"((surefire|failsafe)-reports|build/test-results/[^/]+)/TEST-[^/]*\.xml"},
        read_output=lambda lines: reports.compile_errors(_COMPILE_ERROR, lines),
        read_report=_read_report,
        narrow=_narrow,
    ),
    messages=language.MessagePatterns(
        not_started=r"Cannot access \S+ .* in offline mode|available for offline mode|JAVA_HOME .*not (defined|set)",
        no_tests=r"^\[INFO\] No tests to run|^> Task :test NO-SOURCE",
        stopped_early=r"^\[ERROR\] Failed to execute goal|Execution failed for task '[^']*:compile"
        "|Process 'Gradle Test Executor",
        build_failed="cannot find symbol|COMPILATION ERROR|Compilation (failed|error)",
    ),
    tests=language.TestRules(
        files=r"src/\w*[tT]est/.*(/Test[A-Z]\w*|Tests?|TestCase|IT|Spec)\.(java|kt|groovy)",
        support_files=r"src/(\w+Test|testFixtures)/.*",
        outline=_outline,
        under_test=r'"(org\.junit|org\.testng|surefire\.|org\.gradle\.test)',
    ),
    search=language.SearchRules((patterns.DECLARATION, patterns.TYPED_FUNCTION), (patterns.IMPORT,)),
)
