"""Rust: crates and workspaces, `cargo test`, and tests that may sit beside the product in one file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from autodev.agents.languages.base import language, patterns, syntax
from autodev.agents.languages.base.folder import Folder, Table, first_match, strings, table
from autodev.agents.languages.base.outline import Claim, SkipKind, Unit, comparing, helper_claim
from autodev.agents.languages.base.package import Check, Package, Requirement
from autodev.agents.languages.base.results import Outcome, Results, TestResult, join
from autodev.agents.languages.base.syntax import Grammar, Scope, callee, line, parts, text, walk
from autodev.agents.sandbox_paths import BUILD_CACHE, DEPS, WORKDIR

if TYPE_CHECKING:
    from tree_sitter import Node

_PINS = ("rust-toolchain.toml", "rust-toolchain")
_INPUTS = ("Cargo.toml", "Cargo.lock", ".cargo/config.toml", *_PINS)
_NEEDS = ("dependencies", "dev-dependencies", "build-dependencies")
_AUTOMATION = (".github/workflows/*", ".pre-commit-config.yaml", "Makefile", "justfile")

_TARGET = r" +(?:Running (unittests )?(\S+) \(.*/([^/]+)-[0-9a-f]{16}\)|Doc-tests (\S+))$"
_STARTED = r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (.*)"
_RESULT = r"(ok|FAILED|ignored)(?:$|, |test )"
_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
# Run every test, and name each.
_CARGO_SHIM = """
if [ "${1:-}" = test ]; then
    shift
    for argument; do
        shift
        case $argument in -q | --quiet | --no-fail-fast) ;; *) set -- "$@" "$argument" ;; esac
    done
    set -- test --no-fail-fast "$@"
