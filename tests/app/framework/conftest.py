import pytest

from autodev.app.framework.router import Router
from autodev.app.testing import Deployment


@pytest.fixture
def autodev(harness, migrated):
    """As the public fixture, with every exchange held to GitHub's API."""
    return Deployment(harness)


@pytest.fixture
def router():
    return Router()


@pytest.fixture
def repo(harness):
    return harness.github.create_repository()


@pytest.fixture
def said(autodev):
    """The bot's comments on an issue, without their hidden markers."""
    return lambda issue: [each.body.partition("\n")[2] for each in issue.comments if each.author == autodev.github.bot]


@pytest.fixture
def say(autodev, said):
    """Comment, and give what the bot answers."""

    async def say(issue, text, **who):
        before = len(said(issue))
        issue.comment(text, **who)
        await autodev.settle()
        return "\n".join(said(issue)[before:])

    return say
