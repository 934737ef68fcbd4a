"""Ruby: Bundler, RSpec, minitest and test-unit, and the outline of a test file."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from autodev.agents.languages.base import language, patterns, pins, syntax, xunit
from autodev.agents.languages.base.folder import Folder, first_match
from autodev.agents.languages.base.outline import Unit
from autodev.agents.languages.base.package import Package, Requirement, all_of
from autodev.agents.languages.base.results import DottedNames, Results, TestResult, join, report_lines
from autodev.agents.languages.base.syntax import Grammar, field, text
from autodev.agents.sandbox_paths import WORKDIR

if TYPE_CHECKING:
    from tree_sitter import Node

_TESTS = ("test/**/*_test.rb", "test/**/test_*.rb", "test/**/spec_*.rb", "test/**/*_spec.rb")
_SPECS = "spec/**/*_spec.rb"
_LOAD = """ruby -Ilib -Itest -Ispec -e 'Dir[*ARGV.shift(ARGV.size)].sort.each { |file| require "./#{file}" }'"""
_INPUTS = ("Gemfile*", "**/*.gemspec", "gemfiles/*", ".bundle/config", ".ruby-version")


async def _find(folder: Folder) -> list[Package]:
    gemspec = next(iter(folder.glob("*.gemspec")), "")
    gemfile, specification = await folder.text("Gemfile"), await folder.text(gemspec)
    floor = first_match(rf"required_ruby_version\b[^\d\n]{{1,40}}{pins.VERSION}", specification)
    ruby = await pins.required(folder, "ruby", Requirement("ruby", floor, True, folder.path(gemspec)), 2)
    # Bundler refuses any other than the Gemfile's own.
    if exact := first_match(rf"^ruby\W{{1,3}}{pins.VERSION}['\"]", gemfile):
        ruby = Requirement("ruby", exact, source=folder.path("Gemfile"))
    elif re.search(r"(?m)^ruby\b.*\.ruby-version", gemfile):
        ruby = ruby._replace(version=first_match(pins.VERSION, await folder.text(".ruby-version")))
    is_bundled = folder.has("Gemfile")
    setup = ("bundle install",) if is_bundled else ()
    command, source = await _test_command(folder, "bundle exec " if is_bundled else "", gemfile + specification)
    inputs, sources = tuple(map(folder.path, _INPUTS)), {"test_command": folder.path(source)} if source else {}
    return [Package(folder.name, setup, command, toolchains=(ruby,), inputs=inputs, sources=sources)]


async def _test_command(folder: Folder, run: str, gems: str) -> tuple[str | None, str]:
    """The command, and the file that declares it. Never rake's default task, which tends to run a linter too."""
    is_rails = folder.has("config/application.rb")
    has_rspec = folder.has(".rspec") or "rspec" in gems or "RSpec" in await folder.text("spec/spec_helper.rb")
    globs = [glob for glob in (*_TESTS, *([] if has_rspec else [_SPECS])) if folder.holds(glob)]
    commands, source = [f"{run}rspec"] if has_rspec and folder.holds(_SPECS) else [], ""
    has_task = re.search(
        r"TestTask\.(new|create)\b(?!\W{1,3}(?!test\b|do\b|t\|)\w)|task\W{1,3}test\b", await folder.text("Rakefile")
    )
    if globs and is_rails:
        commands.append(f"{run}rails test")
    elif globs and has_task and not folder.by_convention:
        commands, source = [*commands, f"{run}rake test"], "Rakefile"
    elif globs:
        commands.append(f"{run}{_LOAD} {shlex.join(globs)}")
    before = [f"{run}rake compile"] if folder.holds("ext/**/extconf.rb") else []
    before += [f"RAILS_ENV=test {run}rails db:test:prepare"] if is_rails and folder.has("config/database.yml") else []
    return " && ".join([*before, all_of(commands)]) if commands else None, source


def _complete(package: Package, words: Collection[str]) -> Package:
    is_missing = {"bundle", "gem"} & set(words) and all(each.program != "ruby" for each in package.toolchains)
    return replace(package, toolchains=(*package.toolchains, Requirement("ruby"))) if is_missing else package


def _narrow(command: str, files: Sequence[str]) -> str | None:
    files = [file for file in files if re.fullmatch(r"\w[\w./-]*\.rb", file)]
    if not files:
        return None
    if command.endswith(("rspec", "rails test")):
        return f"{command} {shlex.join(files)}"
    if command.endswith("rake test"):
        return f"{command} TEST='{{{','.join(files)}}}'"
    start, runner, rest = command.partition(_LOAD)
    return f"{start}{_LOAD} {shlex.join(files)}" if runner and not re.search(r"[;&|)]", rest) else None


