"""The addresses that `autodev setup` registers: where GitHub sends webhooks, and where people sign in."""

import ipaddress
import re

from yarl import URL

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import DashboardSettings, ServiceSettings
from autodev.app.github.api import Hosts
from autodev.app.github.manifest import WEBHOOK_PATH

# Names that the public DNS never has, and those that examples use.
_PRIVATE_NAME = re.compile(
    r"[^.]+|.*\.(local|localdomain|internal|lan|home|corp|arpa|test|example)|(.*\.)?example\.(com|net|org)"
)
_OWN_NAME = re.compile(r"(.*\.)?(localhost|invalid)")


def checked_url(text: str, github: Hosts) -> str:
    """`--url` with no slash at its end, or a `SetupError` if it cannot work. It need not exist yet."""
    try:
        url = URL(text.strip())
        host = (url.raw_host or "").rstrip(".") if url.port else ""
    except ValueError:
        url, host = URL(), ""
    if url.scheme not in ("https", "http") or not re.fullmatch(r"[\w-]+(\.[\w-]+)*|[\da-f:.]*:[\da-f:.]+", host):
        raise SetupError("--url must be https:// and the name of a host, as in https://autodev.example.com.")
    if url.user or url.password:
        raise SetupError("--url must hold no name or password. Webhooks are signed, and the dashboard has its sign-in.")
    if url.path.rstrip("/").endswith(WEBHOOK_PATH):
        raise SetupError(f"Leave {WEBHOOK_PATH} out of --url, since AutoDev adds it: {url.origin()}")
    if url.path.strip("/") or url.query_string or url.fragment:
        raise SetupError(f"AutoDev needs a host to itself, so --url must have nothing after it: {url.origin()}")
    if not _reaches(github, host):
        raise SetupError(
            f"GitHub cannot reach {host}. Give this service's public address, or leave --url out: "
            "AutoDev then fetches its events from GitHub, which works behind a firewall."
        )
    return str(url.origin())


def _reaches(github: Hosts, host: str) -> bool:
    """Enterprise Server may share a private network with the service, but never its machine."""
    on_premises = github.api.endswith("/api/v3")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return not _OWN_NAME.fullmatch(host) and (on_premises or not _PRIVATE_NAME.fullmatch(host))
    own = address.is_loopback or address.is_unspecified or address.is_link_local or address.is_multicast
    return not own and (on_premises or address.is_global)


def dashboard_origins(url: str | None, settings: ServiceSettings, dashboard: DashboardSettings) -> list[str]:
    """Where browsers will reach the dashboard, the usual place first. Off its own machine, signing in needs HTTPS."""
    if dashboard.dashboard_url:
        return [str(URL(dashboard.dashboard_url).origin())]
    if url and url.startswith("https:") and dashboard.dashboard_port is None:
        return [url]
    port = dashboard.dashboard_port or settings.port
    return [str(URL.build(scheme="http", host=host, port=port)) for host in ("127.0.0.1", "localhost")]
