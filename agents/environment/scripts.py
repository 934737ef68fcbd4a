"""The shell code that sets a project up, and the code that puts a later command into the result."""

import hashlib
import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from autodev.agents.environment import bridge
from autodev.agents.environment.toolchains import InstalledToolchain
from autodev.agents.languages import TOOLCHAINS, every
from autodev.agents.languages.base.package import Package
from autodev.agents.projects import Project
from autodev.agents.sandbox import exports
from autodev.agents.sandbox_paths import DEPS, WORKDIR

Chosen = Mapping[str, Sequence[InstalledToolchain]]  # By the package's folder.

SCRATCH = "/scratch"
FAILED = "AutoDev: this command failed: "

_ALWAYS = dict(every(lambda language: language.setup.variables.items()))
_ONLINE = dict(every(lambda language: language.setup.online_variables.items()))
# Home is on disk, because downloads may be large, and is thrown away, because logins are written there.
IN_SETUP = {**_ALWAYS, **_ONLINE, "HOME": SCRATCH, "TMPDIR": SCRATCH}
AFTERWARDS = _ALWAYS | dict(every(lambda language: language.setup.offline_variables.items()))
_OURS = {name.upper() for name in (*IN_SETUP, *AFTERWARDS, *bridge.variables(True))}  # npm reads them in any case.
# What steers the shell, the loader, the proxy or the hooks. Ours in shell code are in lower case.
_STEERING = re.compile(
    r"(?i:.*_proxy|autodev_.*)|PATH|CDPATH|PWD|IFS|ENV|PS4|BASH.*|SHELLOPTS|POSIXLY_CORRECT|E?UID|PPID|LD_PRELOAD|LD_AUDIT"
    r"|PACKAGE_HOME|step|hooks|limit|folder|command|reports|exports|root|status"
)


def is_reserved(name: str) -> bool:
    """Whether a project's variable of this name would undo one of AutoDev's own."""
    return name.upper() in _OURS or bool(_STEERING.fullmatch(name))


def with_safe_variables(project: Project, operators: Iterable[str]) -> Project:
    """The project without those of its variables that would undo AutoDev's own, or the operator's for set-up."""
    taken = set(map(str.upper, operators))

    def is_safe(name: str, value: str) -> bool:
        is_valid = name.isidentifier() and name.isascii() and "\0" not in value
        return is_valid and name.upper() not in taken and not is_reserved(name)

    safe = [{name: value for name, value in p.variables.items() if is_safe(name, value)} for p in project.packages]
    packages = tuple(replace(p, variables=variables) for p, variables in zip(project.packages, safe, strict=True))
    return replace(project, packages=packages)


def clients(servers: Iterable[InstalledToolchain]) -> str:
    """Shell code that puts the servers' clients, such as psql, last on PATH."""
    folders = dict.fromkeys(posixpath.dirname(installed.path) for installed in servers if not installed.is_default)
    return "".join(f"PATH=$PATH:{shlex.quote(folder)}; " for folder in folders)


def setup(project: Project, chosen: Chosen) -> str:
    return "\n".join(_set_up(project, package, chosen) for package in project.packages if package.setup)


def _set_up(project: Project, package: Package, chosen: Chosen) -> str:
    """One shell for a package's commands, as in a CI step, so that an `export` reaches the next."""
    place = shlex.quote(_place(package))
    last_steps = every(lambda language: language.setup.last_steps.items())
    steps = [
        (f"cd {package.folder}", f"cd {place} && {{ {_enter(project, package, chosen)}; }}"),
        *((" ".join(command.split()), command) for command in (*package.bootstrap, *package.setup)),
        *((name, command.replace("{folder}", place)) for name, command in last_steps),
    ]
    lines = [f"step={shlex.quote(name)}; hash -r; eval {shlex.quote(command)} || exit" for name, command in steps]
    return "\n".join([f"""(trap '[ $? = 0 ] || printf "\\n{FAILED}%s" "$step"' EXIT""", *lines, ") || exit"])


def prelude(project: Project, chosen: Chosen) -> str:
    """One line of shell to go before every command. After it, `cd` into a package activates its programs."""
    root, *inner = project.packages
    cases = "".join(
        f"{shlex.quote(_place(package))}/*) {_enter(project, package, chosen)};; "
        for package in reversed(project.packages)
    )
    switch = f'cd() {{ command cd "$@" && case "$PWD/" in {cases}esac; }}; ' if inner else ""
    return f"{_enter(project, root, chosen)}; {switch}"


def _enter(project: Project, package: Package, chosen: Chosen) -> str:
    """Shell code that puts a package's programs on PATH, before those of the packages around it."""
    path: list[str] = []
    env: dict[str, str] = {}
    activation = ""
    for outer in (other for other in project.packages if other.holds(package.folder)):
        home = f"{DEPS}/{hashlib.sha256(outer.folder.encode(errors='replace')).hexdigest()[:8]}"
        own = [f"{_place(outer)}/{name}" for name in every(lambda language: language.setup.bin_folders)]
        if outer.toolchains or outer.setup:
            env["PACKAGE_HOME"] = home
            own.insert(0, f"{home}/bin")
        for installed in chosen[outer.folder]:
            for name, value in TOOLCHAINS[installed.program].variables.items():
                env[name] = value.format(program=installed.path, home=home)
            activation += _activation(installed) if installed.is_fetched else ""
        # Mounted ones first, since a system's folder also holds other versions of the rest.
        others = sorted((each for each in chosen[outer.folder] if not each.is_default), key=lambda each: not each.mount)
        own += [posixpath.dirname(installed.path) for installed in others]
        path, env = own + path, {**outer.variables, **env}
    return f"{exports(env)}PATH={shlex.quote(':'.join(path))}:$PATH{activation}"


def _activation(installed: InstalledToolchain) -> str:
    prefix = f'"{shlex.quote(str(installed.mount))}"'
    variables = TOOLCHAINS[installed.program].conda_variables
    return "".join(f'; export {name}="{value.replace("{prefix}", prefix)}"' for name, value in variables.items())


def _place(package: Package) -> str:
    return f"{WORKDIR}/{package.folder}".rstrip("/")
