"""Tasks and deliveries. Each command calls the API's own operation, on the database rather than over HTTP."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from autodev.app.cli.terminal import printable
from autodev.app.core.errors import SetupError

commands = typer.Typer()
tasks = typer.Typer(no_args_is_help=True, help="See tasks and jobs, and retry, cancel or approve one.")
deliveries = typer.Typer(no_args_is_help=True, help="See stored webhooks, and replay one.")
commands.add_typer(tasks, name="tasks")
commands.add_typer(deliveries, name="deliveries")

Id = Annotated[str, typer.Argument(metavar="ID")]
AsJson = Annotated[bool, typer.Option("--json", help="Print what the API answers.")]
Limit = Annotated[int, typer.Option(help="How many, up to 500.")]
Before = Annotated[str | None, typer.Option(metavar="ID", help="The last id of the page before.")]


@tasks.command("list")
def list_tasks(
    state: Annotated[str | None, typer.Option(help="Such as FAILED or PAUSED.")] = None,
    repository: Annotated[str | None, typer.Option(metavar="OWNER/NAME")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as resolve, cifix or upload.")] = None,
    limit: Limit = 20,
    before: Before = None,
    as_json: AsJson = False,
) -> None:
    """List tasks, newest first."""
    filters = {"state": state, "repository": repository, "kind": kind, "limit": limit, "before": before}
    _perform("list_tasks", "", filters, as_json, _task_table)


@tasks.command()
def show(task: Id, as_json: AsJson = False) -> None:
    """Show a task, what it waits for, and its events."""
    _perform("get_task", task, {}, as_json, _task_page)


@tasks.command()
def retry(task: Id, as_json: AsJson = False) -> None:
    """Try a task again after a failure, a cancellation or a pause."""
    _perform("retry_task", task, {}, as_json, _message)


@tasks.command()
def cancel(task: Id, as_json: AsJson = False) -> None:
    """Stop a task."""
    _perform("cancel_task", task, {}, as_json, _message)


@tasks.command()
def approve(
    task: Id, version: Annotated[str, typer.Argument(help="As `tasks show` prints it.")], as_json: AsJson = False
) -> None:
    """Accept what a paused task has asked about."""
    _perform("approve_task", task, {"version": version}, as_json, _message)


@deliveries.command("list")
def list_deliveries(
    status: Annotated[str | None, typer.Option(help="waiting, held, dead, ignored or done.")] = None,
    event: Annotated[str | None, typer.Option(help="Such as issues or issues.labeled.")] = None,
    internal: Annotated[bool, typer.Option("--internal", help="Also list the service's own events.")] = False,
    limit: Limit = 20,
    before: Before = None,
    as_json: AsJson = False,
) -> None:
    """List deliveries, newest first."""
    filters = {"status": status, "event": event, "internal": internal, "limit": limit, "before": before}
    _perform("list_deliveries", "", filters, as_json, _delivery_table)


@deliveries.command()
def replay(delivery: Id, as_json: AsJson = False) -> None:
    """Run a delivery's failed handlers now or, if none has failed, all of them again."""
    _perform("replay_delivery", delivery, {}, as_json, _message)


def _perform(name: str, id: str, fields: dict[str, Any], as_json: bool, render: Callable[[Any], Iterable[str]]) -> None:
    import asyncio

    from autodev.app.core.logs import Redactor, configure_logging
    from autodev.app.core.scope import Viewer
    from autodev.app.core.settings import read_environment
    from autodev.app.framework import endpoints
    from autodev.app.framework.service import Service
    from autodev.app.service import attach_node
    from autodev.app.web import builtin

    async def call() -> Any:
        environ = read_environment()
        configure_logging("error", Redactor(environ))
        async with attach_node(environ, builtin.routers()) as node:
            return await endpoints.call(Service(node), Viewer(), name, fields, id=id)

    try:
        answer = asyncio.run(call())
    except endpoints.Refusal as error:
        if error.status in (400, 404):
            raise SetupError(printable(str(error))) from None
        print(f"autodev: {printable(str(error))}", file=sys.stderr)
        raise typer.Exit(1) from None
    print(json.dumps(answer, indent=2) if as_json else printable("\n".join(render(answer))))


def _message(answer: Any) -> list[str]:
    return [answer["message"]]


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%SZ")


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _subject(task: Any) -> str:
    return (task["repository"] or "-") + (f"#{task['number']}" if task["number"] else "")


def _task_table(found: Any) -> Iterable[str]:
    rows = [
        (task["id"], task["kind"], task["state"], _subject(task), f"${task['cost_usd']:.2f}", _time(task["changed_at"]))
        for task in found
    ]
    return _table([("ID", "KIND", "STATE", "SUBJECT", "COST", "CHANGED"), *rows]) if rows else ["No tasks."]


def _task_page(task: Any) -> Iterator[str]:
    facts = [
        ("Task", f"{task['id']} ({task['kind']}, run {task['run']})"),
        ("Subject", _subject(task)),
        ("State", task["state"]),
        ("Asked by", task["authorised_by"]),
        ("Cost", f"${task['cost_usd']:.2f}"),
    ]
    yield from _table(facts)
    # A task can go from one pause to another, and its reason is the first one's.
    question = task["question"] or {"text": task["reason"], "version": ""}
    if question["text"]:
        yield f"\n{question['text']}"
    if question.get("queued"):
        yield f"\n{question['queued']}. This is queued."
    elif question["version"]:
        yield f"\n{question['shown']}\nTo approve: autodev tasks approve {task['id']} {question['version']}"
    yield ""
    yield from _table([(_time(event["at"]), event["state"], event["summary"][:200]) for event in task["events"]])
    for job in task["jobs"]:
        if job["error"]:
            yield f"\nIts {job['kind']} job is {job['status']} after {job['attempts']} attempts: {job['error']}"


def _delivery_row(each: Any) -> tuple[str, ...]:
    status = f"retry at {_time(each['retry_at'])}" if each["retry_at"] else each["status"]
    status += ", body expired" * each["expired"]
    return each["id"], each["event"], status, _time(each["received_at"]), (each["reason"] or "")[:200]


def _delivery_table(found: Any) -> Iterable[str]:
    head = ("ID", "EVENT", "STATUS", "RECEIVED", "REASON")
    return _table([head, *map(_delivery_row, found)]) if found else ["No deliveries."]
