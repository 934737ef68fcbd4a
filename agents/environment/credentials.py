"""The operator's registry credentials: keep them out of what is reported and what is cached."""

import base64
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, unquote

_SHORTEST = 8


class Credentials:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = dict(env)
        forms = {form for name, value in env.items() for form in _forms(name, value)}
        self._secrets = sorted(forms, key=len, reverse=True)

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def find_in(self, folder: Path) -> str | None:
        """A file that has one in its content or name. What cannot be read raises `OSError`."""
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
    """Of a URL only the login is secret, and a user's name is not."""
    if not value or re.search(r"USER(NAME)?$", name.upper()):
        return
    for login in re.findall(r"://([^/\s]+)@", value) if "://" in value else [value]:
        secret = (login.partition(":")[2] or login.removesuffix(":")) if "://" in value else value
        if len(secret) < _SHORTEST:
            raise ValueError(f"{name} is too short to search the cache for. If it is no secret, make it a setting.")
        yield from (secret, unquote(secret), quote(secret, safe=""))
        yield from (base64.b64encode(os.fsencode(text)).decode().rstrip("=") for text in (secret, unquote(login)))


def _holds(path: Path, secrets: list[bytes]) -> bool:
    label = os.fsencode(f"{path.name}/{path.readlink() if path.is_symlink() else ''}")
    if any(secret in label for secret in secrets):
        return True
    if path.is_symlink() or not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(secret) >= 0 for secret in secrets)
