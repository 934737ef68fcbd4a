"""Edits to workflows, which no agent may make. An agent describes them, and code turns them into a patch for people."""

import difflib
import re
from collections.abc import Sequence

from pydantic import BaseModel, Field

from autodev.agents.guards import is_workflow, normalise
from autodev.agents.tools import ToolError, editing, paths
from autodev.agents.tools.writing import new_syntax_error
from autodev.agents.workspace import Checkout, OutsideCheckout

NO_LINE_END = "\n\\ No newline at end of file\n"


class WorkflowEdit(BaseModel):
    path: str = Field(description="A file in .github/workflows")
    old: str = Field("", description="Text that occurs once in it. Leave out for a new file")
    new: str = Field(max_length=20_000)


def as_patch(edits: Sequence[WorkflowEdit], checkout: Checkout) -> str:
    """The edits in the form that `git apply` takes. Raises `ToolError` if one does not fit its file."""
    parts = []
    for path in dict.fromkeys(normalise(edit.path) for edit in edits):
        try:
            before = after = _content(path, checkout)
            for edit in (edit for edit in edits if normalise(edit.path) == path):
                after = editing.replace(after, edit.old, edit.new) if after else edit.new.encode(errors="replace")
            if error := new_syntax_error(path, before, after):
                raise ToolError(f"The result is no YAML: {error}")
        except (ToolError, OutsideCheckout) as error:
            raise ToolError(f"`workflow_edits` for {path}: {error}") from None
        old, new = (re.findall(r".*\n|.+", content.decode(errors="replace")) for content in (before, after))
        lines = difflib.unified_diff(old, new, f"a/{path}" if before else "/dev/null", f"b/{path}")
        parts += [line if line.endswith("\n") else line + NO_LINE_END for line in lines]
    return "".join(parts)


def _content(path: str, checkout: Checkout) -> bytes:
    if not is_workflow(path):
        raise ToolError("This is no workflow.")
    file = checkout.resolve(path)
    return paths.text_content(file, path) if file.exists() else b""
