"""How often the text of a merged commit is taken for a weakened test, and how often wrongly.

    python benchmarks/weakening.py CLONE... [--range 0:40:4] [--labels FILE] [--quiet]

A clone's commits are those on its first-parent line that touch the tests' side, newest first, each compared with its
first parent. `--range` takes a slice of them from each clone, so `0:40:4` and `1:40:4` share none. No test is run,
so each old test is taken to pass on the head.

A line of the labels is a commit's first ten digits, `right` or `wrong`, and a reason. A flag is right if the commit
does check less in a way that a finding names. It exits with 1 unless under 3% are flagged wrongly or have no label.
"""

import argparse
import asyncio
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from autodev.agents.evidence.change import read_change
from autodev.agents.evidence.layout import on_test_side
from autodev.agents.evidence.results import Finding
from autodev.agents.evidence.weakening.review import review_change
from autodev.agents.workspace import Mirror

BOUND = 0.03
MOST_SEARCHED, MOST_SHOWN = 1000, 8


def git(clone: Path, *arguments: str) -> str:
    return subprocess.check_output(["git", "-C", clone, *arguments], text=True, errors="replace")


def commits(clone: Path) -> Iterator[tuple[str, str, str]]:
    """Each commit that touches tests, with its parent and its subject."""
    files = set(git(clone, "ls-tree", "-r", "--name-only", "HEAD").splitlines())
    options = ("--first-parent", "--no-renames", "--name-only", "--format=%x00%H %P%n%s", f"-{MOST_SEARCHED}")
    for entry in git(clone, "log", *options).split("\0")[1:]:
        ids, subject, *paths = entry.split("\n")
        commit, *parents = ids.split()
        if parents and on_test_side(paths, files):
            yield commit, parents[0], subject


def show(findings: list[Finding]) -> None:
    for finding in findings[:MOST_SHOWN]:
        print(f"    {finding.kind} {finding.file}:{finding.line} {finding.description}")
    if len(findings) > MOST_SHOWN:
        print(f"    in all: {dict(Counter(finding.kind for finding in findings))}")


async def measure(options: argparse.Namespace) -> bool:
    lines = options.labels.read_text("utf-8-sig").splitlines() if options.labels else []
    labels = {words[0]: words[1] for words in map(str.split, lines) if len(words) > 1}
    counts: Counter[str] = Counter()
    for clone in options.clones:
        mirror = Mirror(Path(git(clone, "rev-parse", "--absolute-git-dir").strip()), {})
        for commit, parent, subject in islice(commits(clone), *map(int, options.range.split(":"))):
            change = await read_change(mirror, parent, commit, [])
            weakened = review_change(change, await mirror.files(commit)).weakened
            label = labels.get(commit[:10], "unlabelled") if weakened else "not flagged"
            counts[label] += 1
            if weakened and not options.quiet:
                print(f"{commit[:10]} {label}: {subject} (git -C {clone} diff {parent[:10]} {commit[:10]})")
                show(weakened)
    total = counts.total()
    for label, count in counts.most_common():
        print(f"{label}: {count} of {total} ({count / total:.1%})")
    return total - counts["not flagged"] - counts["right"] < BOUND * total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--range", default="0:40:4", help="START:STOP or START:STOP:STEP")
    parser.add_argument("--labels", type=Path)
    parser.add_argument("--quiet", action="store_true", help="print only the counts")
    return 0 if asyncio.run(measure(parser.parse_args())) else 1


if __name__ == "__main__":
    sys.exit(main())
