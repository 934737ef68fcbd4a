"""The operator's settings, from the environment and `.env`."""

import difflib
import io
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

import pydantic
from dotenv.parser import parse_stream
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from autodev.app.core.errors import SetupError

# The length from which a token cannot be guessed.
UNGUESSABLE = 16
_OURS = re.compile("AUTODEV_|ANTHROPIC_|OPENAI_|AWS_|GOOGLE_|CLOUD|OTEL_|PORT", re.IGNORECASE)
# What a word processor leaves in a name, or around a value.
_PASTED = re.compile(r"[^=]*([^ -~]|=[\u201c\u201d\u201e\u2018\u2019\xab])")


def split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _pairs(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs = [part.partition("=") for part in value.lower().split(",") if part.strip()]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError("write SOURCE=EVENTS_A_SECOND, separated by commas")
    return {name.strip(): rate.strip() for name, _, rate in pairs}


Rates = Annotated[dict[str, pydantic.PositiveFloat], BeforeValidator(_pairs)]
CommaList = Annotated[list[str], BeforeValidator(split_commas)]
HttpUrl = Annotated[
    str, AfterValidator(lambda url: pydantic.TypeAdapter(pydantic.AnyHttpUrl).validate_python(url) and url)
]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def read_environment() -> dict[str, str]:
    """The process environment laid over `.env`, which is never exported: child processes must not inherit it."""
    return _read_dot_env(Path(".env")) | {name: value for name, value in os.environ.items() if value}


def is_tracked(file: Path) -> bool:
    """Whether git tracks a file of the current folder."""
    return bool(shutil.which("git") and subprocess.run(["git", "ls-files", str(file)], capture_output=True).stdout)


def _read_dot_env(file: Path) -> dict[str, str]:
    try:
        text = file.read_text("utf-8-sig") if file.is_file() else ""
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"Cannot read .env as UTF-8 text: {error}") from error
    if not _OURS.search(text):
        return {}
    # One that came with a cloned repository could send the user's key elsewhere, or raise the budget.
    if is_tracked(file):
        print("warning: .env is tracked by git, so it is not read.", file=sys.stderr)
        return {}
    lines = list(parse_stream(io.StringIO(text)))
    for line in lines:
        if (line.error or (line.key and line.value is None)) and _OURS.search(line.original.string):
            raise SetupError(f".env, line {line.original.line}: expected NAME=value.")
        if line.key and _OURS.search(line.key) and _PASTED.match(f"{line.key}={line.value}"):
            raise SetupError(
                f".env, line {line.original.line}: it has a curly quote or an invisible character. Type it again."
            )
    return {line.key.upper(): line.value for line in lines if line.key and line.value}


def settings_classes(base: type[BaseModel] | None = None) -> list[type[BaseModel]]:
    """Every class of settings that has been imported."""
    return [each for child in (base or FromEnvironment).__subclasses__() for each in (child, *settings_classes(child))]


def misspelt(environ: Mapping[str, str]) -> dict[str, str]:
    """Each variable that no settings class reads, with the one that it nearly is."""
    known = [field.alias or "" for kind in settings_classes() for field in kind.model_fields.values()]
    unknown = (name for name in environ if name.startswith("AUTODEV_") and name not in known)
    return {name: near[0] for name in unknown if (near := difflib.get_close_matches(name, known, n=1, cutoff=0.88))}


class FromEnvironment(BaseModel):
    """Settings whose field `some_name` is the variable `AUTODEV_SOME_NAME`."""

    model_config = ConfigDict(alias_generator=lambda name: f"AUTODEV_{name.upper()}", frozen=True, allow_inf_nan=False)

    @classmethod
    def load(cls, environ: Mapping[str, str]) -> Self:
        try:
            return cls.model_validate({name: value.strip() for name, value in environ.items() if value.strip()})
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise SetupError("\n".join(faults)) from None


