"""Find a project's package manager, and the commands that fetch it and install with it."""

import shlex
from collections.abc import Collection
from typing import NamedTuple

from autodev.agents.languages.base import commands
from autodev.agents.languages.base.folder import Folder, Table, first_match, table
from autodev.agents.sandbox_paths import WORKDIR

USUAL_VERSIONS = {"pnpm": "10", "yarn": "1", "bun": "1"}
LOCKS = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
_PNPM_FOR_LOCK = {"5": "7", "6": "8"}
_KEPT_OPTIONS = ("--legacy-peer-deps", "--force", "--ignore-scripts", "--ignore-engines")
# These download a browser into the home folder, which is not kept.
_NO_DOWNLOAD = {
    "puppeteer": "PUPPETEER_SKIP_DOWNLOAD=1",
    "cypress": "CYPRESS_INSTALL_BINARY=0",
    "playwright": "PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD=1",
}

# A `file:` or injected dependency is copied into node_modules, and tests would load the base's code from there.
_LINK = r"""
const fs = require("fs"), path = require("path");
const list = (dir) => fs.existsSync(dir) ? fs.readdirSync(dir, { withFileTypes: true }) : [];
const manifests = new Map();
function read(dir) {
  try { return JSON.parse(fs.readFileSync(`${dir}/package.json`)) || {}; } catch (_) { return {}; }
}
(function walk(dir) {
  for (const entry of list(dir)) {
    if (entry.name === "package.json") manifests.set(dir, read(dir));
    if (entry.isDirectory() && !/^(node_modules$|\.)/.test(entry.name)) walk(`${dir}/${entry.name}`);
  }
})(process.argv[1]);
const link = (target, at) => {
  fs.mkdirSync(path.dirname(at), { recursive: true });
  fs.symlinkSync(path.relative(path.dirname(at), target), at);
};
function replace(copy, source, name) {
  const aside = `${copy}.copy`;
  fs.renameSync(copy, aside);
  link(source, copy);
  // The source gets the dependencies that were installed for the copy: inside it, or beside it under pnpm.
  for (const modules of [`${aside}/node_modules`, ...(copy.includes("/.pnpm/") ? [copy.slice(0, -name.length)] : [])]) {
    for (const need of Object.keys({ ...read(source).dependencies, ...read(source).peerDependencies })) {
      const from = path.join(modules, need), to = `${source}/node_modules/${need}`;
      if (fs.existsSync(from) && !fs.existsSync(to)) link(from, to);
    }
  }
  visit(source);
}
function visit(dir) {
  const { dependencies, devDependencies, optionalDependencies } = manifests.get(dir);
  for (const [name, wanted] of Object.entries({ ...dependencies, ...devDependencies, ...optionalDependencies })) {
    const source = /^file:/.test(wanted) ? path.resolve(dir, wanted.slice(5))
      : /^workspace:/.test(wanted) && [...manifests.keys()].find((other) => manifests.get(other).name === name);
    const places = require("module")._nodeModulePaths(dir).map((each) => `${each}/${name}`);
    const found = manifests.has(source) && places.find(fs.existsSync);
    const copy = found ? fs.realpathSync(found) : "";
    if (copy.includes("/node_modules/") && read(copy).version === read(source).version) replace(copy, source, name);
  }
}
[...manifests.keys()].forEach(visit);
"""
LINK_COPIES = (
    f"[ ! -d {{folder}}/node_modules ] || ! command -v node >/dev/null || node -e {shlex.quote(_LINK)} {WORKDIR}"
)


class Manager(NamedTuple):
    name: str
    version: str = ""  # Empty for its usual one.

    @property
    def major(self) -> str:
        return (self.version or USUAL_VERSIONS.get(self.name, "")).split(".")[0]

    @property
    def is_modern_yarn(self) -> bool:
        return self.name == "yarn" and self.major != "1"

    @property
    def fetch(self) -> str:
        # Not every release of yarn is published as a package.
        name = "@yarnpkg/cli-dist@~" if self.is_modern_yarn else f"{self.name}@"
        allow = "--allow-scripts=bun " if self.name == "bun" else ""  # Its install script puts the program in place.
        return f'npm install --global --prefix "$PACKAGE_HOME" {allow}{name}{self.version or self.major}'


