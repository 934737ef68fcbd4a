"""Go: modules, `go test`, and the outline of a test file."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from autodev.agents.languages.base import language, patterns, syntax
from autodev.agents.languages.base.folder import Folder, first_match
from autodev.agents.languages.base.outline import NONE, Claim, SkipKind, Unit, comparing, helper_claim
from autodev.agents.languages.base.package import Check, Package, Requirement
from autodev.agents.languages.base.pins import numbers
from autodev.agents.languages.base.results import Outcome, Results, TestResult, join
from autodev.agents.languages.base.syntax import Grammar, Scope, callee, field, line, parts, text, walk
from autodev.agents.sandbox_paths import BUILD_CACHE, DEPS, WORKDIR

if TYPE_CHECKING:
    from tree_sitter import Node

_CHECKS = (Check("gofmt", "gofmt -w", True, True, (".go",)), Check("go vet", "go vet ./...", suffixes=(".go",)))

_RESULT = r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$"
_PACKAGE_RESULT = r"(ok  |FAIL)\t(\S+)(?:\t| (\[\w+ failed\]))"
_OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
# Runs the selected tests with all their subtests, and goes on after a failure. A command's own `-run` wins.
# Lines are not watched: counters can keep a function from being inlined, and so fail a test that counts allocations.
_SHIM = r"""if [ "$1" = test ] && [ -z "${AUTODEV_INSIDE_TEST:-}" ]; then
    export AUTODEV_INSIDE_TEST=1
    for word; do shift; case $word in -failfast | --failfast) ;; *) set -- "$@" "$word" ;; esac; done
    names=$(grep -so '"[^":,]*::[A-Za-z0-9_]*.' "$hooks/selected.json" | sed 's/.*:://; s,["/]$,$,; s/[^$]$//')
    if [ -n "$names" ]; then shift; set -- test "-run=^($(echo "$names" | sort -u | paste -sd '|' -))" "$@"; fi
fi"""

_GRAMMAR = Grammar(
    functions=("function_declaration", "func_literal"),
    strings=("interpreted_string_literal", "raw_string_literal"),
    values=("int_literal", "float_literal", "rune_literal"),
    declarations={
        **dict.fromkeys(("var_spec", "const_spec"), ("name", "value")),
        **dict.fromkeys(("short_var_declaration", "assignment_statement"), ("left", "right")),
        "range_clause": ("left", ""),
    },
    loops=("for_statement",),
    compounds=("literal_value",),
    wrappers=("expression_list",),
    row_wrappers=("keyed_element", "literal_element", "composite_literal"),
)
_TEST = r"(Test|Fuzz|Example)(?![a-z]|Main$)"
_FAILS = r"(t|tb|tt|b|f)\.(Errorf?|Fatalf?|Fail(Now)?)"
_SKIPS = r"(t|tb|tt|b|f|\w+\.T\(\))\.Skip(f|Now)?"
_TESTIFY = r"(?:assert|require)\.(Not?(?=[A-Z]))?(\w+?)f?"
_RELATIONS = {"Equal": "equal", "EqualValues": "equal", "Exactly": "equal", "Greater": ">", "Less": "<"}


async def _find(folder: Folder) -> list[Package]:
    module, job = await folder.text("go.mod"), folder.job
    # To Go itself, both lines name the oldest release that will do. They are often older than what the tests need.
    version = first_match(r"^toolchain go(\d+(?:\.\d+)*)", module) or first_match(r"^go (\d+(?:\.\d+)*)", module)
    go = Requirement("go", version, True, folder.path("go.mod"))
    tested_on = min(job.versions.get("go", ()), key=numbers, default="")
    if numbers(tested_on) > numbers(version):
        go = Requirement("go", tested_on, True, job.source)
    downloads = first_match(r"^(require)\b", module) and not folder.has("vendor/modules.txt")
    setup = ("go mod download",) if downloads else ()
    inputs = tuple(map(folder.path, ("go.mod", "go.sum", "go.work", "go.work.sum")))
    call = next(
        (each for each in job.commands if each.text.startswith("go test ") and each.folder == folder.name), None
    )
    options = re.findall(r" -tags[= ](?:[\w,]+|\"[\w, ]+\"|'[\w, ]+')| -short(?!\S)", call.text) if call else []
    sources = {"test_command": call.source} if call and options else {}
    command = f"go test{''.join(options)} ./..."
    return [Package(folder.name, setup, command, _CHECKS, toolchains=(go,), inputs=inputs, sources=sources)]


def _narrow(command: str, files: Sequence[str]) -> str | None:
    """Go runs tests by the package, which is a folder."""
    folders = sorted({f"./{posixpath.dirname(file)}" for file in files if file.endswith("_test.go")})
    if not folders or not re.fullmatch(r"go test [^;&|]*(?<= )\./\.\.\.", command):
        return None
    return command.removesuffix("./...") + shlex.join(folders)


def _read_output(lines: Iterable[str]) -> Results:
    """What `go test -v` prints: a package's tests come first, and its name last."""
    tests: list[tuple[str, Outcome]] = []
    running, said = "", dict[str, str]()  # The last message of each test, or of one of its subtests.
    for printed in lines:
        if test := re.search(_RESULT, printed):
            tests.append((running := test[2], _OUTCOMES[test[1]]))
        elif started := re.match(r"=== (?:RUN|CONT|NAME) +(\S+)", printed):
            running = started[1]
        elif message := re.match(r"\s+(?:\S+\.go:\d+:|Error:)\s+(\S.*)|(panic: .*)", printed):
            said[running] = said[running.partition("/")[0]] = message[1] or message[2]
        elif package := re.match(_PACKAGE_RESULT, printed):
            yield from (TestResult(join(package[2], name), outcome, said.get(name, "")) for name, outcome in tests)
            if package[1] == "FAIL" and all(outcome != "failed" for _, outcome in tests):
                yield TestResult(join(package[2]), "unloadable" if package[3] else "failed")
            tests, said = [], {}


