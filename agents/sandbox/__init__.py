"""Run untrusted commands with no network, no credentials and only the checkout writable."""

from autodev.agents.sandbox.base import Limits, Mode, NoSandbox, Result, Sandbox, SandboxUnavailable
from autodev.agents.sandbox.opening import open_sandbox
from autodev.agents.sandbox_paths import WORKDIR

__all__ = ["WORKDIR", "Limits", "Mode", "NoSandbox", "Result", "Sandbox", "SandboxUnavailable", "open_sandbox"]
