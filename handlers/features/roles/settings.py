"""The operator's settings for these roles, and their keys in .github/autodev.yml."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat

from autodev.agents.browser import App
from autodev.app.core.settings import AnyCase, FromEnvironment


class RolesSettings(FromEnvironment):
    """Triage and findings."""

    max_triage_usd: PositiveFloat = Field(0.5, description="Triage's cap for one issue.")
    max_triage_daily_usd: PositiveFloat = Field(2, description="Triage's cap for one repository and day.")
    max_daily_finding_issues: NonNegativeInt = Field(5, description="Issues for findings, in one repository and day.")


class RolesConfig(BaseModel):
    triage: bool = Field(False, description="Comment on each new issue with suggested labels and an assignee.")
    challenge: Annotated[Literal["auto", "always", "never"], AnyCase] = Field(
        "auto", description="Whether the challenger examines a pull request unasked. With `auto`, the policy decides."
    )
    app_command: str | None = Field(
        None, min_length=1, max_length=4000, description="Starts the web app in the sandbox. It turns browser QA on."
    )
    app_port: int = Field(3000, ge=1024, le=65535, description="Where the app listens. It is also given as $PORT.")
    app_path: str = Field("/", pattern=r"^/[!-~]*$", max_length=200, description="The app's first page, from `/`.")
    app_start_seconds: int = Field(60, ge=1, le=300, description="How long the app may take to start.")

    @property
    def app(self) -> App | None:
        return App(self.app_command, self.app_port, self.app_path, self.app_start_seconds) if self.app_command else None
