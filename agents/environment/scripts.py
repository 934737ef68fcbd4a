"""The shell code that sets a project up, and the code that puts a later command into the result."""

import hashlib
import posixpath
import shlex
from collections.abc import Mapping, Sequence

from autodev.agents.environment.toolchains import Installed
from autodev.agents.projects import Package, Project
from autodev.agents.sandbox.isolated import exports
from autodev.agents.workspace import WORKDIR
from autodev.agents.workspace.worktree import BUILD_CACHE

Chosen = Mapping[str, Sequence[Installed]]  # By the package's folder.

DEPS = "/deps"
SCRATCH = "/scratch"
FAILED = "AutoDev: this command failed: "

_ALWAYS = {
    "CARGO_HOME": f"{DEPS}/cargo",
    "CARGO_TARGET_DIR": f"{WORKDIR}/{BUILD_CACHE}/cargo",
    "GOCACHE": f"{WORKDIR}/{BUILD_CACHE}/go",
    "GOMODCACHE": f"{DEPS}/go",
    "GOTOOLCHAIN": "local",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "UV_PYTHON_DOWNLOADS": "never",
    "YARN_GLOBAL_FOLDER": f"{DEPS}/yarn",
    "npm_config_update_notifier": "false",
}
# Home is on disk, because downloads may be large, and is thrown away, because logins are written there.
IN_SETUP = {
    **_ALWAYS,
    "HOME": SCRATCH,
    "TMPDIR": SCRATCH,
    "UV_LINK_MODE": "copy",
    "POETRY_KEYRING_ENABLED": "false",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
}
AFTERWARDS = {
    **_ALWAYS,
    "CARGO_NET_OFFLINE": "true",
    "GOPROXY": "off",
    "UV_NO_SYNC": "1",
    "UV_OFFLINE": "1",
    "PIP_RETRIES": "0",
    "npm_config_offline": "true",
    "pnpm_config_verify_deps_before_run": "false",
}
# `pip install .` copies the base's code, and tests would load that copy without a sign.
_MAKE_EDITABLE = f"""
import glob, json, subprocess, sys, urllib.parse
for record in glob.glob(sys.prefix + "/lib/*/site-packages/*.dist-info/direct_url.json"):
    origin = json.load(open(record))
    is_copy = "dir_info" in origin and not origin["dir_info"].get("editable")
    if is_copy and (origin["url"] + "/").startswith("file://{WORKDIR}/"):
        folder = urllib.parse.unquote(origin["url"][len("file://"):])
        subprocess.check_call([sys.executable, "-m", "pip", "install", "--no-deps", "--editable", folder])
"""


def setup(project: Project, chosen: Chosen) -> str:
    return "\n".join(_set_up(project, package, chosen) for package in project.packages if package.setup)


def _set_up(project: Project, package: Package, chosen: Chosen) -> str:
    """One shell for a package's commands, as in a CI step, so that an `export` reaches the next."""
    place = shlex.quote(_place(package))
    editable = f'[ ! -x "$python" ] || "$python" -I -c {shlex.quote(_MAKE_EDITABLE)} || exit'
    steps = [
        (f"cd {package.folder}", f"cd {place} && {{ {_enter(project, package, chosen)}; }}"),
        *((" ".join(command.split()), command) for command in (*package.bootstrap, *package.setup)),
        ("pip install -e", f'for python in "$VIRTUAL_ENV/bin/python" {place}/.venv/bin/python; do {editable}; done'),
    ]
    lines = [f"step={shlex.quote(name)}; hash -r; eval {shlex.quote(command)} || exit" for name, command in steps]
    return "\n".join([f"""(trap '[ $? = 0 ] || printf "\\n{FAILED}%s" "$step"' EXIT""", *lines, ") || exit"])


def prelude(project: Project, chosen: Chosen) -> str:
    """One line. `cd` into a package takes up that package's programs, so commands need no activating."""
    root, *inner = project.packages
    cases = "".join(
        f"{shlex.quote(_place(package))}/*) {_enter(project, package, chosen)};; "
        for package in reversed(project.packages)
    )
    switch = f'cd() {{ command cd "$@" && case "$PWD/" in {cases}esac; }}; ' if inner else ""
    return f"{_enter(project, root, chosen)}; {switch}"


def _enter(project: Project, package: Package, chosen: Chosen) -> str:
    """Put first what this package has, and then what the packages around it have."""
    path: list[str] = []
    env: dict[str, str] = {}
    for outer in (other for other in project.packages if other.holds(package.folder)):
        home = f"{DEPS}/{hashlib.sha256(outer.folder.encode(errors='replace')).hexdigest()[:8]}"
        own = [f"{_place(outer)}/node_modules/.bin"]
        if outer.tools or outer.setup:
            env["PACKAGE_HOME"] = home
            own.insert(0, f"{home}/bin")
        for installed in chosen[outer.folder]:
            if installed.program == "python3":
                env |= {"BASE_PYTHON": installed.path, "VIRTUAL_ENV": home, "UV_PROJECT_ENVIRONMENT": home}
            if not installed.is_default:
                own.append(posixpath.dirname(installed.path))
        path = own + path
    return f"{exports(env)}PATH={shlex.quote(':'.join(path))}:$PATH"


def _place(package: Package) -> str:
    return f"{WORKDIR}/{package.folder}".rstrip("/")
