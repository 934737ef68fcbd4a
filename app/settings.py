"""The operator's settings, from the environment and `.env`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from dotenv import dotenv_values
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from autodev.app.errors import SetupError


def _split(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaList = Annotated[list[str], BeforeValidator(_split)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def read_environment() -> dict[str, str]:
    """The process environment laid over `.env`, which is never exported: child processes must not inherit it."""
    try:
        saved = dotenv_values(".env", encoding="utf-8-sig", interpolate=False)
    except (OSError, UnicodeDecodeError) as error:
        raise SetupError(f"Cannot read .env as UTF-8 text: {error}") from error
    return {name.upper(): value for name, value in saved.items() if value} | dict(os.environ)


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


class Settings(FromEnvironment):
    app_id: str | None = None
    private_key: SecretStr | None = None
    private_key_file: Path | None = None
    webhook_secret: SecretStr | None = None
    github_url: str = Field("https://api.github.com", pattern=r"^https?://[^/\s]+")
    allowed_repos: CommaList = []
    admin_token: SecretStr | None = None
    data_dir: Path = Path("data")
    database_url: str | None = None
    host: str = "127.0.0.1"
    port: int = Field(3000, alias="PORT", ge=0, le=65535)
    concurrency: int = Field(4, ge=1)
    job_attempts: int = Field(12, ge=1)
    retry_seconds: float = Field(2, ge=0)
    catch_up_seconds: float = Field(300, ge=1)
    write_spacing_seconds: float = Field(1, ge=0)
    writes_per_minute: int = Field(75, ge=10)
    writes_per_hour: int = Field(480, ge=10)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "info"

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
