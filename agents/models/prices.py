"""What tokens cost: the operator's figures first, then those bundled with genai-prices."""

import contextlib
from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from autodev.agents.models import ModelError, Usage, split_id

# Each back end's name in genai-prices. What a local server costs is known to the operator alone.
PROVIDERS = {"anthropic": "anthropic", "bedrock": "aws", "vertex": "google", "openai": "openai"}


class Price(BaseModel):
    """Dollars per million tokens. Cached tokens with no price of their own cost as much as other input."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None

    def of(self, usage: Usage) -> float:
        return (
            usage.input_tokens * self.input
            + usage.output_tokens * self.output
            + usage.cache_read_tokens * (self.input if self.cache_read is None else self.cache_read)
            + usage.cache_write_tokens * (self.input if self.cache_write is None else self.cache_write)
        ) / 1e6


def cost(model_id: str, usage: Usage, prices: Mapping[str, Price], markup: float = 1) -> float:
    """Dollars for these tokens. `markup` multiplies a bundled price only."""
    if model_id in prices:
        return prices[model_id].of(usage)
    back_end, name = split_id(model_id)
    with contextlib.suppress(LookupError):
        usd = _bundled(PROVIDERS[back_end], name, usage)
        # Some bundled entries have no figures, which would make the model free by accident.
        if usd or _bundled(PROVIDERS[back_end], name, Usage(output_tokens=1)):
            return usd * markup
    raise ModelError(
        f"No price is known for the model {model_id}, so its cost cannot be limited. Correct the name, or give its "
        f'dollars per million tokens, 0 if it is free: AUTODEV_PRICES={{"{model_id}": {{"input": 1, "output": 5}}}}'
    )


def _bundled(provider: str, name: str, usage: Usage) -> float:
    import genai_prices  # Slow to import, and settings need only `Price`.

    tokens = genai_prices.Usage(
        input_tokens=usage.total_input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    return float(genai_prices.calc_price(tokens, name, provider_id=provider).total_price)
