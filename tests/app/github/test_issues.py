"""Opening issues."""

import pytest

from autodev.app.core.settings import ServiceSettings
from autodev.app.github.api import Unavailable
from autodev.app.github.app import open_app
from autodev.app.github.text import marked


async def test_an_issue_is_opened_once_whatever_happens_to_the_answer_or_the_issue(harness):
    repo = harness.github.create_repository("project", {"README.md": ""})
    forged = repo.open_issue("Forged", marked("key", "Anyone can type a marker."))
    async with open_app(ServiceSettings.load(harness.environ), harness.clock) as app:
        issues = app.repository(await app.named(repo.full_name)).issues
        harness.github.fail("POST", "/issues$", after=True)
        with pytest.raises(Unavailable):
            await issues.open_once("key", "T" * 300, "Body", ["bug"])
        [ours] = [issue for issue in repo.issues if issue is not forged]
        ours.close()
        assert await issues.open_once("key", "Title", "Body") == ours.number
        assert await issues.open_once("other key", "Title", "Body") == ours.number + 1
    assert (len(repo.issues), ours.labels) == (3, ["bug"])
