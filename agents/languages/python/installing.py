"""The commands that install a project and what its tests need, with pip, uv, Poetry, PDM or Pipenv."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from autodev.agents.languages.base.folder import Folder, Table, first_match, strings, table
from autodev.agents.languages.python.steps import Step, is_known, options

PIP = "python3 -m pip install"
# With no lock file, take the releases that the project's own CI saw: later ones often break a suite. An old pip ignores
# the variable, and the dry run finds out whether the index tells upload times.
AS_OF_THE_COMMIT = (
    f"{PIP} -q -U pip && export PIP_UPLOADED_PRIOR_TO=$(git log -1 --format=%cI) && {PIP} -q --dry-run -I pip"
    " || unset PIP_UPLOADED_PRIOR_TO"
)
MANAGERS = ("uv", "poetry", "pdm", "pipenv")

_FOR_TESTS = ("dev", "develop", "development", "test", "tests", "testing", "lint", "typing")
_FORMS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt")
REQUIREMENTS = (
    *("requirements.txt", "requirements/base.txt", "tests/requirements.txt"),
    *(form.format(name) for name in _FOR_TESTS for form in _FORMS),
    *(form.format(name) for name in _FOR_TESTS for form in ("requirements/{}.txt", "requirements/requirements-{}.txt")),
)
# They start the tests or upload the results, and neither is done here.
_NOT_NEEDED = re.compile(r"pip|tox(?:-.*)?|nox|hatch|poetry|pdm|pipenv|uv|pre-commit.*|prek|twine|codecov|.*coveralls")
_INDEXES = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--only-binary", "--no-binary")
_FILES = {"-r": "-r", "--requirement": "-r", "--requirements": "-r", "-c": "-c", "--constraint": "-c"}
_PIP_VALUES = (*_INDEXES, *_FILES, "-e", "--editable", "--group", "--extra", "--upgrade-strategy", "--python", "-p")
_PIP_VALUES += ("--resolution", "--progress-bar", "--cache-dir", "--use-feature", "--timeout", "--retries", "-C")
# The options that choose what a manager installs: those with a value, and those without.
_CHOICES = {
    "uv": (("--extra", "--group", "--no-group"), ("--all-extras", "--all-groups", "--no-dev", "--no-default-groups")),
    "poetry": (("-E", "--extras", "--with", "--without", "--only"), ("--all-extras", "--all-groups", "--no-root")),
    "pdm": (("-G", "-dG", "--group", "--with", "--without"), ("--no-self",)),
    "pipenv": ((), ()),
}


def is_install(words: Sequence[str]) -> bool:
    return bool(re.match(r"(?:(?:uv )?pip|poetry|pdm|pipenv) (?:install|sync) |uv sync ", " ".join([*words[:3], ""])))


async def by_convention(folder: Folder, pyproject: Table) -> list[Step]:
    """The installs of the files, extras and groups that are named like `dev` or `test`."""
    at, tools = Step((), folder=folder.name), table(pyproject, "tool")
    optional = table(pyproject, "project", "optional-dependencies") or table(tools, "poetry", "extras")
    extras = [name for name in _FOR_TESTS if name in optional]
    known = table(pyproject, "dependency-groups") | table(tools, "poetry", "group")
    groups = [name for name in _FOR_TESTS if name in known]

    def chosen(extra: str, group: str) -> list[str]:
        return [*(f"{extra}={name}" for name in extras), *(f"{group}={name}" for name in groups)]

    if folder.has("uv.lock"):
        return [at.running("uv", "sync", *chosen("--extra", "--group"))]
    if folder.has("poetry.lock") or table(tools, "poetry"):
        return [at.running("poetry", "install", *chosen("--extras", "--with"))]
    if folder.has("pdm.lock") or table(tools, "pdm", "dev-dependencies"):
        return [at.running("pdm", "install", *chosen("--group", "--group"))]
    if folder.has("Pipfile"):
        return [at.running("pipenv", "install")]
    legacy = await folder.text("setup.py") + await folder.text("setup.cfg")
    extras += [name for name in _FOR_TESTS if re.search(rf"""(?m)["']{name}["'] *:|^{name} *=""", legacy)]
    files = [word for name in REQUIREMENTS for word in ("-r", name)]
    # Apart, because pip takes nothing else together with requirements that have hashes.
    return [at.running("pip", "install", *files), at.running("pip", "install", *chosen("--extra", "--group"))]


@dataclass
class Installer:
    """Turns install steps into set-up commands, which run in the package's folder."""

    folder: Folder
    pyproject: Table
    files: list[str] = field(default_factory=list)  # The requirements files that the commands read.
    _extras: list[str] = field(default_factory=list)
    _is_asked_for: bool = False  # The project itself.

    def commands(self, steps: Sequence[Step]) -> list[str]:
        found: list[str] = []
        is_managed = False
        for step in steps:
            if "pip" in step.words[:2]:
                found += self._pip(step)
            elif step.folder == self.folder.name:
                found.append(self._manager(step))
                is_managed |= step.words[0] != "pipenv"
        # Last, since a dependency that needs the project would replace it with a release.
        project = [] if is_managed and not self._extras else self._project()
        is_declared = any(step.source for step in steps)
        if is_declared and not self._is_asked_for and not self._extras:
            project = [f"{command} || true" for command in project]  # The job does without, so it may not build.
        commands = list(dict.fromkeys(found + project))
        return [AS_OF_THE_COMMIT, *commands] if is_declared and commands and not is_managed else commands

    def _manager(self, step: Step) -> str:
        has = self.folder.has
        start = {
            "uv": f"uv sync {'--frozen ' * has('uv.lock')}--inexact --all-packages",
            "poetry": "poetry install --no-interaction",
            "pdm": "pdm sync" if has("pdm.lock") else "pdm install",
            "pipenv": "pipenv sync --dev" if has("Pipfile.lock") else "pipenv install --dev --skip-lock",
        }[step.words[0]]
        with_value, flags = _CHOICES[step.words[0]]
        given = options([word.replace("--only-group", "--group") for word in step.words[2:]], with_value)
        kept = [pair for pair in given if pair[0] in flags or (pair[0] in with_value and pair[1] and is_known(pair[1]))]
        return " ".join([start, *(shlex.quote(word) for pair in dict.fromkeys(kept) for word in pair if word)])

    def _pip(self, step: Step) -> Iterator[str]:
        wanted: list[str] = []
        settings: list[str] = []
        for option, value in options(step.words[2 + (step.words[0] == "uv") :], _PIP_VALUES):
            if option in _INDEXES and is_known(value):
                settings += [option, value]
            elif option == "--all-extras":
                self._extras += table(self.pyproject, "project", "optional-dependencies")
            elif option == "--extra":
                self._extras.append(value)
            elif option == "--group":
                listed = _group(table(self.pyproject, "dependency-groups"), value.rpartition(":")[2], set())
                wanted += [word for each in listed for word in self._requirement(step, each)]
            elif option in _FILES or (not option and value.endswith(".txt")):
                (settings if _FILES.get(option) == "-c" else wanted).extend(self._file(step, option, value))
            elif option in ("", "-e", "--editable"):
                wanted += self._requirement(step, value)
        remote = [word for word in wanted if "://" in word]
        if rest := [word for word in wanted if word not in remote]:
            yield f"{PIP} {shlex.join([*settings, *rest])}"
        # Only registries are sure to be reachable, and most tests do without such a package.
        yield from (f"{PIP} {shlex.quote(word)} || true" for word in remote)

    def _relative(self, step: Step, word: str) -> str:
        return posixpath.relpath(f"/{step.path(word)}", f"/{self.folder.name}")

    def _file(self, step: Step, option: str, word: str) -> list[str]:
        if not self.folder.has(name := self._relative(step, word)) or not is_known(name) or name.endswith(".toml"):
            return []
        self.files.append(name)
        return [_FILES.get(option, "-r"), name]

    def _requirement(self, step: Step, text: str) -> list[str]:
        """The words that install it. The project itself is only noted, in whichever form it is named."""
        target, extras = first_match(r"^([^\[]*)", text), first_match(r"^[^\[]*+\[([\w, .-]*)\]", text)
        name = _canonical(first_match(r"^([\w.-]*)", text))
        is_path = "://" not in text and bool(re.match(r"\.|[\w.-]*+/", target))
        path = self._relative(step, target) if is_path else ""
        is_build = is_path and path.startswith("dist/")
        if path == "." or is_build or name == _canonical(str(table(self.pyproject, "project").get("name"))):
            self._extras += re.findall(r"[\w.-]+", extras)
            self._is_asked_for = True
            return []
        if not text or not is_known(text) or text.startswith("-") or _NOT_NEEDED.fullmatch(name):
            return []
        if not is_path:
            return [text]
        manifests = [file for file in (f"{path}/pyproject.toml", f"{path}/setup.py") if self.folder.has(file)]
        self.files += manifests
        return ["-e", f"./{path}{f'[{extras}]' if extras else ''}"] if manifests else []

    def _project(self) -> list[str]:
        """Install the project so that it follows the checkout, or its dependencies if it is no package."""
        project, extras = table(self.pyproject, "project"), list(dict.fromkeys(filter(is_known, self._extras)))
        may_be_built = self._is_asked_for or self.folder.holds("src/**/*.py")
        if self.folder.has("setup.py") or "build-system" in self.pyproject or (project and may_be_built):
            words = ["-e", f".[{','.join(extras)}]" if extras else "."]
        else:
            optional = [item for name in extras for item in strings(table(project, "optional-dependencies").get(name))]
            words = list(filter(is_known, strings(project.get("dependencies")) + optional))
        return [f"{PIP} {shlex.join(words)}"] if words else []


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _group(groups: Table, name: str, seen: set[str]) -> Iterator[str]:
    """The requirements in a dependency group, since the pip that comes with most Pythons has no `--group`."""
    if name not in seen and len(seen) < 100 and isinstance(items := groups.get(name), list):
        seen.add(name)
        yield from strings(items)
        for included in strings([table(item).get("include-group") for item in items]):
            yield from _group(groups, included, seen)


async def with_included(folder: Folder, names: Sequence[str]) -> list[str]:
    """Requirements files, with those that they name."""
    files = list(dict.fromkeys(names))
    for file in files:
        for name in re.findall(r"(?m)^(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", await folder.text(file)):
            if (path := posixpath.normpath(posixpath.join(posixpath.dirname(file), name))) not in files:
                files.append(path)
    return files
