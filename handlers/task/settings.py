"""The operator's settings for AutoDev's own bot."""

import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    Json,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    create_model,
)

from autodev.agents.guards import Size
from autodev.agents.loop.agent import MAX_TOKENS, AgentOptions
from autodev.agents.models import Effort
from autodev.agents.models.prices import Price
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.registry import ROLES
from autodev.agents.sandbox import Mode
from autodev.app.core.settings import AnyCase, CommaList, FromEnvironment, HttpUrl
from autodev.handlers.task.patterns import BuiltInPaths, PathList
from autodev.handlers.task.policy import TIERS, Tier

STANDARD_MODEL, STRONG_MODEL = "claude-sonnet-5-5", "claude-opus-5-5"

Complexity = Annotated[Size, BeforeValidator(lambda size: size.upper() if isinstance(size, str) else size)]
AnyEffort = Annotated[Effort | None, BeforeValidator(lambda effort: None if effort == "none" else effort), AnyCase]
Engine = Annotated[Literal["autodev", "claude-code"], AnyCase]


def _channel(value: str) -> str:
    if value.lower() in ("conda-forge", "off"):
        return value.lower()
    if not re.fullmatch(r"(https?://|file:///)\S+", value):
        raise ValueError("give `conda-forge`, `off`, or the URL of a mirror of conda-forge")
    return value


def _role_fields() -> Iterator[tuple[str, Any]]:
    """The settings that each role has, such as AUTODEV_PLANNER_MODEL."""
    for name, role in ROLES.items():
        about = f"The model of the role `{name}`, if not AUTODEV_MODEL."
        yield f"{name}_model", (str | None, Field(None, description=about))
        about = f"How hard the role `{name}` thinks. `none` is for a model that has no such setting."
        yield f"{name}_effort", (AnyEffort, Field(role.effort, description=about))
        if role.edits_code:
            about = f"Whose tools the role `{name}` works with. If unset, the coder's engine, or else `autodev`."
            yield f"{name}_engine", (Engine | None, Field(None, description=about))


if TYPE_CHECKING:  # A type checker cannot follow a class that is made at run time.
    RoleSettings = FromEnvironment
else:
    RoleSettings = create_model(
        "RoleSettings", __base__=FromEnvironment, __doc__="Each role's model.", **dict(_role_fields())
    )


