"""Start a project's servers inside the sandbox, afresh before a command. They end when it does."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from autodev.agents.environment.prefixes import Lease, Prefixes, digest
from autodev.agents.environment.servers import SERVERS, Server, Variables
from autodev.agents.environment.toolchains import InstalledToolchain
from autodev.agents.languages.base.package import Requirement
from autodev.agents.projects import Project
from autodev.agents.sandbox import HOME, Isolated, Mount, ProcessSpec

MOST_SERVERS = 5
_START_SECONDS = 60
_FOLDER = "/tmp/autodev-services"
# 127 is the status of a command that could not start, so that it is not taken for failing tests.
_WAIT = (
    "n=0; until grep -Eqis 'ready (to accept|for) connections' {data}.log; do "
    'if [ -e {data}.ended ] || [ $((n += 1)) -gt {tries} ]; then echo "{name} did not start, so nothing was run."; '
    "tail -n 8 {data}.log; exit 127; fi; sleep 0.02; done"
)


class ServiceFailed(Exception):
    pass


@dataclass(frozen=True)
class Wanted:
    server: Server
    port: int
    requirement: Requirement
    variables: Variables


@dataclass(frozen=True)
class Services:
    script: str = ""  # One line, which returns when all of them answer.
    mounts: Sequence[Mount] = ()
    databases: Sequence[Lease] = ()


def wanted(project: Project) -> list[Wanted]:
    """One server for each port. All packages' run together, since a command may test any of them."""
    by_port: dict[int, Wanted] = {}
    for package in project.packages:
        for service in package.services:
            if not (server := SERVERS.get(service.name)):
                raise ServiceFailed(f"AutoDev cannot start {service.name[:50]!r}, only {', '.join(SERVERS)}.")
            port = service.port or server.port
            needed = Requirement(server.toolchain.program, service.version, source=package.sources.get("services", ""))
            first = by_port.get(port, Wanted(server, port, needed, ()))
            if first.server != server:
                raise ServiceFailed(f"{first.server.toolchain.name} and {server.toolchain.name} both want port {port}.")
            by_port[port] = Wanted(server, port, first.requirement, (*first.variables, service.variables))
    if len(by_port) > MOST_SERVERS:
        raise ServiceFailed(f"The project has more than {MOST_SERVERS} services.")
    return list(by_port.values())


async def prepare(
    sandbox: Isolated, prefixes: Prefixes, all_wanted: Sequence[Wanted], found: Mapping[Requirement, InstalledToolchain]
) -> Services:
    """Make each server's empty database and try to start it, unless that was done before. Raises `ServiceFailed`."""
    starts, waits, databases = [], [], []
    for each in all_wanted:
        installed = found[each.requirement]
        try:
            databases.append(database := await _database(sandbox, prefixes, each, installed))
        except OSError as error:
            raise ServiceFailed(f"{installed.name}'s files could not be stored: {error}") from error
        starts.append(_start(each, installed, database))
        waits.append(_wait(each))
    script = f"({'; '.join([*starts, *waits])}) || exit; " if starts else ""
    return Services(script, _mounts(sandbox, databases), databases)


def _mounts(sandbox: Isolated, databases: Sequence[Lease]) -> list[Mount]:
    folders = sorted({lease.path for lease in databases})
    # PostgreSQL needs its user to have a name, and Docker gives it none.
    users = [Mount(folders[0] / "passwd", "/etc/passwd")] if folders and sandbox.image and os.getuid() else []
    return [*(Mount(folder, str(folder)) for folder in folders), *users]


async def _database(sandbox: Isolated, prefixes: Prefixes, each: Wanted, installed: InstalledToolchain) -> Lease:
    """The empty database, which holds nothing of any repository. Each way to start from it is tried once."""
    server, kind = each.server, f"empty_{installed.program.replace('-', '_')}"
    version = digest(repr([sandbox.image, installed.path, installed.version, server.initialise]))[:12]
    request = version + server.start(each.port, each.variables)
    if lease := prefixes.find(kind, request):
        return lease
    async with prefixes.lock(kind), prefixes.making(kind, version, request) as (lease, is_new):
        mounts = [
            *([Mount(installed.mount, str(installed.mount))] if installed.mount else []),
            *_mounts(sandbox, [lease]),
        ]
        if is_new:
            (lease.path / "data").mkdir(mode=0o700)
            (lease.path / "passwd").write_text(f"autodev:x:{os.getuid()}:{os.getgid()}::{HOME}:/bin/sh\n")
        if is_new and server.initialise:
            command = (
                f"program={shlex.quote(installed.path)}; data=/data; {{ {server.initialise}; }} >/tmp/log 2>&1 || "
                f"{{ echo '{installed.name} could not make its database.'; tail -n 8 /tmp/log; exit 1; }}"
            )
            await _run(sandbox, installed, command, [*mounts, Mount(lease.path / "data", "/data", "write")])
        await _run(sandbox, installed, f"{_start(each, installed, lease)}; {_wait(each)}", mounts)
    return lease


async def _run(sandbox: Isolated, installed: InstalledToolchain, command: str, mounts: Sequence[Mount]) -> None:
    ran = await sandbox.execute(ProcessSpec(command, 5 * _START_SECONDS, 3000, mounts))
    if ran.exit_code:
        raise ServiceFailed(ran.output.strip() or f"{installed.name} did not start (status {ran.exit_code}).")


def _start(each: Wanted, installed: InstalledToolchain, database: Lease) -> str:
    """The server writes only to its log, since the sandbox waits until a command's output is closed."""
    data, empty = f"{_FOLDER}/{each.port}", shlex.quote(str(database.path / "data"))
    steps = f"cp -R {empty} {data} && chmod 700 {data} && cd {data} && {each.server.start(each.port, each.variables)}"
    names = f"program={shlex.quote(installed.path)}; data={data}; export LC_ALL=C"  # An image may have no other.
    return f"mkdir -p {_FOLDER}; ({{ ({names}; {steps}); : >{data}.ended; }} >{data}.log 2>&1 &)"


def _wait(each: Wanted) -> str:
    return _WAIT.format(data=f"{_FOLDER}/{each.port}", tries=50 * _START_SECONDS, name=each.server.toolchain.name)
