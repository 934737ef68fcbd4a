"""Expand package scripts into the steps that build and test, without linters, coverage, browsers and watch mode.

A script from which nothing has to go stays one call, so that it runs just as its authors run it.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from autodev.agents.languages.base import commands
from autodev.agents.languages.base.folder import matcher
from autodev.agents.languages.javascript.managers import Manager

RUNNERS = ("vitest", "jest", "mocha", "ava", "tap", "tape", "jasmine", "uvu", "qunit", "borp")
_MOST_COMMANDS, _DEEPEST, _LONGEST = 500, 20, 4000  # Scripts can call each other without end.

_WORD = re.compile(r"""(?:[^\s'"\\]|\\.|'[^']*+'|"(?:[^"\\]|\\.)*+")++""")
_CALL = re.compile(
    r"(?:npm|pnpm|yarn|bun(?! test)|node(?= --run))(?: (?:-s|--silent|--if-present|--run|run|run-script))*+"
    r" (\w[\w:./-]*+)(?: (?:-s|--silent|--if-present)\b)*+(.*)"
)
_RUNS_MEMBERS = re.compile(
    r"\b(?:npm|pnpm|yarn|bun) (?:.* )?(?:-r|-F|--recursive|--filter|-ws?|--workspaces?|workspaces?)\b"
    r"|\b(?:turbo|lerna|nx)\b"
)
_INSTALLS = r"\b(?:npm|pnpm|yarn|bun) (?:install|i|ci|add)(?!\S)"  # Tests have no network.
_NOT_TESTS = re.compile(
    r"(?:semistandard|ts-standard|jshint|jscs|tslint|gts|dprint|oxfmt|eclint|editorconfig-checker|cspell|remark|flow"
    r"|lockfile-lint|installed-check|ls-engines|depcheck|madge|dtslint|tstyche|vue-tsc|svelte-check|husky|size-limit"
    r"|type-coverage|bundlesize|bundlewatch|npm audit|karma|playwright|cypress|wdio|testem|testcafe"
    r"|web-test-runner|wtr|airtap|zuul|mochify|deno|evalmd"
    r"|vitest (?:bench|typecheck|.*--browser(?!\S*false)|.*--typecheck.only))(?![\w-])"
)
_NOT_TESTS_BY_NAME = re.compile(
    r"(?:^|[:_-])(?:\w*lint|format|fmt|prettier|style|spell\w*|types?|typings|type-?check|dts|tsd|flow|size|audit|docs?"
    r"|browsers?|karma|chrom\w+|firefox|playwright|cypress|e2e|sauce|watch|bench\w*|perf|deno|examples?)(?:$|[:_-])"
)
BUILD_NAME = re.compile("build|compile|transpile|prepare|bundle|generate|codegen")
_TEST_NAME = re.compile(r"(?!pre|post).*(?:test|spec|unit|cov)")
_UNWANTED_OPTION = re.compile(
    r" (?:--(?:watch(?:All)?|ui|typecheck|100|check-coverage|lines|functions|branches|statements"
    r"|(?:collect-?)?[cC]overage(?![=.]\S*false)[\w.-]*|shard"
    r"""|experimental-test-coverage|test-coverage[\w-]*)(?:=(?:[^\s'"]|'[^']*+'|"(?:[^"\\]|\\.)*+")*+"""
    r"""| '\{[^']*+'| \d[\d/]*+| true)?|(?<=vitest )(?:watch|dev))(?!\S)"""
)


class Step(NamedTuple):
    text: str
    is_test: bool = False
    runner: str = ""  # If it is a known one.
    runs_members: bool = False