fi
"""

_GRAMMAR = Grammar(
    functions=("closure_expression", "function_item"),
    strings=("string_literal", "raw_string_literal"),
    values=("integer_literal", "float_literal", "boolean_literal", "char_literal"),
    declarations={
        "let_declaration": ("pattern", "value"),
        "const_item": ("name", "value"),
        "assignment_expression": ("left", "right"),
        "for_expression": ("pattern", ""),
    },
    loops=("for_expression", "while_expression"),
    compounds=("tuple_expression", "array_expression", "token_tree"),
    macro_arguments=("token_tree",),
)
_TEST = r"#\[(\w+::)*(test|rstest|test_case|quickcheck)\b"
_FOR_TESTS = r"#\[cfg\((all\()?test\b"
_SKIPS: dict[str, SkipKind] = {
    r"#\[ignore": "skipped",
    r"#\[should_panic": "expected to fail",
    r"#!?\[cfg\((?!test\))|#\[cfg_attr\(.*\bignore\b": "skipped under a condition",
}


async def _find(folder: Folder) -> list[Package]:
    manifest = await folder.data("Cargo.toml")
    workspace = table(manifest, "workspace")
    patterns = strings(workspace.get("members"))
    found = folder.members([*patterns, *(f"!{name}" for name in strings(workspace.get("exclude")))], "Cargo.toml")
    manifests = {member.name: await member.data("Cargo.toml") for member in found}
    everything = {**manifests, folder.name: manifest}
    crates = {str(table(own, "package").get("name")): name for name, own in everything.items()}
    members = [_crate(name, own, crates) for name, own in manifests.items()]
    root = _crate(folder.name, manifest, crates)
    top = folder.at("")
    checks = tuple(_checks(folder, " ".join([str(manifest), *[await top.text(n) for n in top.glob(*_AUTOMATION)]])))
    root = replace(
        root,
        setup=("cargo fetch --locked" if folder.has("Cargo.lock") else "cargo fetch",),
        test_command=root.test_command if "package" in manifest or not members else None,
        checks=checks,
        depends_on=tuple(manifests) if checks else root.depends_on,
        toolchains=(await _rustc(folder, manifest),),
        inputs=tuple(map(folder.path, (*_INPUTS, *(f"{pattern}/Cargo.toml" for pattern in patterns)))),
    )
    return [root, *members]


def _crate(folder: str, manifest: Table, crates: Mapping[str, str]) -> Package:
    sections = [table(part, kind) for part in (manifest, *table(manifest, "target").values()) for kind in _NEEDS]
    names = {str(table(spec).get("package", name)) for section in sections for name, spec in section.items()}
    return Package(folder, (), "cargo test", depends_on=tuple(sorted(crates[name] for name in names if name in crates)))


async def _rustc(folder: Folder, manifest: Table) -> Requirement:
    if not (pin := folder.nearest(*_PINS)):
        tables = (table(manifest, "package"), table(manifest, "workspace", "package"))
        oldest = next(filter(None, (first_match(r"^(\d+(?:\.\d+)*)$", t.get("rust-version")) for t in tables)), "")
        return Requirement("rustc", oldest, True, folder.path("Cargo.toml")) if oldest else Requirement("rustc")
    channel = first_match(r"""^(?:channel *= *["'])?(\d+(?:\.\d+)+|nightly[\d-]*|beta)""", await folder.text(pin))
    return Requirement("rustc", channel, source=folder.path(pin))


def _checks(folder: Folder, mentions: str) -> Iterator[Check]:
    if folder.has("rustfmt.toml", ".rustfmt.toml") or "cargo fmt" in mentions:
        yield Check("cargo fmt", "cargo fmt --all", True, suffixes=(".rs",))
    if folder.has("clippy.toml", ".clippy.toml") or "clippy" in mentions:
        strict = " -- -D warnings" if first_match(r"clippy.*(-D ?warnings)", mentions) else ""
        yield Check("clippy", f"cargo clippy --workspace{strict}", suffixes=(".rs",))


def _read_output(lines: Iterable[str]) -> Results:
    target, waiting = None, None
    for printed in lines:
        if found := re.match(_TARGET, printed):
            # Every crate of a workspace has a src/lib.rs, so unit tests go by the crate's name.
            target, waiting = found[4] or (found[3] if found[1] else found[2]), None
            continue
        if test := re.match(_STARTED, printed):
            waiting, printed = re.sub(r" ?\(line \d+\)", "", test[1]), test[2]
        # With --nocapture, what the test prints comes between its name and its result.
        if target and waiting and (word := re.match(_RESULT, printed)):
            yield TestResult(join(target, waiting), _OUTCOMES[word[1]])
            waiting = None


def _parse(source: bytes) -> Node:
    import tree_sitter_rust

    return syntax.parse(tree_sitter_rust.language(), source)


def _outline(path: str, source: bytes) -> list[Unit]:
    all_tests = bool(re.search(r"(^|/)tests?(/|\.rs$)", path))
    return list(_units(_parse(source), Unit(path, 1, "", ""), all_tests))


def _with_tests_of(old: bytes, new: bytes) -> bytes:
    """The product code of `old` with the inline tests of `new`."""
    old_spans, new_spans = _test_spans(old), _test_spans(new)
    tests = [new[start:end] for start, end in new_spans]
    if tests == [old[start:end] for start, end in old_spans]:
        return old
    for start, end in reversed(old_spans):
        old = old[:start] + old[end:]
    return b"\n".join([old, *tests, b""])


def _test_spans(source: bytes) -> list[tuple[int, int]]:
    return [
        (attributes[0].start_byte, item.end_byte)
        for item, attributes in _items(_parse(source))
        if any(re.match(_FOR_TESTS, text(node)) or re.match(_TEST, text(node)) for node in attributes)
    ]


def _items(block: Node | None) -> Iterator[tuple[Node, list[Node]]]:
    attributes = []
    for node in parts(block):
        if node.type == "attribute_item":
            attributes.append(node)
        else:
            yield node, attributes
            attributes = []


def _units(block: Node, module: Unit, in_tests: bool) -> Iterator[Unit]:
    constants = Scope(_GRAMMAR).with_variables(node for node in parts(block) if node.type == "const_item")
    inner = [node for node in parts(block) if node.type == "inner_attribute_item"]
    for item, attributes in _items(block):
        leaf, body = text(item.child_by_field_name("name")), item.child_by_field_name("body")
        if not body or item.type not in ("mod_item", "function_item"):
            continue
        unit = Unit(module.file, line(item), f"{module.name}::{leaf}".removeprefix("::"), leaf)
        marks, unit.lines = inner + attributes, syntax.span(*attributes, item)
        skips = [(line(mark), kind) for mark in marks for sign, kind in _SKIPS.items() if re.match(sign, text(mark))]
        unit.skips = module.skips + skips
        unit.is_test = any(re.match(_TEST, text(node)) for node in attributes)
        for_tests = in_tests or unit.is_test or any(re.match(_FOR_TESTS, text(node)) for node in attributes)
        if item.type == "mod_item":
            yield from _units(body, unit, for_tests)
        elif for_tests:
            scope = constants.with_variables(walk(body))
            cases = [node for node in attributes if re.match(r"#\[(test_)?case\b", text(node))]
            checks = syntax.find_checks(body, scope, _claims, _rows)
            unit.checks = [*syntax.as_rows(cases, scope), *checks]
            yield replace(unit, words={*scope.words(body, *cases), *scope.tokens(body)})


def _claims(node: Node, scope: Scope) -> list[Claim]:
    if re.match(r"(assert|check|verify|expect)\w*$", called := callee(node)):
        return [helper_claim(called, scope.tokens(node.child_by_field_name("arguments")))]
    macro = text(node.child_by_field_name("macro")).rpartition("::")[2].removeprefix("debug_")
    if macro == "panic":
        return [Claim("fail")]
    if not macro.startswith("assert"):
        return []
    # A macro's arguments are bare tokens to the grammar, so they are parsed again as those of a call.
    call = _parse(f"fn f() {{ f({text(parts(node)[-1])[1:-1]}); }}".encode())
    arguments = next((parts(inner) for inner in walk(call) if inner.type == "arguments"), [])
    if macro == "assert" and arguments:
        return scope.claims(arguments[0])
    claim = comparing("equal", scope.tokens(*arguments[:1]), scope.tokens(*arguments[1:2]))
    return [claim.negated() if macro == "assert_ne" else claim]


def _rows(node: Node, scope: Scope) -> list[Node]:
    table = node.child_by_field_name("value") if node.type == "for_expression" else None
    return parts(scope.resolve(table)) if table and scope.resolve(table).type == "array_expression" else []


LANGUAGE = language.Language(
    "Rust",
    suffixes=("rs",),
    manifests=("Cargo.toml",),
    find_packages=_find,
    lock_files=("Cargo.lock",),
    toolchains=(
        language.Toolchain(
            "Rust",
            "rustc",
            registry_probe="cargo init --vcs none --name probe && cargo add itoa && cargo fetch",
            prefix_arguments=("--print", "sysroot"),
            installs=(("RUSTUP_HOME", "~/.rustup", "toolchains/*"),),
            conda=("rust", "gcc"),
        ),
    ),
    setup=language.SetupRules(
        variables={"CARGO_HOME": f"{DEPS}/cargo", "CARGO_TARGET_DIR": f"{WORKDIR}/{BUILD_CACHE}/cargo"},
        offline_variables={"CARGO_NET_OFFLINE": "true"},
        ca_variables=("CARGO_HTTP_CAINFO",),
        build_output=("target/",),
    ),
    runner=language.Runner(shims={"cargo": _CARGO_SHIM}, read_output=_read_output),
    messages=language.MessagePatterns(
        not_started="^error: no such command",
        no_tests="^running 0 tests",
        stopped_early=r"\(signal: \d+",
        build_failed="could not compile",
    ),
    tests=language.TestRules(
        files=r"tests?\.rs",
        outline=_outline,
        needs_test_name=lambda _unit: False,
        may_be_inline=lambda _source: True,
        with_tests_of=_with_tests_of,
        own_settings={"Cargo.toml": ("cargo", r"(.*\.)?lints\..*|(lib|package|test)\.(.*\.)?(doc|auto)?tests?")},
        under_test=r"cfg!\((not\()?test\)|cfg\(not\(test\)\)",
    ),
    search=language.SearchRules((patterns.DECLARATION, patterns.GLOBAL), (patterns.IMPORT,), folder_modules=("mod",)),
)
