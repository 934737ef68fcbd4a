"""Commands, in the sandbox."""

from pydantic import Field

from autodev.agents.tools.base import Tool, ToolContext, ToolError

MAX_SHELL_OUTPUT = 12_000


class Shell(Tool):
    """Run a shell command at the repository's root, with no network and no input. Each call starts afresh: only files
    in the repository last. git can show status, diffs and history, but cannot stage, stash or commit. Long output
    loses its middle, so filter it with grep or tail; the exit status is then the filter's, so read the result."""

    name = "shell"
    writes = True
    command: str = Field(min_length=1, max_length=30_000, pattern=r"^[^\x00]*$")
    timeout: int = Field(120, ge=1, le=900, description="Seconds")

    @classmethod
    def available(cls, context: ToolContext) -> bool:
        return context.sandbox.executes

    def subject(self) -> str:
        return self.command

    async def run(self, context: ToolContext) -> str:
        ran = await context.sandbox.run(
            context.checkout, self.command, timeout=self.timeout, max_output=MAX_SHELL_OUTPUT
        )
        if ran.timed_out:
            raise ToolError(f"{ran.output}\n[Stopped after {self.timeout} s. Run less at once, or raise the timeout.]")
        report = f"{ran.output.rstrip()}\n[Exit status {ran.exit_code}]".lstrip("\n")
        if ran.exit_code:
            raise ToolError(report)
        return report
