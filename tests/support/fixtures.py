"""The fixtures of all tests, and the set-up of each process that runs them."""

import os

import hypothesis
import pytest

from autodev.agents.evidence import proof, verification
from autodev.app.testing.harness import log_plainly, open_harness
from autodev.handlers.bot import router
from support import openapi
from support.postgres import running_postgres
from support.programs import need
from support.shortcuts import nothing_to_expire, probe_sandbox_once, wait_for_children_without_threads
from support.sqlite import make_connections_cheap, place_empty_database, query_without_threads
from support.world import World, script_defaults


def pytest_configure():
    log_plainly()
    make_connections_cheap()
    wait_for_children_without_threads()
    # On a busy machine an example may take any time.
    untimed = {"deadline": None, "suppress_health_check": [hypothesis.HealthCheck.too_slow]}
    hypothesis.settings.register_profile("repeatable", derandomize=True, **untimed)
    hypothesis.settings.load_profile("repeatable")


@pytest.fixture(autouse=True)
def _no_certificate_authorities(request, monkeypatch):
    """Each HTTP client would load them all, which costs more than most tests. Only installs leave loopback."""
    if not request.node.get_closest_marker("needs_tools"):
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        monkeypatch.setenv("SSL_CERT_DIR", os.devnull)


@pytest.fixture(autouse=True)
def _short_proofs(request, monkeypatch):
    """A proof's repeats would be most of the suite's time. Tests of chance ask for `every_repeat`."""
    monkeypatch.setattr(verification, "EXTRA_SECONDS", 600)  # How many hunks are tried must not depend on the machine.
    if "every_repeat" not in request.fixturenames:
        monkeypatch.setattr(proof, "REPEATS", 1)


@pytest.fixture
def every_repeat():
    pass


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """Local commands keep their mirrors and environments here, and not in the home folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty PostgreSQL database, whatever `--database` says."""
    with postgres.database() as url:
        yield url


@pytest.fixture
def database_url(request):
    """For AUTODEV_DATABASE_URL: empty for SQLite."""
    return request.getfixturevalue("postgres_url") if request.config.getoption("database") == "postgres" else ""


@pytest.fixture
async def harness(tmp_path, database_url):
    """The stand-ins, with no plugin loaded and the service not started. Every exchange is held to GitHub's API."""
    async with open_harness(tmp_path, {}) as harness:
        if database_url:
            harness.environ |= {"AUTODEV_DATABASE_URL": database_url, "AUTODEV_LEASE_SECONDS": "6"}
        yield harness
        assert openapi.problems(harness.github.requests) == []


@pytest.fixture
def migrated(harness, database_url, tmp_path):
    """Spares the service its migrations, for a test that is not about its first start."""
    if not database_url:
        place_empty_database(tmp_path / "data")


@pytest.fixture
async def world(harness, migrated, request, monkeypatch):
    """AutoDev's own bot, running. A job that raised fails the test, unless it is marked `failing_jobs`."""
    need("bwrap", "bubblewrap")
    if not request.node.get_closest_marker("slow"):
        query_without_threads(monkeypatch)
    probe_sandbox_once(monkeypatch)
    harness.routers["autodev"] = router
    harness.environ["AUTODEV_TOOLCHAIN_CHANNEL"] = "off"
    script_defaults(harness.model)
    harness.environ["AUTODEV_CATCH_UP_SECONDS"] = "100000000"  # Only at start-up, so that a dropped event stays lost.
    for mark in request.node.iter_markers("settings"):
        harness.environ |= mark.kwargs
    with nothing_to_expire():
        await harness.start()
    yield (world := World(harness, tested=not request.node.get_closest_marker("no_test_command")))
    assert [asked.system[:30] for asked in harness.model.unscripted] == []
    if harness.server and not request.node.get_closest_marker("failing_jobs"):
        assert await world.retrying() == []
