"""Measure on real bug fixes how many are proven with no configuration, and that none is once its fix is taken out.

Each fix is judged three times: as it is, with only its tests, and with its tests and a harmless statement in each
function that it changed. Which commits are taken depends on their message and size, never on a verdict.
"""

import argparse
import ast
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from autodev.agents.evidence import Baseline, verify
from autodev.agents.evidence.layout import files_with_tests, on_test_side
from autodev.agents.languages import language_of
from autodev.agents.workspace import Workspaces
from autodev.handlers.cli.repository import LocalRepository, open_repository
from autodev.handlers.cli.verify import NoRecipe, set_up

GOAL = 0.9
MOST_FILES, MOST_PRODUCT_FILES, MOST_PRODUCT_LINES = 12, 4, 80
FIXES = re.compile(r"(?i)\b(fix(e[sd])?|bug(fix)?|regression)\b")
OTHER_WORK = re.compile(
    r"(?i)^\W*(add|feat|implement|support|refactor|chore|bump|release|revert|build|perf|style)"
    r"|^merge (remote|branch|tag)|\b(typos?|spelling|doc(string)?s?|ci|tests?)\b"
    r"|\b(\w*lint\w*|flake8|ruff|mypy|pyright|typing|type (hint|annotation)s?)\b"
)
NOT_PRODUCT = re.compile(r"^(docs?|examples?|bench\w*|scripts)/|(^|/)(setup|noxfile)\.py$|\.d\.ts$|\.config\.\w+$")
FUNCTION_START = re.compile(r"(?!\s*(switch|select|class|type|interface|enum|struct)\b).*(\)[^(){};=]*|=> *)\{\s*$")
HARMLESS = {"Python": "str()", "Go": "var _ = 0", "C and C++": "enum {{ unrelated_{line} }};"}
COLUMNS = ("repository", "fixes", "proven", "fixed and changed", "missed", "negatives", "falsely proven")

Record = dict[str, Any]


@dataclass(frozen=True)
class Fix:
    clone: Path
    base: str
    head: str
    title: str
    product: list[str]
    tests: list[str]


