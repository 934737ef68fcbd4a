"""What a repository's own files say about how to set it up, test it and check it."""

from autodev.agents.languages.base.package import Check, Package, Requirement
from autodev.agents.projects.discovery import describe
from autodev.agents.projects.project import Overrides, Project, affected, setup_inputs

__all__ = ["Check", "Overrides", "Package", "Project", "Requirement", "affected", "describe", "setup_inputs"]
