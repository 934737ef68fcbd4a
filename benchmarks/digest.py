"""Measure `digest`: completeness on labelled CI logs, then memory and time on generated ones.

Usage: python benchmarks/digest.py DATA_DIR [--chars 8000] [--megabytes 200]
"""

import argparse
import json
import re
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from autodev.agents.digest import digest

# Written apart from the digest's own cleaning, so that a fault there cannot hide here.
IGNORED = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z|(?:\x1b|\^\[)\[[\d;]*[A-Za-z]|##\[\w+\]|[\s\ufeff]")
STAMP = "2026-01-01T00:00:00.0000000Z "
FAILURE = "--- FAIL: TestNeedle (0.01s)"
SHAPES: dict[str, Callable[[int], str]] = {
    "passing tests": lambda n: f"{STAMP}tests/test_{n % 97}.py::test_case[{n}] \x1b[32mPASSED\x1b[0m [ 50%]\n",
    "an error on every line": lambda n: f"{STAMP}src/unit_{n:x}.c:{n}:1: error: unknown type name 'item_{n:x}'\n",
    "one line": lambda n: f"Receiving objects: {n}\r",
}


def missing_lines(text: str, expected: list[str]) -> int:
    held = IGNORED.sub("", text)
    return sum(IGNORED.sub("", line) not in held for line in expected)


def report_completeness(folder: Path, chars: int) -> None:
    cases = [json.loads(line) for line in (folder / "index.jsonl").read_text().splitlines()]
    complete_tails = complete_digests = 0
    print(f"{'lines missing from':58} raw tail  digest")
    for case in cases:
        path = folder / case["file"]
        text = path.read_bytes().decode(errors="replace")
        lines = text.split("\n")
        expected = [line for first, last in case["expected_lines"] for line in lines[first - 1 : last]]
        with path.open("rb") as log:
            from_digest = missing_lines(digest(log, chars), expected)
        from_tail = missing_lines(text[-chars:], expected)
        complete_tails += not from_tail
        complete_digests += not from_digest
        print(f"{path.name:58} {from_tail:8} {from_digest:7}")
    print(f"{f'complete, of {len(cases)}':58} {complete_tails:8} {complete_digests:7}")


def measure(path: Path, chars: int) -> str:
    started = time.perf_counter()
    with path.open("rb") as log:
        found = FAILURE in digest(log, chars)
    seconds = time.perf_counter() - started
    usage = resource.getrusage(resource.RUSAGE_SELF)
    peak = usage.ru_maxrss * 1024 / 1e6  # Linux counts in KiB.
    return f"peak {peak:.0f} MB, {seconds:.1f} s ({usage.ru_utime:.1f} s of CPU), planted failure found: {found}"


def report_cost(megabytes: int, chars: int) -> None:
    for name, line in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "job.log")
            with path.open("w", newline="") as log:
                size = count = 0
                for share, ending in ((0.5, FAILURE), (1, "##[error]Process completed with exit code 1.")):
                    while size < share * megabytes * 1e6:
                        size += log.write(line(count := count + 1))
                    log.write(f"\n{ending}\n")
            # A process for each log, so that each has its own peak.
            with ProcessPoolExecutor(1) as process:
                print(f"{megabytes} MB, {name}: {process.submit(measure, path, chars).result()}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the CI log digest.")
    parser.add_argument("data", type=Path, metavar="DATA_DIR", help="holds ci-logs/index.jsonl, or index.jsonl")
    parser.add_argument("--chars", type=int, default=8000)
    parser.add_argument("--megabytes", type=int, default=200, help="size of the generated logs; 0 skips them")
    arguments = parser.parse_args()
    nested = arguments.data / "ci-logs"
    report_completeness(nested if nested.is_dir() else arguments.data, arguments.chars)
    if arguments.megabytes:
        report_cost(arguments.megabytes, arguments.chars)


if __name__ == "__main__":
    main()
