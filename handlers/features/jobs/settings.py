"""The operator's settings for uploads."""

from pydantic import PositiveFloat, PositiveInt

from autodev.app.core.settings import FromEnvironment


class UploadSettings(FromEnvironment):
    upload_max_mb: PositiveFloat = 50
    upload_max_unpacked_mb: PositiveFloat = 250
    upload_max_files: PositiveInt = 20_000
    upload_setup_credentials: bool = False
