"""The bundled prices cover today's models, or the service would not start with them."""

import pytest

from autodev.agents.models import Usage
from autodev.agents.models.prices import cost


@pytest.mark.parametrize("name", ["opus-5-5", "opus-5-6", "sonnet-5-5", "sonnet-5-6", "haiku-5-5", "fable-5-2"])
def test_a_current_model_has_a_price_on_each_back_end(name):
    for prefix in ("", "bedrock:anthropic.", "vertex:"):
        assert cost(f"{prefix}claude-{name}", Usage(1000, 1000), {}) > 0