def _read_report(kind: str, report: bytes, _names: DottedNames) -> Results:
    for line in report_lines(report) if kind == "ruby" else ():
        yield TestResult(join(line.file, line.name), line.outcome if line.name else "unloadable", line.trace)


def _is_row(node: Node) -> bool:
    table = node.parent
    loop = table.parent if table and table.type in ("array", "hash", "string_array") else None
    return loop is not None and text(field(loop, "method")).startswith("each") and "comment" not in node.type


_DIALECT = xunit.Dialect(
    Grammar(
        functions=("method", "singleton_method", "block", "do_block", "lambda"),
        strings=("string",),
        values=("integer", "float", "simple_symbol", "regex", "bare_string", "heredoc_content"),
        declarations={"assignment": ("left", "right")},
        loops=("for", "while", "until"),
        compounds=("array", "pair"),
        calls=("call",),
        variables=("identifier", "constant"),
        catches_failures=r"rescue\b.*\b(Exception|Assertion\w*|ExpectationNotMetError)\b",
    ),
    classes=("class",),
    methods=("method",),
    test=r"\ndef test_",
    skip_marks={
        r"^(RSpec\.)?x(it|specify|example|scenario|describe|context)\b|[ (]:skip\b|\bskip: (?!false)": "skipped",
        r"[ (]:pending\b|\bpending: ": "expected to fail",
        r", (if|unless): ": "skipped under a condition",
    },
    skip_calls={
        "skip|omit": "skipped",
        "pend|pending": "expected to fail",
        "omit_(if|unless)": "skipped under a condition",
    },
    is_row=_is_row,
    group_calls="[xf]?(describe|context)|feature|shared_(examples(_for)?|context)",
    test_calls="[xf]?(it|specify|example|scenario)|test",
    focus_marks=r"^(RSpec\.)?f(it|describe|context)\b|[ (]:focus\b|\bfocus: true",
    separator=" > ",
)


def _outline(path: str, source: bytes) -> list[Unit]:
    import tree_sitter_ruby

    return xunit.outline(_DIALECT, path, syntax.parse(tree_sitter_ruby.language(), source))


LANGUAGE = language.Language(
    "Ruby",
    suffixes=("rb", "rake"),
    manifests=("Gemfile", "*.gemspec"),
    find_packages=_find,
    loose_files=(*_TESTS, _SPECS),
    test_globs=(*_TESTS, _SPECS),
    lock_files=("Gemfile.lock",),
    tool_caches=(".rspec_status",),
    toolchains=(
        language.Toolchain(
            "Ruby",
            "ruby",
            registry_probe="bundle init && bundle add rake",
            prefix_arguments=("-e", "puts RbConfig::CONFIG['prefix']"),
            installs=(("RBENV_ROOT", "~/.rbenv", "versions/[0-9]*"), ("", "~/.rubies", "ruby-*")),
            variables={"GEM_HOME": "{home}"},
            conda=("ruby", "c-compiler", "make", "pkg-config"),  # Nearly every bundle holds a gem that is compiled.
            usual_series="3.3",
            conda_removed=("etc/gemrc",),  # It would have gems installed in the prefix, which is read-only.
        ),
    ),
    setup=language.SetupRules(
        online_variables={"BUNDLE_SILENCE_ROOT_WARNING": "true"},
        complete=_complete,
        dependency_folders=("vendor",),
    ),
    runner=language.Runner(
        variables={"RUBYOPT": "${RUBYOPT:-} -r$hooks/results.rb"},
        hook_files={"results.rb": Path(__file__).with_name("results.rb")},
        read_report=_read_report,
        narrow=_narrow,
        has_titles=True,
    ),
    messages=language.MessagePatterns(
        not_started=r"Bundler::GemNotFound|^Could not find gem |^Don't know how to build task",
        no_tests=r"^No examples found|^0 runs, 0 assertions",
        build_failed="LoadError",
        maybe_missing=r"^(LoadError|NameError: uninitialized constant|NoMethodError: undefined method \S+ for (?!nil))",
        frames=lambda trace: re.findall(rf"(?m)^from {WORKDIR}/(?!vendor/)([^:\n]+\.rb):\d+", trace),
    ),
    tests=language.TestRules(
        files=r"test[_-][^/]*\.rb|test/spec_[^/]*\.rb",
        support_files=r"\.rspec",
        outline=_outline,
        under_test=r"defined\?[( ]*(::)?(RSpec|Minitest)|env\.test\?|_ENV\W+[!=]= *[\"']test|\bcaller\b.*_(spec|test)",
    ),
    search=language.SearchRules((patterns.DECLARATION,), (patterns.IMPORT, patterns.QUOTED)),
)
