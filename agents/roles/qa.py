"""Browser QA uses the app as a person would. It hands in tests, and code runs them to see which fail."""

import ast
from collections.abc import Collection
from dataclasses import replace
from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from autodev.agents.browser import App, Browser
from autodev.agents.loop.role import AgentInput, Role, TaskDescription, first_message
from autodev.agents.roles.challenger import MAX_TEST_BYTES, Suspicion
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.repository_facts import RepositoryFacts
from autodev.agents.tools import READING, Tool, ToolContext

MAX_SCENARIOS = 5


def _defines_test(code: str) -> str:
    try:
        statements = ast.parse(code).body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"this is not Python: {error}") from None
    if not any(isinstance(statement, ast.FunctionDef) and statement.name == "test" for statement in statements):
        raise ValueError("it must hold `def test(page):`")
    return code


TestCode = Annotated[
    str,
    Field(max_length=MAX_TEST_BYTES, description="Python that defines `test(page)`"),
    AfterValidator(_defines_test),
]


class Scenario(Suspicion):
    """The title and the severity are those of the bug that there is if the test fails."""

    steps: list[Annotated[str, Field(max_length=200)]] = Field(
        min_length=1, max_length=10, description="What the test does, for a person to repeat by hand"
    )
    code: TestCode


class Tour(BaseModel):
    tried: str = Field(min_length=1, max_length=1500, description="What you tested and what you could not, briefly")
    tests: list[Scenario] = Field([], max_length=MAX_SCENARIOS)


QA = Role("qa", READING, Tour)


def qa_role(app: App) -> Role[Tour]:
    """The role, with a tool that opens this app in a browser."""

    class Browse(Tool):
        """Start the app afresh and run one test in Chromium. Gives its outcome, what it printed, the console, and the
        last page's roles and names. To look at a page, write a test that only goes there."""

        name = "browse"
        writes = True  # The app may.
        code: TestCode

        def subject(self) -> str:
            return app.url

        async def run(self, context: ToolContext) -> str:
            await context.checkout.restore(b"")
            visit = await Browser(context.sandbox, app).run(context.checkout, self.code)
            parts = {visit.outcome: visit.message, "Printed": visit.printed, "Console": "\n".join(visit.console)}
            shown = [f"{name}:\n{text}" for name, text in (parts | {"Page": visit.page}).items() if text]
            return "\n\n".join(shown if visit.message else [visit.outcome, *shown])

    return replace(QA, tools=(*QA.tools, Browse))


def qa_input(
    task: TaskDescription, diff: str, page: str, files: Collection[str], repository: RepositoryFacts, plan: Plan | None
) -> AgentInput[Tour]:
    def check(tour: Tour) -> str | None:
        if wrong := [test.path for test in tour.tests if test.path not in files]:
            return f"These are not files of the repository: {wrong}. Give each path from its root."
        return repository.unknown(issues=[test.known_as for test in tour.tests])

    return first_message(task, "examiner_input.md", check, plan=plan, diff=diff, repository=repository, page=page)
