"""The servers that a job starts, as containers or through an action."""

import re
from collections.abc import Mapping

from autodev.agents.declared.context import UNKNOWN
from autodev.agents.languages.base.folder import first_match
from autodev.agents.languages.base.package import Service

_NAMES = {"postgres": "postgres|postgis|pgvector", "mysql": "mysql|mariadb", "redis": "redis|valkey"}
# The variable of the server's image that an action's input stands for, by how the input's name ends.
_INPUTS = {
    "postgres": {"POSTGRES_USER": "user(name)?", "POSTGRES_PASSWORD": "password", "POSTGRES_DB": "db|database"},
    "mysql": {
        "MYSQL_ROOT_PASSWORD": "root.password",
        "MYSQL_PASSWORD": "(?<!root.)password",
        "MYSQL_USER": "user(name)?",
        "MYSQL_DATABASE": "database",
    },
    "redis": {},
}


def of_container(image: str, port: str, variables: Mapping[str, str]) -> Service | None:
    """`port` is as in a workflow's `ports`: `5433:5432` is reached at 5433."""
    repository, _, tag = image.rpartition("/")[2].partition(":")
    if not (name := _kind(repository)):
        return None
    known = {key.replace("MARIADB_", "MYSQL_"): value for key, value in variables.items() if UNKNOWN not in value}
    # MariaDB and Valkey count their versions in their own way.
    version = first_match(r"^(?:pg)?(\d+(?:\.\d+)?)", tag) if not re.search("mariadb|valkey", repository) else ""
    return Service(name, version, int(first_match(r"(?<![\d.])(\d{1,5}):\d+", port) or 0), known)


def of_action(action: str, inputs: Mapping[str, str]) -> Service | None:
    """For an action such as `owner/setup-postgres` or `owner/redis-action`."""
    repository = action.partition("/")[2]
    if not (name := _kind(repository)) or not re.search("setup|action", repository):
        return None

    def given(ending: str) -> str:
        return next((value for key, value in inputs.items() if re.search(f"(?:{ending})$", key)), "")

    variables = {variable: value for variable, ending in _INPUTS[name].items() if (value := given(ending))}
    return of_container(f"{repository}:{given('version')}", f"{given('(?<!container.)port')}:0", variables)


def on_localhost(variables: Mapping[str, str], hosts: Mapping[str, Service]) -> dict[str, str]:
    """Point variables at localhost where they name one of these containers, as a host or in a URL."""

    def moved(name: str, value: str) -> str:
        if value in hosts and re.search("HOST|SERVER|ADDR", name.upper()):
            return "localhost"
        host = r"(?:(?<=@)|(?<=://))[\w-]++(?![^/@]{0,200}@)|^[\w-]++(?=:\d+$)"
        return re.sub(host, lambda found: "localhost" if found[0] in hosts else found[0], value)

    return {name: moved(name, value) for name, value in variables.items()}


def _kind(repository: str) -> str | None:
    return next((name for name, pattern in _NAMES.items() if re.search(pattern, repository)), None)
