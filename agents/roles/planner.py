"""The planner reads the request and the code, and says what is to be done."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from autodev.agents.guards import Size
from autodev.agents.loop.role import AgentInput, Role, TaskDescription, first_message
from autodev.agents.roles.reproducer import FailingTest
from autodev.agents.tools import EXPERIMENTING, RUNNING


class Step(BaseModel):
    title: str = Field(min_length=1)
    detail: str = Field("", description="What to change and where, and which test shows it")


class Plan(BaseModel):
    """A plan with a `question` may be empty otherwise."""

    summary: str = Field("", description="The cause or need, and the approach, in two or three sentences")
    kind: Literal["bug", "feature", "docs", "refactor", "chore"] = Field(
        "chore", description="`bug` if present behaviour is wrong: its fix must come with a test that fails without it"
    )
    done: list[str] = Field([], description="The definition of done: statements that can be checked")
    steps: list[Step] = []
    files: list[str] = Field([], description="Every file to be changed, added or deleted, tests included")
    complexity: Size = "S"
    risks: list[str] = Field([], description="What could break, and what you assumed. Often empty")
    question: str | None = Field(None, description="Only if you cannot plan. Otherwise give every field but this")

    @field_validator("files")
    @classmethod
    def _name_each_file_once(cls, files: list[str]) -> list[str]:
        names = [file.strip().removeprefix("./") for file in files]
        if wrong := [name for name in names if {"", ".."} & set(name.split("/"))]:
            raise ValueError(f"name files, by their path from the repository's root: {wrong}")
        return list(dict.fromkeys(names))

    @model_validator(mode="after")
    def _plan_or_ask(self) -> Self:
        self.question = (self.question or "").strip() or None
        needed = ("summary", "kind", "done", "steps", "files", "complexity")
        missing = [name for name in needed if name not in self.model_fields_set or not getattr(self, name)]
        if missing and not self.question:
            raise ValueError(f"a plan needs {', '.join(missing)}")
        return self


class PlanWithTest(Plan):
    """A plan that was made where the tests run.

    The schema demands `failing_test`, yet a plan that leaves it out is taken as one made where they do not.
    """

    model_config = ConfigDict(json_schema_extra={"required": ["failing_test"]})

    failing_test: FailingTest | None = Field(None, description="For a bug, the test that you wrote. Otherwise null")
    tried: str = Field("", max_length=1000, description="For a bug without a test: what you ran, and what you saw")

    @property
    def is_unreproduced(self) -> bool:
        return self.kind == "bug" and "failing_test" in self.model_fields_set and not self.failing_test

    def as_plan(self) -> Plan:
        """What is stored and approved. The test's files are among its own."""
        files = [*self.files, *(self.failing_test.files if self.failing_test else [])]
        return Plan.model_validate(self.model_dump() | {"files": files})


PLANNER = Role("planner", RUNNING, Plan)
TESTING_PLANNER: Role[Plan] = replace(PLANNER, tools=EXPERIMENTING, result=PlanWithTest)


def planner_input(
    task: TaskDescription,
    files: Sequence[str],
    *,
    hints: str = "",
    record: str = "",
    research: str = "",
    reproduces: bool = False,
) -> AgentInput[Plan]:
    """Ask for a plan, and if it `reproduces`, for a bug's failing test. `files` is every path in the checkout."""
    facts = {"files": files, "hints": hints, "record": record, "research": research, "reproduces": reproduces}
    return first_message(task, "planner_input.md", None, **facts)