@dataclass
class Scripts:
    """One package's scripts."""

    scripts: Mapping[str, str]
    manager: Manager
    # What a runner is told so that it measures no coverage, where its settings or its defaults would have it do so.
    no_coverage: Mapping[str, str] = field(default_factory=dict)
    nyc_loads_code: bool = False  # Its settings name a compiler that the tests need.
    only_checked: Collection[str] = ()  # The tsconfig files with which tsc writes no code.
    programs: set[str] = field(default_factory=set)  # All that the steps so far call.
    _expanded: int = 0

    def run(self, name: str) -> list[Step]:
        return self.expand(self._call(name)) if name in self.scripts else []

    def called(self, command: str) -> str:
        """The script that a command runs, if any."""
        call = len(command) <= _LONGEST and _CALL.fullmatch(_take_apart(command)[1])
        return call[1] if call and call[1] in self.scripts and not _RUNS_MEMBERS.search(command) else ""

    def expand(self, command: str, inside: Sequence[str] = ()) -> list[Step]:
        """The steps of one simple command. If it needs no change, that is one step with the same text."""
        self._expanded += 1
        if self._expanded > _MOST_COMMANDS or len(inside) > _DEEPEST or len(command) > _LONGEST:
            return [Step(command)]
        prefix, rest = _take_apart(command)
        words = _WORD.findall(rest)
        program = commands.without_launchers(rest).partition(" ")[0]
        if program in ("nyc", "c8", "istanbul"):
            return self._uncovered(prefix, words, [*inside, ""])
        if inner := self._run_all(program, commands.words(commands.without_launchers(rest))[1:]):
            return _as_one(command, [(prefix + each, self.expand(prefix + each, inside)) for each in inner])
        if (name := self.called(command)) and (call := _CALL.fullmatch(rest)):
            first, _, passed_on = call[2].partition(" -- ")
            first = re.sub(r" -\S*", "", first) if program == "npm" else first  # npm takes those options for itself.
            return self._script(name, prefix, f"{first} {passed_on}".rstrip(), inside, command)
        bare = re.sub(r"^(?:yarn|pnpm)(?: run)? (?!-)", "", commands.without_launchers(rest))
        tsc = re.fullmatch(r"tsc(?: (?:-p|--project|-b|--build)(?:[ =](?:\./)?(\S+))?)?", bare)
        only_checks = tsc and (tsc[1] or "tsconfig.json") in self.only_checked
        if commands.is_lint_or_report(bare) or _NOT_TESTS.match(bare) or re.match(_INSTALLS, rest) or only_checks:
            return []
        if _RUNS_MEMBERS.search(rest):
            return [Step(command, runs_members=True, is_test=bool(re.search(r"\btest", rest)))]
        runner = _runner(words)
        self.programs |= {program, bare.partition(" ")[0], runner}
        if not runner:
            return [Step(command, bool(re.match(r"(?:node|tsx|ts-node|babel-node|sh|bash) .*(?:test|spec)", bare)))]
        plain = _UNWANTED_OPTION.sub("", " " + " ".join(words[: words.index("|")] if "|" in words else words)).strip()
        more = [option for option in self.no_coverage.get(runner, "").split() if option not in words]
        plain = " ".join([plain, *more]) if {"||", "--no-coverage"}.isdisjoint(words) else plain
        return [Step(command if plain == rest else prefix + plain, True, runner)]

    def _call(self, name: str) -> str:
        is_short = name == "test" and self.manager.name != "bun"
        return f"{self.manager.name} {'' if is_short else 'run '}{name}"

    def _script(self, name: str, prefix: str, arguments: str, inside: Sequence[str], command: str) -> list[Step]:
        if _NOT_TESTS_BY_NAME.search(name) and not BUILD_NAME.search(name):
            return []
        if name != "test" and _TEST_NAME.match(name) and re.search(_INSTALLS, self.scripts[name]):
            return []
        is_test = bool(_TEST_NAME.match(name))
        if name in inside or "npm_" in self.scripts[name]:
            return [Step(command, is_test)]

        def parts(script: str, arguments: str = "") -> list[tuple[str, list[Step]]]:
            text = self.scripts.get(script, "") + arguments
            if len(text) > _LONGEST:
                return [(text, [Step(text)])]
            own = [prefix + each for each in commands.split(text)]
            if any(re.match(r"(?:cd|export|set|source|\.|trap|\w+=\S*$)(?!\S)", each) for each in commands.split(text)):
                runner = _runner(_WORD.findall(text))  # Its commands depend on each other's shell.
                whole = f"({f'export {prefix}; ' if prefix else ''}{text})"
                return [(whole, [Step(whole, bool(runner), runner)])]
            return [(each, self.expand(each, [*inside, name])) for each in own]

        before, after = ([], []) if self.manager.is_modern_yarn else (parts(f"pre{name}"), parts(f"post{name}"))
        main = parts(name, arguments)
        if is_test and not any(step.is_test for _, steps in main for step in steps):
            # An unknown runner: the last command that is left.
            for steps in [steps for _, steps in main if steps][-1:]:
                steps[-1] = steps[-1]._replace(is_test=not re.match("tsc|echo|exit", steps[-1].text))
        steps = _as_one(command, before + main + after)
        is_build = BUILD_NAME.search(name) and not is_test
        return [step._replace(is_test=bool(step.runner)) for step in steps] if is_build else steps

    def _uncovered(self, prefix: str, words: list[str], inside: Sequence[str]) -> list[Step]:
        """The steps of the command that a coverage tool runs."""
        starts = ("npm", "pnpm", "yarn", "node", "tsx", "ts-node", "cross-env", "npx", "run-s", "npm-run-all")
        tool = next((at for at, word in enumerate(words) if word.endswith(("nyc", "c8", "istanbul"))), 0) + 1
        at = next((at for at in range(tool, len(words)) if words[at] in starts or _runner(words[at : at + 1])), None)
        if at is None and {"report", "check-coverage", "merge"} & set(words[tool : tool + 1]):
            return []
        if at is None or self.nyc_loads_code or any(re.match("--require|-i$", word) for word in words[tool:at]):
            text = " ".join([*words[:tool], "--check-coverage=false", *words[tool:]])
            return [Step(prefix + text, True, _runner(words))]
        is_istanbul = words[tool - 1].endswith("istanbul")  # It takes the command's options after two dashes.
        return self.expand(prefix + " ".join(word for word in words[at:] if word != "--" or not is_istanbul), inside)

    def _run_all(self, program: str, words: list[str]) -> list[str]:
        """The commands that npm-run-all, concurrently or `pnpm run /^test:/` starts. Any other program starts none."""
        if program == "pnpm" and (start := re.fullmatch(r"run /\^([\w:-]+)(?:\.\*)?/", " ".join(words))):
            return [self._call(name) for name in self.scripts if name.startswith(start[1])][:50]
        if program not in ("npm-run-all", "npm-run-all2", "run-s", "run-p", "concurrently"):
            return []
        found: list[str] = []
        for word in words[:30]:
            pattern, _, arguments = re.sub("^(?:npm|pnpm|yarn|bun):", "", word).partition(" ")
            # As a path, in which `*` stays within one part of the name. With concurrently it does not.
            matches = matcher([pattern.replace(":", "/").replace("**", "**/*")])
            names = [name for name in self.scripts if matches(name.replace(":", "/"))]
            if program == "concurrently" and " " in word and not re.match(r"\w+:", word):
                found += commands.split(word)
            else:
                found += [f"{self._call(name)} {arguments}".strip() for name in names]
        return list(dict.fromkeys(found))[:50]


