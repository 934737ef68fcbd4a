"""All that a push can reach, from the files of each branch whose workflows it starts."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from autodev.handlers.destinations.exposure import services
from autodev.handlers.destinations.exposure.jobs import Call, given_to
from autodev.handlers.destinations.exposure.triggers import OF_BRANCH, OF_DEFAULT, OF_MERGE, Push, known_in, started_by
from autodev.handlers.destinations.exposure.workflows import PATH, Unreadable, parse
from autodev.handlers.task.exposure import Exposure

# Workflows by path, and other services' files, whose content is not needed.
Files = Mapping[str, bytes]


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
