"""What an agent may have done to files without knowing. Each can be meant, so it is asked and not refused."""

from collections.abc import Mapping

from autodev.agents.guards.rules import shown
from autodev.agents.workspace import Diff
from autodev.agents.workspace.form import FormChange

_WORDS: Mapping[FormChange, str] = {
    "encoding": "has another encoding than before, or has lost letters",
    "byte-order mark": "has lost or gained a byte-order mark",
    "line ends": "has other line ends (CRLF or LF) than before",
    "executable": "is no longer executable",
    "symlink": "was a symlink, and is now a plain file",
}


def side_effects(diff: Diff) -> list[str]:
    return [
        f"{shown(file.path)} {words}." for file in diff.files for change, words in _WORDS.items() if change in file.form
    ]
