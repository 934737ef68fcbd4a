"""What a plugin supplies so that its blobs and records expire with its tasks."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class WorkingFiles:
    """Blobs that go with an ended task's transcripts. Any other may hold its work, and stays as long as the task."""

    # As `autodev gc` calls them.
    what: str
    # SQL LIKE patterns for their names.
    names: Sequence[str] = ("%",)
    # If given, their owner is not the task but its subject, whose key begins so.
    subjects: str = ""


@dataclass(frozen=True)
class SubjectRecords:
    """Records that go with a subject's last task: those of `owner` whose value has its key under `subject`."""

    owner: str
    # The owners whose records of the same names go too.
    also: Sequence[str] = ()
