"""The model back ends, as the operator has set them up."""

from collections.abc import Mapping

from autodev.agents.models import Model, ModelError, Usage
from autodev.agents.models.anthropic import AnthropicModel
from autodev.app.errors import SetupError
from autodev.handlers.settings import BotSettings


def open_model(environ: Mapping[str, str]) -> Model:
    settings = BotSettings.load(environ)
    key = settings.anthropic_api_key.get_secret_value() if settings.anthropic_api_key else ""
    model = AnthropicModel(key, settings.anthropic_base_url, settings.prices)
    try:
        for name in settings.models_in_use():
            model.price(name, Usage())
    except ModelError as error:
        raise SetupError(str(error)) from error
    return model


def missing_credential(environ: Mapping[str, str]) -> str | None:
    """The variable without which a model in use cannot be asked."""
    return None if BotSettings.load(environ).anthropic_api_key else "ANTHROPIC_API_KEY"
