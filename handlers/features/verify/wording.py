"""A verification's check run. It may be required, and GitHub lets `neutral` pass, so no result is never neutral."""

from collections.abc import Sequence

from autodev.app.core.task import State, Task
from autodev.app.github import text
from autodev.app.github.checks import Button, Report
from autodev.handlers.features.verify.data import to_accept, unaccepted
from autodev.handlers.task.change import Proof
from autodev.handlers.task.data import TaskData
from autodev.handlers.views import evidence as evidence_view
from autodev.handlers.views import verdict
from autodev.handlers.views.markdown import joined
from autodev.handlers.views.status import plain_reason

STRANGER = "This commit comes from a first-time contributor, so its tests run only once a writer agrees."
ACCEPT = "This check passes only once a writer accepts that."
NOTHING_TO_VERIFY = "That commit is verified already, or is no longer the head of an open pull request."
VERIFIED, REJECTED, REPLACED = "Verified.", "A writer rejected it.", "A later verification took its place."
OWN_PULL = "This is my own pull request, so it already gets the evidence check at each push."
AGAIN = "To try again, re-run this check, or comment `/autodev verify`."

UNDER_WAY = Report(None, "Running the tests", "The tests run in the sandbox, on the merge base and on this commit.")
LEFT = Report("cancelled", "Replaced", REPLACED)
IN_QUEUE = Report("success", "Checked before it entered the merge queue", "The evidence is on each pull request.")


def dependencies(changed: Sequence[str]) -> str:
    files = ", ".join(f"`{path}`" for path in changed[:10])
    return (
        f"This change edits {files}. Installing from this commit runs its code with a network, so a writer must agree."
    )


def bad_config(problem: str) -> Report:
    return Report("failure", "The configuration cannot be read", joined(problem, AGAIN))


def report(task: Task, data: TaskData) -> Report:
    pause = data.pause if task.state == State.PAUSED else None
    how, buttons = "", []
    if pause:
        how = f"{text.line(pause.text)} Use the button above, or comment `/autodev approve {pause.version}`."
        buttons = [Button(pause.version, "Approve", f"Approve this for commit {data.branch.head[:7]}")]
    if data.proof:
        return _evidence(data, data.proof, how)._replace(buttons=buttons)
    if pause:
        return Report("action_required", "Waiting for a writer", how, buttons=buttons)
    if task.state.live:
        return UNDER_WAY
    conclusion = "failure" if task.state == State.FAILED else "cancelled"
    return Report(conclusion, "Not run", joined(text.line(plain_reason(task, data)), AGAIN))


def _evidence(data: TaskData, proof: Proof, how: str) -> Report:
    evidence = proof.evidence
    said = verdict.conclusion(evidence)
    said = said._replace(sentence=proof.not_run or said.sentence)
    held = bool(unaccepted(data, evidence))
    accepted = "A writer has accepted this." if to_accept(evidence) and not held else ""
    notes = joined(how, accepted, evidence_view.how_run(data, proof, said), verdict.output(evidence))
    return Report(
        "action_required" if held and not evidence.failing else said.outcome,
        said.headline,
        verdict.markdown(evidence, said, notes=notes),
        verdict.annotations(evidence),
    )
