"""Measure `autodev locate` beside bm25s: accuracy on real issues, and time on Django."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bm25s

from autodev.agents.locate.folder import list_files, rank_folder
from benchmarks.releases import CACHE, unpack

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


def print_accuracy(issues: list[dict[str, Any]], roots: dict[tuple[str, str], Path], indexes: Path) -> None:
    found: dict[str, dict[str, list[str]]] = {"bm25s": {}, "locate": {}}
    for release, root in roots.items():
        files = python_source(root)
        retriever = build_bm25s(root, files)
        for issue in (issue for issue in issues if (issue["package"], issue["version"]) == release):
            query = bm25s.tokenize(issue["issue"], show_progress=False)
            found["bm25s"][issue["id"]] = [files[i] for i in retriever.retrieve(query, k=10, show_progress=False)[0][0]]
            found["locate"][issue["id"]] = [match.path for match in rank_folder(root, issue["issue"], indexes)[:10]]
    print("| ranking | issues | first | in five | in ten |\n| --- | --- | --- | --- | --- |")
    for name, rankings in found.items():
        for part, cases in {"tuning half": issues[::2], "other half": issues[1::2], "all": issues}.items():
            hits = [sum(bool({*c["gold_files"]} & {*rankings[c["id"]][:k]}) for c in cases) for k in (1, 5, 10)]
            print(f"| {name} | {part} ({len(cases)}) |", " | ".join(f"{n / len(cases):.1%}" for n in hits), "|")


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
    parser.add_argument("data", type=Path, help="the folder with issues.jsonl and releases.jsonl")
    parser.add_argument("--cache", type=Path, default=CACHE)
    parser.add_argument("--only", choices=["accuracy", "time"])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    issues, releases = (
        [json.loads(line) for line in (args.data / name).read_bytes().splitlines()]
        for name in ("issues.jsonl", "releases.jsonl")
    )
    roots = {(release["package"], release["version"]): unpack(release, args.cache.resolve()) for release in releases}
    with tempfile.TemporaryDirectory() as scratch:
        if args.only != "time":
            print_accuracy(issues, roots, Path(scratch, "accuracy"))
        if args.only != "accuracy":
            django = max(release for release in roots if release[0] == "django")
            texts = sorted((i["issue"] for i in issues if (i["package"], i["version"]) == django), key=len)
            print_times(roots[django], texts[len(texts) // 2], Path(scratch, "time"), args.rounds)


if __name__ == "__main__":
    main()
