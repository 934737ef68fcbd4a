"""Cached mirrors, and checkouts that stay safe for git on the host after untrusted code has written to them."""

from autodev.agents.workspace.checkout import Checkout
from autodev.agents.workspace.diff import Diff, FileChange
from autodev.agents.workspace.folders import OutsideCheckout
from autodev.agents.workspace.git import GitError
from autodev.agents.workspace.mirror import Mirror, MissingRef
from autodev.agents.workspace.workspaces import Workspaces

__all__ = ["Checkout", "Diff", "FileChange", "GitError", "Mirror", "MissingRef", "OutsideCheckout", "Workspaces"]
