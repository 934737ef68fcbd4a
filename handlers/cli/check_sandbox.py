"""`autodev check-sandbox`."""

from autodev.app.core.errors import SetupError


def check_sandbox() -> None:
    """Check that the sandbox starts on this machine, and print the cure if it does not."""
    import asyncio

    from autodev.agents.sandbox import SandboxUnavailable
    from autodev.app.core.settings import ServiceSettings, read_environment
    from autodev.handlers.pipeline.agent_runtime import start_sandbox
    from autodev.handlers.task.settings import BotSettings

    environ = read_environment()
    try:
        sandbox = asyncio.run(start_sandbox(BotSettings.load(environ), ServiceSettings.load(environ)))
    except SandboxUnavailable as error:
        raise SetupError(str(error)) from error
    print("The sandbox starts." if sandbox.executes else "The sandbox mode is `none`, so no command is run.")
