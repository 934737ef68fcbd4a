"""JavaScript and TypeScript: npm, pnpm and yarn; Jest, Vitest and node's own runner."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from autodev.agents.languages.base import language, patterns
from autodev.agents.languages.base.folder import Folder, Reader, Table, first_match, parse_table, strings, table
from autodev.agents.languages.base.outline import Unit
from autodev.agents.languages.base.package import Check, Package, Requirement
from autodev.agents.languages.base.results import DottedNames, Results
from autodev.agents.sandbox_paths import DEPS, WORKDIR

_INPUTS = (
    *("package.json", "package-lock.json", "npm-shrinkwrap.json", ".npmrc", ".nvmrc", ".node-version", "patches/*"),
    *("pnpm-lock.yaml", "pnpm-workspace.yaml", ".pnpmfile.cjs", "yarn.lock", ".yarnrc", ".yarnrc.yml"),
)
_NEEDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_LTS = {"fermium": "14", "gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22", "krypton": "24"}
_PNPM_FOR_LOCK = {"5": "7", "6": "8"}
_RUNS_MEMBERS = r"\s(-r|--recursive|--filter|-ws|--workspaces?|workspaces)\b|\b(turbo|lerna|nx)\b"
_RUNS_SCRIPT = r"\b(?:npm|pnpm|yarn)(?: +-\S+)*(?: +run(?:-script)?)?(?: +-\S+)* +([\w:.-]+)"
_TYPED = (".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte")
_SOURCES = (".js", ".jsx", ".mjs", ".cjs", *_TYPED)


async def _find(folder: Folder) -> list[Package]:
    manifest = await folder.data("package.json")
    patterns = strings((await folder.data("pnpm-workspace.yaml")).get("packages"))
    patterns += strings(manifest.get("workspaces")) + strings(table(manifest, "workspaces").get("packages"))
    manifests = {member.name: await member.data("package.json") for member in folder.members(patterns, "package.json")}
    manager, version = await _manager(folder, manifest)
    members = [_package(folder.at(name), own, manager, manifest, manifests) for name, own in manifests.items()]
    root = _package(folder, manifest, manager, manifest, manifests)
    if any(member.test_command for member in members) and re.search(_RUNS_MEMBERS, _script(manifest, "test")):
        root = replace(root, test_command=None)
    installs = bool(members or _needs(manifest) or manager != "npm")
    copied = [] if manager == "npm" else sorted(set(_copied({folder.name: manifest, **manifests})))
    root = replace(
        root,
        setup=(_install(folder, manager, version),) if installs else (),
        bootstrap=(_fetch(manager, version),) if installs and (version or manager != "npm") else (),
        depends_on=tuple(manifests) if root.test_command or root.checks else (),
        toolchains=(await _node(folder),),
        inputs=tuple(map(folder.path, (*_INPUTS, *(f"{pattern}/package.json" for pattern in patterns))))
        + tuple(glob for name in copied for glob in (name, f"{name}/**/*")),
    )
    return [root, *members]


def _fetch(manager: str, version: str = "") -> str:
    version = version or {"pnpm": "10", "yarn": "1"}[manager]
    name = "@yarnpkg/cli-dist" if manager == "yarn" and version.split(".")[0] != "1" else manager
    return f'npm install --global --prefix "$PACKAGE_HOME" {name}@{version}'


async def _called_scripts(command: str, read: Reader) -> list[str]:
    """The scripts of package.json that a command runs."""
    names = re.findall(_RUNS_SCRIPT, command)
    scripts = table(parse_table("package.json", await read("package.json") or b""), "scripts") if names else {}
    return [scripts[name] for name in names if isinstance(scripts.get(name), str)]


def _holds_entry_point(folder: Path) -> bool:
    """Whether the package.json beside it says that the package's own code is loaded from there."""
    file = folder.with_name("package.json")
    if file.is_symlink() or not file.is_file() or file.stat().st_size > 1 << 20:
        return False
    manifest = parse_table(file.name, file.read_bytes())
    entries = json.dumps([manifest.get(key) for key in ("main", "module", "exports", "bin")], ensure_ascii=False)
    return bool(re.search(rf'"(\./)?{re.escape(folder.name)}(/|"(?!:))', entries))


