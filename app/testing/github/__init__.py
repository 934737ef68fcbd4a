"""A stateful stand-in for GitHub, served over real HTTP on loopback.

async with FakeGitHub(folder) as github:
    github.webhook_url = "http://127.0.0.1:8000/webhooks/github"
    issue = github.create_repository("shop", {"README.md": "# Shop\\n"}).open_issue("Hello")
    await github.idle()
    assert issue.comments[0].author == github.bot
"""

from autodev.app.testing.github.faults import Exchange
from autodev.app.testing.github.issues import Issue
from autodev.app.testing.github.objects import File
from autodev.app.testing.github.pulls import Pull
from autodev.app.testing.github.refusals import Refusal
from autodev.app.testing.github.repository import Repository
from autodev.app.testing.github.server import FakeGitHub
from autodev.app.testing.github.webhooks import Event

__all__ = ["Event", "Exchange", "FakeGitHub", "File", "Issue", "Pull", "Refusal", "Repository"]