def _outline(path: str, source: bytes) -> list[Unit]:
    import tree_sitter_go

    root = syntax.parse(tree_sitter_go.language(), source)
    top = [node for node in parts(root) if node.type in ("var_declaration", "const_declaration")]
    constants = Scope(_GRAMMAR).with_variables(inner for node in top for inner in walk(node))
    units = constants.constants(path)
    constraints = [node for node in root.children if re.match(r"//(go:| \+)build ", text(node))]
    for node in parts(root):
        body = node.child_by_field_name("body")
        if node.type not in ("function_declaration", "method_declaration") or not body:
            continue
        name = text(node.child_by_field_name("name"))
        is_test = path.endswith("_test.go") and bool(re.match(_TEST, name))
        unit = Unit(path, line(node), name, name, is_test, words=constants.words(body), lines=syntax.span(node))
        unit.checks = syntax.find_checks(body, constants.with_variables(walk(body)), _claims, _rows)
        unit.skips = [(line(comment), "skipped under a condition") for comment in constraints[:1]]
        unit.skips += [(line(call), _skip_kind(call)) for call in walk(body) if re.fullmatch(_SKIPS, callee(call))]
        units.append(unit)
    return units


def _skip_kind(call: Node) -> SkipKind:
    outer = call.parent
    while outer and outer.type != "if_statement":
        outer = outer.parent
    return "skipped under a condition" if outer else "skipped"


def _claims(node: Node, scope: Scope) -> list[Claim]:
    if node.type == "if_statement":
        condition, block = node.child_by_field_name("condition"), node.child_by_field_name("consequence")
        statements = [inner for part in parts(block) for inner in (parts(part) if "list" in part.type else [part])]
        fails = any(re.fullmatch(_FAILS, callee(call)) for statement in statements for call in parts(statement)[:1])
        return _unless(condition, scope) if condition and fails else []
    called, arguments = callee(node), parts(node.child_by_field_name("arguments"))
    if re.fullmatch(_FAILS, called):
        return [Claim("fail")]
    if (method := re.fullmatch(_TESTIFY, called)) and len(arguments) > 1:
        claims = _testify(method[2], arguments[1:], scope)
        return [claim.negated() for claim in claims] if method[1] else claims
    if arguments and text(arguments[0]) == "t" and re.match(r"(\w+\.)?(assert|check|verify|expect|test|run)", called):
        return [helper_claim(called, scope.tokens(*arguments[1:]))]
    return []


def _unless(condition: Node, scope: Scope) -> list[Claim]:
    """What holds unless a test fails on `condition`. `!DeepEqual(a, b)` and `Diff(a, b) != ""` mean `a != b`."""
    for call in walk(scope.resolve(parts(condition)[0]) if parts(condition) else condition):
        arguments = parts(call.child_by_field_name("arguments"))
        if re.fullmatch(r"\w+\.(DeepEqual|Equal|Diff)", callee(call)) and len(arguments) > 1:
            claim = comparing("equal", scope.tokens(arguments[0]), scope.tokens(arguments[1]))
            if re.fullmatch(r'![^&|]*|[^&|]* != ""', text(condition)):
                return [claim]
    return scope.claims(condition, holds=False)


def _testify(method: str, arguments: list[Node], scope: Scope) -> list[Claim]:
    first, second = scope.tokens(arguments[0]), scope.tokens(*arguments[1:2])
    if method in ("True", "False"):
        return scope.claims(arguments[0], method == "True")
    if method in ("Nil", "Error"):
        return [Claim("equal" if method == "Nil" else "not equal", first, (NONE,))]
    if method == "Empty":
        return [Claim("not true", first)]
    if _RELATIONS.get(method) == "equal":
        first, second = second, first  # testify takes the expected value first.
    return [comparing(_RELATIONS.get(method, method), first, second)]


def _rows(node: Node, scope: Scope) -> list[Node]:
    clauses = [part for part in parts(node) if part.type == "range_clause"] if node.type == "for_statement" else []
    tables = [scope.resolve(table) for clause in clauses if (table := clause.child_by_field_name("right"))]
    return [row for t in tables if t.type == "composite_literal" for row in parts(t.child_by_field_name("body"))]


