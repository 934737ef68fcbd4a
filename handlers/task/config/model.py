"""The keys of autodev.yml, and how its layers and the operator's limits combine."""

import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SerializeAsAny, create_model

from autodev.agents.guards import COMPLEXITIES, DEFAULT_BLOCKED, DEFAULT_UNCOUNTED, Rules
from autodev.agents.languages.base.folder import Reader
from autodev.agents.projects import Overrides, Project, candidates
from autodev.app.core.settings import AnyCase
from autodev.handlers.task.config.environment import Services, Toolchains, Variables, requirements_of, services_of
from autodev.handlers.task.patterns import checked_paths
from autodev.handlers.task.policy import CAUTIOUS_PATHS, ApprovalMode, Profile
from autodev.handlers.task.settings import BotSettings, Complexity

CAPPED = ("max_attempts", "max_files", "max_diff_lines", "max_complexity")
PLACEHOLDERS = ("type", "scope", "subject", "issue")


def _commit_format(template: str) -> str:
    used = set(re.findall(r"\{([^{}]*)\}", template))
    if "subject" not in used or not used <= set(PLACEHOLDERS):
        raise ValueError("it must hold {subject}, and may hold {type}, {scope} and {issue}")
    return template


def checked_branch(name: str) -> str:
    if re.search(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|//|^[-/.]|/\.|[/.]$", name):
        raise ValueError("this is not the name of a branch")
    return name.removeprefix("refs/heads/")


def _exposure(name: str) -> str:
    if not re.fullmatch(r"\w+|(secrets|token|runner|service|unreadable)/[\w./@-]+", name, re.ASCII | re.IGNORECASE):
        raise ValueError("give the name of one secret, or a name such as `token/contents` from a request for approval")
    return name


def _one(value: object) -> object:
    """A single item may stand for a list. What looks like several must not pass as one that matches nothing."""
    if isinstance(value, str) and re.search(r",|\n.|^-|\s-", value):
        raise ValueError("write a list as [one, two], or with `- ` before each item on a line of its own")
    return [value] if isinstance(value, str) else value


_OneOrMore = BeforeValidator(_one)
_Word = Annotated[str, Field(min_length=1, max_length=200)]
_Name = Annotated[str, Field(pattern=r"^@?[\w.-]+(/[\w.-]+)?$"), AfterValidator(lambda name: name.removeprefix("@"))]
Names = Annotated[list[_Name], Field(max_length=100), _OneOrMore]
Words = Annotated[list[_Word], Field(max_length=500), _OneOrMore]
Patterns = Annotated[list[_Word], Field(max_length=2000), AfterValidator(checked_paths), _OneOrMore]


Commands = Annotated[
    list[Annotated[str, Field(min_length=1, max_length=4000)]],
    Field(max_length=50),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


def _folder(name: str) -> str:
    if name.startswith("/") or ".." in name.split("/"):
        raise ValueError("name a folder inside the repository")
    return name


class PackageConfig(BaseModel):
    """One folder of a monorepo. Its commands run in that folder."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, frozen=True)

    setup: Commands | None = None
    test_command: str | None = Field(None, max_length=4000)
    checks: Commands | None = None
    services: Services | None = None
    variables: Variables | None = None
    toolchains: Toolchains | None = None
    instructions: str | None = Field(None, max_length=16_000)
    depends_on: Words | None = Field(None, description="Other folders, a change to which has this one tested too.")


_PACKAGE_ONLY = {"instructions", "depends_on"}


def _overrides(keys: dict[str, Any]) -> Overrides:
    parsed: dict[str, Any] = {
        "services": services_of(keys["services"]),
        "toolchains": requirements_of(keys["toolchains"]),
    }
    return Overrides(**keys | parsed)


K = TypeVar("K", bound=BaseModel)


class Config(BaseModel):
    """AutoDev's settings for a repository, in .github/autodev.yml. Every key is optional."""

    # A stored one also holds the keys of features, as extras.
    model_config = ConfigDict(extra="allow", str_strip_whitespace=True, frozen=True)

    label: str = Field("auto-dev", min_length=1, max_length=50, description="The label that starts a task.")
    trigger: Annotated[Literal["labeled", "opened"], AnyCase] = Field(
        "labeled", description="With `opened`, every issue that a writer opens starts a task too."
    )
    allowed_teams: Names = Field([], description="If given, only writers in one of these teams may direct AutoDev.")
    trusted_bots: Words = Field([], description="Bots whose reviews of AutoDev's pull requests start a revision.")
    max_bot_rounds: int = Field(2, ge=0, le=10, description="Revisions that `trusted_bots` may start for one task.")
    base_branch: Annotated[_Word, AfterValidator(checked_branch)] | None = Field(
        None, description="The branch that pull requests target. By default, the default branch."
    )
    draft: bool = Field(True, description="Open pull requests as drafts, and mark them ready at hand-over.")
    reviewers: Names = Field([], description="People, and teams as `organisation/team`, to ask at hand-over.")
    independent_approval: bool | None = Field(
        None,
        description="Post the status `autodev/approval`: somebody other than the requester must approve. "
        "By default, where the base branch requires a review.",
    )
    signoff: bool | None = Field(
        None, description="Add Signed-off-by to commits. By default, only where `.github/dco.yml` exists."
    )
    commit_format: Annotated[_Word, AfterValidator(_commit_format)] | None = Field(
        None, description="A commit's first line, from {type}, {scope}, {subject} and {issue}. By default conventional."
    )
    test_command: str | None = Field(
        None, max_length=4000, description="Run in the sandbox before each push. By default found from project files."
    )
    setup: Commands | None = Field(None, description="Installs dependencies. By default found from lock files.")
    checks: Commands | None = Field(None, description="Linters and type checkers. By default, those configured.")
    services: Services | None = Field(
        None, description="Servers for the tests, such as `[postgres:16, redis]`. By default the workflow's."
    )
    variables: Variables | None = Field(None, description="For set-up and the tests, as well as the workflow's.")
    toolchains: Toolchains | None = Field(
        None, description="Programs or versions other than those found, such as `[python:3.12, node]`."
    )
    local_tests: bool = Field(
        True, description="Turn off if the tests cannot run in the sandbox: then only CI runs them."
    )
    reproduce_first: bool = Field(
        True, description="Pay for a bug's fix only once a test shows the bug, or a person has answered."
    )
    image: _Word | None = Field(None, description="The image for a container sandbox. The operator must have it.")
    packages: dict[Annotated[_Word, AfterValidator(_folder)], PackageConfig] = Field(
        {}, max_length=500, description="Settings for the folders of a monorepo."
    )
    instructions: str = Field("", max_length=16_000, description="Told to every agent, after AGENTS.md or CLAUDE.md.")
    ignore_checks: Words = Field(
        [], description="Names of checks, with `*` as a wildcard, to leave out of CI's result."
    )
    max_attempts: int = Field(3, ge=0, description="Attempts at fixing red CI.")
    tries: int = Field(1, ge=1, le=5, description="Tries at every change, of which evidence picks the best.")
    max_tries: int = Field(2, ge=1, le=5, description="Tries at a change while none is proven.")
    max_files: int = Field(5, ge=1, description="Files that AutoDev may change in one pull request.")
    max_diff_lines: int = Field(300, ge=1, description="Lines that it may add and remove in one pull request.")
    max_complexity: Complexity = Field("S", description="The largest plan that it carries out without approval.")
    allowed_paths: Patterns = Field([], description="gitignore patterns. If given, nothing else may change.")
    blocked_paths: Patterns = Field([], description="gitignore patterns, blocked as well as the operator's.")
    protected_paths: Patterns = Field([], description="gitignore patterns that raise the risk, as migrations do.")
    risk_profile: Annotated[Profile, AnyCase] = Field("balanced", description="How soon the policy takes more care.")
    approval: Annotated[ApprovalMode | None, AnyCase] = Field(
        None, description="What a writer must approve. By default `risky`, or `diff` for a non-writer's issue."
    )
    ci_secrets: Annotated[list[Annotated[_Word, AfterValidator(_exposure)]], Field(max_length=500), _OneOrMore] = Field(
        [], description="What CI may reach while it runs unread changes, as a request for approval names it."
    )
    dry_run: bool = Field(False, description="Plan, code and test, show the diff on the issue, and push nothing.")

    def feature(self, keys: type[K]) -> K:
        """The values of a feature's own keys, which it has registered with `ConfigKeys`."""
        return keys.model_construct(**{key: value for key, value in self if key in keys.model_fields})

    @property
    def leaves_recipe_open(self) -> bool:
        """Whether the maintainers have left it to AutoDev how the tests are set up and run."""
        return self.setup is None and self.test_command is None and not self.packages

    async def projects(self, paths: Collection[str], read: Reader) -> list[Project]:
        """The recipes that a repository's files suggest, best first, as this configuration corrects them."""
        configured = {folder: _overrides(package.model_dump()) for folder, package in self.packages.items()}
        root = _overrides({key: getattr(self, key) for key in PackageConfig.model_fields.keys() - _PACKAGE_ONLY})
        return await candidates(paths, read, {"": root} | configured)

    def rules(self, operator: BotSettings, *, raised: bool = False) -> Rules:
        """The rules for the guards. `raised` lifts the size limits to the ceilings, but never a path rule."""
        sizes = {key: _ceiling(operator, key) if raised else getattr(self, key) for key in CAPPED[1:]}
        return Rules(
            **sizes,
            profile_paths=CAUTIOUS_PATHS if self.risk_profile == "cautious" else (),
            allowed_paths=tuple(self.allowed_paths),
            blocked_paths=tuple(self.blocked_paths),
            uncounted_paths=(*DEFAULT_UNCOUNTED, *operator.uncounted_paths),
            plan_files_only=operator.plan_files_only,
            scan_credentials=operator.scan_credentials,
        )


def _unchecked(stored: Any) -> Any:
    if isinstance(stored, Config):
        return stored
    packages = {name: PackageConfig.model_construct(**keys) for name, keys in stored.get("packages", {}).items()}
    return Config.model_construct(**stored | {"packages": packages})


# It was checked when its file was read. Checked again, it could fail a later rule and make its task unreadable.
StoredConfig = Annotated[SerializeAsAny[Config], BeforeValidator(_unchecked)]


@dataclass(frozen=True)
class ConfigKeys:
    """A feature supplies this on its router to add the model's fields to autodev.yml."""

    model: type[BaseModel]


def file_model(features: Iterable[ConfigKeys]) -> type[Config]:
    """Every key that autodev.yml may hold: the pipeline's own, and those of these features."""
    return _with_keys(*(keys.model for keys in features))


@functools.cache
def _with_keys(*features: type[BaseModel]) -> type[Config]:
    bases: Any = (Config, *features)
    options = {"title": "autodev.yml", "extra": "forbid"}
    return create_model("Config", __base__=bases, __doc__=Config.__doc__, __cls_kwargs__=options)


@dataclass(frozen=True)
class Layer:
    source: str
    values: Mapping[str, Any]
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class EffectiveConfig:
    config: Config
    # For each key that is not a default, the file that set it.
    sources: Mapping[str, str]
    notes: Sequence[str]


def _rank(value: int | str) -> int:
    return COMPLEXITIES.index(value) if isinstance(value, str) else value


def _ceiling(operator: BotSettings, key: str) -> Any:
    """The most that a repository may set. An operator's higher default lifts the built-in ceiling."""
    ceiling = getattr(operator, f"{key}_ceiling")
    return ceiling if f"{key}_ceiling" in operator.model_fields_set else max(getattr(operator, key), ceiling, key=_rank)


def combine(layers: Sequence[Layer], operator: BotSettings, model: type[Config] = Config) -> EffectiveConfig:
    """Merge the layers under the operator's ceilings. A later one wins key by key, but blocked paths add up."""
    values: dict[str, Any] = {key: getattr(operator, key) for key in CAPPED}
    blocked = [path for path in DEFAULT_BLOCKED if path not in operator.unblocked_paths] + operator.blocked_paths
    sources: dict[str, str] = {}
    notes = [note for layer in layers for note in layer.notes]
    for layer in layers:
        values |= layer.values
        blocked += layer.values.get("blocked_paths", [])
        sources |= dict.fromkeys(layer.values, layer.source)
    for key in CAPPED:
        ceiling = _ceiling(operator, key)
        if _rank(values[key]) > _rank(ceiling):
            if key in sources:
                notes.append(f"`{key}: {values[key]}` is above the operator's ceiling, so {ceiling} applies.")
            values[key] = ceiling
    return EffectiveConfig(
        model().model_copy(update=values | {"blocked_paths": list(dict.fromkeys(blocked))}), sources, notes
    )
