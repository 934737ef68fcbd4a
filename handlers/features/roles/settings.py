"""The operator's settings for these roles."""

from pydantic import Field, NonNegativeInt, PositiveFloat

from autodev.app.core.settings import FromEnvironment


class RolesSettings(FromEnvironment):
    """Triage and findings."""

    max_triage_usd: PositiveFloat = Field(0.5, description="Triage's cap for one issue.")
    max_triage_daily_usd: PositiveFloat = Field(2, description="Triage's cap for one repository and day.")
    max_daily_finding_issues: NonNegativeInt = Field(5, description="Issues for findings, in one repository and day.")
