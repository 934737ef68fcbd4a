"""Install a repository's dependencies once, and lend them to each of its checkouts."""

from autodev.agents.environment.credentials import credentials_among
from autodev.agents.environment.environments import Environment, Environments
from autodev.agents.environment.network import Network

__all__ = ["Environment", "Environments", "Network", "credentials_among"]
