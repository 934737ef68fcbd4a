"""For a test that uses a feature from outside that feature's folder, so that the feature can still be deleted."""

import pytest

from autodev.handlers.bot import FEATURES

NAMES = [module.partition(".")[0] for module in FEATURES]
# For .github/autodev.yml. The key is unknown without the roles.
NO_CHALLENGE = "challenge: never\n" if "roles" in NAMES else ""


def needs_feature(name):
    return pytest.mark.skipif(name not in NAMES, reason=f"the feature {name} is not in bot.py")
