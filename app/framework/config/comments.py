"""Tell where YAML has taken part of a value for a comment, as in `instructions: See issue #12 first`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml


@dataclass(frozen=True)
class Cut:
    line: int
    kept: str
    lost: str

    @property
    def whole(self) -> str:
        return f"{self.kept} {self.lost}".strip()

    def note(self, key: str) -> str:
        lost = self.lost[:60].replace("`", "'")
        return (
            f"line {self.line}: `{lost}` is read as a comment, and is no part of `{key}`. "
            "To keep it, put the whole value in quotes. If it is a comment, write two spaces before `#` and one after."
        )


def cut_short(key: yaml.Node, value: yaml.Node, *, prose: bool = False) -> Cut | None:
    """An ordinary comment has a space after its `#`. In `prose` it is also set apart, or follows a full sentence."""
    if not isinstance(value, yaml.ScalarNode) or value.style:
        return None
    end = value.end_mark
    # A value may go on in a line that is indented further than its key.
    gap = rf"[ \t]+|[ \t]*\r?\n {{{key.start_mark.column + 1},}}" if prose else r"[ \t]+"
    if not (found := re.compile(rf"({gap})(#+([^\r\n#])[^\r\n\0]*)").match(end.buffer or "", end.pointer)):
        return None
    before, lost, first = found.groups()
    kept, is_apart = value.value, len(before) > 1 and "\n" not in before
    if first.isspace():
        is_open = kept.count('"') % 2 or kept.count("(") > kept.count(")") or len(re.findall(r"\B'|'\B", kept)) % 2
        is_text = is_open or (prose and kept and before == " " and not kept.endswith((".", "!", "?")))
    else:
        is_text = first != "\0" and (prose or first.isdigit() or not kept or not is_apart)
    return Cut(end.line + 1 + ("\n" in before), kept, lost.strip()) if is_text else None


def notes_on(node: yaml.Node, key: yaml.Node | None = None) -> Iterator[str]:
    """A note for each value that may be cut short, in a file whose keys are not known."""
    if isinstance(node, yaml.MappingNode):
        for name, value in node.value:
            yield from notes_on(value, name)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from notes_on(item, key)
    elif key and node.tag.endswith((":str", ":null")) and (cut := cut_short(key, node)):
        yield cut.note(key.value)
