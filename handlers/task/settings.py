"""The operator's settings for AutoDev's own bot."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, Json, NonNegativeFloat, PositiveFloat, PositiveInt, SecretStr

from autodev.agents.loop.agent import MAX_TOKENS, AgentOptions
from autodev.agents.models import Effort, Price
from autodev.agents.roles.planner import Plan
from autodev.agents.roles.registry import ROLES
from autodev.agents.sandbox import Mode
from autodev.app.core.settings import AnyCase, CommaList, HttpUrl
from autodev.handlers.task.patterns import BuiltInPaths, PathList
from autodev.handlers.task.policy import TIERS, Tier
from autodev.handlers.task.role_settings import RoleSettings

STANDARD_MODEL, STRONG_MODEL = "claude-sonnet-5-5", "claude-opus-5-5"

Complexity = Annotated[
    Literal["XS", "S", "M", "L", "XL"], BeforeValidator(lambda size: size.upper() if isinstance(size, str) else size)
]


class BotSettings(RoleSettings):
    anthropic_api_key: SecretStr | None = Field(None, alias="ANTHROPIC_API_KEY")
    anthropic_base_url: HttpUrl | None = Field(None, alias="ANTHROPIC_BASE_URL")
    anthropic_workspace_id: str | None = Field(None, alias="ANTHROPIC_WORKSPACE_ID", pattern=r"^[A-Za-z0-9_-]+$")
    model: str = STANDARD_MODEL
    light_model: str | None = None
    strong_model: str | None = None
    prices: Json[dict[str, Price]] = {}
    max_agent_usd: PositiveFloat | None = None
    max_cost_usd: PositiveFloat = 5
    max_cost_usd_ceiling: PositiveFloat | None = None
    max_repository_daily_usd: PositiveFloat = 25
    max_daily_usd: PositiveFloat = 50
    max_monthly_usd: PositiveFloat = 500
    max_open_pulls: PositiveInt = 5
    max_turns: PositiveInt = 60
    max_tokens: int = Field(MAX_TOKENS, ge=16)
    agent_seconds: PositiveFloat = 600
    simple_fix_seconds: PositiveFloat | None = None
    refactor_seconds: PositiveFloat | None = None

    sandbox: Annotated[Mode, AnyCase] = "bubblewrap"
    sandbox_image: str | None = None
    sandbox_mounts: CommaList = []
    sandbox_env: Json[dict[str, str]] = {}
    sandbox_memory_mb: PositiveInt = 4096
    sandbox_processes: PositiveInt = 512
    setup_hosts: CommaList = []
    setup_env: Json[dict[str, str]] = {}
    setup_credentials: Json[dict[str, SecretStr]] = {}
    setup_seconds: PositiveFloat = 900
    test_seconds: PositiveFloat = 900
    keep_failed_seconds: NonNegativeFloat = 7 * 86400

    ci_settle_seconds: NonNegativeFloat = 60
    ci_poll_seconds: PositiveFloat = 60
    ci_timeout_seconds: PositiveFloat = 3 * 3600

    # What a repository gets unless its configuration says otherwise, and the most that it may ask for.
    max_attempts: int = Field(3, ge=0)
    max_files: PositiveInt = 5
    max_diff_lines: PositiveInt = 300
    max_complexity: Complexity = "S"
    max_attempts_ceiling: int = Field(5, ge=0)
    max_files_ceiling: PositiveInt = 25
    max_diff_lines_ceiling: PositiveInt = 1500
    max_complexity_ceiling: Complexity = "M"
    blocked_paths: PathList = []
    unblocked_paths: BuiltInPaths = []
    uncounted_paths: PathList = []
    plan_files_only: bool = True
    scan_credentials: bool = True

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
        if plan and plan.kind == "refactor":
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
