"""Convert what the first release stored: its tables, job names, task data, inbox messages and records.

This describes two fixed formats, so it imports nothing of AutoDev: a live model would change under it.
"""

import copy
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Json = dict[str, Any]

ROWS_AT_ONCE = 50


def upgrade() -> None:
    db = op.get_bind()
    _move_totals(db)
    op.add_column("tasks", sa.Column("reason_code", sa.Text, nullable=False, server_default=""))
    op.add_column("events", sa.Column("code", sa.Text, nullable=False, server_default=""))
    _rename_jobs(db)
    _code_events(db)
    _rewrite(db, "tasks", ["id"], ["state", "reason", "reason_code", "data"], partial(_task, db))
    _rewrite(db, "runs", ["task_id", "number"], ["ending"], _run)
    _rewrite(db, "inbox", ["id"], ["body"], _message)
    _rewrite(db, "records", ["owner", "name"], ["value"], _record)


def _move_totals(db: sa.Connection) -> None:
    """Counts for all time get a table. They were the figures of the repository -1, and one record."""
    totals = op.create_table(
        "totals", sa.Column("name", sa.Text, primary_key=True), sa.Column("amount", sa.Double, nullable=False)
    )
    figures, records = _table("figures", ["scope", "counts"]), _table("records", ["owner", "name", "value"])
    counts = db.scalar(figures.delete().where(figures.c.scope == "-1").returning(figures.c.counts)) or {}
    of_calls = records.delete().where(records.c.owner == "telemetry", records.c.name == "spending")
    if calls := db.scalar(of_calls.returning(records.c.value)):
        counts |= calls["counts"] | {"model calls until": calls["until"]}
    op.bulk_insert(totals, [{"name": name, "amount": amount} for name, amount in counts.items()])


# Names in queued jobs and dead letters, each from old to new

HANDLERS = {
    "autodev:look_again": "autodev:pushed",
    "autodev:obey_chat": "autodev:run_chat_command",
    "autodev:tell_asker": "autodev:send_chat_result",
    "autodev:obey_ticket": "autodev:run_ticket_command",
    "autodev:look_at_ticket": "autodev:check_ticket",
    "autodev:tell_ticket": "autodev:notify_ticket",
}

SCHEDULES = {name: f"autodev:{name}" for name in ("call_for_cycles", "look_at_tickets")}


def _rename_jobs(db: sa.Connection) -> None:
    jobs = _table("jobs", ["kind", "name", "key"])
    for kind, names in (("handle", HANDLERS), ("schedule", SCHEDULES)):
        for old, new in names.items():
            # Jobs that share a key run one at a time, and a key may hold the job's name.
            renamed = {"name": new, "key": sa.func.replace(jobs.c.key, old, new)}
            db.execute(jobs.update().where(jobs.c.kind == kind, jobs.c.name == old).values(renamed))


# Task data


# The records of version 2, each with its fields. `new=old` is a field that had another name.
RECORDS = {
    "terms": "private sequence",
    "branch": "name=branch head base_name=base_branch base default_branch_sha=trusted commits bot_diff=own "
    "deleted=branch_deleted undo",
    "work": "question first_purpose steps_done amendments rounds template template_answers dry_run_diff "
    "conversations pauses active_at",
    "ci": "verdict=ci since=ci_since ejected first_failing_sha=red fix_forced=insisted",
    "review": "due=unreviewed history=reviews findings feedback replies dictated_by=directors handed_over helped",
    "run": "fixes sent_back blame refusal work_requested=invited graded",
}


