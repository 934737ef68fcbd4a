"""Whom a wrong token counts against."""

import pytest

from autodev.app.web.access import guess_limits

PUBLIC = "8.0.0.1"


@pytest.mark.parametrize(
    ("peer", "forwarded", "proxies", "limits"),
    [
        ("127.0.0.1", "", None, {"127.0.0.1": 10}),
        ("127.0.0.1", "made up, 192.0.2.1", None, {"192.0.2.1 through 127.0.0.1": 10, "through 127.0.0.1": 100}),
        ("172.17.0.1", "2001:db8::7", None, {"2001:db8::/64 through 172.17.0.1": 10, "through 172.17.0.1": 100}),
        (PUBLIC, "192.0.2.1", None, {PUBLIC: 10}),
        (f"::ffff:{PUBLIC}", "192.0.2.1", None, {f"::ffff:{PUBLIC}": 10}),
        ("127.0.0.1", "192.0.2.1", 0, {"127.0.0.1": 10}),
        (PUBLIC, "made up, 192.0.2.1, 192.0.2.2", 2, {"192.0.2.1": 10}),
        (PUBLIC, "", 2, {PUBLIC: 10}),
    ],
)
def test_a_near_proxy_is_believed_within_a_limit_and_a_stranger_never(peer, forwarded, proxies, limits):
    assert guess_limits(peer, forwarded, proxies) == limits


@pytest.mark.parametrize("forged", ["10.0.0.1", "192.0.2.1", "through 127.0.0.1", "192.0.2.1 through 127.0.0.1"])
def test_a_neighbour_cannot_guess_in_anothers_name(forged):
    others = guess_limits("10.0.0.1", "", None) | guess_limits("127.0.0.1", "192.0.2.1", None)
    assert not others.keys() & guess_limits("10.0.0.66", forged, None).keys()
