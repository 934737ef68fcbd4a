"""`autodev serve`, `worker`, `pause` and `resume`: running the service, and its kill switch."""

import contextlib
import gc
import signal
from typing import Annotated

import typer

from autodev.app.core.errors import Failure, SetupError

commands = typer.Typer()

Plugins = Annotated[
    list[str] | None, typer.Option(metavar="FILE_OR_MODULE", help="Also load this plugin's `router`. Repeatable.")
]
Host = Annotated[str | None, typer.Option(help="Address to listen on, instead of AUTODEV_HOST.")]


@commands.command()
def serve(
    plugin: Plugins = None,
    host: Host = None,
    port: Annotated[int | None, typer.Option(help="Port to listen on, instead of PORT.")] = None,
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave the work to `autodev worker`. Needs PostgreSQL.")
    ] = False,
) -> None:
    """Receive GitHub's webhooks and work on tasks, until SIGTERM or Ctrl-C."""
    _run(plugin or [], host, port, receive=True, work=not no_worker)


@commands.command()
def worker(
    plugin: Plugins = None,
    host: Host = None,
    port: Annotated[int | None, typer.Option(help="Serve health and metrics on this port. By default, none.")] = None,
) -> None:
    """Work on tasks, beside `autodev serve` on other nodes. Needs PostgreSQL."""
    _run(plugin or [], host, port, receive=False, work=True)


def _limit_fragmentation() -> None:
    """Keep glibc from holding freed memory in a heap for each thread, and from putting large blocks in any heap."""
    import ctypes
    import platform

    m_trim_threshold, m_mmap_threshold, m_arena_max = -1, -3, -8
    if platform.libc_ver()[0] == "glibc":
        # With lower thresholds, a task would keep giving memory back and asking for it again.
        for option, value in {m_arena_max: 1, m_mmap_threshold: 2**21, m_trim_threshold: 2**26}.items():
            ctypes.CDLL(None).mallopt(option, value)


def _run(plugins: list[str], host: str | None, port: int | None, *, receive: bool, work: bool) -> None:
    import asyncio

    from autodev.app.core.clock import Clock
    from autodev.app.core.logs import Redactor, configure_logging, logger
    from autodev.app.core.settings import ServiceSettings, misspelt, read_environment
    from autodev.app.framework.loading import load_routers
    from autodev.app.web.server import open_server, open_worker

    _limit_fragmentation()
    flags = {"AUTODEV_HOST": host, "PORT": port}
    environ = read_environment() | {name: str(value) for name, value in flags.items() if value is not None}
    configure_logging(ServiceSettings.load(environ).log_level, Redactor(environ))

    async def main() -> None:
        signalled = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        log, routers = logger(__name__), load_routers(plugins)
        async with contextlib.AsyncExitStack() as stack:
            if receive:
                server = await stack.enter_async_context(open_server(environ, routers, Clock(), work=work))
                log.info("listening", url=server.url)
            else:
                url = await stack.enter_async_context(open_worker(environ, routers, Clock(), listen=port is not None))
                log.info("working", url=url)
            # Only now have the plugins declared their settings.
            for name, near in misspelt(environ).items():
                log.warning("unknown setting", name=name, nearest=near)
            gc.collect()
            gc.freeze()  # Or each full collection would stop the service to look at all that it has imported.
            gc.set_threshold(10_000, 2, 2)  # Or it would keep looking at the requests that wait for a commit.
            await signalled.wait()
        log.info("stopped")

    asyncio.run(main())


Named = Annotated[str | None, typer.Argument(metavar="[OWNER/NAME]", help="One repository. By default, everything.")]


@commands.command()
def pause(repository: Named = None) -> None:
    """Hold all work, or one repository's: no model call, no write to GitHub. Webhooks are still stored."""
    _set_paused(repository, paused=True)


@commands.command()
def resume(repository: Named = None) -> None:
    """Go on with what `pause` held."""
    _set_paused(repository, paused=False)


def _set_paused(name: str | None, *, paused: bool) -> None:
    import asyncio

    from autodev.app.core.scope import Viewer
    from autodev.app.core.settings import read_environment
    from autodev.app.framework.endpoints import Refusal
    from autodev.app.service import attach_node
    from autodev.app.store import kill_switch
    from autodev.app.web import pauses

    async def change() -> dict[int, str]:
        async with attach_node(read_environment()) as node:
            try:
                await (pauses.pause if paused else pauses.resume)(node, Viewer(), name)
            except Refusal as refusal:
                raise (Failure if refusal.status == 503 else SetupError)(str(refusal)) from None
            return await node.database.read(kill_switch.paused)

    held = asyncio.run(change())
    print("Paused: " + ", ".join(each or "everything" for each in held.values()) if held else "Nothing is paused.")
