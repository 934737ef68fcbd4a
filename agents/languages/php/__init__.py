"""PHP: Composer, PHPUnit and Pest, and the outline of a test file."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from autodev.agents.languages.base import language, patterns, pins, reports, syntax, xunit
from autodev.agents.languages.base.folder import Folder, first_match, table
from autodev.agents.languages.base.outline import Unit
from autodev.agents.languages.base.package import Package, Requirement
from autodev.agents.languages.base.results import DottedNames, Results, join
from autodev.agents.languages.base.syntax import Grammar, field, text
from autodev.agents.sandbox_paths import WORKDIR

if TYPE_CHECKING:
    from tree_sitter import Node

_SETTINGS = ("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")
_TESTS = ("**/*Test.php", "**/*.phpt")
# By the package that brings each.
_RUNNERS = {"pestphp/pest": "pest", "phpunit/phpunit": "phpunit", "symfony/phpunit-bridge": "simple-phpunit"}


async def _find(folder: Folder) -> list[Package]:
    manifest = await folder.data("composer.json")
    needs = {**table(manifest, "require"), **table(manifest, "require-dev")}
    floor = Requirement("php", first_match(pins.VERSION, needs.get("php")), True, folder.path("composer.json"))
    runner = next((program for name, program in _RUNNERS.items() if name in needs), "phpunit")
    setup = ["composer install --no-interaction --no-progress"] if manifest else []
    setup += ["simple-phpunit install"] if runner == "simple-phpunit" else []
    command = _test_command(folder, runner) if folder.holds(*_TESTS, *_SETTINGS) else None
    has_list = any(table(manifest, key).get("classmap") for key in ("autoload", "autoload-dev"))
    if command and (has_list or table(manifest, "config").get("classmap-authoritative")):
        command = f"composer dump-autoload --quiet --no-scripts; {command}"  # Or only the base's classes are found.
    toolchains = (await pins.required(folder, "php", floor, 2),)
    inputs = tuple(map(folder.path, ("composer.json", "composer.lock")))
    package = Package(folder.name, tuple(setup), command, toolchains=toolchains, inputs=inputs)
    return [_complete(package, " ".join(setup).split())]


def _test_command(folder: Folder, runner: str) -> str:
    """The runner is called by its name, which finds the project's own before the machine's."""
    if folder.has(*_SETTINGS):
        return runner
    home = next((name for name in ("tests", "test", "Tests") if folder.holds(f"{name}/**/*.php")), ".")
    settings = next((name for name in _SETTINGS if folder.has(f"{home}/{name}")), None)
    return f"{runner} --configuration {home}/{settings}" if settings else f"{runner} {home}"


def _complete(package: Package, words: Collection[str]) -> Package:
    if "composer" not in words:
        return package
    php = [] if any(each.program == "php" for each in package.toolchains) else [Requirement("php")]
    bootstrap = dict.fromkeys((*package.bootstrap, Path(__file__).with_name("composer.sh").read_text("utf-8")))
    return replace(package, toolchains=(*package.toolchains, *php), bootstrap=tuple(bootstrap))


def _narrow(command: str, files: Sequence[str]) -> str | None:
    classes = [PurePosixPath(file).stem for file in files if re.search(r"(^|/)\w+\.php$", file)]
    is_ours = re.search(r"\b(phpunit|pest)( [^;&|]*)?$", command) and "--filter" not in command
    # Before version 10, PHPUnit takes only one path.
    return rf"{command} --filter '/\b({'|'.join(classes)})::/'" if classes and is_ours else None


def _read_report(kind: str, report: bytes, _names: DottedNames) -> Results:
    for suite in reports.elements(report, "testsuite") if kind == "phpunit" else ():
        for case in suite.findall("testcase"):
            name = re.sub(r'(?s) with data set "?(.*?)"?$', r"[\1]", case.get("name", ""))
            owner = (case.get("class") or suite.get("name", "")).partition("::")[0].rpartition("\\")[2]
            yield reports.junit_result(join(case.get("file", "").partition("::")[0], owner, name), case)


def _is_row(node: Node) -> bool:
    """A row is what a data provider returns in a list or yields, or an attribute's."""
    if node.type != "array_element_initializer" or not node.parent:
        return node.type == "attribute" and text(field(node, 0)) == "TestWith"
    is_returned = node.parent.parent is not None and node.parent.parent.type == "return_statement"
    is_list = node.named_children[-1].type == "array_creation_expression"
    return is_list and (is_returned or node.parent.type == "yield_expression")


