"""Tells a writer what CI would give to unread code, and how to accept that."""

from collections import defaultdict
from collections.abc import Sequence

from autodev.agents.guards import shown, some
from autodev.handlers.task.exposure import ALL, DEFAULT, UNKNOWN, Exposure, names_of
from autodev.handlers.views.markdown import bullets

MAX_LINES = 12


def _gives(exposure: Exposure) -> str:
    what = shown(exposure.what[:200])
    if exposure.kind == "token" and exposure.what == DEFAULT:
        why = "which can write" if exposure.certain else "which may write (AutoDev is not allowed to see that setting)"
        return f"sets no `permissions`, and so has the repository's default token, {why}"
    if exposure.kind == "runner" and not exposure.certain:
        runner = "a runner that is chosen at run time" if exposure.what == UNKNOWN else f"the runner {what}"
        return f"runs on {runner}, which may be self-hosted"
    return {
        "secret": f"has the secret {what}",
        "secrets": "can reach every secret",
        "token": "has a token that can write " + ("everything" if exposure.what == ALL else what),
        "runner": "runs on a self-hosted runner",
        "service": "belongs to another CI service, whose secrets AutoDev cannot see",
        "unreadable": "does not parse as a workflow, so what it can reach is unknown"
        if exposure.what == exposure.where
        else f"calls {what}, which AutoDev cannot read",
    }[exposure.kind]


def causes(found: Sequence[Exposure]) -> list[str]:
    """A sentence for each exposure, with the workflows that share it."""
    places = defaultdict(list)
    for exposure in sorted(found, key=lambda exposure: (exposure.kind != "secret", exposure)):
        places[_gives(exposure)].append(exposure.where[:200])
    lines = [
        f"{shown(first)} {gives}; likewise {some(others, 3)}." if others else f"{shown(first)} {gives}."
        for gives, (first, *others) in places.items()
    ]
    more = len(lines) - MAX_LINES
    return [*lines[:MAX_LINES], f"There are {more} more."] if more > 1 else lines


def line(found: Sequence[Exposure], accepted: Sequence[str]) -> str:
    """The `ci_secrets` line that accepts these. It replaces the present one, so it repeats what that accepts."""
    return f"ci_secrets: [{', '.join([*accepted, *names_of(found)])}]"


def how_to_accept(found: Sequence[Exposure], accepted: Sequence[str], *, releases: bool) -> str:
    then = " This change is then pushed too." if releases else ""
    instead = ", in place of any other `ci_secrets`" if accepted else ""
    return (
        f"To let CI run unread changes with that access from now on, put this line in `.github/autodev.yml` on the "
        f"default branch{instead}.{then}\n\n```yaml\n{line(found, accepted)}\n```"
    )


def gained(found: Sequence[Exposure], accepted: Sequence[str]) -> str:
    return (
        f"CI has changed since the branch was pushed, so I have not opened its pull request.\n\n"
        f"{bullets(causes(found))}\n\n"
        f"Read the branch, and open the pull request yourself. {how_to_accept(found, accepted, releases=False)}"
    )
