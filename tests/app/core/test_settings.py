"""Settings as operators really write them."""

import pytest

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import ServiceSettings, misspelt, read_environment
from support.git import make_repository


def test_a_dot_env_that_came_with_a_repository_is_not_read(tmp_path, monkeypatch):
    monkeypatch.chdir(make_repository(tmp_path / "clone", {".env": "AUTODEV_MAX_COST_USD=500\n"}))
    assert "AUTODEV_MAX_COST_USD" not in read_environment()


def test_a_line_that_cannot_be_read_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("PORT=1\nAUTODEV_ALLOWED_REPOS: acme/one\n")
    with pytest.raises(SetupError, match="line 2"):
        read_environment()


@pytest.mark.parametrize(("name", "value"), [("AUTODEV_ALLOWED_REPOS", "acme"), ("AUTODEV_GITHUB_URL", "http://[")])
def test_a_wrong_value_is_named(name, value):
    with pytest.raises(SetupError, match=name):
        ServiceSettings.load({name: value})


def test_a_misspelt_name_gets_the_nearest():
    assert misspelt({"AUTODEV_ALLOWED_REPO": "a/b", "AUTODEV_HOST": "x"}) == {
        "AUTODEV_ALLOWED_REPO": "AUTODEV_ALLOWED_REPOS"
    }


async def test_it_refuses_to_start_without_a_webhook_secret(harness):
    with pytest.raises(SetupError, match="AUTODEV_WEBHOOK_SECRET"):
        await harness.start(AUTODEV_WEBHOOK_SECRET="")
