"""Requests for approval: why a plan or a diff needs one, and the diff as it is shown."""

import re
from collections.abc import Collection, Mapping, Sequence

from autodev.agents.guards import Rules, Violation, counted_lines
from autodev.agents.workspace import Diff, FileChange
from autodev.app.github import text
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.exposure import Exposure
from autodev.handlers.task.governance import Pause
from autodev.handlers.task.policy import PolicyDecision, escalates
from autodev.handlers.views import exposure
from autodev.handlers.views.markdown import bullets, counted, joined

MAX_DIFF_BYTES = 55_000
MAX_KEPT = 1_000_000
# A marker in the stored diff, which `diff` looks for. Do not reword it.
NOT_SHOWN = "Binary, and not shown:"
BINARY = "**The change has binary files, whose content is not shown.** Approving it accepts them unread."

APPROVE_SPLIT = (
    "I propose the issues below. `/autodev approve` opens them, and starts each when those before it have merged. "
    "`/autodev reject REASON` asks for a new proposal."
)
OUTSIDERS = "The request is an outsider's. Its author cannot write to this repository."
COLLAPSED = (
    "**Part of the issue is in a collapsed section or a formula's source, which you may not have read.** "
    "The model was given it, marked as untrusted."
)
WHOLE = "The diff below is the whole pull request, since CI would run its earlier commits too."
CUT = "**The diff is too long for a comment, and is cut short.** Read the rest on the dashboard before you approve."
# What a reader would not see, or what would change the order in which the rest is shown.
_UNSEEN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u206f\ufeff\U000e0000-\U000e01ef]"
    "|\r(?!\n)"
)


def _holding(sentences: Mapping[str, object]) -> list[str]:
    return [sentence for sentence, holds in sentences.items() if holds]


def _risk(decision: PolicyDecision) -> str:
    facts = decision.facts
    causes = {
        f"it changes {facts.files} files": facts.files > 3,
        f"it touches {', '.join(f'`{path}`' for path in facts.protected[:10])}": facts.protected,
        f"it deletes {counted(facts.deleted_files, 'file')}": facts.deleted_files,
        f"it removes {facts.removed_lines} lines": facts.removed_lines > 200,
    }
    return f"Its risk is {decision.scores.risk} of 5: {'; '.join(_holding(causes))}."


def about_plan(data: TaskData, oversize: Sequence[Violation]) -> list[str]:
    """The reasons why the plan needs approval, if any. With `approval: diff`, risk is judged on the diff instead."""
    planned, terms = data.governance.planned, data.terms
    assert planned
    risky = planned.risky if terms.approval in ("risky", "plan") else []
    why = {
        "You asked to see the plan.": terms.show_plan,
        "This repository requires approval of every plan.": terms.approval == "plan",
        _risk(planned): "risk" in risky,
        "Tasks like it have used most of their budget here.": "cost" in risky,
    }
    return _holding(why) + [violation.excess for violation in oversize]


def about_diff(
    data: TaskData, real: PolicyDecision | None, oversize: Sequence[Violation], *, pushes: bool
) -> list[str]:
    """The reasons why the diff needs approval, if any.

    Only its size counts if git made it alone (`real` is None), or if it is not pushed, since a person then reads it.
    """
    if real is None or not pushes:
        return [violation.excess for violation in oversize]
    governance, terms = data.governance, data.terms
    always = OUTSIDERS if terms.outsider else "This repository requires approval of every diff."
    unplanned = terms.approval == "plan" and governance.cleared is None
    surprising = terms.approval != "never" and escalates(real, governance.cleared)
    why = {
        "You turned down the last diff.": terms.show_diff,
        "This repository requires an approved plan, and this change had none.": unplanned,
        always: terms.outsider or terms.approval == "diff",
        f"It is riskier than what was planned. {_risk(real)}": surprising,
    }
    return _holding(why) + [violation.excess for violation in oversize]


def _collapsed(data: TaskData) -> list[str]:
    return [COLLAPSED] if data.request.collapsed else []


def approve_plan(data: TaskData, why: Sequence[str]) -> str:
    return (
        f"The plan needs a writer's approval.\n\n{bullets([*why, *_collapsed(data)])}\n\n"
        "`/autodev approve` starts the work, and `/autodev reject REASON` asks for a new plan."
    )


def approve_diff(data: TaskData, why: Sequence[str], reached: Sequence[Exposure], *, whole: bool) -> str:
    in_ci = f"Model-written code must be read before it runs in this CI:\n\n{bullets(exposure.causes(reached))}"
    accepting = exposure.how_to_accept(reached, data.config.ci_secrets, releases=data.governance.held_for_ci)
    return joined(
        "The change needs a writer's approval. It is not pushed, so no CI has run it.",
        bullets([*why, *_collapsed(data)]),
        in_ci if reached else "",
        "`/autodev approve` pushes it, and `/autodev reject REASON` sends it back." + f" {WHOLE}" * whole,
        accepting if reached else "",
    )


def in_full(change: Diff, rules: Rules, only: Collection[str] = ()) -> str:
    """The diff to approve. Lock files and generated files come last, so that they push nothing out of sight."""
    pieces = re.split(r"(?m)^(?=diff --git )", change.text)
    counting = counted_lines(change, rules)

    def about(piece: str, paths: Collection[str]) -> bool:
        heading = piece.partition("\n")[0]
        return heading.endswith('"') or any(heading.endswith(f" b/{path}") for path in paths)  # git quotes odd names.

    binary = [_binary(file) for file in change.files if file.binary and file.status != "deleted"]
    wanted = [piece for piece in pieces if not only or about(piece, only)]
    whole = "".join([*binary, *sorted(wanted, key=lambda piece: not about(piece, counting))])
    legible = _UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", whole)
    return legible if len(legible) <= MAX_KEPT else f"{legible[:MAX_KEPT]}\n[The rest is left out.]\n"


def _binary(file: FileChange) -> str:
    """Show a binary file as text if it mostly is: one NUL makes git hide a file that still runs as code."""
    content, name = file.binary_content.decode(errors="replace"), file.path.replace("\n", "?")
    if not content or content.count("\ufffd") > len(content) / 10:
        return f"{NOT_SHOWN} {name}\n"
    lines = content.removesuffix("\n").split("\n")
    heading = f"diff --git a/{name} b/{name}\n--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{len(lines)} @@ the whole file\n"
    return heading + "".join(f"+{line}\n" for line in lines)


def diff(pause: Pause) -> str:
    shown = text.cut(pause.shown, max(MAX_DIFF_BYTES - len(pause.text.encode()), 1000))
    warnings = {CUT: shown != pause.shown, BINARY: f"\n{NOT_SHOWN} " in f"\n{pause.shown}"}
    return "\n\n".join([*_holding(warnings), text.fenced(shown, "diff")])
