"""The addresses that `autodev setup` takes, and where it expects the dashboard."""

import pytest

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import DashboardSettings, ServiceSettings
from autodev.app.github.api import Hosts
from autodev.app.web.public_url import checked_url, dashboard_origins

CLOUD, ON_PREMISES = Hosts("https://api.github.com"), Hosts("https://git.acme.internal/api/v3")


@pytest.mark.parametrize(
    ("given", "taken"),
    [
        (" HTTPS://Bot.Acme.dev/ ", "https://bot.acme.dev"),
        ("https://bot.acme.dev:8443", "https://bot.acme.dev:8443"),
        ("http://bot.acme.dev", "http://bot.acme.dev"),
    ],
)
def test_a_public_address_is_taken(given, taken):
    assert checked_url(given, CLOUD) == taken


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        *(
            (url, "the name of a host")
            for url in ("", "https://", "https:///", "bot.acme.dev", "ftp://acme.dev", "https://a b.dev", "https://[")
        ),
        ("https://acme.dev:99999", "the name of a host"),
        ("https://https://acme.dev", "nothing after it"),
        ("https://me:word@acme.dev", "no name or password"),
        ("https://acme.dev/webhooks/github/", "Leave /webhooks/github out of --url, .*: https://acme.dev$"),
        ("https://acme.dev/autodev", "nothing after it"),
        ("https://acme.dev?a=b", "nothing after it"),
        *(
            (f"https://{host}", "GitHub cannot reach .* leave --url out")
            for host in ("localhost:3000", "a.localhost.", "127.0.0.1", "[::1]", "0.0.0.0")
        ),
    ],
)
@pytest.mark.parametrize("github", [CLOUD, ON_PREMISES])
def test_what_cannot_work_is_refused(given, cause, github):
    with pytest.raises(SetupError, match=cause):
        checked_url(given, github)


@pytest.mark.parametrize("host", ["10.0.0.5", "[fd00::5]", "your_host", "bot.local", "autodev.example.com"])
def test_only_enterprise_server_reaches_a_private_address(host):
    assert checked_url(f"https://{host}", ON_PREMISES) == f"https://{host}"
    with pytest.raises(SetupError, match="GitHub cannot reach"):
        checked_url(f"https://{host}", CLOUD)


@pytest.mark.parametrize(
    ("url", "environ", "origins"),
    [
        (None, {}, ["http://127.0.0.1:3000", "http://localhost:3000"]),
        (None, {"PORT": "8080"}, ["http://127.0.0.1:8080", "http://localhost:8080"]),
        ("https://acme.dev", {"PORT": "8080"}, ["https://acme.dev"]),
        ("http://acme.dev", {}, ["http://127.0.0.1:3000", "http://localhost:3000"]),
        ("https://acme.dev", {"AUTODEV_DASHBOARD_PORT": "3001"}, ["http://127.0.0.1:3001", "http://localhost:3001"]),
        ("https://acme.dev", {"AUTODEV_DASHBOARD_URL": "https://inside.acme.dev/"}, ["https://inside.acme.dev"]),
    ],
)
def test_people_sign_in_where_the_dashboard_will_be(url, environ, origins):
    assert dashboard_origins(url, ServiceSettings.load(environ), DashboardSettings.load(environ)) == origins
