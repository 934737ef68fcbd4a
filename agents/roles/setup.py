"""The set-up role finds how to install and test a repository on which the rules have failed. It sees no request."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from pydantic import BaseModel, Field

from autodev.agents.languages import TOOLCHAINS
from autodev.agents.loop.role import AgentInput, RequestContent, Role, TaskDescription, first_message
from autodev.agents.tools import READING, Tool, ToolContext


class ProposedRecipe(BaseModel):
    """Keys of autodev.yml."""

    setup: list[str] = Field(description="Shell commands that install the dependencies, run in order from the root")
    test_command: str = Field(min_length=1, description="Builds what is needed and runs the tests, with no network")
    toolchains: list[str] = Field(
        [], description="Added to the first try's, or in place of its version: `python3:3.9`, `node:22`"
    )
    services: list[str] = Field([], description="Any of `postgres`, `mysql` and `redis`, to be started on localhost")
    variables: dict[str, str] = Field({}, description="Environment variables for every command")

    @property
    def config_keys(self) -> dict[str, object]:
        return self.model_dump(exclude_defaults=True)


class Repair(BaseModel):
    cause: str = Field(min_length=1, max_length=600, description="For the maintainers: why the first try failed")
    recipe: ProposedRecipe | None = Field(None, description="One that you saw work. Leave it out if none did")


SETUP = Role("setup", READING, Repair)


def trying(attempt: Callable[[ProposedRecipe], Awaitable[str]]) -> Role[Repair]:
    """The role, with a tool that has `attempt` try a recipe and say what happened."""

    class TryRecipe(Tool, ProposedRecipe):
        """Set the repository up afresh with this recipe, run its tests, and report. It may take minutes."""

        name = "try_recipe"

        async def run(self, context: ToolContext) -> str:
            return await attempt(ProposedRecipe(**dict(self)))

    return replace(SETUP, tools=(*SETUP.tools, TryRecipe))


def setup_input(
    instructions: str, files: Sequence[str], recipe: str, log: str, check: Callable[[ProposedRecipe], str | None]
) -> AgentInput[Repair]:
    """`instructions` are the repository's own. `recipe` is the one that was tried, and `log` how it failed."""
    task = TaskDescription(RequestContent(""), repository_instructions=instructions)
    facts = {"files": files, "recipe": recipe, "log": log, "programs": list(TOOLCHAINS)}
    return first_message(task, "setup_input.md", lambda repair: repair.recipe and check(repair.recipe), **facts)
