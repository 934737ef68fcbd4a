"""The operator's settings for uploads."""

from pydantic import Field, PositiveFloat, PositiveInt

from autodev.app.core.settings import FromEnvironment


class UploadSettings(FromEnvironment):
    """Uploads."""

    upload_max_mb: PositiveFloat = Field(50, description="The largest archive.")
    upload_max_unpacked_mb: PositiveFloat = Field(250, description="The most that its files may total.")
    upload_max_files: PositiveInt = Field(20_000, description="The most files in it.")
    upload_setup_credentials: bool = Field(False, description="Let its install scripts have registry credentials.")
