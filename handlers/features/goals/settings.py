"""The operator's settings for goals."""

from datetime import timedelta

from pydantic import Field, NonNegativeInt, PositiveFloat

from autodev.app.core.settings import FromEnvironment


class GoalSettings(FromEnvironment):
    """Goals."""

    goal_cycle_hours: float = Field(24, ge=1, le=24 * 366, description="Between the director's runs.")
    max_open_proposals: NonNegativeInt = Field(5, description="For each repository. 0 stops all proposals.")
    max_director_usd: PositiveFloat = Field(2, description="The cap on one run of the director.")

    def cycle_at(self, now: float) -> int:
        """When the cycle began that this moment is in. With 24 hours, that is midnight UTC."""
        return int(now // self._seconds * self._seconds)

    @property
    def cycle(self) -> timedelta:
        return timedelta(seconds=self._seconds)

    @property
    def _seconds(self) -> int:
        return round(self.goal_cycle_hours * 3600)
