"""How long things are kept, and where backups go."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, SecretStr

from autodev.app.core.settings import FromEnvironment, HttpUrl

DAY, GB = 86400, 10**9


class HousekeepingSettings(FromEnvironment):
    """Retention, the disk and backups."""

    keep_deliveries_days: NonNegativeFloat = Field(7, description="How long a handled delivery's body is kept.")
    keep_transcripts_days: NonNegativeFloat = Field(30, description="For an ended task's transcripts and files.")
    keep_figures_days: float = Field(90, ge=1, description="For figures, the search index and ledger lines.")
    keep_tasks_days: PositiveFloat = Field(365, description="For ended tasks and dead letters; at least 35.")
    max_disk_gb: PositiveFloat = Field(50, description="The cap on the data folder, with local backups.")
    min_free_gb: NonNegativeFloat = Field(1, description="The least to leave free on its file system.")

    backup_to: str | None = Field(None, description="A folder or `s3://BUCKET/PREFIX` that all nodes reach.")
    backup_hours: float = Field(24, ge=0.01, description="Between scheduled backups.")
    backups_kept: NonNegativeInt = Field(7, description="How many scheduled backups stay. 0 takes none.")
    s3_endpoint: HttpUrl | None = Field(None, description="Another store than Amazon's.")
    s3_region: str | None = Field(None, description="The bucket's region; `auto` for R2.")
    s3_access_key_id: str | None = Field(None, description="May list, read, write and delete. By default boto3's.")
    s3_secret_access_key: SecretStr | None = Field(None, description="That key's secret.")
