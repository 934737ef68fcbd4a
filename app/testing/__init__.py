"""Testing a plugin, against stand-ins over real HTTP. What is exported here keeps working in later releases."""

from autodev.app.testing.deployment import Deployment
from autodev.app.testing.github import FakeGitHub
from autodev.app.testing.model import ScriptedModel

__all__ = ["Deployment", "FakeGitHub", "ScriptedModel"]
