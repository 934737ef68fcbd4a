from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autodev.app import Settings
from autodev.app.core.errors import SetupError
from autodev.app.framework.router import Router
from autodev.app.framework.timing import Daily

BERLIN = ZoneInfo("Europe/Berlin")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.times().map(lambda at: time(at.hour, at.minute)),
    st.sampled_from(["Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"]),
)
def test_a_daily_rule_comes_once_on_every_day_of_a_year(at, zone):
    rule, last, gaps = Daily(at, ZoneInfo(zone)), datetime(2027, 1, 1, tzinfo=UTC).timestamp(), []
    for _ in range(366):
        gaps.append(-last + (last := rule.after(last)))
    assert 0 < gaps[0] <= 86400
    assert all(23 * 3600 <= gap <= 25 * 3600 for gap in gaps[1:])
    assert datetime.fromtimestamp(last, ZoneInfo(zone)).time() == at


@pytest.mark.faults
async def test_schedules_keep_their_beat_through_restarts_and_outages(autodev, harness, router):
    hourly, daily = [], []

    @router.every(timedelta(hours=1))
    async def often(ctx):
        hourly.append(ctx.now)

    @router.daily("08:30", zone="Europe/Berlin")
    async def morning(ctx):
        daily.append(f"{ctx.now.astimezone(BERLIN):%H:%M}")

    await autodev.start({"test": router})
    await autodev.wait(timedelta(minutes=30))
    await autodev.start()
    await autodev.settle()
    assert len(hourly) == 1
    await autodev.wait(timedelta(hours=25))
    assert [round((at - hourly[0]).total_seconds() / 600) for at in hourly] == list(range(0, 156, 6))
    assert set(daily) == {"08:30"}
    await harness.stop()
    harness.clock.advance(3 * 86400)
    hourly.clear(), daily.clear()
    await autodev.start()
    await autodev.settle()
    assert (len(hourly), len(daily)) == (1, 1)


async def test_a_failed_run_is_retried_until_a_later_one_is_due(autodev, router):
    runs = []

    @router.every(timedelta(minutes=1))
    async def fail(ctx):
        runs.append(ctx.delivery_id)
        raise RuntimeError

    await autodev.start({"test": router})
    await autodev.wait(timedelta(seconds=110), allow_failures=True)
    assert [runs.count(run) for run in dict.fromkeys(runs)] == [4, 4]  # After 0, 2, 8 and 26 seconds, but not 80.


class Briefing(Settings):
    briefing_at: str | None = None


async def test_settings_choose_the_time_and_the_zone(autodev):
    router, runs = Router(settings=Briefing), []

    @router.daily(lambda ctx: ctx.settings(Briefing).briefing_at)
    async def brief(ctx):
        runs.append(f"{ctx.now:%H:%M %z}")

    await autodev.start({"test": router})
    await autodev.wait(timedelta(days=2))
    with pytest.raises(SetupError, match="test:brief"):
        await autodev.start(AUTODEV_BRIEFING_AT="25:00")
    with pytest.raises(SetupError, match="AUTODEV_TIME_ZONE"):
        await autodev.start(AUTODEV_BRIEFING_AT="7:15", AUTODEV_TIME_ZONE="Mars/Olympus")
    await autodev.start(AUTODEV_TIME_ZONE="Asia/Tokyo")
    await autodev.wait(timedelta(days=2))
    assert runs == ["07:15 +0900"] * 2
