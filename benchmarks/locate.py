"""Measure `autodev locate` beside bm25s: accuracy on real issues and on mined fixes, and time on Django."""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import bm25s

from autodev.agents.locate.folder import list_files, rank_folder
from autodev.agents.locate.paths import is_test, prior
from benchmarks.releases import CACHE, unpack

FIXES_EACH = 20
BM25S_PROGRAM = """
import sys, pathlib, bm25s
texts = [pathlib.Path(path).read_text(errors="replace") for path in sys.stdin.read().splitlines()]
bm25s.BM25().index(bm25s.tokenize(texts, show_progress=False), show_progress=False)
"""


def build_bm25s(root: Path, files: list[str]) -> Any:
    texts = [f"{path}\n{(root / path).read_text(errors='replace')}" for path in files]
    retriever = bm25s.BM25()
    retriever.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)
    return retriever


def python_source(root: Path) -> list[str]:
    aside = {"test", "tests", "testing", "doc", "docs", "examples"}
    return sorted(path for path in list_files(root) if path.endswith(".py") and aside.isdisjoint(path.split("/")))


def bm25s_ranking(retriever: Any, files: list[str], issue: str) -> list[str]:
    query = bm25s.tokenize(issue, show_progress=False)
    return [files[i] for i in retriever.retrieve(query, k=min(10, len(files)), show_progress=False)[0][0]]


def locate_ranking(root: Path, issue: str, indexes: Path) -> list[str]:
    return [match.path for match in rank_folder(root, issue, indexes)[:10]]


def print_shares(part: str, results: list[tuple[list[str], dict[str, list[str]]]]) -> None:
    """`results` has each case's right files, and its rankings by name."""
    for name in results[0][1] if results else ():
        hits = [sum(bool({*right} & {*found[name][:k]}) for right, found in results) for k in (1, 5, 10)]
        print(f"| {name} | {part} ({len(results)}) |", " | ".join(f"{n / len(results):.1%}" for n in hits), "|")


def print_accuracy(issues: list[dict[str, Any]], roots: dict[tuple[str, str], Path], indexes: Path, half: str) -> None:
    results = []
    for release, root in roots.items():
        files = python_source(root)
        retriever = build_bm25s(root, files)
        for case in (issue for issue in issues if (issue["package"], issue["version"]) == release):
            text = case["issue"]
            found = {"bm25s": bm25s_ranking(retriever, files, text), "locate": locate_ranking(root, text, indexes)}
            results.append((case["gold_files"], found))
    print_shares(f"{half} half", results)


def git(clone: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=clone, capture_output=True, check=True).stdout.decode(
        errors="replace"
    )


def mined_fixes(clone: Path) -> Iterator[tuple[str, str, str]]:
    """The commit, message and file of each fix that edits one source file and a test, newest first."""
    log = git(clone, "log", "-3000", "--no-merges", "--no-renames", "--name-status", "--format=%x01%H%x02%B%x02")
    for record in log.split("\x01")[1:]:
        commit, message, listed = record.split("\x02")
        message = re.sub(r"(?im)^\s*[\w-]+-by:.*", "", message).strip()
        files = {path: status for status, path in (line.split("\t") for line in listed.split("\n") if line)}
        sources = [path for path in files if prior(path) == 1]
        is_fix = re.search(r"(?i)\b(fix|bug)", message) and len(message.split()) >= 8
        if is_fix and len(sources) == 1 and files[sources[0]] == "M" and any(map(is_test, files)):
            yield commit, message, sources[0]


