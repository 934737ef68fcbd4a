"""The operator's settings for these roles."""

from pydantic import NonNegativeInt, PositiveFloat

from autodev.app.core.settings import FromEnvironment


class RolesSettings(FromEnvironment):
    max_triage_usd: PositiveFloat = 0.5
    max_triage_daily_usd: PositiveFloat = 2
    max_daily_finding_issues: NonNegativeInt = 5
