"""Which of the host's folders a sandbox may read, and the PATH that goes with them."""

import functools
import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autodev.agents.languages import TOOLCHAINS
from autodev.agents.sandbox import SandboxUnavailable
from autodev.agents.sandbox_paths import WORKDIR

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")

# Named one by one: the rest of /etc holds keys and passwords, which a service that runs as root could read.
_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*", "os-release", "localtime", "timezone"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/ca-trust", "pki/tls/certs", "ca-certificates"),
    *("crypto-policies", "mime.types", "protocols", "services", "fonts", "java*", "python3*"),
    *("maven/m2.conf", "maven/logging", "php/*/cli", "php/*/mods-available"),
)
# Asked, not located, because a version manager puts a shim on PATH.
_PREFIX_QUESTIONS = {program: each.prefix_arguments for program, each in TOOLCHAINS.items() if each.prefix_arguments}


@dataclass(frozen=True)
class HostFolders:
    readable: list[Path]  # Besides SYSTEM.
    hidden: list[Path]  # Private paths that lie inside SYSTEM.
    path: str
    secrets: list[Path]


def find_host_folders(mounts: Sequence[Path], private: Sequence[Path]) -> HostFolders:
    secrets, prefixes = _secrets(private), checked_mounts(mounts, private)
    lacking = [name for name in _PREFIX_QUESTIONS if not any((mount / "bin" / name).exists() for mount in prefixes)]
    found = [prefix for name in lacking for prefix in _ask_prefix(name, os.environ.get("PATH"))]
    prefixes += [prefix for prefix in found if not reason_not_to_mount(prefix, secrets)]
    bases = [base for prefix in prefixes for base in _base_pythons(prefix) if not reason_not_to_mount(base, secrets)]
    etc = [path for pattern in _ETC for path in Path("/etc").glob(pattern) if path.exists()]
    bins = [str(prefix / "bin") for prefix in prefixes if (prefix / "bin").is_dir()]
    # Container images often keep the application, with its settings, in /usr/src.
    hidden = _outermost([path for path in (Path("/usr/src"), *secrets) if _is_system(path) and path.exists()])
    wanted = {*prefixes, *bases, *etc}
    return HostFolders(
        readable=_outermost([path for path in wanted if not _is_system(path) or set(path.parents) & set(hidden)]),
        hidden=hidden,
        path=":".join(dict.fromkeys([*(folder for folder in bins if folder not in SYSTEM_PATH), *SYSTEM_PATH])),
        secrets=secrets,
    )


def checked_mounts(mounts: Sequence[Path], private: Sequence[Path]) -> list[Path]:
    prefixes = [Path(os.path.normpath(Path(mount).expanduser().absolute())) for mount in mounts]
    for mount in prefixes:
        if reason := reason_not_to_mount(mount, _secrets(private)):
            raise SandboxUnavailable(f"The sandbox cannot mount {mount}: {reason}.")
    return prefixes


def _secrets(private: Sequence[Path]) -> list[Path]:
    return [path.resolve() for path in (*private, Path(".env"))]


def reason_not_to_mount(mount: Path, secrets: Sequence[Path]) -> str | None:
    real, home = mount.resolve(), Path.home().resolve()
    if not real.exists():
        return "it does not exist. Create it, or take it off the list of mounts"
    if (home / ".local").is_relative_to(real) or real.parent == Path("/home"):
        return "it would expose a home folder. Name the toolchain's own folder instead"
    if (real / ".env").is_file() or any(secret.is_relative_to(real) for secret in secrets):
        return "it holds AutoDev's data or a .env file. Name the toolchain's own folder instead"
    if mount.is_relative_to(WORKDIR):
        return f"the checkout appears at {WORKDIR}. Build it somewhere else"
    return None


@functools.cache
def _ask_prefix(program: str, _path: str | None) -> list[Path]:
    """Ask a toolchain where it is installed, once for each PATH: a version manager's shim is slow."""
    question = [program, *_PREFIX_QUESTIONS[program]]
    try:
        answer = subprocess.run(question, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    prefix = Path(os.fsdecode(answer.stdout).strip())
    return [prefix] if prefix.is_absolute() else []


def _base_pythons(prefix: Path) -> Iterator[Path]:
    """A virtual environment's Python, by the name that it was built with and by its real one."""
    if not (prefix / "pyvenv.cfg").is_file():
        return
    for line in os.fsdecode((prefix / "pyvenv.cfg").read_bytes()).splitlines():
        key, _, value = line.partition("=")
        if key.strip() == "home":
            yield Path(value.strip()).parent
    if (prefix / "bin/python").exists():
        yield (prefix / "bin/python").resolve().parent.parent


def _is_system(path: Path) -> bool:
    return f"{path}/".startswith(tuple(f"{folder}/" for folder in SYSTEM))


def _outermost(paths: list[Path]) -> list[Path]:
    distinct = set(paths)
    return sorted(path for path in distinct if distinct.isdisjoint(path.parents))