class BotSettings(RoleSettings):
    """Models, caps, the sandbox and guards."""

    anthropic_api_key: SecretStr | None = Field(
        None, alias="ANTHROPIC_API_KEY", description="For models with no prefix."
    )
    anthropic_base_url: HttpUrl | None = Field(None, alias="ANTHROPIC_BASE_URL", description="A gateway.")
    anthropic_workspace_id: str | None = Field(
        None,
        alias="ANTHROPIC_WORKSPACE_ID",
        pattern=r"^[A-Za-z0-9_-]+$",
        description="Needed with a key that is not scoped to one workspace.",
    )
    model: str = Field(STANDARD_MODEL, description="For each role that names none.")
    light_model: str | None = Field(None, description="Codes the simplest changes. By default the role's.")
    strong_model: str | None = Field(
        None, description="For hard changes and second tries. By default Opus, where the model is the default."
    )
    prices: Json[dict[str, Price]] = Field(
        {},
        description="JSON: dollars per million `input`, `output`, `cache_read` and `cache_write` tokens, by model.",
    )
    max_agent_usd: PositiveFloat | None = Field(None, description="One agent's run: $3, or 60% of a larger task cap.")
    max_cost_usd: PositiveFloat = Field(5, description="The cap on a task, with its retries.")
    max_cost_usd_ceiling: PositiveFloat | None = Field(None, description="The most for `/autodev budget`: $25.")
    max_repository_daily_usd: PositiveFloat = Field(25, description="The cap on one repository's UTC day.")
    max_daily_usd: PositiveFloat = Field(50, description="The cap on a UTC day.")
    max_monthly_usd: PositiveFloat = Field(500, description="The cap on a month.")
    max_setup_usd: NonNegativeFloat = Field(
        1, description="For repairing a repository's test set-up. 0 turns that off."
    )
    max_open_pulls: PositiveInt = Field(5, description="AutoDev's open pull requests in one repository.")
    max_turns: PositiveInt = Field(60, description="In one conversation.")
    max_tokens: int = Field(MAX_TOKENS, ge=16, description="The first limit on a reply, with thinking.")
    agent_seconds: PositiveFloat = Field(600, description="An agent's working time.")
    simple_fix_seconds: PositiveFloat | None = Field(None, description="For an XS bug. By default half of that.")
    refactor_seconds: PositiveFloat | None = Field(None, description="For a refactoring. By default 1.5 times.")

    sandbox: Annotated[Mode, AnyCase] = Field("bubblewrap", description="How commands are isolated.")
    sandbox_image: str | None = Field(None, description="The default image, for a container sandbox.")
    sandbox_mounts: CommaList = Field([], description="Toolchains and virtual environments to mount read-only.")
    sandbox_env: Json[dict[str, str]] = Field({}, description="JSON: variables for every command; no credential.")
    sandbox_memory_mb: PositiveInt = Field(4096, description="For each process, or each container.")
    sandbox_processes: PositiveInt = Field(512, description="The most that a command may have.")
    setup_hosts: CommaList = Field(
        [], description="What set-up may reach. By default public hosts, or its credentials'."
    )
    setup_env: Json[dict[str, str]] = Field({}, description="JSON: variables for set-up alone.")
    setup_credentials: Json[dict[str, SecretStr]] = Field({}, description="JSON: secrets for set-up alone.")
    setup_seconds: PositiveFloat = Field(900, description="The limit on one set-up.")
    toolchain_channel: Annotated[str, AfterValidator(_channel)] = Field(
        "conda-forge",
        repr=False,
        description="Where missing toolchains and servers come from: a mirror's URL, or `off`.",
    )
    test_seconds: PositiveFloat = Field(900, description="The limit on one run of the tests.")
    bisect_seconds: NonNegativeFloat = Field(
        120, description="For finding the commit that brought a bug. 0 turns that off."
    )
    keep_failed_seconds: NonNegativeFloat = Field(7 * 86400, description="How long a failed checkout stays.")

    ci_settle_seconds: NonNegativeFloat = Field(60, description="The wait after a push before CI is believed.")
    ci_poll_seconds: PositiveFloat = Field(60, description="How often running CI is read.")
    ci_timeout_seconds: PositiveFloat = Field(3 * 3600, description="The wait for CI before a task pauses.")

    # What a repository gets unless its configuration says otherwise, and the most that it may ask for.
    max_attempts: int = Field(3, ge=0, description="The default of `max_attempts` in autodev.yml.")
    max_files: PositiveInt = Field(5, description="The default of `max_files`.")
    max_diff_lines: PositiveInt = Field(300, description="The default of `max_diff_lines`.")
    max_complexity: Complexity = Field("S", description="The default of `max_complexity`.")
    max_attempts_ceiling: int = Field(5, ge=0, description="The most that a repository may ask for.")
    max_files_ceiling: PositiveInt = Field(25, description="The most that it, or an approval, may allow.")
    max_diff_lines_ceiling: PositiveInt = Field(1500, description="Likewise for lines.")
    max_complexity_ceiling: Complexity = Field("M", description="Likewise for a plan's size.")
    blocked_paths: PathList = Field([], description="Patterns to block in every repository.")
    unblocked_paths: BuiltInPaths = Field([], description="Built-in patterns to drop, as `check-config` prints them.")
    uncounted_paths: PathList = Field([], description="Patterns to leave out of the size limits.")
    plan_files_only: bool = Field(True, description="Refuse a change to a file that the plan does not name.")
    scan_credentials: bool = Field(True, description="Refuse a change that holds a credential.")

    @property
    def cost_ceiling(self) -> float:
        return self.max_cost_usd_ceiling or max(self.max_cost_usd, 25)

    @property
    def agent_cap(self) -> float:
        return self.max_agent_usd or max(3, 0.6 * self.max_cost_usd)

    def model_for(self, role: str, tier: Tier = "standard") -> str:
        """Work never moves to a vendor that the operator has not chosen, so a tier that is not set follows the role."""
        own: str = getattr(self, f"{role}_model") or self.model
        if tier == "strong":
            return self.strong_model or (STRONG_MODEL if own == STANDARD_MODEL else own)
        return (self.light_model or own) if tier == "light" else own

    def agent_options(self, role: str, tier: Tier = "standard", plan: Plan | None = None) -> AgentOptions:
        """`plan` is the one that the role carries out."""
        effort: Effort | None = getattr(self, f"{role}_effort")
        seconds = self.agent_seconds
        if role == "setup":  # Most of its time goes to its tries.
            seconds += self.setup_seconds + self.test_seconds
        elif plan and plan.kind == "refactor":
            seconds = self.refactor_seconds or seconds * 1.5
        elif plan and plan.kind == "bug" and plan.complexity == "XS":
            seconds = self.simple_fix_seconds or seconds / 2
        return AgentOptions(self.model_for(role, tier), effort, self.max_turns, seconds, self.max_tokens)

    def roles_on_claude_code(self) -> list[str]:
        engines = {name: getattr(self, f"{name}_engine") for name, role in ROLES.items() if role.edits_code}
        return [name for name, engine in engines.items() if (engine or engines["coder"]) == "claude-code"]

    def models_in_use(self) -> list[str]:
        named = [self.model, self.light_model, self.strong_model, *map(self.model_for, ROLES)]
        tiered = [self.model_for(role, tier) for role in ("planner", "coder", "fixer") for tier in TIERS]
        return list(dict.fromkeys(filter(None, [*named, *tiered])))


def with_runner_mounted(environ: Mapping[str, str], typed_command: str | None) -> dict[str, str]:
    """A test command that the user typed may start a program of a virtual environment, which must then be visible."""
    program = shutil.which(next(iter((typed_command or "").split()), ""))
    prefix = Path(program).parent.parent if program and Path(program).is_absolute() else None
    if prefix is None or not (prefix / "pyvenv.cfg").is_file():
        return dict(environ)
    return {**environ, "AUTODEV_SANDBOX_MOUNTS": f"{prefix},{environ.get('AUTODEV_SANDBOX_MOUNTS', '')}"}