def git(clone: Path, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", clone, *arguments], check=True, capture_output=True)
    return done.stdout.decode(errors="surrogateescape")


def mine(clone: Path, since: str) -> Iterator[Fix]:
    """The commits of the main line, newest first, that say that they fix something, and change product and tests."""
    for entry in git(clone, "log", "--first-parent", f"--since={since}", "-z", "--format=%H %P%n%B").split("\0"):
        commits, _, message = entry.partition("\n")
        title = re.sub(r"\AMerge pull request .*\n+(?=\S)", "", message).partition("\n")[0]
        if len(commits.split()) < 2 or not FIXES.search(message) or OTHER_WORK.search(title):
            continue
        head, base = commits.split()[:2]
        rows = [row.split("\t", 2) for row in git(clone, "diff", "--numstat", "--no-renames", base, head).splitlines()]
        sizes = {path: (int(added), int(gone)) if added != "-" else (1, 0) for added, gone, path in rows}
        tests = on_test_side(sizes, git(clone, "ls-tree", "-r", "--name-only", head).splitlines())
        product = [path for path in sizes.keys() - tests if language_of(path).name and not NOT_PRODUCT.search(path)]
        is_modest = len(sizes) <= MOST_FILES and sum(sum(sizes[path]) for path in product) <= MOST_PRODUCT_LINES
        if is_modest and 0 < len(product) <= MOST_PRODUCT_FILES and any(sizes[path][0] for path in tests):
            yield Fix(clone, base, head, title, sorted(product), sorted(tests))


def harmless_places(path: str, source: str, changed: Sequence[int]) -> dict[int, str]:
    """Where a statement can go near each changed line: how many lines come before it, and its indentation."""
    lines = source.split("\n")
    if path.endswith(".py"):
        functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
        bodies = [(node, node.body[bool(ast.get_docstring(node)) :]) for node in functions]
        starts = [
            min(each.lineno for each in (body[0], *getattr(body[0], "decorator_list", ()))) - 1
            for node, body in bodies
            if body and body[0].lineno > node.lineno and any(node.lineno <= at <= node.end_lineno for at in changed)
        ]
        return {at: lines[at].removesuffix(lines[at].lstrip()) for at in starts}
    blocks = [at for at, line in enumerate(lines, 1) if FUNCTION_START.match(line) or line.rstrip() == "{"]
    return {max(before): "\t" for line in changed if (before := [at for at in blocks if at <= line])}


def with_harmless_change(fix: Fix, path: str, source: str) -> str:
    """The base's file with a statement that does nothing in each function that the fix changed, or else at its end."""
    changed = re.findall(r"(?m)^@@ -(\d+)", git(fix.clone, "diff", "--unified=0", fix.base, fix.head, "--", path))
    lines, statement = source.split("\n"), HARMLESS.get(language_of(path).name, "Date.now();")
    places = harmless_places(path, source, list(map(int, changed))) or {len(lines): ""}
    for at in sorted(places, reverse=True):
        lines.insert(at, places[at] + statement.format(line=at))
    return "\n".join(lines)


async def variants(fix: Fix, local: LocalRepository, workspaces: Workspaces) -> dict[str, str]:
    """The commit for each way in which a fix is judged."""
    patch = git(fix.clone, "diff", "--binary", "--no-renames", fix.base, fix.head, "--", *fix.tests)
    checkout = await workspaces.checkout("variant", local.mirror, fix.base, patch=os.fsencode(patch))
    removed = await checkout.commit_to("Only the tests", [fix.base])
    for path in fix.product:
        if (file := checkout.path / path).is_file():
            file.write_bytes(os.fsencode(with_harmless_change(fix, path, os.fsdecode(file.read_bytes()))))
    return {"fix": fix.head, "removed": removed, "unrelated": await checkout.commit_to("Unrelated", [fix.base])}


async def judge(fix: Fix, options: argparse.Namespace) -> dict[str, Record]:
    """The evidence for each variant. They share the recipe and the base's runs."""
    with tempfile.TemporaryDirectory(prefix="autodev-verdicts-") as folder:
        async with open_repository(fix.clone, [fix.base, fix.head], os.environ) as local:
            try:
                recipe, suites = await set_up(local, fix.head, None, head_may_install=True)  # As the Action does.
            except NoRecipe as error:
                return {"fix": {"verdict": "no_recipe", "not_run": [error.cause, error.log[:1000]]}}
            workspaces, files = Workspaces(Path(folder)), await local.mirror.files(fix.head)
            near = [path for path in files_with_tests(files) if path in fix.tests]
            cut = [replace(suite.cut_to(near), too_long=True) for suite in suites] if options.short else suites
            known, found = dict(recipe.trial.baseline.runs), {}
            for name, head in (await variants(fix, local, workspaces)).items():
                began, baseline = time.monotonic(), Baseline(runs=known)
                evidence = await verify(
                    workspaces,
                    "verify",
                    local.mirror,
                    recipe.environment.sandbox,
                    base=fix.base,
                    head=head,
                    suites=suites if name == "fix" else cut,
                    timeout=local.tester.settings.test_seconds,
                    baseline=baseline,
                )
                known |= baseline.runs
                facts = evidence.model_dump(mode="json", exclude={"excerpt"} if name != "fix" or evidence.ok else None)
                found[name] = {key: fact for key, fact in facts.items() if fact}
                found[name]["seconds"] = round(time.monotonic() - began)
            return found


def column_of(evidence: Mapping[str, Any]) -> str:
    if evidence["verdict"] == "behaviour_changed" and evidence.get("fixed"):
        return "fixed and changed"
    return "proven" if evidence["verdict"] == "proven" else "missed"


def report(records: Sequence[Record]) -> bool:
    """Print the table and the misses, and say whether the goal is met."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for record in records:
        negatives = [record[name] for name in ("removed", "unrelated") if name in record]
        wrong = sum(column_of(evidence) != "missed" for evidence in negatives)
        counts[record["repository"]].update(
            {"fixes": 1, column_of(record["fix"]): 1, "negatives": len(negatives), "falsely proven": wrong}
        )
        if wrong or column_of(record["fix"]) == "missed":
            verdict = "FALSELY PROVEN" if wrong else record["fix"]["verdict"]
            print(f"{record['repository']} {record['commit'][:8]} {verdict}: {record['title']}")
    total = counts["all"] = sum(counts.values(), Counter())
    rows = ([name, *(count[column] for column in COLUMNS[1:])] for name, count in counts.items())
    for cells in (COLUMNS, ["---"] * len(COLUMNS), *rows):
        print("|", " | ".join(map(str, cells)), "|")
    return not total["falsely proven"] and total["fixes"] - total["missed"] >= GOAL * total["fixes"]


def read_records(files: Sequence[Path]) -> list[Record]:
    lines = (line for file in files if file.exists() for line in file.read_text("utf-8-sig").split("\n"))
    return [json.loads(line) for line in lines if line.strip()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, nargs="*", help="git repositories; with none, only the table is printed")
    parser.add_argument("--results", type=Path, action="append", required=True, help="the first one is added to")
    parser.add_argument("--start", type=int, default=0, help="how many of each repository's newest fixes to pass over")
    parser.add_argument("--stop", type=int, default=10, help="where to stop, counted in the same way")
    parser.add_argument("--since", default="2023-06-01", help="older commits often do not build with today's tools")
    parser.add_argument("--list", action="store_true", help="only name the fixes")
    parser.add_argument("--short", action="store_true", help="judge the negatives by the changed test files alone")
    options = parser.parse_args()
    for clone in map(Path.resolve, options.clones):
        for number, fix in islice(enumerate(mine(clone, options.since)), options.start, options.stop):
            print(clone.name, number, fix.head[:8], fix.title, file=sys.stderr, flush=True)
            if options.list or any(record["commit"] == fix.head for record in read_records(options.results)):
                continue
            record = {"repository": clone.name, "number": number, "commit": fix.head, "title": fix.title}
            record |= {"short": options.short} | asyncio.run(judge(fix, options))
            with options.results[0].open("a") as file:
                file.write(json.dumps(record) + "\n")
    sys.exit(not options.list and not report(read_records(options.results)))


if __name__ == "__main__":
    main()
