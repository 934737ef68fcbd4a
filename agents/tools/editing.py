"""Search and replace on a file's bytes, changing nothing outside the edit. No I/O.

Bytes that are not UTF-8 travel as lone surrogates, so any ASCII-compatible encoding comes back as it was.
"""

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence

from autodev.agents.tools.base import ToolError
from autodev.agents.workspace.diff import BOM, REPLACEMENT, UNDECODED

CUT_LINE = re.compile(r"(.{200,}) \[\d+ more characters\]")
MOST_PLACES = 500
JUST_THE_PART = "Use edit_file, and quote just the part that changes."
TOLERANCES: tuple[Callable[[str], str], ...] = (
    lambda line: line.rstrip("\r\n"),
    str.rstrip,
    lambda line: " ".join(line.split()),
)


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape").removeprefix(BOM)


def encode(text: str, original: bytes) -> bytes:
    mark = BOM if original.startswith(BOM.encode()) else ""
    return (mark + text).encode("utf-8", "surrogateescape")


def legible(text: str) -> str:
    """The text as the model sees it, character for character."""
    return UNDECODED.sub(REPLACEMENT, text)


def split_lines(text: str) -> list[str]:
    """Split into lines with their ends. Unlike `str.splitlines`, this agrees with git and compilers."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def numbered(lines: Sequence[str], first: int, width: int = 500) -> str:
    shown = (legible(line).rstrip("\r\n") for line in lines)
    cut = (line if len(line) <= width else f"{line[:width]} [{len(line) - width} more characters]" for line in shown)
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(cut, first))


def replace(data: bytes, old: str, new: str, *, everywhere: bool = False) -> bytes:
    """Replace `old`: as written, or else in one place as whole lines that differ in white space."""
    text, old, new = decode(data), old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old:
        raise ToolError("`old` is empty. Quote the text to replace, or use write_file for a new file.")
    if old == new:
        raise ToolError("`old` and `new` are the same.")
    overlapping = itertools.islice(re.finditer(f"(?={_pattern(old)})", legible(text)), 10)
    if not everywhere and len(starts := [match.start() for match in overlapping]) > 1:
        raise ambiguous([text.count("\n", 0, start) for start in starts], " Or set `all`.")
    if spans := places_of(text, old):
        if len(spans) > MOST_PLACES:
            raise ToolError(f"The text occurs {len(spans)} times. At most {MOST_PLACES} places can be replaced.")
        pieces, done = [], 0
        for start, end in spans:
            found = split_lines(text[start:end])
            edited = _merge(text, _line_end(text, start), found, split_lines(old), split_lines(new), str)
            pieces += [text[done:start], *edited]
            done = end
        return encode("".join([*pieces, text[done:]]), data)
    lines, old_lines, new_lines = split_lines(text), old.split("\n"), new.split("\n") if new else []
    for edge in (0, -1):
        while old_lines and not old_lines[edge].strip():
            old_lines.pop(edge)
            if new_lines and not new_lines[edge].strip():
                new_lines.pop(edge)
    places = find_lines(lines, old_lines)
    if len(places) > 1:
        raise ambiguous(places)
    return encode("".join(replace_lines(lines, places[0], old_lines, new_lines)), data)


def places_of(text: str, old: str) -> list[tuple[int, int]]:
    """Where `old` stands as written, whatever the line ends."""
    return [match.span() for match in re.finditer(_pattern(old), legible(text))]


def _pattern(old: str) -> str:
    return r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, old.replace("\r\n", "\n").split("\n")))


def rewrite(data: bytes, content: str) -> bytes:
    """All of a file anew. The model is shown neither line ends nor undecodable bytes, so lines that stay keep them."""
    text = decode(data)
    content = content.removeprefix(BOM) if data.startswith(BOM.encode()) else content
    lines, new = split_lines(text), split_lines(content.replace("\r\n", "\n"))
    seen = split_lines(legible(text).replace("\r\n", "\n"))
    crlf = "\r\n" in content or text.count("\r\n") * 2 > text.count("\n")
    if seen and not seen[-1].endswith("\n"):  # So that a last line is recognised when others are put after it.
        seen[-1], lines[-1] = seen[-1] + "\n", lines[-1] + ("\r\n" if crlf else "\n")
    if unended := bool(new) and not new[-1].endswith("\n"):
        new[-1] += "\n"
    merged = "".join(_merge(text, "\r\n" if crlf else "\n", lines, seen, new, str))
    if "\r\n" in content and "\r\n" not in text:  # It asked for them.
        merged = merged.replace("\r\n", "\n").replace("\n", "\r\n")
    return encode(re.sub(r"\r?\n\Z", "", merged) if unended else merged, data)


def find_lines(lines: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Each index at which `wanted` stands, under the strictest comparison that finds it at all."""
    for simplify in TOLERANCES:
        have, want = [simplify(legible(line)) for line in lines], [simplify(line) for line in wanted]
        places = [at for at, line in enumerate(have) if want[:1] == [line] and have[at : at + len(want)] == want]
        if places:
            return places
    raise ToolError(f"The text was not found. {_nearest(lines, wanted)}")


