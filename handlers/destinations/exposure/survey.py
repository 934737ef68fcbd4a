"""Works out all that a push can reach, from the workflows of each branch that it starts and from GitHub."""

import asyncio
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from autodev.agents.declared.workflows import PATH, Unreadable, parse
from autodev.agents.workspace import Checkout
from autodev.app.github.repository import Repository
from autodev.handlers.destinations.exposure import services
from autodev.handlers.destinations.exposure.jobs import REMOTE, Call, given_to
from autodev.handlers.destinations.exposure.triggers import OF_BRANCH, OF_DEFAULT, OF_MERGE, Push, known_in, started_by
from autodev.handlers.task.exposure import DEFAULT, Exposure

# Workflows by path, and other services' files, whose content is not needed.
Files = Mapping[str, bytes]
# GitHub lets one workflow call 50.
MAX_REMOTE = 100


def matters(path: str) -> bool:
    return bool(PATH.fullmatch(path) or services.FILES.fullmatch(path))


@dataclass(frozen=True)
class Trees:
    # The branch with the change, and the commit of the base that it last had in common with it.
    branch: Files
    fork: Files
    # The present tips.
    base: Files
    default: Files
    # Other repositories' workflows, as `uses` names them.
    remote: Files = field(default_factory=dict)

    def versions(self) -> Iterator[tuple[Files, Collection[str]]]:
        """Each version of the workflows, with the events that run it."""
        yield self.branch, OF_BRANCH
        yield self.base, (*OF_MERGE, "pull_request_target")  # Enterprise Server takes the latter from the base.
        if changed := {path: content for path, content in self.branch.items() if self.fork.get(path) != content}:
            yield {**self.base, **changed}, OF_MERGE
        yield self.default, OF_DEFAULT


def reach(trees: Trees, push: Push, *, hosted: bool = True) -> set[Exposure]:
    """`hosted` is whether GitHub has runners of its own here."""
    found = set(services.configured({*trees.branch, *trees.base}))
    running: set[str] = set()
    known = -1
    while known < len(running):  # The end of one workflow can start another.
        known = len(running)
        for files, events in trees.versions():
            for path in filter(PATH.fullmatch, files):
                try:
                    workflow = parse(files[path])
                    for event in started_by(workflow, events, push, running):
                        running |= {path, str(workflow.shared.get("name") or path)}
                        call = Call({**files, **trees.remote}, (path,), known_in(event, push), hosted)
                        found.update(given_to(workflow, call))
                except Unreadable:
                    found.add(Exposure(path, "unreadable", path, certain=False))
    return found


async def files_in(checkout: Checkout, tree: str) -> Files:
    """CI's files in a commit of the mirror, or in a tree of the checkout."""
    named = {path: blob for path, blob in (await checkout.objects.blobs(tree)).items() if matters(path)}
    blobs = {path: blob for path, blob in named.items() if await checkout.objects.file(tree, path)}  # No submodule.
    contents = await checkout.objects.contents(blobs.values())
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
