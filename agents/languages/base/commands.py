"""Take shell scripts apart, and tell what a command is for. Nothing is run."""

import re
import shlex
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""'[^']*+'?|"(?:[^"\\]|\\.)*+"?|`[^`]*+`?|\$\{[^}]*+\}?|\\.|(?<!\S)#[^\n]*+|&&|\|\||[ \t]++"""
    r"""|[^\s'"`\\;&|()$]++|.""",
    re.DOTALL,
)
_OPENS, _CLOSES = ("if", "for", "while", "until", "case", "{"), ("fi", "done", "esac", "}")
_BEFORE_A_COMMAND = ("", "\n", ";", "&&", "||", "|", "(", ")", "{", "then", "do", "else", "!")
_LAUNCHERS = re.compile(
    r"(?:(?:\w++=\S*+|sudo|env|time|xvfb-run|npx|bunx|uvx|\S*python[\d.]* -\w*m|(?:uv|poetry|pdm|pipx|pipenv|hatch) run"
    r"|(?:bundle|npm|pnpm|yarn) exec|--?\S++) )*+(?:\S*/)?"
)
_LINTERS = (
    "ruff|flake8|black|isort|pylint|pyflakes|pycodestyle|pydocstyle|bandit|mypy|pyright|basedpyright|ty|pyrefly"
    "|stubtest|pre-commit|prek|codespell|typos|zizmor|actionlint|shellcheck|check-manifest|eslint|prettier|biome|oxlint"
    "|xo|standard|stylelint|tsd|attw|publint|knip|markdownlint|gofmt|goimports|golint|golangci-lint|staticcheck"
    "|govulncheck|go vet|go fmt|cargo (?:fmt|clippy|audit|deny)|clang-format|clang-tidy|cppcheck|cpplint|rubocop"
    "|standardrb|phpcs|php-cs-fixer|phpstan|psalm|dotnet format|tsc .*--noEmit"
)
_REPORTERS = (
    "codecov|coveralls|goveralls|codacy|lcov|gcov|gcovr|genhtml|diff-cover|go tool cover|twine|gh"
    "|coverage (?:report|xml|html|json|lcov|combine|erase)|(?:nyc|c8) (?:report|check-coverage)|(?:npm|cargo) publish"
)
_BY_NAME = (
    r"(?:(?:npm|pnpm|yarn|bun|composer)(?: run| run-script)?|make|just|rake|tox(?: run)? -e|nox -s) "
    r"(?:[\w-]{1,40}:)?(?:lint|format|fmt|style|prettier|eslint|flake8|mypy|typing|types|type-?check|codecov|coveralls)"
    r"(?:[:-]\S*)?$"
)


def split(script: str) -> Iterator[str]:
    """A script's commands, in order. A pipeline, `a || b` and a whole `if` or loop each count as one.

    Reading stops at a here-document, whose lines are no commands.
    """
    tokens: list[str] = []
    blocks, brackets, last = 0, 0, ""
    for token in _TOKEN.findall(script.replace("\r\n", "\n").replace("\\\n", "")):
        if token.startswith("<<") and not token.startswith("<<<"):
            return
        if token.startswith("#") or (token == "\n" and last in ("|", "||")):
            continue
        if last in _BEFORE_A_COMMAND:
            blocks = max(0, blocks + (token in _OPENS) - (token in _CLOSES))
        brackets = max(0, brackets + (token == "(") - (token == ")"))
        last = token if token.strip(" \t") else last
        if token in ("\n", ";", "&&") and not blocks and not brackets:
            yield from filter(None, ["".join(tokens).strip()])
            tokens = []
        else:
            tokens.append(token if token.strip(" \t") else " ")
    yield from filter(None, ["".join(tokens).strip()])


def words(command: str) -> list[str]:
    """A command's words without their quotes. There are none if a quote is left open."""
    try:
        return shlex.split(command)
    except ValueError:
        return []


def without_launchers(command: str) -> str:
    """A command from its program's name on: `A=1 uv run --locked bin/ruff check` gives `ruff check`."""
    start = _LAUNCHERS.match(command)
    return command[start.end() if start else 0 :]


def is_lint_or_report(command: str) -> bool:
    """Whether a command lints, checks types, reports coverage or uploads. Running tests under coverage is not that."""
    return bool(re.match(rf"(?:{_LINTERS}|{_REPORTERS})(?![\w-])|{_BY_NAME}", without_launchers(command)))
