"""Opens the model back ends from the operator's settings, and says which credential is missing."""

import functools
import importlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, SecretStr

from autodev.agents.models import Model, ModelError, RoutedModel, Usage, split_id
from autodev.agents.models.anthropic import AnthropicModel
from autodev.app.core.errors import SetupError
from autodev.app.core.settings import FromEnvironment, HttpUrl
from autodev.app.framework.service import Service
from autodev.handlers.task.settings import BotSettings

# For each back end that needs one: the extra, and a module that it brings.
EXTRAS = {
    "bedrock": ("bedrock", "boto3"),
    "vertex": ("vertex", "google.auth"),
    "openai": ("openai", "openai"),
    "local": ("openai", "openai"),
}
# Bedrock takes the API version that Anthropic's SDK sends only for Claude 4.7 and later.
BEFORE_4_7 = re.compile(r"claude-(instant|v\d|[23]\b|[a-z]+-4(-[0-6])?(-\d{8}|-v\d|:|$))", re.I)

Region = Annotated[str, Field(pattern=r"^[a-z0-9-]+$")]  # It becomes part of a host's name.


class BackEndSettings(FromEnvironment):
    """Other vendors of models. The values are passed on by hand, since the SDKs do not see `.env`."""

    aws_region: Region | None = Field(None, alias="AWS_REGION", description="Bedrock's region.")
    aws_default_region: Region | None = Field(None, alias="AWS_DEFAULT_REGION", description="The same.")
    aws_profile: str | None = Field(None, alias="AWS_PROFILE", description="boto3's profile.")
    aws_key_id: str | None = Field(None, alias="AWS_ACCESS_KEY_ID", description="With none, boto3 searches.")
    aws_secret_key: SecretStr | None = Field(None, alias="AWS_SECRET_ACCESS_KEY", description="Its secret.")
    aws_session_token: SecretStr | None = Field(None, alias="AWS_SESSION_TOKEN", description="If temporary.")
    bedrock_api_key: SecretStr | None = Field(
        None, alias="AWS_BEARER_TOKEN_BEDROCK", description="A Bedrock API key, which wins over the others."
    )
    bedrock_url: HttpUrl | None = Field(None, alias="ANTHROPIC_BEDROCK_BASE_URL", description="A private endpoint.")
    vertex_project: str | None = Field(None, alias="ANTHROPIC_VERTEX_PROJECT_ID", description="For Vertex.")
    vertex_region: Region = Field("global", alias="CLOUD_ML_REGION", description="Vertex's region.")
    vertex_url: HttpUrl | None = Field(
        None, alias="ANTHROPIC_VERTEX_BASE_URL", description="A private endpoint, ending in `/v1`."
    )
    google_credentials: Path | None = Field(
        None, alias="GOOGLE_APPLICATION_CREDENTIALS", description="With none, Google's default credentials."
    )
    google_token: SecretStr | None = Field(
        None, alias="CLOUDSDK_AUTH_ACCESS_TOKEN", description="Wins over the file, and is never renewed."
    )
    openai_api_key: SecretStr | None = Field(None, alias="OPENAI_API_KEY", description="For `openai:` models.")
    openai_url: HttpUrl = Field("https://api.openai.com/v1", alias="OPENAI_BASE_URL", description="A gateway.")
    openai_organization: str | None = Field(None, alias="OPENAI_ORG_ID", description="If the key has several.")
    openai_project: str | None = Field(None, alias="OPENAI_PROJECT_ID", description="If the key has several.")
    local_url: HttpUrl | None = Field(None, description="For `local:` models, as in `http://127.0.0.1:8080/v1`.")
    local_api_key: SecretStr | None = Field(None, description="If that server wants one.")
    local_max_tokens: PositiveInt | None = Field(None, description="The longest reply to ask of it.")


def model_variables(service: Service) -> dict[str, str]:
    """The variables that say which models are used, and how to reach them."""
    fields = (*BotSettings.model_fields.values(), *BackEndSettings.model_fields.values())
    return service.variables(*(field.alias for field in fields if field.alias))


def open_model(environ: Mapping[str, str]) -> Model:
    settings = BotSettings.load(environ)
    model = RoutedModel(functools.partial(_open_back_end, settings, BackEndSettings.load(environ)))
    try:
        for name in settings.models_in_use():
            _require_served(name)
            model.price(name, Usage())
    except ModelError as error:
        raise SetupError(str(error)) from error
    return model


def missing_credential(environ: Mapping[str, str]) -> str | None:
    """The variable without which a model in use cannot be asked."""
    settings, access = BotSettings.load(environ), BackEndSettings.load(environ)
    return next(filter(None, (_missing(settings, access, back_end) for back_end in _in_use(settings))), None)


