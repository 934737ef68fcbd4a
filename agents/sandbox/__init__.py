"""Run untrusted commands with no network, no credentials and only the checkout writable."""

from autodev.agents.sandbox.base import CommandResult, Limits, Mode, NoSandbox, Sandbox, SandboxUnavailable
from autodev.agents.sandbox.selection import open_sandbox
from autodev.agents.sandbox_paths import WORKDIR

__all__ = ["WORKDIR", "CommandResult", "Limits", "Mode", "NoSandbox", "Sandbox", "SandboxUnavailable", "open_sandbox"]
