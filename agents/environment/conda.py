"""Fetch a toolchain from conda-forge. A repository's wish only picks among the versions that the channel lists."""

import asyncio
import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autodev.agents.environment.network import Network
from autodev.agents.environment.prefixes import Lease, Prefixes
from autodev.agents.languages.base.language import Toolchain

_MOST_TRIED = 3


class NotFetched(Exception):
    """The message says why, and holds no URL."""


def kind_of(toolchain: Toolchain) -> str:
    return "_".join(toolchain.conda).replace("-", "_")


@dataclass(frozen=True)
class Channel:
    location: str = field(repr=False)  # `conda-forge`, or a mirror's URL.
    network: Network
    prefixes: Prefixes
    timeout: float

    async def fetch(self, toolchain: Toolchain, request: str, rank: Callable[[Sequence[str]], Sequence[str]]) -> Lease:
        """Install the first version that can be, of those that `rank` picks, unless another process does so first."""
        kind = kind_of(toolchain)
        try:
            async with asyncio.timeout(self.timeout), self.prefixes.lock(kind):
                if lease := self.prefixes.find(kind, request):
                    return lease
                # On the prefixes' disk, so that files are linked and not copied.
                with tempfile.TemporaryDirectory(dir=self.prefixes.folder.parent) as scratch:
                    return await self._fetch(toolchain, request, rank, scratch)
        except TimeoutError:
            raise NotFetched(f"That took longer than {self.timeout:g} seconds.") from None
        except OSError as error:
            raise NotFetched(f"It could not be stored: {error}") from error

    async def _fetch(
        self, toolchain: Toolchain, request: str, rank: Callable[[Sequence[str]], Sequence[str]], scratch: str
    ) -> Lease:
        common = {"packages": toolchain.conda, "scratch": scratch, "alone": toolchain.is_add_on}
        releases = [version for version in await self._ask(**common) if re.fullmatch(r"\d+(\.\d+)*", version)]
        errors = []
        for version in rank(releases)[:_MOST_TRIED]:
            try:
                async with self.prefixes.making(kind_of(toolchain), version, request) as (lease, is_new):
                    if is_new:
                        await self._ask(**common, version=version, prefix=str(lease.path))
                        for name in toolchain.conda_removed:
                            (lease.path / name).unlink(missing_ok=True)
                return lease
            except NotFetched as error:
                errors.append(error)
        raise errors[0] if errors else NotFetched("It has no such version.")

    async def _ask(self, **request: object) -> list[str]:
        pipe = asyncio.subprocess.PIPE
        program = (sys.executable, "-P", Path(__file__).with_name("conda_client.py"))
        env = {name: value for name, value in os.environ.items() if name not in Network.VARIABLES}
        process = await asyncio.create_subprocess_exec(
            *program, stdin=pipe, stdout=pipe, stderr=pipe, env=env | self.network.variables()
        )
        try:
            answer, error = await process.communicate(json.dumps({**request, "channel": self.location}).encode())
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        if process.returncode:
            cause = re.sub(r"\(?\w+://\S+", "…", error.decode(errors="replace"))  # A URL may hold a login.
            cause = " ".join(cause.split()).replace(" Caused by:", ":")[:400]
            raise NotFetched(cause or f"The download ended with status {process.returncode}.")
        return list(json.loads(answer))
