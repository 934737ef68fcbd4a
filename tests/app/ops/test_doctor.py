"""What GitHub's log of deliveries says of the webhook."""

import pytest

from autodev.app.ops.doctor import judge_deliveries


@pytest.mark.parametrize(
    ("codes", "started", "cure"),
    [
        ([], True, ""),
        ([202, 502, 401], True, ""),
        ([502, 0, 404], False, ""),
        ([502], True, "Run `autodev serve` where GitHub can reach"),
        ([502, 202], False, "Run `autodev serve` where GitHub can reach"),
        ([404], True, "must lead to this service"),
        ([401], False, "webhook secret differs"),
    ],
)
def test_the_newest_delivery_counts_unless_nothing_could_have_answered_yet(codes, started, cure):
    log = [{"status": "OK" if code == 202 else "failed", "status_code": code} for code in codes]
    found = judge_deliveries("https://bot.example/webhooks/github", log, "the App's page", started=started)
    assert (cure in found.cure, bool(found.cure), bool(found.link)) == (True, bool(cure), bool(cure))
