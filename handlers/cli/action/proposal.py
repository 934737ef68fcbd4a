"""What `solve` leaves for `deliver`. The job that wrote it ran a model's commands, so none of it is trusted."""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from autodev.agents.roles.planner import Plan
from autodev.app.core.errors import Failure
from autodev.handlers.task.change import Commit, Proof, ReproducedBug

_FACTS, _PATCH = "result.json", "change.patch"
_MOST_BYTES = 20 * 2**20
MOST_WORKFLOW_PATCHES = 10


class Proposal(BaseModel):
    base: str = Field(pattern=r"^[0-9a-f]{40}$")
    # Why there is nothing to deliver, if so.
    problem: str = ""
    plan: Plan | None = None
    commits: list[Commit] = []
    proof: Proof | None = None
    bug: ReproducedBug | None = None
    workflow_patches: list[str] = Field([], max_length=MOST_WORKFLOW_PATCHES)
    notes: list[str] = []


def write(folder: Path, proposal: Proposal, patch: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _FACTS).write_text(proposal.model_dump_json(), "utf-8")
    (folder / _PATCH).write_bytes(patch)


def read(folder: Path) -> tuple[Proposal, bytes]:
    for file in (folder / _FACTS, folder / _PATCH):
        if file.is_symlink() or not file.is_file() or file.stat().st_size > _MOST_BYTES:
            raise Failure(f"{file} is missing, or is not a file of at most 20 MB. Download what `solve` wrote there.")
    try:
        return Proposal.model_validate_json((folder / _FACTS).read_bytes()), (folder / _PATCH).read_bytes()
    except ValidationError as error:
        raise Failure(f"{folder / _FACTS} is not what `solve` writes.") from error
