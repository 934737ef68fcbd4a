import gc
import os
import sys

# What asks something of the database that other tests do not. The remaining dialogues send the same statements again.
ON_POSTGRES = (
    "tests/system/upgrade/",
    "tests/app/",
    "tests/handlers/features/chat/test_briefing.py",
    "tests/handlers/features/dashboard/",
    "tests/handlers/features/jobs/test_operations.py",
    *(f"tests/system/test_{name}.py" for name in ("budgets", "crashes", "label_to_ending", "restore", "retention")),
    "tests/system/test_storm.py",
    "tests/system/test_faults.py::test_a_restart_in_each_state",
    "tests/system/test_races.py::test_a_merge_completes",
    "tests/system/test_unusual_files.py",
)


def pytest_addoption(parser):
    help_text = "With postgres, run only the tests that bear on the database, and run them on PostgreSQL."
    parser.addoption("--database", choices=["sqlite", "postgres"], default="sqlite", help=help_text)


def pytest_configure(config):
    gc.set_threshold(50_000)  # The default looks for cycles a few hundred times in each dialogue.
    # Or each command and service that a test starts would compile the project anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    config.addinivalue_line("markers", "sqlite: about the SQLite file, so left out of `--database postgres`")
    config.addinivalue_line("markers", "failing_jobs: jobs that raised may be left when the test ends")
    config.addinivalue_line("markers", "settings(**variables): what `world` starts with")
    config.addinivalue_line("markers", "no_test_command: `world`'s repositories have none, unless made with `tested`")
    # The process that only hands tests out is spared the imports, for which all its workers would wait.
    if not config.getoption("numprocesses", None):
        config.pluginmanager.import_plugin("support.fixtures")


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.path.name != "test_storm.py")  # The longest, so it must not start last.
    if config.getoption("database") == "postgres":
        items[:] = [
            item
            for item in items
            if "database_url" in item.fixturenames
            and not item.get_closest_marker("sqlite")
            and item.nodeid.startswith(ON_POSTGRES)
        ]


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would look at all that is imported.


def pytest_sessionfinish():
    gc.collect()
    gc.freeze()  # pytest collects several more times, and so does Python as it exits.