def replace_lines(lines: Sequence[str], at: int, old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Put `new` for `old`, which stands at index `at`, in the file's indentation. Neither has line ends."""
    text, lines = "".join(lines), list(lines)
    start = sum(map(len, lines[:at]))
    unended = bool(lines) and not lines[-1].endswith("\n")
    ending = _line_end(text, len(text))
    if unended:
        lines[-1] += ending
    found = lines[at : at + len(old)]
    reaches_end = at + len(old) == len(lines)
    old, new = [f"{line}\n" for line in old], [f"{line}\n" for line in new]
    edited = _merge(text, _line_end(text, start), found, old, new, _reindenter(old, found))
    lines[at : at + len(old)] = edited
    if unended and (edited or not reaches_end):
        lines[-1] = lines[-1].removesuffix(ending).removesuffix("\n")
    return lines


def ambiguous(places: Sequence[int], advice: str = "") -> ToolError:
    listed = ", ".join(str(place + 1) for place in places[:10])
    return ToolError(f"The text occurs more than once, at lines {listed}. Quote more of the lines around it.{advice}")


def _merge(
    text: str, ending: str, found: Sequence[str], old: Sequence[str], new: Sequence[str], indent: Callable[[str], str]
) -> list[str]:
    """`new`, in which each line that was only quoted for context keeps its own bytes."""
    foreign = UNDECODED.search(text)
    merged: list[str] = []
    for change, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if change == "equal":
            merged += found[old_from:old_to]
            continue
        if foreign and not "".join(new[new_from:new_to]).isascii():
            raise ToolError(f"This file is not UTF-8, so only ASCII can be added. {JUST_THE_PART}")
        if any(_is_cut_short(line, text) for line in new[new_from:new_to]):
            raise ToolError(f"That would cut off a long line, of which you saw only the start. {JUST_THE_PART}")
        merged += (indent(line).replace("\n", ending) for line in new[new_from:new_to])
    return merged


def _is_cut_short(line: str, text: str) -> bool:
    cut = CUT_LINE.match(line)
    return cut is not None and cut[1] in legible(text) and cut[0] not in text


def _line_end(text: str, position: int) -> str:
    newline = text.find("\n", position)
    if newline < 0:
        newline = text.rfind("\n")
    return "\r\n" if newline > 0 and text[newline - 1] == "\r" else "\n"


def _indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _reindenter(quoted: Sequence[str], found: Sequence[str]) -> Callable[[str], str]:
    """Learn from the quoted lines how the model's indentation maps to the file's."""
    levels = {_indent_of(given): _indent_of(real) for given, real in zip(quoted, found, strict=True) if given.strip()}
    if all(given == real for given, real in levels.items()):
        return str
    least, most = min(levels, key=len), max(levels, key=len)
    unit = "\t" if any("\t" in real for real in levels.values()) else " "
    if len(most) > len(least):
        scale = (len(levels[most]) - len(levels[least])) / (len(most) - len(least))
    else:
        scale = (4 if "\t" in most else 1) / (4 if unit == "\t" else 1)

    def reindent(line: str) -> str:
        given = _indent_of(line)
        guess = unit * (len(levels[least]) + round((len(given) - len(least)) * scale))
        return levels.get(given, guess) + line[len(given) :] if line.strip() else line

    return reindent


def _nearest(lines: Sequence[str], wanted: Sequence[str]) -> str:
    have = [line.strip()[:200] for line in lines]
    votes: Counter[int] = Counter()
    longest = sorted(enumerate(line.strip()[:200] for line in wanted), key=lambda pair: -len(pair[1]))[:4]
    for offset, line in longest:
        close = [line] if line in have else difflib.get_close_matches(line, set(have[:20_000]), n=1, cutoff=0.5)
        votes.update(max(at - offset, 0) for at, other in enumerate(have) if other and other in close)
    if not votes:
        return "Nothing like it is in the file: read the file again."
    first = max(votes.most_common(1)[0][0] - 1, 0)
    return "The nearest text is:\n" + numbered(lines[first : first + min(len(wanted), 30) + 2], first + 1, width=200)
