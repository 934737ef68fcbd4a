"""Stand-ins for GitHub and for a model, over real HTTP. What is exported here keeps working in later releases."""

from autodev.app.testing.github import FakeGitHub
from autodev.app.testing.model import ScriptedModel

__all__ = ["FakeGitHub", "ScriptedModel"]
