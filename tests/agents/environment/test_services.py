"""Servers for the tests, on the sandbox's own loopback."""

import os

import pytest

from autodev.agents.environment import Network
from autodev.agents.environment.services import ServiceFailed, wanted
from autodev.agents.evidence import Suite
from autodev.agents.evidence.running import run_suite
from autodev.agents.languages.base.package import Package, Service
from autodev.agents.projects import Overrides, Project
from autodev.agents.sandbox.selection import open_sandbox
from support.environments import Site
from support.git import Executable, write_files
from support.programs import need

REDIS = """#!/bin/sh
[ "$1" = --version ] && exec echo v=7.0.1
[ -e /workspace/full ] || [ "$2" = 6666 ] && echo No room. && exit 1
echo "$@" >/tmp/started; echo Ready to accept connections; exec sleep 60
"""


def site_with(folder, sandbox, *services):
    site = Site(folder, sandbox, {"a.txt": ""})
    site.configured = {"": Overrides(services=services)}
    return site


@pytest.mark.parametrize(
    ("services", "problem"),
    [
        ([Service("mongo")], "cannot start 'mongo', only postgres, mysql, redis"),
        ([Service("mysql"), Service("redis", port=3306)], "MySQL and Redis both want port 3306"),
        ([Service("redis", port=7000 + n) for n in range(6)], "more than 5 services"),
    ],
)
def test_what_cannot_be_started_is_named(services, problem):
    with pytest.raises(ServiceFailed, match=problem):
        wanted(Project((Package(services=tuple(services)),)))


async def test_a_server_starts_for_each_command_and_its_failure_is_not_the_tests(tmp_path):
    write_files(tmp_path, {"redis/bin/redis-server": Executable(REDIS)})
    sandbox = await open_sandbox("bubblewrap", mounts=[tmp_path / "redis"])
    site = site_with(tmp_path, sandbox, Service("redis", "5", 7000))
    assert await site.prepare() is None
    assert site.environment.toolchains[0].note.endswith("needs Redis 5, which is not to be had. 7.0.1 is used.")
    prepared, suite = site.environment.sandbox, Suite("", "grep -e '--port 7000' /tmp/started")
    assert (await run_suite(prepared, site.checkout, suite, 30)).passed
    assert (await prepared.without_services().run(site.checkout, suite.command, timeout=30)).exit_code

    (site.checkout.path / "full").touch()
    run = await run_suite(prepared, site.checkout, suite, 30)
    assert run.problem == "could not start" and "Redis did not start" in run.excerpt
    site.configured = {"": Overrides(services=[Service("redis", port=6666)])}
    assert await site.prepare("other") == "Redis did not start, so nothing was run.\nNo room."


@pytest.mark.needs_tools
async def test_postgres_is_fresh_each_time_and_has_each_services_account(tmp_path, sandbox):
    need("pg_createcluster", "postgresql")
    shop = {"POSTGRES_USER": 'a "b', "POSTGRES_PASSWORD": "it's", "POSTGRES_DB": "shop"}
    services = [Service("postgres", "", 5433, each) for each in (shop, {"POSTGRES_PASSWORD": "other"})]
    site = site_with(tmp_path, sandbox, *services, Service("postgres"))
    assert await site.prepare() is None
    psql = "psql -h localhost -p 5433 -c 'create table t ()'"
    for _ in range(2):
        ran = await site.run(f"""PGPASSWORD="it's" {psql} -U 'a "b' shop; PGPASSWORD=other {psql} -U postgres""")
        assert ran.output == "CREATE TABLE\n" * 2
    assert "authentication failed" in (await site.run(f"PGPASSWORD=wrong {psql} -U postgres")).output
    assert (await site.run("psql -h localhost -U postgres -Atc 'select 1'")).output == "1\n"


@pytest.mark.needs_tools
async def test_mysql_and_redis_take_their_images_variables(tmp_path, sandbox):
    account = {"MYSQL_ROOT_PASSWORD": "a'\\b", "MYSQL_USER": "app", "MYSQL_PASSWORD": "c", "MYSQL_DATABASE": "shop"}
    redis = Service("redis", "", 6380, {"REDIS_PASSWORD": "d"})
    site = site_with(tmp_path, sandbox, Service("mysql", "", 3307, account), redis)
    assert await site.prepare(channel="conda-forge", network=Network.from_environment(os.environ)) is None
    mysql = "mysql -N -h 127.0.0.1 -P 3307 shop"
    ran = await site.run(
        f"MYSQL_PWD=c {mysql} -u app -e 'create table t (a int)'; "
        f"MYSQL_PWD=\"a'\\b\" {mysql} -u root -e 'show tables'; "
        "REDISCLI_AUTH=d redis-cli -p 6380 ping"
    )
    assert ran.output == "t\nPONG\n"