def at_vendors(environ: Mapping[str, str]) -> bool:
    """Whether each model in use is asked at its vendor's own address, and so is what its name says."""
    settings, access = BotSettings.load(environ), BackEndSettings.load(environ)
    addresses = {
        "anthropic": (settings.anthropic_base_url, ".anthropic.com"),
        "bedrock": (access.bedrock_url, ".amazonaws.com"),
        "vertex": (access.vertex_url, ".googleapis.com"),
        "openai": (access.openai_url, ".openai.com"),
    }
    in_use = [addresses.get(back_end) for back_end in _in_use(settings)]
    return all(each and (not each[0] or str(urlsplit(each[0]).hostname).endswith(each[1])) for each in in_use)


def _in_use(settings: BotSettings) -> list[str]:
    try:
        return [split_id(name)[0] for name in settings.models_in_use()]
    except ModelError as error:
        raise SetupError(str(error)) from error


def _missing(settings: BotSettings, access: BackEndSettings, back_end: str) -> str | None:
    """The clouds' credentials may come from the machine itself, so only a call shows that there are none."""
    given: dict[str, dict[str, object]] = {
        "anthropic": {"ANTHROPIC_API_KEY": _plain(settings.anthropic_api_key)},
        "bedrock": {
            "AWS_REGION": access.aws_region or access.aws_default_region,
            "AWS_ACCESS_KEY_ID": access.aws_key_id or not access.aws_secret_key,
            "AWS_SECRET_ACCESS_KEY": access.aws_secret_key or not access.aws_key_id,
        },
        "vertex": {"ANTHROPIC_VERTEX_PROJECT_ID": access.vertex_project},
        "openai": {"OPENAI_API_KEY": access.openai_api_key},
        "local": {"AUTODEV_LOCAL_URL": access.local_url},
    }
    return next((name for name, value in given[back_end].items() if not value), None)


def _open_back_end(settings: BotSettings, access: BackEndSettings, back_end: str) -> Model:
    _require_extra(back_end)
    prices, missing = settings.prices, _missing(settings, access, back_end)
    if back_end == "openai":
        from autodev.agents.models.openai import OpenAIModel

        payer = {"organization": access.openai_organization, "project": access.openai_project}
        return OpenAIModel(prices, missing, api_key=_plain(access.openai_api_key), base_url=access.openai_url, **payer)
    if back_end == "local":
        from autodev.agents.models.local import LocalModel

        local = LocalModel(prices, missing, api_key=_plain(access.local_api_key) or "none", base_url=access.local_url)
        local.max_tokens = access.local_max_tokens
        return local
    if back_end == "anthropic":
        key, url = _plain(settings.anthropic_api_key), settings.anthropic_base_url or "https://api.anthropic.com"
        headers = {"anthropic-workspace-id": settings.anthropic_workspace_id} if settings.anthropic_workspace_id else {}
        return AnthropicModel(prices, missing, api_key=key, base_url=url, default_headers=headers)
    from autodev.agents.models.clouds import BedrockModel, VertexModel

    if back_end == "vertex":
        place = {"project_id": access.vertex_project, "region": access.vertex_region, "base_url": access.vertex_url}
        return VertexModel(
            prices, missing, access.google_credentials, access_token=_plain(access.google_token), **place
        )
    signing = {
        "aws_profile": access.aws_profile,
        "aws_access_key": access.aws_key_id,
        "aws_secret_key": _plain(access.aws_secret_key),
        "aws_session_token": _plain(access.aws_session_token),
    }
    login = {"api_key": _plain(access.bedrock_api_key)} if access.bedrock_api_key else signing  # The SDK refuses both.
    region = access.aws_region or access.aws_default_region
    return BedrockModel(prices, missing, aws_region=region, base_url=access.bedrock_url, **login)


def _require_served(model_id: str) -> None:
    back_end, name = split_id(model_id)
    if back_end == "bedrock" and BEFORE_4_7.search(name):
        raise ModelError(
            f"{model_id} cannot be used: Bedrock takes the requests of Anthropic's SDK only for Claude 4.7 and later. "
            "Choose a newer model, or ask this one through Anthropic's own API."
        )


def _require_extra(back_end: str) -> None:
    if back_end in EXTRAS:
        extra, module = EXTRAS[back_end]
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ModelError(f"Models named {back_end}:… need an extra: pip install 'autodev-bot[{extra}]'") from error


def _plain(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value().strip() if secret else None
