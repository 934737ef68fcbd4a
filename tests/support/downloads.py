"""GitHub's descriptions and example webhooks, and Linear's verifier, from npm. As a script, it fetches them all."""

import fcntl
import functools
import io
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parent.parent)

from support.programs import missing, need

FOLDER = Path(__file__).parent.parent / ".downloads"
PROSE = {"description", "summary", "title", "example", "examples", "externalDocs", "x-github", "x-webhooks"}


def rest_description():
    return _load("@octokit/openapi@24.0.0", "generated/api.github.com.json", _without_prose)


def notifying_operations():
    """The method and path of each operation that the description flags `triggersNotification`."""
    return _load("@octokit/openapi@24.0.0", "generated/api.github.com.json", _notifying, part="-notifying")


def graphql_schema():
    """GitHub's published schema, as introspection gives it."""
    return _load("@octokit/graphql-schema@16.0.0", "schema.json", _without_descriptions)


def webhook_description():
    return _load("@octokit/openapi-webhooks@12.1.0", "generated/api.github.com.json", _without_prose)


def webhook_examples():
    """Real payloads, listed by event type."""
    return _load("@octokit/webhooks-examples@7.6.1", "api.github.com/index.json", _by_event)


def linear_verifier():
    """The source of the SDK's module that verifies webhooks. It imports only Node's own `crypto`."""
    return _load("@linear/sdk@104.2.0", "dist/webhooks-DyX3tY_A.mjs", bytes.decode, io.BufferedReader.read)


@functools.cache
def _load(package, member, reduce, read=json.load, part=""):
    path = FOLDER / f"{package.partition('/')[2]}{part}.json"
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        with (FOLDER / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel test workers wait for one download.
            if not path.exists():
                partial = path.with_suffix(".partial")
                partial.write_text(json.dumps(reduce(_fetch(package, member, read)), separators=(",", ":")))
                partial.replace(path)
    return json.loads(path.read_text())


def _fetch(package, member, read):
    if problem := _failures.get(package):
        missing(problem)
    command = [need("npm", "Node.js"), "pack", "--ignore-scripts", "--fetch-retries=1", "--loglevel=error", package]
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            _failures[package] = f"npm could not download {package}: {done.stderr.strip()}"
            missing(_failures[package])
        with tarfile.open(next(Path(folder).glob("*.tgz")), "r|gz") as archive:
            return next(read(archive.extractfile(item)) for item in archive if item.name == f"package/{member}")


_failures = {}  # Without a network, one slow failure is enough.


def _without_prose(node, names=False):
    """`names` says that the keys are fields' names, among which `description` and `title` are no prose."""
    if isinstance(node, list):
        return [_without_prose(item) for item in node]
    if not isinstance(node, dict):
        return node
    return {
        key: _without_prose(value, not names and key in ("properties", "schemas", "parameters", "responses"))
        for key, value in node.items()
        if names or key not in PROSE
    }


def _notifying(description):
    return [
        [method.upper(), path]
        for path, operations in description["paths"].items()
        for method, operation in operations.items()
        if operation.get("x-github", {}).get("triggersNotification")
    ]


def _without_descriptions(node):
    if isinstance(node, list):
        return [_without_descriptions(item) for item in node]
    if isinstance(node, dict):
        return {key: _without_descriptions(value) for key, value in node.items() if key != "description"}
    return node


def _by_event(events):
    return {event["name"]: event["examples"] for event in events}


if __name__ == "__main__":
    try:
        for download in (rest_description, webhook_description, webhook_examples, linear_verifier):
            download()
        notifying_operations()
        graphql_schema()
    except pytest.skip.Exception as reason:
        print(f"{reason}\nTests that need GitHub's descriptions will be skipped.", file=sys.stderr)
