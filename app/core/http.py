"""The HTTP client session that a process shares between GitHub and every other service."""

from urllib.request import getproxies

import aiohttp


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(total=60),
        # GitHub allows 100 requests at once. The limit is for each host, so that a slow one holds up no other.
        connector=aiohttp.TCPConnector(limit=0, limit_per_host=50),
        # What one caller was sent must not go out with another's request.
        cookie_jar=aiohttp.DummyCookieJar(),
        # Trusting the environment costs each request a look at it, in a thread.
        trust_env=bool(getproxies()),
    )
