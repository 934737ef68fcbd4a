"""Install a repository's dependencies once, and lend them to each of its checkouts."""

from autodev.agents.environment.environments import Environment, Environments
from autodev.agents.environment.network import Network
from autodev.agents.environment.secrets import credentials_among

__all__ = ["Environment", "Environments", "Network", "credentials_among"]
