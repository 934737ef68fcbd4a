"""Find the formatters, linters and type checkers that a package uses."""

import re
from collections.abc import Iterator

from autodev.agents.languages.base.folder import Folder, Table
from autodev.agents.languages.base.package import Check
from autodev.agents.languages.javascript.manifest import needs, scripts_of

_TYPED = (".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte")
_PLAIN = (".js", ".jsx", ".mjs", ".cjs")
_SOURCES = (*_PLAIN, *_TYPED)
# These need no settings, so it is a call in a script or a workflow that shows their use. By npm package.
_WHERE_CALLED = {
    "@biomejs/biome": Check("biome", "biome check --no-errors-on-unmatched", False, True, _SOURCES),
    "oxlint": Check("oxlint", "oxlint --quiet", False, True, _SOURCES),
    "xo": Check("xo", "xo --quiet", False, True, _SOURCES),
    "standard": Check("standard", "standard", False, True, _PLAIN),
    "semistandard": Check("semistandard", "semistandard", False, True, _PLAIN),
    "jshint": Check("jshint", "jshint", False, True, (".js",)),
    "tsd": Check("tsd", "tsd", suffixes=(".ts",)),
}


def find_checks(folder: Folder, manifest: Table, root: Table) -> Iterator[Check]:
    installed = {*needs(manifest), *needs(root)}
    workflow = [each.text for each in (*folder.job.commands, *folder.job.other_commands) if each.folder == folder.name]
    calls = "\n".join([*scripts_of(manifest).values(), *workflow])
    called = set(re.findall(r"[\w.:-]+", calls))
    is_configured = "prettier" in manifest or folder.glob(".prettierrc*", "prettier.config.*")
    if "prettier" in installed and (is_configured or ("prettier" in needs(manifest) and "biome" not in called)):
        yield Check("prettier", "prettier --write --ignore-unknown", True, True)
    has_eslint = "eslint" in installed or ("eslint" in called and not {"neostandard", "gts"}.isdisjoint(installed))
    if has_eslint and ("eslintConfig" in manifest or folder.glob(".eslintrc*", "eslint.config.*")):
        yield Check("eslint", "eslint --quiet", False, True, _SOURCES)
    for package, check in _WHERE_CALLED.items():
        if package in installed and check.name in called:
            only_lints = check.name == "biome" and not re.search("biome (check|ci)", calls)
            yield check._replace(command=check.command.replace("check", "lint")) if only_lints else check
    if "typescript" in installed and folder.has("tsconfig.json"):
        yield Check("tsc", "tsc --noEmit", suffixes=_TYPED)
