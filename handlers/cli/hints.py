"""`autodev locate` and `autodev digest`: the hints that agents are given, with no model call."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from autodev.app.core.errors import SetupError


def locate(
    repo: Annotated[Path, typer.Option(metavar="DIR", help="A git work tree, a part of one, or any folder.")] = Path(),
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of objects with `path` and `score`.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="Print at most this many files.")] = 20,
) -> None:
    """Rank files for the issue on standard input, best first, with no model call."""
    import gc

    from autodev.agents.locate.folder import rank_folder
    from autodev.agents.locate.paths import printable

    if not os.access(repo, os.R_OK | os.X_OK) or not repo.is_dir():
        raise SetupError(f"{repo} is not a folder that can be read. Give the repository's folder as --repo.")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "autodev", "locate")
    gc.freeze()  # Otherwise a tenth of a warm run goes on collecting among the imported modules.
    matches = rank_folder(repo, _read_issue(), cache)[:limit]
    if as_json:
        print(json.dumps([{"path": match.path, "score": round(match.score, 3)} for match in matches], indent=2))
    else:
        sys.stdout.writelines(f"{match.score:.2f}  {printable(match.path)}\n" for match in matches)
    if not matches:
        print(f"No file in {repo} shares a word with the issue.", file=sys.stderr)


def _read_issue() -> str:
    text = "" if sys.stdin.isatty() else sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    if not text.strip():
        raise SetupError("There is no issue on standard input. Try: autodev locate --repo DIR < issue.txt")
    if "\0" in text:
        raise SetupError("The issue on standard input is not UTF-8 text. Save it as UTF-8.")
    return text


def digest(
    log: Annotated[str, typer.Argument(metavar="LOG", help="The log file, or - for standard input.")],
    chars: Annotated[int, typer.Option(help="Print at most this many characters.")] = 8000,
) -> None:
    """Cut a CI log to what explains the failure."""
    from autodev.agents.digest import digest as digest_log

    if chars < 1:
        raise SetupError(f"--chars must be at least 1, not {chars}.")
    try:
        with sys.stdin.buffer if log == "-" else Path(log).open("rb") as stream:
            text = digest_log(stream, chars)
    except OSError as error:
        raise SetupError(f"Cannot read {log}: {error.strerror}. Give a log file, or - for standard input.") from error
    sys.stdout.buffer.write(text.encode())