_DIALECT = xunit.Dialect(
    Grammar(
        functions=("method_declaration", "function_definition", "anonymous_function", "arrow_function"),
        strings=("string", "encapsed_string"),
        values=("integer", "float", "boolean", "heredoc_body", "nowdoc_body"),
        declarations={"assignment_expression": ("left", "right"), "const_element": (0, 1)},
        loops=("for_statement", "foreach_statement", "while_statement"),
        compounds=("array_creation_expression",),
        row_wrappers=("array_element_initializer",),
        calls=("function_call_expression", "member_call_expression", "scoped_call_expression"),
        variables=("variable_name",),
        catches_failures=r"[^{]*\b(Throwable|Exception|AssertionFailedError|ExpectationFailedException)\b",
    ),
    classes=("class_declaration", "trait_declaration"),
    methods=("method_declaration", "function_definition"),
    test=r"\n(?!.*\b(private|protected) (static )?function).*(function test|@test\b|[\[, \\]Test[\],])",
    skip_marks={
        r"->(skip|todo)\(": "skipped",
        r"@requires\b|[\[, ]Requires[A-Z]|->skipOn": "skipped under a condition",
    },
    skip_calls={"markTest(Skipped|Incomplete)": "skipped"},
    is_row=_is_row,
    raises_mark=r"@expectedException ([\w\\]+)",
    has_docblocks=True,
    group_calls="describe",
    test_calls="it|test",
    focus_marks=r"->only\(",
)


def _outline(path: str, source: bytes) -> list[Unit]:
    import tree_sitter_php

    return xunit.outline(_DIALECT, path, syntax.parse(tree_sitter_php.language_php(), source))


LANGUAGE = language.Language(
    "PHP",
    suffixes=("php",),
    manifests=("composer.json", *_SETTINGS),
    find_packages=_find,
    test_globs=_TESTS,
    dependency_files=("composer.json",),
    lock_files=("composer.lock",),
    tool_caches=(".phpunit.result.cache", ".phpunit.cache/", ".php-cs-fixer.cache"),
    toolchains=(
        language.Toolchain(
            "PHP", "php", conda=("php", "curl", "unzip"), usual_series="8.3", registry_probe="composer require psr/log"
        ),
    ),
    setup=language.SetupRules(
        variables={"COMPOSER_ALLOW_SUPERUSER": "1"},
        offline_variables={"COMPOSER_DISABLE_NETWORK": "1"},
        ca_variables=("COMPOSER_CAFILE",),
        complete=_complete,
        bin_folders=("vendor/bin",),
        dependency_folders=("vendor",),
    ),
    runner=language.Runner(
        variables={"PHP_INI_SCAN_DIR": "${PHP_INI_SCAN_DIR:-}:$hooks/php"},  # An empty entry is PHP's own folder.
        hook_files={f"php/{name}": Path(__file__).with_name(name) for name in ("results.ini", "results.php")},
        read_report=_read_report,
        narrow=_narrow,
    ),
    messages=language.MessagePatterns(
        no_tests="^No tests executed!",
        build_failed=r"(Parse|Fatal) error: .*(syntax error|not found)|^Message: +(Class|Interface|Trait) .* not found",
        maybe_missing=r"^Error: (Class \S+ not found|Call to undefined (method|function)|Undefined constant)",
        frames=lambda trace: re.findall(rf"(?m)^{WORKDIR}/(?!vendor/)([^:\n]+\.php):\d+$", trace),
    ),
    tests=language.TestRules(
        files=r"[^/]*(Test\.php|\.phpt)",
        outline=_outline,
        under_test=r"PHPUNIT_COMPOSER_INSTALL|__PHPUNIT_PHAR__|runningUnitTests\(|class_exists\(.*PHPUnit",
    ),
    search=language.SearchRules((patterns.DECLARATION,), (patterns.IMPORT, patterns.QUOTED)),
)