def convert_task_data(data: Json) -> Json:
    """For each task of the bot, and for each of its earlier runs."""
    data |= {record: _take(data, fields) for record, fields in RECORDS.items()}
    data |= {"version": 2, "request": data.pop("asked"), "features": {}}
    governance = data["governance"] = data.get("governance", {}) | _take(data, "accepted_weakenings=accepted")
    data["terms"] |= _take(governance, "approval=mode outsider unattended show_plan show_diff failed_runs parent")
    if roles := data.pop("roles", None):
        data["features"]["roles"] = roles
    if job := data.pop("job", None):
        data["features"]["job"] = job = job | {"lasting": True}
        data["terms"] |= {"is_job": True, "pushes": job.pop("pushes")}
    if parts := governance.pop("parts", None):
        data["features"]["split"] = {"parts": parts, "lasting": any(part["number"] for part in parts)}
        if data.get("pause") and data["pause"]["kind"] == "split":
            data["pause"]["proposed"] = [_proposed(part) for part in parts]
    data.pop("explained", None)
    _code_ci(data)
    data["notices"] = [notice | _notice_key(notice["key"]) for notice in data.get("notices", [])]
    return data


def _proposed(part: Json) -> Json:
    after = f", after {', '.join(map(str, part['after']))}" if part["after"] else ""
    return {"title": part["title"], "note": part["size"] + after, "body": part["body"]}


def rehash_diff(data: Json, patch: bytes) -> None:
    """An approval named a diff by its commit and tree, and now by its patch. Without this it would be asked twice."""
    lines = hashlib.sha256(re.sub(rb"(?m)^(index \S+|@@ [^@]+ @@)", b"", patch)).hexdigest()
    new = hashlib.sha256(f"{len(data['branch']['commits'])}\0{lines}\0".encode()).hexdigest()
    old, data["pause"]["approvable"] = data["pause"]["approvable"], [new]
    data["governance"]["approved"] = [new if shown in old else shown for shown in data["governance"]["approved"]]


def _take(source: Json, fields: str) -> Json:
    """Remove these fields from `source`, and return them under their new names."""
    names = [(field.partition("=")[0], field.rpartition("=")[2]) for field in fields.split()]
    return {new: source.pop(old) for new, old in names if old in source}


# Sentences that were state, and their codes

STATES = (
    *("NEW", "PLANNING_DONE", "WAITING_TESTS", "TESTS_FAILED", "READY_FOR_REVIEW", "CHANGES_REQUESTED"),
    *("WAITING_HUMAN_REVIEW", "RUNNING", "PAUSED", "COMPLETED", "FAILED", "CANCELLED"),
)
# By the state that a task ended in. `%` stands for any text.
REASONS = [
    ("COMPLETED", "The pull request was merged.", "merged"),
    ("CANCELLED", "The pull request was closed.", "pull_closed"),
    ("CANCELLED", "The issue was closed.", "issue_closed"),
    ("CANCELLED", "The issue was deleted or moved to another repository.", "issue_gone"),
    ("CANCELLED", "The label `%` was removed.", "label_removed"),
    ("CANCELLED", "The ticket was deleted, or AutoDev can no longer see it.", "ticket_gone"),
    ("CANCELLED", "The ticket was closed.", "ticket_closed"),
    ("CANCELLED", "Cancelled by %.", "cancelled_by_person"),
    ("FAILED", "The next model call could pass this task's budget of %", "over_budget"),
    ("FAILED", "A step failed % times. The last error: %", "error"),
]
RESULTS = {
    "waiting for approval": "unapproved",
    "required, but has not run": "missing",
    "already failing on the base": "as_on_base",
}
BLAMES = {"already failing on the base": "base", "passed in the sandbox": "suspect"}
HOLDS = {"it is in the merge queue": "in_merge_queue", "it is approved": "approved", "nobody has touched it": "idle"}


def reason_code(state: str, reason: str, data: Json) -> str:
    """`data` is the task's, as the first release stored it."""
    for ended, sentence, code in REASONS:
        if ended == state and fnmatchcase(reason, sentence.replace("%", "*")):
            return code
    if state == "FAILED":
        return "gave_up" if reason == data.get("explained") else "error"
    if state == "PAUSED" and data.get("pause"):
        return str(data["pause"]["kind"])
    return {"COMPLETED": "done", "CANCELLED": "called_off"}.get(state, "")