def print_fixes(clones: list[Path], scratch: Path) -> None:
    """Rank each fix's parent commit, with the fix's message in place of an issue."""
    results, sizes = [], []
    for number, clone in enumerate(clones):
        git(clone, "clone", "--quiet", "--shared", "--no-checkout", ".", str(root := scratch / str(number)))
        for commit, message, path in islice(mined_fixes(clone), FIXES_EACH):
            git(root, "checkout", "--quiet", "--force", f"{commit}^")
            files = sorted(name for name in list_files(root) if prior(name) == 1)
            found = {"bm25s": bm25s_ranking(build_bm25s(root, files), files, message)}
            results.append(([path], found | {"locate": locate_ranking(root, message, scratch / "indexes")}))
            sizes.append(len(files))
    print_shares(f"fixes, among a median of {statistics.median(sizes or [0]):.0f} source files", results)


def print_times(root: Path, issue: str, scratch: Path, rounds: int) -> None:
    files = list(list_files(root))
    python_files, source = [path for path in files if path.endswith(".py")], python_source(root)
    command = [str(Path(sys.executable).with_name("autodev")), "locate", "--repo", ".", "--json"]

    def run(command: list[str], text: str) -> None:
        env = os.environ | {"XDG_CACHE_HOME": str(scratch / "command")}
        subprocess.run(command, input=text.encode(), cwd=root, env=env, stdout=subprocess.DEVNULL, check=True)

    jobs: dict[str, Callable[[], object]] = {
        f"bm25s build, the same {len(files)} files": lambda: build_bm25s(root, files),
        f"bm25s build, the {len(python_files)} Python files": lambda: build_bm25s(root, python_files),
        f"bm25s build, the {len(source)} of those outside tests and docs": lambda: build_bm25s(root, source),
        "locate, cold": lambda: rank_folder(root, issue, scratch / "call"),
        "locate, warm": lambda: rank_folder(root, issue, scratch / "call"),
        "new process: bm25s build, the same files": lambda: run(
            [sys.executable, "-c", BM25S_PROGRAM], "\n".join(files)
        ),
        "new process: locate, cold": lambda: run(command, issue),
        "new process: locate, warm": lambda: run(command, issue),
    }
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in jobs}
    for _ in range(rounds):  # In turns, so that a busy spell slows every job alike.
        shutil.rmtree(scratch, ignore_errors=True)
        for name, job in jobs.items():
            wall, cpu = time.perf_counter(), sum(os.times()[:4])
            job()
            samples[name].append((time.perf_counter() - wall, sum(os.times()[:4]) - cpu))
    print(f"\n| {root.name}, median of {rounds} | wall | CPU |\n| --- | --- | --- |")
    for name, pairs in samples.items():
        print(f"| {name} |", " | ".join(f"{statistics.median(x):.2f} s" for x in zip(*pairs, strict=True)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder with issues.jsonl and releases.jsonl")
    parser.add_argument("--half", choices=["tuning", "held"], default="tuning", help="odd lines, or even lines")
    parser.add_argument("--fixes", type=Path, nargs="+", help="measure on these clones' fixes instead")
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--only", choices=["accuracy", "time"])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if not (args.data or args.fixes):
        parser.error("give the data's folder, or --fixes")
    with tempfile.TemporaryDirectory() as scratch:
        if args.only != "time":
            print("| ranking | cases | first | in five | in ten |\n| --- | --- | --- | --- | --- |")
        if args.fixes:
            return print_fixes(args.fixes, Path(scratch))
        issues, releases = (
            [json.loads(line) for line in (args.data / name).read_bytes().splitlines()]
            for name in ("issues.jsonl", "releases.jsonl")
        )
        roots = {(each["package"], each["version"]): unpack(each, args.cache.resolve()) for each in releases}
        if args.only != "time":
            half = issues[1::2] if args.half == "held" else issues[::2]
            print_accuracy(half, roots, Path(scratch, "accuracy"), args.half)
        if args.only != "accuracy":
            django = max(release for release in roots if release[0] == "django")
            texts = sorted((i["issue"] for i in issues if (i["package"], i["version"]) == django), key=len)
            print_times(roots[django], texts[len(texts) // 2], Path(scratch, "time"), args.rounds)
    return None


if __name__ == "__main__":
    main()
