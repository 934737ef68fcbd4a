"""What tokens cost: the operator's figures first, then those bundled with genai-prices."""

from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from autodev.agents.models.conversation import Usage
from autodev.agents.models.interface import ModelError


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


def cost(provider: str, model_id: str, usage: Usage, prices: Mapping[str, Price]) -> float:
    if model_id in prices:
        return prices[model_id].of(usage)
    import genai_prices  # Slow to import, and settings need only `Price`.

    tokens = genai_prices.Usage(
        input_tokens=usage.total_input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        return float(genai_prices.calc_price(tokens, model_id, provider_id=provider).total_price)
    except LookupError:
        raise ModelError(
            f"No price is known for the model {model_id}, so its cost cannot be limited. "
            "Correct the name, or give its price in the settings."
        ) from None