def _with_new_names(old: bytes, new: bytes) -> bytes:
    """The old file with the declarations and struct fields that only the new one has, and the imports for those."""
    import tree_sitter_go

    before, after = (syntax.parse(tree_sitter_go.language(), source) for source in (old, new))
    if before.has_error or after.has_error or not parts(before):
        return old
    known = dict(_declared(before))
    additions: dict[Node, tuple[int, str]] = {}
    for name, node in _declared(after):
        if name not in known and name not in ("init", "_") and (place := _place(name, node, known)):
            additions[node] = place[0] or len(old), place[1]
    edits = list(dict.fromkeys(additions.values()))[::-1]  # Of two at one place, the later lands in front.
    used = {text(field(inner, "operand", "package")) for node in additions for inner in walk(node)}
    missing = _imports(after).items() - _imports(before).items()
    edits += [(parts(before)[0].end_byte, f"import {spec}") for name, spec in sorted(missing) if name in used]
    for at, code in sorted(edits, key=lambda edit: -edit[0]):
        old = old[:at] + f"\n{code}\n".encode() + old[at:]
    return old


def _place(name: str, node: Node, known: dict[str, Node]) -> tuple[int, str] | None:
    """Where a new declaration goes in the old file, with 0 for its end, and as what text."""
    if node.type in ("function_declaration", "method_declaration"):
        return 0, text(node)
    if node.type == "field_declaration":
        struct = known.get(name.partition(".")[0])
        return (struct.end_byte - 1, text(node)) if struct and text(struct).endswith("}") else None
    keyword, group = node.type.partition("_")[0], parts(node.parent)
    siblings = [known[other] for each in group if (other := text(field(each, "name"))) in known]
    if keyword == "const" and not siblings:
        return 0, text(node.parent)
    if keyword == "const" and not field(node, "value"):  # It counts on from those before it.
        return parts(siblings[0].parent)[-1].end_byte, text(node)
    return 0, f"{keyword} {text(node)}"


def _declared(node: Node, prefix: str = "") -> Iterator[tuple[str, Node]]:
    """What a file declares, with a method or a field as `Type.name`."""
    for part in parts(node):
        if name := text(field(part, "name")):
            receiver = re.findall(r"(\w+)(?:\[.*\])?\)$", text(field(part, "receiver")))
            yield prefix + ".".join([*receiver, name]), part
            if part.type == "type_spec" and (kind := field(part, "type")) and kind.type == "struct_type":
                yield from _declared(parts(kind)[0], f"{name}.")
        elif re.match("(var|const|type)_", part.type):
            yield from _declared(part)


def _imports(root: Node) -> dict[str, str]:
    """Each import, by the name that its package most likely has."""
    specs = [text(node) for node in walk(root) if node.type == "import_spec"]
    return {first_match(r'^(?:".*/(?!v\d+")|")?(?:go-)?(\w+)', spec): spec for spec in specs}


LANGUAGE = language.Language(
    "Go",
    suffixes=("go",),
    manifests=("go.mod",),
    find_packages=_find,
    lock_files=("go.sum", "go.work.sum"),
    generated_files=("*.pb.go", "zz_generated.*.go"),
    toolchains=(
        language.Toolchain(
            "Go",
            "go",
            "version",
            registry_probe="go mod init probe && go get golang.org/x/sync@v0.1.0",
            prefix_arguments=("env", "GOROOT"),
            installs=(("", "~/sdk", "go1*"), ("", "/usr/lib", "go-1*")),
            conda=("go-nocgo",),
            # As in Go's own releases, cgo and `-race` work wherever there is a C compiler.
            conda_variables={
                "CC": "${CC:-cc}",
                "CXX": "${CXX:-c++}",
                "CGO_ENABLED": "${CGO_ENABLED:-$(command -v cc >/dev/null && echo 1)}",
            },
        ),
    ),
    setup=language.SetupRules(
        variables={"GOCACHE": f"{WORKDIR}/{BUILD_CACHE}/go", "GOMODCACHE": f"{DEPS}/go", "GOTOOLCHAIN": "local"},
        content_caches=("go",),
        offline_variables={"GOPROXY": "off"},
    ),
    runner=language.Runner(
        # A complaint of `go vet`, which is a check of its own, would keep a package's tests from running.
        variables={"GOFLAGS": "${GOFLAGS:-} -v -count=1 -vet=off"},
        shims={"go": _SHIM},
        read_output=_read_output,
        narrow=_narrow,
        ids_start_with_file=False,
    ),
    messages=language.MessagePatterns(
        no_tests=r"\[no test files\]|\[no tests to run\]",
        stopped_early="^panic: ",
        build_failed=r"\[(build|setup) failed\]",
    ),
    tests=language.TestRules(
        outline=_outline,
        with_new_names=_with_new_names,
        linters=("golangci",),
        under_test=r'testing\.Testing\(\)|Lookup\("test\.|os\.Args.*"[-.]test|"_test\.go"',
    ),
    search=language.SearchRules(
        definitions=(patterns.DECLARATION, patterns.GLOBAL),
        imports=(rf"\n(?:\t|import )(?:\w{{1,80}}+ )?\"{patterns.PATH}\"\r?(?=\n)",),
        imports_folders=True,
    ),
)
