"""The App's own check runs and commit statuses."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from autodev.app.github.api import Rest
from autodev.app.github.models import CheckRun, Identity
from autodev.app.github.text import cut

ANNOTATIONS_PER_REQUEST = 50
MAX_DESCRIPTION = 140


class Annotation(NamedTuple):
    path: str
    line: int
    level: str
    title: str
    message: str
    last_line: int | None = None


class Button(NamedTuple):
    identifier: str
    label: str
    description: str


class Report(NamedTuple):
    conclusion: str | None  # None while it is under way.
    title: str
    summary: str
    annotations: Sequence[Annotation] = ()
    buttons: Sequence[Button] = ()


WITHDRAWN = Report("neutral", "Withdrawn", "A later check run of this name has the result.")


class Checks:
    def __init__(self, rest: Rest, identity: Callable[[], Awaitable[Identity]]) -> None:
        self._rest = rest
        self._identity = identity

    async def set_status(self, commit: str, context: str, state: str, description: str) -> None:
        # GitHub refuses characters above U+FFFF here.
        description = "".join(letter for letter in description if letter <= "\uffff")[:MAX_DESCRIPTION]
        await self._rest.post(f"/statuses/{commit}", context=context, state=state, description=description)

    async def keep_run(self, commit: str, name: str, key: str, report: Report, *, may_exist: bool) -> None:
        """Create or update the check run known by `key`. Annotations append, so only those it lacks are sent."""
        run = await self._find(commit, name, key) if may_exist else None
        run_id, missing = (run.id, report.annotations[run.annotations :]) if run else (None, report.annotations)
        for start in range(0, max(len(missing), 1), ANNOTATIONS_PER_REQUEST):
            fields = _fields(report, missing[start : start + ANNOTATIONS_PER_REQUEST])
            if run_id:
                await self._rest.patch(f"/check-runs/{run_id}", **fields)
            else:
                created = await self._rest.post("/check-runs", name=name, head_sha=commit, external_id=key, **fields)
                run_id = created["id"]

    async def _find(self, commit: str, name: str, key: str) -> CheckRun | None:
        """Our newest run with this key, as GitHub shows that one. Any other cannot be deleted, and is withdrawn."""
        app_id = (await self._identity()).id
        listed = await self._rest.all(f"/commits/{commit}/check-runs", "check_runs", check_name=name, filter="all")
        runs = (CheckRun.model_validate(item) for item in listed)
        ours = sorted((run for run in runs if (run.app_id, run.external_id) == (app_id, key)), key=lambda run: -run.id)
        for duplicate in ours[1:]:
            await self._rest.patch(f"/check-runs/{duplicate.id}", external_id="withdrawn", **_fields(WITHDRAWN, ()))
        return ours[0] if ours else None


def _fields(report: Report, annotations: Sequence[Annotation]) -> dict[str, object]:
    notes = [
        {"path": path, "start_line": line, "end_line": max(line, last_line or 0), "annotation_level": level}
        | {"title": title[:255], "message": cut(message, 60_000)}
        for path, line, level, title, message, last_line in annotations
    ]
    output = {"title": report.title[:255], "summary": cut(report.summary), "annotations": notes}
    actions = [button._asdict() for button in report.buttons]
    if report.conclusion is None:
        return {"status": "in_progress", "output": output}
    return {"status": "completed", "conclusion": report.conclusion, "actions": actions, "output": output}
