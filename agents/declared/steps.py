"""Go through a job's steps on paper, and note the commands, variables, versions and services that they come to."""

import contextlib
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from autodev.agents.declared import services
from autodev.agents.declared.context import UNKNOWN, Context, plain_variables
from autodev.agents.declared.matrix import is_unstable
from autodev.agents.declared.workflows import Unreadable, load
from autodev.agents.languages.base.commands import is_lint_or_report, split, without_launchers, words
from autodev.agents.languages.base.folder import Folder, Table, first_match, normalise, table
from autodev.agents.languages.base.job import Command, Job
from autodev.agents.languages.base.package import Service
from autodev.agents.languages.base.targets import read_targets
from autodev.agents.sandbox_paths import WORKDIR

# A toolchain's program, by what actions and images call it.
PROGRAMS = {"python": "python3", "rust": "rustc", **{n: n for n in ("node", "go", "java", "ruby", "php", "dotnet")}}

_NOT_TESTS = re.compile(
    r"(?:echo|printf|test|cd|mkdir|cp|mv|rm|ls|cat|sed|git|curl|docker|chmod|if|for) "
    r"|(?!\S*(?:mvn|gradle)).* (?:install|i|sync|add|require|get|--version)(?: |$)"
)
_TESTS = re.compile(
    r"(?<![a-z])(?:(?:run|unit|next|py|c|go|nose)?tests?|r?spec|tox|nox|jest|vitest|mocha|ava|tape?|nyc|c8|phpunit|pest"
    r"|gotestsum|coverage run|rake$)(?![a-z])|^(?:mvnw?|gradlew?) .*\b(?:verify|check|build|install|package)"
    r"|^(?:make|just|ninja|npm|pnpm|yarn|bun|composer|cmake) (?:.* )?(?:(?:dist)?check|cov|coverage|run ci)(?: |$)"
)
_MOST_STEPS, _DEEPEST, _LONGEST_COMMAND = 3000, 4, 2000


@dataclass
class Budget:
    """Bounds all the reading of one repository, whose actions and targets may call each other without end."""

    left: int = _MOST_STEPS

    def spend(self, steps: int = 1) -> bool:
        self.left -= steps
        return self.left >= 0