async def find_manager(folder: Folder, manifest: Table) -> Manager:
    wanted = table(manifest, "devEngines", "packageManager")
    for pin in (manifest.get("packageManager"), f"{wanted.get('name')}@{str(wanted.get('version')).lstrip('^~>= ')}"):
        if found := first_match(r"^((?:npm|pnpm|yarn|bun)@\d[\w.-]*)", pin):
            pinned = Manager(*found.split("@"))
            return pinned._replace(version=pinned.major) if folder.by_convention and pinned.is_modern_yarn else pinned
    locked = [name for name, locks in LOCKS.items() if folder.has(*locks)]
    locked += ["pnpm"] if folder.has("pnpm-workspace.yaml") else []
    used = [name for name, *_ in _installs(folder) if name in locked or not locked]
    name = [*used, *locked, "npm"][0]
    if name == "pnpm":
        lock = first_match(r"^lockfileVersion: *['\"]?(\d+)", await folder.text("pnpm-lock.yaml"))
        return Manager(name, _PNPM_FOR_LOCK.get(lock, ""))
    return Manager(name, "4" if name == "yarn" and folder.has(".yarnrc.yml") else "")


def _installs(folder: Folder) -> list[list[str]]:
    """The words of the job's commands that install the project's own dependencies."""
    own = [command.text for command in folder.job.commands if command.folder == folder.name]
    found = [commands.words(commands.without_launchers(text)) for text in own]
    return [
        words
        for words in found
        if words[:1] and words[0] in LOCKS and not {"-g", "--global", "--version", "-v"} & set(words)
        if [word for word in words[1:] if not word.startswith("-")] in (["install"], ["i"], ["ci"], [])
    ]


def install_source(folder: Folder, manager: Manager) -> str:
    """The file that decides how `install` does it."""
    if any(words[0] == manager.name for words in _installs(folder)):
        return folder.job.source
    return folder.path(next(filter(folder.has, LOCKS[manager.name]), "package.json"))


def install(folder: Folder, manager: Manager, dependencies: Collection[str]) -> tuple[str, ...]:
    """The set-up commands."""
    if folder.by_convention:
        return _install_leniently(manager)
    declared = next((words for words in _installs(folder) if words[0] == manager.name), [])
    is_locked = folder.has(*LOCKS[manager.name])
    if manager.name == "npm":
        is_loose = bool(declared) and "ci" not in declared
        command = "npm install --no-package-lock" if not is_locked else "npm install" if is_loose else "npm ci"
    elif manager.is_modern_yarn:
        command = "yarn install --immutable" if is_locked else "yarn install --no-immutable"
    elif manager.name == "pnpm" and not is_locked:
        command = "pnpm install --no-frozen-lockfile"
    else:
        command = f"{manager.name} install{' --frozen-lockfile' if is_locked else ''}"
    variables = [variable for name, variable in _NO_DOWNLOAD.items() if name in dependencies]
    return (" ".join([*variables, command, *(option for option in _KEPT_OPTIONS if option in declared)]),)


def _install_leniently(manager: Manager) -> tuple[str, ...]:
    """Install whatever the lock file and the peers say, and go on when an install script fails."""
    if manager.is_modern_yarn:
        command = "yarn install --no-immutable --mode=skip-build"  # It never tries a failed connection again.
        return (f"{command} || {command}", "yarn rebuild || true")
    command, rebuild = {
        "npm": ("npm install --force", "npm rebuild"),
        "pnpm": ("pnpm install --no-frozen-lockfile --config.engine-strict=false", "pnpm rebuild --recursive"),
        "yarn": ("yarn install --ignore-engines", "npm rebuild"),
        "bun": ("bun install", "bun install --force"),
    }[manager.name]
    return (f"{command} --ignore-scripts", f"{rebuild} || true")
