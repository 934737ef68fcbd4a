"""Gathers what `reach` needs from git and from GitHub."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from autodev.agents.workspace import Checkout
from autodev.app.github.repository import Repository
from autodev.handlers.destinations.exposure import services
from autodev.handlers.destinations.exposure.jobs import REMOTE
from autodev.handlers.destinations.exposure.reach import Files, Trees, matters, reach
from autodev.handlers.destinations.exposure.triggers import Push
from autodev.handlers.task.exposure import DEFAULT, Exposure

# GitHub lets one workflow call 50.
MAX_REMOTE = 100


async def files_in(checkout: Checkout, tree: str) -> Files:
    """CI's files in a commit of the mirror, or in a tree of the checkout."""
    entries = (entry.split("\t", 1) for entry in await checkout.objects.records("ls-tree", "-rz", tree))
    blobs = {path: header.split()[2] for header, path in entries if matters(path) and " blob " in header}
    contents = await checkout.objects.contents(blobs.values()) if blobs else {}
    return {path: contents[blob] for path, blob in blobs.items()}


async def survey(repo: Repository, trees: Trees, push: Push, checked: Iterable[str]) -> set[Exposure]:
    """All that a push would expose. The checks on the `checked` commits show which other CI services there are."""
    found = await _with_remote(repo, trees, push)
    if by_default := {exposure for exposure in found if (exposure.kind, exposure.what) == ("token", DEFAULT)}:
        writes = await repo.ci.default_token_writes()
        if writes is not None:
            found = (found - by_default) | {replace(exposure, certain=True) for exposure in by_default if writes}
    named = {exposure.name for exposure in found}
    own_app = (await repo.identity()).id
    reporters = [reporter for commit in checked for reporter in await repo.ci.other_reporters(commit, own_app)]
    return found | {exposure for exposure in services.reporting(reporters) if exposure.name not in named}


async def _with_remote(repo: Repository, trees: Trees, push: Push) -> set[Exposure]:
    tried: set[str] = set()
    hosted = not (trees.branch or trees.base or trees.default) or await repo.has_hosted_runners()
    while True:
        found = await asyncio.to_thread(reach, trees, push, hosted=hosted)
        missing = {exposure.what for exposure in found if exposure.kind == "unreadable"} - tried
        wanted = [match for match in map(REMOTE.fullmatch, sorted(missing)) if match]
        if not wanted or len(tried) > MAX_REMOTE:
            return found
        tried |= missing
        read = {match[0]: await repo.read_from(match[1], match[2], match[3]) for match in wanted}
        trees = replace(trees, remote={**trees.remote, **{name: text for name, text in read.items() if text}})