def _take_apart(command: str) -> tuple[str, str]:
    """The variables that are set for a command, with cross-env too, and the command."""
    words = _WORD.findall(command)
    at = next((at for at, word in enumerate(words) if not re.match(r"\w+=|(?:cross-)?env$", word)), len(words))
    return "".join(f"{word} " for word in words[:at] if "=" in word), " ".join(words[at:])


def _runner(words: Sequence[str]) -> str:
    if "--test" in words or list(words[:2]) == ["bun", "test"]:
        return words[0] if words[0] == "bun" else "node"
    names = [word.rpartition("/")[2].removesuffix(".js") if "node_modules/" in word else word for word in words]
    return next((name.lstrip("_") for name in names if name.lstrip("_") in RUNNERS), "")


def _as_one(command: str, parts: list[tuple[str, list[Step]]]) -> list[Step]:
    """The steps of a command's parts, or the command itself if those are as they were, and no test can hide another."""
    steps = [step for _, own in parts for step in own]
    is_intact = all([step.text for step in own] == [text] for text, own in parts)
    if steps and is_intact and not any(step.is_test for step in steps[:-1]):
        return [steps[-1]._replace(text=command)]
    return [step for step in steps if not re.fullmatch(r"(?:echo|date)\b[^>|]*", _take_apart(step.text[:_LONGEST])[1])]
