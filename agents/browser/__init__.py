"""A web app and Chromium, together in one sandbox."""

from autodev.agents.browser.visiting import App, Browser, Visit

__all__ = ["App", "Browser", "Visit"]
