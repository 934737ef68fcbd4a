"""A PostgreSQL server of the tests' own, on a free loopback port."""

import contextlib
import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from support.programs import missing

# PostgreSQL and pgbouncer refuse to run as root.
UNPRIVILEGED = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}


def free_port():
    """Below those that the kernel hands out, so that no connection takes it while the server restarts."""
    # Seconds pass before the server binds it, so each of pytest's workers chooses among ports of its own.
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    while True:
        port = secrets.choice(range(15_000 + worker, 30_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))))
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def program(name):
    """Debian keeps the server's programs off PATH."""
    folders = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))), "/usr/sbin"]
    return shutil.which(name, path=os.pathsep.join(folders)) or missing(f"{name} was not found: install PostgreSQL")


class Postgres:
    def __init__(self, folder):
        self.folder, self.port, self._numbers = folder, free_port(), itertools.count()

    def run(self, name, *arguments):
        ran = subprocess.run([program(name), *arguments], cwd=self.folder, capture_output=True, **UNPRIVILEGED)
        assert ran.returncode == 0, (ran.stderr, [log.read_text()[-2000:] for log in self.folder.glob("log")])

    def start(self, *settings):
        # The tests stop the server, never the machine, so the kernel's cache is as good as the disk.
        settings = (
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            "unix_socket_directories=",
            "fsync=off",
            *settings,
        )
        self.run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", " ".join(f"-c {each}" for each in settings))

    def stop(self, mode="immediate"):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        self.run("pg_ctl", "stop", "-D", "data", "-m", mode)

    def url(self, database="postgres"):
        return f"postgres://autodev@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextlib.contextmanager
    def database(self, options=""):
        """The URL of an empty one."""
        name = f"test{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} {options}")
        try:
            yield self.url(name)
        finally:
            self.sql(f"DROP DATABASE {name} WITH (FORCE)")


@contextlib.contextmanager
def running_postgres(*settings):
    with tempfile.TemporaryDirectory(prefix="autodev-postgres-") as folder:
        if UNPRIVILEGED:
            shutil.chown(folder, UNPRIVILEGED["user"])
        server = Postgres(Path(folder))
        # Hosted databases sort text by a language's rules, and SQLite by bytes.
        locale = ("--locale=C", "--locale-provider=icu", "--icu-locale=en")
        server.run("initdb", "-D", "data", "-U", "autodev", "-A", "trust", "-E", "UTF8", "--no-sync", *locale)
        server.start(*settings)
        try:
            yield server
        finally:
            if (server.folder / "data/postmaster.pid").exists():
                server.stop()
