"""How long things are kept, and where backups go."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, SecretStr

from autodev.app.core.settings import FromEnvironment, HttpUrl

DAY, GB = 86400, 10**9


class Housekeeping(FromEnvironment):
    keep_deliveries_days: NonNegativeFloat = 7
    keep_transcripts_days: NonNegativeFloat = 30
    keep_figures_days: float = Field(90, ge=1)
    keep_tasks_days: PositiveFloat = 365
    max_disk_gb: PositiveFloat = 50
    min_free_gb: NonNegativeFloat = 1

    backup_to: str | None = None
    backup_hours: float = Field(24, ge=0.01)
    backups_kept: NonNegativeInt = 7
    s3_endpoint: HttpUrl | None = None
    s3_region: str | None = None
    s3_access_key_id: str | None = None
    s3_secret_access_key: SecretStr | None = None
