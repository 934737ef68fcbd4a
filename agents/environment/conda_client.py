"""A program that asks a conda channel for a package's versions, or installs one. It reads and prints JSON.

It is a process of its own, so that it can be stopped at once and be given the proxy's variables.
"""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

_ANSWER_SECONDS = 120  # A firewall may drop the requests, and say nothing.


async def answer(request: dict[str, Any]) -> list[str]:
    import rattler

    channels, (first, *others), scratch = [request["channel"]], request["packages"], Path(request["scratch"])
    platforms = [rattler.Subdir.current(), rattler.Subdir("noarch")]
    client = rattler.Client([rattler.networking.RetryMiddleware(2)])
    gateway = rattler.Gateway(scratch / "index", client=client)
    if "version" not in request:
        query = gateway.query(channels, platforms, [first], recursive=False, channel_relations="disabled")
        try:
            found = await asyncio.wait_for(query, _ANSWER_SECONDS)
        except TimeoutError:
            raise TimeoutError(f"It did not list its packages in {_ANSWER_SECONDS} seconds.") from None
        return sorted({str(record.version) for records in found for record in records})
    records = await rattler.solve(
        channels,
        [f"{first} =={request['version']}", *others],
        gateway,
        platforms,
        virtual_packages=rattler.VirtualPackage.detect(),
        channel_relations="disabled",  # A channel may name others, and the operator has chosen just this one.
    )
    if request["alone"]:
        records = [record for record in records if record.name.normalized in request["packages"]]
    prefix = Path(request["prefix"])
    await rattler.install(
        records, prefix, scratch / "packages", execute_link_scripts=False, show_progress=False, client=client
    )
    shutil.rmtree(prefix / "conda-meta")  # It holds the channel's URL, perhaps with a login.
    return []


def main() -> int:
    try:
        print(json.dumps(asyncio.run(answer(json.load(sys.stdin)))), flush=True)
    except Exception as error:  # rattler's errors have no common base.
        print(str(error) or repr(error), file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main())  # At an orderly exit, rattler's threads can crash Python.
