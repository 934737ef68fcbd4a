"""The operator's registry credentials: keep them out of what is reported and what is cached."""

import base64
import json
import mmap
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, unquote

from autodev.agents.environment.secrets import SHORTEST, secrets_of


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
