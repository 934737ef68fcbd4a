from autodev.app import Router
from autodev.app.framework.schedules import PeriodicJob

DAY = 86400


async def test_a_daily_schedule_that_fails_does_not_lose_its_day(harness):
    runs = []

    async def daily(_):
        runs.append("failed" if not runs else "ran")
        assert runs[-1] == "ran"

    harness.routers["test"] = router = Router()
    router.supply(PeriodicJob(daily, lambda _: DAY))
    await harness.start()
    for _ in range(2):
        await harness.wait(300)
    assert runs == ["failed", "ran"]