def _code_events(db: sa.Connection) -> None:
    """An event whose sentence is not among those that were compared keeps the empty code."""
    events = _table("events", ["state", "summary", "agent", "code"])
    summary = events.c.summary
    codes = [
        (summary.in_([f"{old} to {new}" for old in STATES for new in STATES]), "moved"),
        (summary.like("Started by %"), "started"),
        *(((events.c.state == state) & summary.like(sentence), code) for state, sentence, code in REASONS),
    ]
    db.execute(events.update().where(events.c.agent.is_(None)).values(code=sa.case(*codes, else_="")))


def _code_ci(data: Json) -> None:
    for verdict in filter(None, [data["ci"].get("verdict"), data["ci"].get("ejected")]):
        for check in verdict["checks"]:
            check["result"] = RESULTS.get(check["result"], check["result"])
    data["run"]["blame"] = {check: BLAMES.get(blame, blame) for check, blame in data["run"].get("blame", {}).items()}


def _notice_key(old: str) -> Json:
    """The key of a notice that work is held ended in a sentence. Its comment on GitHub is still marked with that."""
    for sentence, code in HOLDS.items():
        if held := re.match(rf"(held:\w+:){sentence}", old):
            return {"key": held[1] + code, "marker": old}
    return {}


# The new values of each table's rows


def _task(db: sa.Connection, row: sa.Row[Any]) -> Json:
    data = _task_data(row.data)
    if "asked" in row.data and data.get("pause") and data["pause"]["kind"] == "diff" and data["cursor"]:
        blobs = _table("blobs", ["owner", "name", "content"])
        patch = sa.select(blobs.c.content).where(blobs.c.owner == row.id, blobs.c.name == data["cursor"]["name"])
        rehash_diff(data, db.scalar(patch) or b"")
    return {"reason_code": reason_code(row.state, row.reason, row.data), "data": data}


def _task_data(data: Json) -> Json:
    return convert_task_data(copy.deepcopy(data)) if "asked" in data else data


def _run(row: sa.Row[Any]) -> Json:
    return {"ending": row.ending and row.ending | {"data": _task_data(row.ending["data"])}}


def _message(row: sa.Row[Any]) -> Json:
    body = dict(row.body)
    body |= _take(body, "dictated_by=director")
    return {"body": body}


def _record(row: sa.Row[Any]) -> Json:
    if row.owner.startswith("delivery:") and row.name == "chat:reply":
        return {"value": {"message" if key == "note" else key: part for key, part in row.value.items()}}
    return {}


def _rewrite(
    db: sa.Connection, name: str, key: list[str], columns: list[str], convert: Callable[[sa.Row[Any]], Json]
) -> None:
    """Give each row of a table the values that `convert` returns for it."""
    table = _table(name, [*key, *columns])
    for row in _rows(db, table, key):
        if changed := {column: value for column, value in convert(row).items() if value != getattr(row, column)}:
            db.execute(table.update().where(*(table.c[part] == getattr(row, part) for part in key)).values(changed))


def _table(name: str, columns: Sequence[str]) -> sa.TableClause:
    holds_json = ("data", "ending", "body", "value", "counts")
    return sa.table(name, *(sa.column(column, sa.JSON if column in holds_json else None) for column in columns))


def _rows(db: sa.Connection, table: sa.TableClause, key: Sequence[str]) -> Iterator[sa.Row[Any]]:
    """Every row, read a few at a time so that memory does not grow with the database."""
    order = [table.c[part] for part in key]
    page = first = sa.select(table).order_by(*order).limit(ROWS_AT_ONCE)
    while rows := db.execute(page).all():
        yield from rows
        page = first.where(sa.tuple_(*order) > tuple(getattr(rows[-1], part) for part in key))