class ServiceSettings(FromEnvironment):
    """The App, the server and the queue."""

    app_id: str | None = Field(None, description="The App's id or client id. Required.")
    private_key: SecretStr | None = Field(None, description="The App's key as PEM; `\\n` may stand for line breaks.")
    private_key_file: Path | None = Field(None, description="The file with the App's key, in place of the above.")
    webhook_secret: SecretStr | None = Field(None, description="The App's webhook secret. Required.")
    github_url: HttpUrl = Field("https://api.github.com", description="GitHub's REST address.")
    allowed_repos: CommaList = Field([], description="Globs such as `acme/*`. By default, the App owner's.")
    admin_token: SecretStr | None = Field(None, description="Opens the whole API and dashboard.")
    metrics_token: SecretStr | None = Field(None, min_length=UNGUESSABLE, description="Opens `/metrics` alone.")
    data_dir: Path = Field(Path("data"), description="The folder for the SQLite file and the caches.")
    database_url: str | None = Field(None, description="`postgres://…` or `sqlite:///PATH`.")
    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(3000, alias="PORT", ge=0, le=65535, description="The port to listen on.")
    webhook_rates: Rates = Field({}, description="Deliveries a second, as in `shop=5,github=200`.")
    concurrency: int = Field(4, ge=1, description="Steps that one node runs side by side.")
    job_attempts: int = Field(12, ge=1, description="Tries before failing work becomes a dead letter.")
    retry_seconds: float = Field(2, ge=0, description="The first wait; each next triples, up to an hour.")
    lease_seconds: float = Field(30, ge=1, le=3600, description="A worker's silence before it loses its jobs.")
    catch_up_seconds: float = Field(300, ge=1, description="How often GitHub's delivery log is read.")
    write_spacing_seconds: float = Field(1, ge=0, description="Between writes to one installation.")
    writes_per_minute: int = Field(75, ge=10, description="Writes that create content, for each installation.")
    writes_per_hour: int = Field(480, ge=10, description="The same for an hour. GitHub allows 500.")
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = Field(
        "info", description="The least level that is logged."
    )

    @pydantic.field_validator("allowed_repos")
    @classmethod
    def _name_repositories(cls, patterns: list[str]) -> list[str]:
        part = r"[\w*?-]|\[[\w!-]+\]"
        glob = re.compile(rf"\*|({part})+/(?!\.\*$)({part}|\.)+(?<!\.git)", re.ASCII)
        if wrong := [pattern for pattern in patterns if not glob.fullmatch(pattern)]:
            raise ValueError(f"write OWNER/NAME or OWNER/*, separated by commas, not {wrong[0]!r}")
        return patterns

    def read_private_key(self) -> str:
        if self.private_key:
            # Hosts whose settings hold one line get the key with `\n` for its line breaks.
            return self.private_key.get_secret_value().replace("\\n", "\n")
        if not self.private_key_file:
            raise SetupError("Set AUTODEV_PRIVATE_KEY or AUTODEV_PRIVATE_KEY_FILE; `autodev setup` does it for you.")
        try:
            return self.private_key_file.expanduser().read_text("utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise SetupError(f"AUTODEV_PRIVATE_KEY_FILE cannot be read: {error}") from error


class DashboardSettings(FromEnvironment):
    """The dashboard."""

    client_id: str | None = Field(None, description="The App's client id, for signing in with GitHub.")
    client_secret: SecretStr | None = Field(None, description="The App's client secret.")
    dashboard_url: HttpUrl | None = Field(None, description="Where browsers reach the dashboard, with no path.")
    dashboard_host: str | None = Field(None, description="The address for the dashboard's own port.")
    dashboard_port: int | None = Field(None, ge=0, le=65535, description="A port of its own. The API is on both.")
    proxies: int | None = Field(
        None,
        ge=0,
        description="How many entries your proxies add to `X-Forwarded-For`. Unset: 1 from a private address.",
    )
    figures_seconds: float = Field(60, ge=1, description="How often figures, search and alerts are updated.")


def parse_location(url: str, name: str = "AUTODEV_DATABASE_URL") -> Path | str:
    """A SQLite file, or a URL for libpq."""
    scheme, _, rest = url.partition("://")
    family = scheme.lower().partition("+")[0]
    if family in ("postgres", "postgresql") and rest:
        return f"postgresql://{rest}"
    if family == "sqlite" and rest.startswith("/") and rest not in ("/", "/:memory:"):
        return Path(rest[1:])
    raise SetupError(
        f"{name} must name a SQLite file or a PostgreSQL database, as in sqlite:////var/lib/autodev/autodev.db "
        "or postgres://USER:PASSWORD@HOST/DATABASE."
    )


def database_location(settings: ServiceSettings) -> Path | str:
    if not settings.database_url:
        return settings.data_dir.expanduser() / "autodev.db"
    return parse_location(settings.database_url)


def database_file(settings: ServiceSettings) -> Path | None:
    """SQLite's file, or None for PostgreSQL."""
    location = database_location(settings)
    return location if isinstance(location, Path) else None