@dataclass
class Run:
    """One job, with one entry of its matrix."""

    root: Folder
    source: str
    budget: Budget
    variables: dict[str, str] = field(default_factory=dict)  # For every step from here on.
    test_variables: dict[str, str] = field(default_factory=dict)
    versions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    services: dict[str, Service] = field(default_factory=dict)  # By host name.
    commands: list[Command] = field(default_factory=list)
    checkout: str = "."  # The folder in the runner's workspace that the repository is put in.
    has_tests: bool = False

    def job(self) -> Job:
        variables = services.on_localhost(plain_variables(self.variables | self.test_variables), self.services)
        one_of_each = {service.name: service for service in reversed(self.services.values())}
        versions = {program: found for program, found in self.versions.items() if found}
        return Job(self.source, versions, variables, tuple(one_of_each.values()), tuple(self.commands))

    async def steps(self, steps: object, contexts: Sequence[Context], at: Command, depth: int = 0) -> None:
        """Follow steps in the first context. The others are the rest of the matrix, which only adds versions."""
        for step in map(table, steps if isinstance(steps, list) and depth < _DEEPEST else ()):
            if not self.budget.spend():
                return
            context = contexts[0].having("env", self.variables)
            own = context.fill_all(step.get("env"))
            context = context.having("env", own)
            if not context.allows(step):
                continue
            if "uses" in step:
                await self._action(step, [context, *contexts[1:]], at, depth)
            elif re.match(r"$|bash|sh\b", context.fill(step.get("shell"))):
                folder = context.fill(step.get("working-directory"))
                here = at._replace(folder=enter("", folder) if folder else at.folder)
                await self.script(context.fill(step.get("run")), here, own)

    async def _action(self, step: Table, contexts: Sequence[Context], at: Command, depth: int) -> None:
        action, inputs = contexts[0].fill(step["uses"]).partition("@")[0], contexts[0].fill_all(step.get("with"))
        if action.startswith("./"):
            folder = self.root.at(normalise(action))
            name = "action.yml" if folder.has("action.yml") else "action.yaml"
            text = await folder.text(name)
            with contextlib.suppress(Unreadable):
                top = load(text.encode()) if self.budget.spend(50 + len(text) // 200) else {}
                inner = [with_inputs(context, top, step) for context in contexts]
                await self.steps(table(top, "runs").get("steps"), inner, Command("", folder.path(name)), depth + 1)
        elif action == "actions/checkout" and "repository" not in inputs:
            self.checkout = enter("", inputs.get("path", "")) or "."
        elif service := services.of_action(action.lower(), inputs):
            self.services[service.name] = service
        elif re.search("setup|toolchain", action):
            self._versions(action, table(step, "with"), contexts)
        elif re.search("retry|xvfb", action):
            await self.script(inputs.get("command") or inputs.get("run", ""), at, contexts[0].fill_all(step.get("env")))

    def _versions(self, action: str, inputs: Table, contexts: Sequence[Context]) -> None:
        for name, program in PROGRAMS.items():
            key = "toolchain" if name == "rust" else f"{name}-version"
            if key in inputs or re.search(rf"[/-]{name}\b", action):
                texts = [text for context in contexts for text in context.fill(inputs.get(key)).split()[:20]]
                self.add_versions(program, texts)

    def add_versions(self, program: str, texts: Sequence[str]) -> None:
        found = [first_match(r"^[v^~>=]*(\d+(?:\.\d+)*)", text) for text in texts if not is_unstable(text)]
        self.versions[program] = tuple(dict.fromkeys(filter(None, [*self.versions.get(program, ()), *found])))

    async def script(self, script: str, at: Command, own: Mapping[str, str], depth: int = 0) -> None:
        """Follow one shell. `at` says where it stands and starts, and `own` are the variables that only it has."""
        own = dict(own)
        for text in split(script):
            if not self.budget.spend() or len(text) > _LONGEST_COMMAND:
                return
            text = _with_values(text, {"GITHUB_WORKSPACE": WORKDIR, **self.variables, **own})
            match words(text):
                case ["cd" | "pushd", folder]:
                    at = at._replace(folder=enter(at.folder, folder))
                case ["export", *pairs]:
                    (self.variables if depth else own).update(pair.partition("=")[::2] for pair in pairs if "=" in pair)
                case ["echo", pair, ">>", "$GITHUB_ENV" | "${GITHUB_ENV}"] if "=" in pair:
                    self.variables.update([pair.partition("=")[::2]])
                case ["set" | "echo" | "popd", *_] if ">" not in text or "GITHUB_" in text:
                    pass
                case _:
                    await self._command(at._replace(text=text), own, depth)

    async def _command(self, command: Command, own: Mapping[str, str], depth: int) -> None:
        bare = without_launchers(command.text)
        if _TESTS.search(bare) and not _NOT_TESTS.match(bare) and not is_lint_or_report(bare):
            self.test_variables = {**own, **self.test_variables}
            self.has_tests = True
        if UNKNOWN in command.text + command.folder:
            return
        command = command._replace(folder=f"{command.folder}/".removeprefix(f"{self.checkout}/").removesuffix("/"))
        tool, *arguments = words(command.text) or [""]
        targets = await read_targets(self.root.at(command.folder), tool) if depth < _DEEPEST else None
        lines = targets.lines(arguments, self.variables | dict(own)) if targets and self.budget.spend(20) else None
        if targets and lines:
            for line in lines:
                await self.script(line, command._replace(source=targets.file), own, depth + 1)
        else:
            self.commands.append(command)


def with_inputs(context: Context, declaring: Table, caller: Table) -> Context:
    """The context inside an action or a reusable workflow: the inputs' defaults, and what the caller gives."""
    defaults = {name: table(spec).get("default") for name, spec in table(declaring, "inputs").items()}
    return context.having("inputs", context.fill_all(defaults) | context.fill_all(caller.get("with")))


def enter(folder: str, path: str) -> str:
    """The folder after `cd path`: from the repository's root, or absolute if it is outside."""
    absolute = posixpath.normpath(posixpath.join(WORKDIR, folder, path))
    return f"{absolute}/".removeprefix(f"{WORKDIR}/").removesuffix("/")


def _with_values(command: str, variables: Mapping[str, str]) -> str:
    """Write out the variables whose values need no quotes."""

    def value(found: re.Match[str]) -> str:
        known = variables.get(found[1] or found[2] or "", "$")
        return known if re.fullmatch(r"[\w./:=@,+\0-]{0,200}", known) else found[0]

    return re.sub(r"'[^']*+'|\\.|\$(\w++)|\$\{(\w++)\}", value, command)
