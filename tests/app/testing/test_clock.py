import asyncio

import pytest

from autodev.app.testing.clock import ManualClock


async def test_real_time_does_not_move_it_and_readings_keep_their_order():
    clock = ManualClock(1000)
    before = clock.now()
    await asyncio.sleep(0.02)
    assert before < clock.now() < 1000.001


async def test_a_timer_waits_for_the_test():
    clock = ManualClock(1000)
    timer = asyncio.create_task(clock.sleep_until(1000.001))
    assert not (await asyncio.wait([timer], timeout=0.02))[0]
    clock.advance(0.001)
    await timer


async def test_pauses_in_work_move_it_and_overlap():
    clock = ManualClock(1000)
    await asyncio.gather(clock.sleep(3600), clock.sleep(60))
    assert clock.now() == pytest.approx(4600)
