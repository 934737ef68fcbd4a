"""`autodev db copy`."""

import json

import pytest

from autodev.app.core.errors import SetupError
from autodev.app.core.settings import parse_location
from autodev.app.store import schema
from autodev.app.store.copy import copy_database
from autodev.app.store.database import insert_new
from autodev.app.store.opening import open_database
from autodev.app.testing.model import Gate
from support.process import autodev
from support.world import CODER, done, write

pytestmark = pytest.mark.needs_tools


async def test_a_task_in_mid_turn_moves_to_postgresql_and_finishes_there(postgres_url, world, tmp_path):
    gate = Gate()
    world.model.script(CODER, write("hello\n"), gate, done())
    issue = world.labelled(body="It says helo. \U0001f600")
    await gate.reached.wait()
    copy = ("db", "copy", "data/autodev.db", postgres_url)
    refused = await autodev(*copy, cwd=tmp_path)
    assert (refused.code, "Stop it before you copy" in refused.err) == (2, True)

    await world.harness.stop()
    copied = await autodev(*copy, "--json", cwd=tmp_path)
    assert (copied.code, json.loads(copied.out or "{}").get("tasks")) == (0, 1), copied.err
    again = await autodev(*copy, cwd=tmp_path)
    assert (again.code, "not empty" in again.err) == (2, True)

    gate.release()
    await world.restart(AUTODEV_DATABASE_URL=postgres_url, AUTODEV_DATA_DIR=str(tmp_path / "another machine"))
    await world.until(issue, "WAITING_HUMAN_REVIEW")
    assert [request.turn for request in world.asked(CODER)] == [0, 1, 1]
    assert (len(issue.repo.pulls), len(world.said(issue))) == (1, 1)

    async with open_database(tmp_path / "back.db") as back:
        assert (await copy_database(world.harness.service.database, back))["tasks"] == 1


async def test_a_copy_that_differs_is_not_kept(postgres, postgres_url, tmp_path):
    async with open_database(tmp_path / "a.db") as source, open_database(parse_location(postgres_url)) as target:
        await source.write(insert_new, schema.accounts, name="day", usd=0.123456789, opened_at=0)
        postgres.sql("ALTER TABLE accounts ALTER usd TYPE numeric(4, 2)", postgres_url)
        with pytest.raises(SetupError, match="accounts differs"):
            await copy_database(source, target)
    assert postgres.sql("SELECT * FROM accounts", postgres_url) == []
