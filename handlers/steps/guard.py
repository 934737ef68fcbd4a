"""The guards, applied to AutoDev's own cumulative diff: neither the base's commits nor people's."""

import re
from dataclasses import replace

from autodev.agents.guards import Violation, check_diff, counted_lines
from autodev.agents.workspace import Checkout
from autodev.handlers.steps.run import Run
from autodev.handlers.views import objections
from autodev.handlers.work import Cursor, Own

_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.MULTILINE)
UNLIMITED = 10**9


async def own_share(run: Run, cursor: Cursor, *, merged: str) -> Own:
    """What counts as AutoDev's once the cursor's merge, if any, has brought the base's commits in at `merged`."""
    own = run.work.own
    await run.destination.fetch(own.since)
    if cursor.merge is None:
        return own
    if own.since == run.work.base:  # Nobody else has pushed, so all that differs from the base is AutoDev's.
        return own.closed({}, since=cursor.merge)
    return own.closed(
        counted_lines(await run.destination.mirror.diff(own.since, cursor.start), run.rules), since=merged
    )


async def violations(run: Run, cursor: Cursor, checkout: Checkout) -> list[Violation]:
    work, rules = run.work, run.rules
    assert work.plan
    own = await own_share(run, cursor, merged=checkout.origin)
    if work.undo:  # A revert is as large as what it undoes.
        rules = replace(rules, max_files=UNLIMITED, max_diff_lines=UNLIMITED)
    planned = [*work.plan.files, *(amendment.path for amendment in work.amendments), *checkout.conflicts]
    unresolved = [path for path in checkout.conflicts if _is_unresolved(checkout, path)]
    return [
        *(Violation("conflict", path, objections.unresolved(path)) for path in unresolved),
        *check_diff(await checkout.diff(own.since), rules, planned=planned, earlier=own.earlier),
    ]


def _is_unresolved(checkout: Checkout, path: str) -> bool:
    file = checkout.path / path
    return file.resolve() == file and file.is_file() and bool(_CONFLICT_MARKER.search(file.read_bytes()))
