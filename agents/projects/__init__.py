"""What a repository's own files say about how to set it up, test it and check it."""

from autodev.agents.projects.changes import affected, changes_dependencies
from autodev.agents.projects.discovery import describe
from autodev.agents.projects.project import Check, Overrides, Package, Project, Tool

__all__ = ["Check", "Overrides", "Package", "Project", "Tool", "affected", "changes_dependencies", "describe"]
