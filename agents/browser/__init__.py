"""A web app and Chromium, together in one sandbox."""

from autodev.agents.browser.runner import App, Browser, BrowserResult

__all__ = ["App", "Browser", "BrowserResult"]
