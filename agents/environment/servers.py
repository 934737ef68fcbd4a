"""The servers that tests can have, each with the shell code that starts it as its container image would. No I/O.

That code finds the server in `$program` and works in the folder `$data`, which `initialise` has filled if there is one.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from autodev.agents.languages.base.language import Toolchain

Variables = Sequence[Mapping[str, str]]  # Of each service on one port. They share a server.


class Server(NamedTuple):
    toolchain: Toolchain
    port: int
    start: Callable[[int, Variables], str]  # Ends by becoming the server.
    initialise: str = ""  # Makes an empty database. That is slow, so it is done once and copied for each start.


def _write(path: str, lines: Sequence[str]) -> str:
    return f"printf '%s\\n' {shlex.join(lines)} >{path}"


def _quoted(text: str, mark: str) -> str:
    return mark + " ".join(text.splitlines()).replace(mark, mark * 2) + mark


def _postgres(port: int, services: Variables) -> str:
    passwords, owners, is_open = {}, {}, False
    for variables in services:
        user = variables.get("POSTGRES_USER") or "postgres"
        passwords[user] = variables.get("POSTGRES_PASSWORD", "")
        owners[variables.get("POSTGRES_DB") or user] = user
        is_open |= not passwords[user] or variables.get("POSTGRES_HOST_AUTH_METHOD") == "trust"
    sql = []
    for user, password in passwords.items():
        name, secret = _quoted(user, '"'), _quoted(password, "'")
        sql.append(f"{'ALTER' if user == 'postgres' else 'CREATE'} ROLE {name} SUPERUSER LOGIN PASSWORD {secret}")
    for database, owner in owners.items():
        if database not in ("postgres", "template1"):
            sql.append("CREATE DATABASE {} OWNER {}".format(_quoted(database, '"'), _quoted(owner, '"')))
    access = ["local all all trust", f"host all all all {'trust' if is_open else 'md5'}"]
    options = '-D "$data" -F -c full_page_writes=off -c shared_buffers=32MB -c max_wal_size=64MB'
    return (
        f"{_write('pg_hba.conf', access)} && {_write('start.sql', sql)} && "
        f'"$program" --single {options} -c exit_on_error=on postgres <start.sql >/dev/null && '
        f'exec "$program" {options} -p {port} -k /tmp'
    )


def _mysql(port: int, services: Variables) -> str:
    def text(value: str) -> str:
        return _quoted(value.replace("\\", "\\\\"), "'")

    sql, root = [], ""
    for variables in services:
        root = root or variables.get("MYSQL_ROOT_PASSWORD", "")
        database, user = variables.get("MYSQL_DATABASE"), variables.get("MYSQL_USER") or "root"
        if database:
            sql.append(f"CREATE DATABASE IF NOT EXISTS {_quoted(database, '`')};")
        if user != "root":
            password = text(variables.get("MYSQL_PASSWORD", ""))
            sql.append(f"CREATE USER IF NOT EXISTS {text(user)}@'%' IDENTIFIED BY {password};")
            sql += [f"GRANT ALL ON {_quoted(database, '`')}.* TO {text(user)}@'%';"] if database else []
    sql.append(f"ALTER USER root@localhost IDENTIFIED BY {text(root)};")
    socket = "/tmp/mysql.sock" if port == 3306 else "mysql.sock"
    return (
        f"{_write('start.sql', sql)} && "
        f'exec "$program" {_MYSQL_OPTIONS} --port={port} --socket={socket} --init-file="$data/start.sql"'
    )


def _redis(port: int, services: Variables) -> str:
    password = next(filter(None, (variables.get("REDIS_PASSWORD") for variables in services)), "")
    return f"exec \"$program\" --port {port} --save '' --requirepass {shlex.quote(password)}"


# Small and without care for a crash. `loose` lets a release pass over an option that it does not know.
_MYSQL_OPTIONS = (
    '--no-defaults --datadir="$data/db" --pid-file="$data/pid" --secure-file-priv=/tmp --skip-log-bin '
    "--loose-mysqlx=0 --loose-innodb-redo-log-capacity=8M --loose-innodb-log-file-size=8M --innodb-doublewrite=0 "
    "--innodb-flush-log-at-trx-commit=0 --innodb-buffer-pool-size=64M --innodb-use-native-aio=0 "
    "--character-set-server=utf8mb4 --user=root"  # A container has the service's user, which may be root.
)
_INITIALISE_MYSQL = (
    'if "$program" --version | grep -q MariaDB; then mariadb-install-db --no-defaults --datadir="$data/db" '
    "--auth-root-authentication-method=normal --skip-test-db --innodb-log-file-size=8M; "
    f'else "$program" {_MYSQL_OPTIONS} --initialize-insecure; fi'
)
_INITDB = '"$(dirname "$(readlink -f "$program")")/initdb" -D "$data" -U postgres -A trust -E UTF8 -N'
_INITIALISE_POSTGRES = f"{_INITDB} --locale=C.UTF-8 2>/dev/null || {_INITDB} --no-locale"

SERVERS = {
    "postgres": Server(
        Toolchain(
            "PostgreSQL",
            "postgres",
            installs=(("", "/usr/lib/postgresql", "[0-9]*"),),
            conda=("postgresql", "tzdata"),  # Older builds do not ask for the time zones.
            usual_series="17",
        ),
        5432,
        _postgres,
        _INITIALISE_POSTGRES,
    ),
    "mysql": Server(
        Toolchain("MySQL", "mysqld", conda=("mysql-server", "mysql-client"), usual_series="8.4"),
        3306,
        _mysql,
        _INITIALISE_MYSQL,
    ),
    "redis": Server(Toolchain("Redis", "redis-server", conda=("redis-server",), usual_series="7"), 6379, _redis),
}
