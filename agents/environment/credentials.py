"""The operator's registry credentials: find them and their hosts, and keep them out of reports and the cache."""

import base64
import json
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from autodev.agents.guards.credentials import find_credentials

SHORTEST = 8
_URL = r"(?i)[a-z][a-z0-9+]*://(?:[^/\s]*@)?[^\s,|\"']+"
_SECRET = r"(?:token|password|passwd|secret|key|auth|credentials?|sig|signature)"
# As in a URL's query, a header, a line of .npmrc or JSON.
_LABEL = rf"{_SECRET}[\"']?\s*[=:]\s*[\"']?|\b(?:bearer|basic) "
_LABELLED = rf"(?i)(?:{_LABEL})(?!/)([^\s&\"',;@]{{{SHORTEST},}})(?=[\s&\"',;]|$)"
_PORTS = {"http": 80, "https": 443}


class Credentials:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = dict(env)
        forms = {form for name, value in env.items() for form in _forms(name, value)}
        self._secrets = sorted(forms, key=len, reverse=True)

    def redact(self, text: str) -> str:
        """Hide the secrets in a text, also where a tool has wrapped the line or lowered the case."""
        for secret in self._secrets:
            text = re.sub(r"[\s│]*".join(map(re.escape, "".join(secret.split()) or secret)), "***", text, flags=re.I)
        return text

    def find_in(self, folder: Path) -> str | None:
        """Find a file with a secret in its content or name. What cannot be read raises `OSError`."""
        secrets = [os.fsencode(secret) for secret in self._secrets]
        folders = [folder] if secrets else []
        while folders:
            for path in folders.pop().iterdir():
                if _holds(path, secrets):
                    return self.redact(str(path.relative_to(folder)))
                if not path.is_symlink() and path.is_dir():
                    folders.append(path)
        return None


def _forms(name: str, value: str) -> Iterator[str]:
    for secret in secrets_of(name, value):
        if len(secret) < SHORTEST:
            raise ValueError(
                f"{name} holds a secret of fewer than {SHORTEST} characters, too short to search the cache for. "
                "Use a longer one. If it is no secret, make it a setting."
            )
        yield from (secret, unquote(secret), quote(secret, safe=""), json.dumps(secret)[1:-1])
        # In base64 it follows a user's name of any length, which shifts it by up to two bytes.
        plain = os.fsencode(unquote(secret))
        for shift, start in enumerate((0, 2, 3)):
            yield base64.b64encode(bytes(shift) + plain).decode()[start : (shift + len(plain)) * 4 // 3]


def _holds(path: Path, secrets: list[bytes]) -> bool:
    label = os.fsencode(f"{path.name}/{path.readlink() if path.is_symlink() else ''}")
    if any(secret in label for secret in secrets):
        return True
    if path.is_symlink() or not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(secret) >= 0 for secret in secrets)


def credentials_among(settings: Mapping[str, str]) -> dict[str, str]:
    """The settings that hold a secret. They are credentials, wherever the operator has put them."""
    return {
        name: value
        for name, value in settings.items()
        if any(_embedded(value)) or any(find_credentials(value)) or _is_named_secret(name, value)
    }


def secrets_of(name: str, value: str) -> list[str]:
    """The secrets in one variable. Of a URL only the password or token is secret, and a user's name never is."""
    if not value or re.search(r"USER(NAME)?$", name.upper()):
        return []
    if "://" not in value:
        return [value, *_embedded(value), *re.findall(rf"^[^:\s]+:(\S{{{SHORTEST},}})$", value)]
    # With no login, a registry's token is a part of the path.
    return list(_embedded(value)) or re.findall(r"(?<=[^/]/)(?=[\w=-]*(?:\d|[A-Z]))[\w=-]{16,}(?=/|$)", value)


def registry_hosts(credentials: Mapping[str, str], settings: Mapping[str, str]) -> frozenset[tuple[str, int]]:
    """The hosts and ports in the credentials' URLs. One with no URL is for the registries that the settings name."""
    bare = any("://" not in value and secrets_of(name, value) for name, value in credentials.items())
    urls = (url for value in (*credentials.values(), *(settings.values() if bare else ())) for url in _urls(value))
    return frozenset(
        (url.hostname.rstrip("."), url.port or _PORTS[scheme])
        for url in urls
        if url.hostname and (scheme := url.scheme.rpartition("+")[2]) in _PORTS
    )


def _embedded(value: str) -> Iterator[str]:
    if re.search(r"://[^/\s:@,|\[]*:(?!\d+(/|$))[^@\s,|]*[/?#][^@\s]*@", value):
        raise ValueError("A URL's password holds `/`, `?` or `#`. Write them as %2F, %3F and %23.")
    for login in re.findall(r"://([^/\s]+)@", value):
        user, _, password = login.partition(":")
        if password not in ("", "x-oauth-basic"):
            yield password
        elif len(user) >= SHORTEST or ":" in login:  # A token, and not a name as in `ssh://git@host`.
            yield user
    yield from re.findall(_LABELLED, value)


def _is_named_secret(name: str, value: str) -> bool:
    """Whether a variable is named as a secret, and is not a switch, a file's path or a login page."""
    if len(value) < SHORTEST or value.startswith("/") or "://" in value:
        return bool(value) and name.upper().endswith("PASSWORD")
    return bool(re.search(rf"(?i)({_SECRET}|_pass|_pat|_auth_ident|_(password|token)_\w+)$", name))


def _urls(value: str) -> Iterator[SplitResult]:
    for text in re.findall(_URL, value):
        try:
            url = urlsplit(re.sub(r"://[^/]*@", "://", text))
            _ = url.port
        except ValueError:  # Its message may quote a password.
            raise ValueError("A URL has no valid host and port.") from None
        yield url