async def _manager(folder: Folder, manifest: Table) -> tuple[str, str]:
    if pin := first_match(r"^((?:npm|pnpm|yarn)@\d[\w.-]*)", manifest.get("packageManager")):
        manager, _, version = pin.partition("@")
        return manager, version
    if folder.has("pnpm-lock.yaml", "pnpm-workspace.yaml"):
        lock = first_match(r"^lockfileVersion: *['\"]?(\d+)", await folder.text("pnpm-lock.yaml"))
        return "pnpm", _PNPM_FOR_LOCK.get(lock, "")
    if folder.has("yarn.lock"):
        return "yarn", "4" if folder.has(".yarnrc.yml") else "1"
    return "npm", ""


def _install(folder: Folder, manager: str, version: str) -> str:
    if manager == "pnpm":
        return "pnpm install --frozen-lockfile" if folder.has("pnpm-lock.yaml") else "pnpm install --no-frozen-lockfile"
    if manager == "yarn" and version.split(".")[0] == "1":
        return "yarn install --frozen-lockfile"
    if manager == "yarn":
        return "yarn install --immutable" if folder.has("yarn.lock") else "yarn install --no-immutable"
    return "npm ci" if folder.has("package-lock.json", "npm-shrinkwrap.json") else "npm install --no-package-lock"


async def _node(folder: Folder) -> Requirement:
    if not (pin := folder.nearest(".nvmrc", ".node-version")):
        return Requirement("node")
    text = (await folder.text(pin)).lower()
    version = first_match(r"^\s*v?(\d+(?:\.\d+)*)", text) or _LTS.get(first_match(r"lts/(\w+)", text), "")
    return Requirement("node", version, source=folder.path(pin))


def _package(folder: Folder, manifest: Table, manager: str, root: Table, members: Mapping[str, Table]) -> Package:
    test, command = _script(manifest, "test"), None
    if test and not re.fullmatch(r"echo [^&;]*(&& exit \d)?", test):
        # Built with each test run, because a build from set-up would hold the base's code.
        builds = [name for name in _closure(manifest, members, set()) if _is_built(folder.at(name), members[name])]
        places = [shlex.quote(posixpath.relpath(f"/{name}", f"/{folder.name}")) for name in builds]
        command = " && ".join([*(f"(cd {place} && {manager} run build)" for place in places), f"{manager} test"])
    checks = tuple(_checks(folder, manifest, _needs(manifest) | _needs(root), manager))
    return Package(folder.name, (), command, checks, depends_on=tuple(_local(manifest, members)))


def _script(manifest: Table, name: str) -> str:
    return str(table(manifest, "scripts").get(name) or "")


def _needs(manifest: Table) -> set[str]:
    return {name for kind in _NEEDS for name in table(manifest, kind)}


def _local(manifest: Table, members: Mapping[str, Table]) -> list[str]:
    needs = _needs(manifest)
    return [folder for folder, member in members.items() if str(member.get("name")) in needs]


def _copied(manifests: Mapping[str, Table]) -> Iterator[str]:
    """Folders that pnpm and yarn copy into node_modules. Until set-up runs again, tests load the old copy."""
    for folder, manifest in manifests.items():
        for wanted in (str(each) for kind in _NEEDS for each in table(manifest, kind).values()):
            path = posixpath.normpath(posixpath.join(folder, wanted.removeprefix("file:")))
            if wanted.startswith("file:") and path.split("/")[0] not in ("", ".", ".."):
                yield path
        for other, member in manifests.items():
            if other and table(manifest, "dependenciesMeta", str(member.get("name"))).get("injected"):
                yield other


def _closure(manifest: Table, members: Mapping[str, Table], seen: set[str]) -> Iterator[str]:
    """The workspace's packages that this one needs, each after its own."""
    for folder in _local(manifest, members):
        if folder not in seen:
            seen.add(folder)
            yield from _closure(members[folder], members, seen)
            yield folder


def _is_built(folder: Folder, manifest: Table) -> bool:
    """Whether what others import from it is a file that the repository does not hold."""
    entries = re.findall(r"'([^'*]+\.[cm]?js)'", repr([manifest.get("main"), manifest.get("exports")]))
    return bool(_script(manifest, "build") and entries) and not folder.has(*entries)


def _checks(folder: Folder, manifest: Table, installed: set[str], manager: str) -> Iterator[Check]:
    run = "yarn run " if manager == "yarn" else ""  # yarn may have no node_modules/.bin.
    prettier = "prettier" in {*manifest, *_needs(manifest)} or folder.glob(".prettierrc*", "prettier.config.*")
    if "prettier" in installed and prettier:
        yield Check("prettier", f"{run}prettier --write --ignore-unknown", True, True)
    if "eslint" in installed and ("eslintConfig" in manifest or folder.glob(".eslintrc*", "eslint.config.*")):
        yield Check("eslint", f"{run}eslint --quiet", False, True, _SOURCES)
    if "typescript" in installed and folder.has("tsconfig.json"):
        yield Check("tsc", f"{run}tsc --noEmit", suffixes=_TYPED)


