"""Rust crates and Cargo workspaces."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from autodev.agents.projects.folder import Folder, Table, first_match, strings, table
from autodev.agents.projects.project import Check, Package, Tool

_PINS = ("rust-toolchain.toml", "rust-toolchain")
_INPUTS = ("Cargo.toml", "Cargo.lock", ".cargo/config.toml", *_PINS)
_NEEDS = ("dependencies", "dev-dependencies", "build-dependencies")
_AUTOMATION = (".github/workflows/*", ".pre-commit-config.yaml", "Makefile", "justfile")


async def find(folder: Folder) -> list[Package]:
    if not folder.has("Cargo.toml"):
        return []
    manifest = await folder.data("Cargo.toml")
    workspace = table(manifest, "workspace")
    patterns = strings(workspace.get("members"))
    found = folder.members([*patterns, *(f"!{name}" for name in strings(workspace.get("exclude")))], "Cargo.toml")
    manifests = {member.name: await member.data("Cargo.toml") for member in found}
    crates = {
        str(table(own, "package").get("name")): name for name, own in {**manifests, folder.name: manifest}.items()
    }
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
        tools=(await _rust(folder),),
        inputs=tuple(map(folder.path, (*_INPUTS, *(f"{pattern}/Cargo.toml" for pattern in patterns)))),
    )
    return [root, *members]


def _crate(folder: str, manifest: Table, crates: Mapping[str, str]) -> Package:
    sections = [table(part, kind) for part in (manifest, *table(manifest, "target").values()) for kind in _NEEDS]
    names = {str(table(spec).get("package", name)) for section in sections for name, spec in section.items()}
    return Package(folder, (), "cargo test", depends_on=tuple(sorted(crates[name] for name in names if name in crates)))


async def _rust(folder: Folder) -> Tool:
    if not (pin := folder.nearest(*_PINS)):
        return Tool("rustc")
    channel = first_match(r"""^(?:channel *= *["'])?(\d+(?:\.\d+)+|nightly[\d-]*|beta)""", await folder.text(pin))
    return Tool("rustc", channel, source=folder.path(pin))


def _checks(folder: Folder, mentions: str) -> Iterator[Check]:
    if folder.has("rustfmt.toml", ".rustfmt.toml") or "cargo fmt" in mentions:
        yield Check("cargo fmt", "cargo fmt --all", True, suffixes=(".rs",))
    if folder.has("clippy.toml", ".clippy.toml") or "clippy" in mentions:
        strict = " -- -D warnings" if first_match(r"clippy.*(-D ?warnings)", mentions) else ""
        yield Check("clippy", f"cargo clippy --workspace{strict}", suffixes=(".rs",))
