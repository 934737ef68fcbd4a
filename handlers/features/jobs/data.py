"""The settings for uploads, and what a job stores in its task."""

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from autodev.app.core.settings import FromEnvironment
from autodev.handlers.task.data import FeatureData

CIFIX, UPLOAD = "cifix", "upload"


class ChangedFile(BaseModel):
    path: str
    status: str
    old_path: str | None = None
    added: int
    removed: int
    binary: bool


class JobResult(BaseModel):
    """The whole change from `base` to `head`. Its patch is a blob, so that any node can serve it."""

    base: str
    head: str
    files: list[ChangedFile]

    @property
    def blob(self) -> str:
        return f"result/{self.head}"


class Job(FeatureData):
    key = "job"
    lasting: bool = True

    # A hash of the request, to tell a repetition from another request under the same key.
    fingerprint: str = ""
    branch: str = ""
    # Where to start, if not at the branch's tip. For an upload, the commit that was made of it.
    commit: str = ""
    test_command: str | None = None
    wants_pull: bool = False
    # The archive's one top folder, which is the repository's root.
    directory: str = ""
    # What was left out of an upload.
    notes: list[str] = []
    # The notes on files that the sender has and the agents lack.
    left_out: list[str] = []
    result: JobResult | None = None


class UploadSettings(FromEnvironment):
    """Uploads."""

    upload_max_mb: PositiveFloat = Field(50, description="The largest archive.")
    upload_max_unpacked_mb: PositiveFloat = Field(250, description="The most that its files may total.")
    upload_max_files: PositiveInt = Field(20_000, description="The most files in it.")
    upload_setup_credentials: bool = Field(False, description="Let its install scripts have registry credentials.")