def _outline(path: str, source: bytes) -> list[Unit]:
    from autodev.agents.languages.javascript.outline import outline

    return outline(path, source)


def _read_report(kind: str, report: bytes, _modules: DottedNames) -> Results:
    from autodev.agents.languages.javascript.results import read_jest, read_node

    return read_jest(report) if kind == "jest" else read_node(report) if kind == "node" else ()


LANGUAGE = language.Language(
    "JavaScript",
    suffixes=("js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts"),
    manifests=("package.json",),
    find_packages=_find,
    lock_files=(
        *("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml"),
        *("bun.lock", "bun.lockb", "deno.lock"),
    ),
    generated_files=("*.min.js", "*.min.css", "*.js.map", "*.css.map"),
    tool_caches=("node_modules", ".eslintcache"),
    toolchains=(
        language.Toolchain(
            "Node.js",
            "node",
            prefix_arguments=("-p", "path.resolve(process.execPath, '../..')"),
            installs=(("NVM_DIR", "~/.nvm", "versions/node/v*"),),
            conda=("nodejs",),
            usual_series="22",
        ),
    ),
    setup=language.SetupRules(
        variables={"YARN_GLOBAL_FOLDER": f"{DEPS}/yarn", "npm_config_update_notifier": "false"},
        online_variables={"npm_config_audit": "false", "npm_config_fund": "false"},
        offline_variables={"npm_config_offline": "true", "pnpm_config_verify_deps_before_run": "false"},
        proxy_variables=("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"),
        ca_variables=("NODE_EXTRA_CA_CERTS",),
        package_managers={name: _fetch(name) for name in ("pnpm", "yarn")},
        bin_folders=("node_modules/.bin",),
        dependency_folders=("node_modules",),
        written_folders=(".cache", ".tmp", ".vite", ".vite-temp"),
        build_output=(".next/", ".turbo/", ".pnpm-store/", "*.tsbuildinfo"),
        is_build_output=_holds_entry_point,
    ),
    runner=language.Runner(
        variables={
            "NODE_OPTIONS": "${NODE_OPTIONS:-} --require=$hooks/preload.cjs",
            "npm_config_bail": "false",
            "pnpm_config_bail": "false",
        },
        hook_files={name: Path(__file__).with_name(name) for name in ("preload.cjs", "reporter.cjs")},
        read_report=_read_report,
        called_commands=_called_scripts,
        has_titles=True,
    ),
    messages=language.MessagePatterns(
        not_started="Missing script: |ERR_PNPM_NO_SCRIPT",
        no_tests=r"^No tests? (files )?found|^\S tests 0$|^ *0 passing|^Could not find '",
        build_failed=r"error TS\d+",
        missing=r"^\w*Error.{0,40}: (Cannot find (module|package)|.* does not provide an export named)"
        r"|^TypeError: (\(0 ?, [\w$.]+\)|[\w$]+|__v\w+\.[\w$]+) is not a (function|constructor)",
        maybe_missing="^(E +)?(TypeError: .*is not a (function|constructor)|Error: ENOENT)",
        frames=lambda trace: re.findall(rf"(?m)^\s+at .*?{WORKDIR}/(?!node_modules/)([^:\n]+):\d+", trace),
    ),
    tests=language.TestRules(
        files=r"tests?\.[cm]?[jt]s|test[_-][^/]*\.[cm]?js|([^/]*[._-](test|spec)|__tests__/.*)\.[cm]?[jt]sx?",
        support_files=r"(jest|vitest)\.(config|setup|workspace)\.\w+|setupTests\.\w+",
        outline=_outline,
        may_be_inline=lambda source: b"import.meta.vitest" in source,
        runners=("jest", "vitest", "mocha"),
        linters=("eslint", "tsconfig", "nyc"),
        shared_settings=("package.json",),
    ),
    search=language.SearchRules(
        definitions=(patterns.DECLARATION, patterns.GLOBAL, patterns.METHOD),
        imports=(patterns.QUOTED,),
        more_suffixes=("vue", "svelte"),
        folder_modules=("index",),
    ),
)
