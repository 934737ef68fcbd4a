"""Requests for approval: why a plan or a diff needs one, and the diff as it is shown."""

import re
from collections.abc import Collection, Sequence

from autodev.agents.guards import Rules, Violation, counted_lines, some
from autodev.agents.workspace import Diff
from autodev.app.github import text
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.decisions import Ground
from autodev.handlers.task.exposure import Exposure
from autodev.handlers.task.policy import PolicyDecision
from autodev.handlers.views import exposure
from autodev.handlers.views.markdown import bullets, counted, folded, joined

MAX_BYTES = 58_000
MAX_KEPT = 1_000_000
BINARY = "**The change has binary files, whose content is not shown.** Approving it accepts them unread."

GROUNDS = {
    Ground.PLAN_ASKED_FOR: "You asked to see the plan.",
    Ground.EVERY_PLAN: "This repository requires approval of every plan.",
    Ground.RISKY: "{risk}",
    Ground.COSTLY: "Tasks like it have used most of their budget here.",
    Ground.DIFF_REJECTED: "You turned down the last diff.",
    Ground.UNPLANNED: "This repository requires an approved plan, and this change had none.",
    Ground.OUTSIDER: "The request is an outsider's. Some or all of it was written by people without write access.",
    Ground.EVERY_DIFF: "This repository requires approval of every diff.",
    Ground.RISKIER: "It is riskier than what was planned. {risk}",
    Ground.WEAKENS: "It weakens the tests, on a branch that is not AutoDev's.",
}
COLLAPSED = (
    "**Part of the issue is in a collapsed section or a formula's source, which you may not have read.** "
    "The model was given it, marked as untrusted."
)
SEEN = "{} has approved this change already, and it is the same. What CI could give to it has changed since."
WHOLE = "The diff below is the whole pull request, since CI would run its earlier commits too."
CUT = "**The diff is too long for a comment, and is cut short.** Read the rest on the dashboard before you approve."
# What a reader would not see, or what would change the order in which the rest is shown.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff\U000e0000-\U000e01ef]"
    "|\r(?!\n)"
)


def _risk(decision: PolicyDecision) -> str:
    facts = decision.facts
    causes = {
        f"it changes {facts.files} files": facts.files > 3,
        f"it touches {some(facts.protected)}": facts.protected,
        f"it deletes {counted(facts.deleted_files, 'file')}": facts.deleted_files,
        f"it removes {facts.removed_lines} lines": facts.removed_lines > 200,
    }
    return f"Its risk is {decision.scores.risk} of 5: {'; '.join(cause for cause, holds in causes.items() if holds)}."


def _why(
    data: TaskData, grounds: Sequence[Ground], decision: PolicyDecision | None, oversize: Sequence[Violation]
) -> str:
    risk = _risk(decision) if decision else ""
    said = [GROUNDS[ground].format(risk=risk) for ground in grounds if ground != Ground.OVERSIZE]
    return bullets([*said, *(violation.excess for violation in oversize), *[COLLAPSED] * data.request.collapsed])


def approve_plan(data: TaskData, grounds: Sequence[Ground], oversize: Sequence[Violation]) -> str:
    return (
        f"The plan needs a writer's approval.\n\n{_why(data, grounds, data.governance.planned, oversize)}\n\n"
        "`/autodev approve` starts the work, and `/autodev reject REASON` asks for a new plan."
    )


def approve_diff(
    data: TaskData,
    grounds: Sequence[Ground],
    oversize: Sequence[Violation],
    reached: Sequence[Exposure],
    *,
    whole: bool,
    approved_by: str,
) -> str:
    in_ci = f"Model-written code must be read before it runs in this CI:\n\n{bullets(exposure.causes(reached))}"
    # Where every diff waits anyway, accepting what CI can reach would spare nobody a reading.
    may_accept = reached and not {Ground.OUTSIDER, Ground.EVERY_DIFF} & set(grounds)
    accepting = exposure.how_to_accept(reached, data.config.ci_secrets, releases=data.governance.held_for_ci)
    return joined(
        "The change needs a writer's approval. It is not pushed, so no CI has run it.",
        SEEN.format(text.literal(approved_by)) if approved_by else _why(data, grounds, data.governance.real, oversize),
        in_ci if reached else "",
        "`/autodev approve` pushes it, and `/autodev reject REASON` sends it back." + f" {WHOLE}" * whole,
        accepting if may_accept else "",
    )


def in_full(change: Diff, rules: Rules, only: Collection[str] = ()) -> str:
    """The diff to approve. Lock files and generated files come last, so that they push nothing out of sight."""
    pieces = re.split(r"(?m)^(?=diff --git )", change.text)
    counting = counted_lines(change, rules)

    def about(piece: str, paths: Collection[str]) -> bool:
        heading = piece.partition("\n")[0]
        return heading.endswith('"') or any(heading.endswith(f" b/{path}") for path in paths)  # git quotes odd names.

    binary = [_binary(path.replace("\n", "?"), content) for path, content in _binaries(change).items()]
    wanted = [piece for piece in pieces if not only or about(piece, only)]
    whole = "".join([*binary, *sorted(wanted, key=lambda piece: not about(piece, counting))])
    legible = _UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", whole)
    return legible if len(legible) <= MAX_KEPT else f"{legible[:MAX_KEPT]}\n[The rest is left out.]\n"


def _binaries(change: Diff) -> dict[str, str]:
    """Each binary file's content if it is mostly text, or "". One NUL makes git hide a file that still runs as code."""
    files = (file for file in change.files if file.binary and file.status != "deleted")
    texts = {file.path: file.binary_content.decode(errors="replace") for file in files}
    return {path: "" if said.count("\ufffd") > len(said) / 10 else said for path, said in texts.items()}


def warned(request: str, change: Diff) -> str:
    """A request for approval, with a warning if the change holds what cannot be shown."""
    return request if all(_binaries(change).values()) else joined(request, BINARY)


def _binary(name: str, content: str) -> str:
    if not content:
        return f"Binary, and not shown: {name}\n"
    lines = content.removesuffix("\n").split("\n")
    heading = f"diff --git a/{name} b/{name}\n--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{len(lines)} @@ the whole file\n"
    return heading + "".join(f"+{line}\n" for line in lines)


def diff(whole: str, *, beside: str) -> str:
    """As much of the diff as fits into one comment with the text `beside` it."""
    shown = text.cut(whole, max(MAX_BYTES - len(beside.encode()), 1000))
    return joined(CUT if shown != whole else "", text.fenced(shown, "diff"))


def pointer(issue: int, url: str | None) -> str:
    """For a pull request whose revision waits. It holds no diff, so that there is one request to read and settle."""
    request = f"[my request on #{issue}]({url})" if url else f"my request on #{issue}"
    return f"The revision is not pushed until a writer approves it: see {request}."


def with_outcome(outcome: str, request: str) -> str:
    """A request for approval, folded away under its outcome. A later outcome replaces an earlier one."""
    rest = request.partition("\n\n")[2]
    return joined(outcome, rest if rest.startswith("<details>") else folded("What was asked", request))
