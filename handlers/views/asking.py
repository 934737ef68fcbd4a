"""Why a person's approval is needed, and the words that ask for it."""

import re
from collections.abc import Collection, Sequence

from autodev.agents.guards import Rules, Violation, counted_lines
from autodev.agents.workspace import Diff, FileChange
from autodev.app.github import text
from autodev.handlers.task.data import Pause, TaskData
from autodev.handlers.task.exposure import Exposure
from autodev.handlers.task.policy import Decision, escalates
from autodev.handlers.views import exposure

MAX_DIFF_BYTES = 55_000
MAX_KEPT = 1_000_000
NOT_SHOWN = "Binary, and not shown:"
BINARY = "**The change has binary files, whose content is not shown.** Approving it accepts them unread."

APPROVE_SPLIT = (
    "I propose the issues below. `/autodev approve` opens them, and starts each when those before it have merged. "
    "`/autodev reject REASON` has them proposed anew."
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


def _sizes(oversize: Sequence[Violation]) -> list[str]:
    return [violation.message.partition(". ")[0] + "." for violation in oversize]


def _risk(decision: Decision) -> str:
    facts = decision.facts
    causes = {
        f"it changes {facts.files} files": facts.files > 3,
        f"it touches {', '.join(f'`{path}`' for path in facts.protected[:10])}": facts.protected,
        f"it deletes {facts.deleted_files} file{'s' * (facts.deleted_files > 1)}": facts.deleted_files,
        f"it removes {facts.removed_lines} lines": facts.removed_lines > 200,
    }
    return f"Its risk is {decision.scores.risk} of 5: {'; '.join(cause for cause, holds in causes.items() if holds)}."


def about_plan(data: TaskData, oversize: Sequence[Violation]) -> list[str]:
    """With `diff`, the risk is judged on the diff, which is shown anyway."""
    planned, terms = data.governance.planned, data.terms
    assert planned
    risky = planned.risky if terms.approval in ("risky", "plan") else []
    why = {
        "You asked to see the plan.": terms.show_plan,
        "This repository has every plan approved.": terms.approval == "plan",
        _risk(planned): "risk" in risky,
        "Tasks like it have used most of their budget here.": "cost" in risky,
    }
    return [*(cause for cause, holds in why.items() if holds), *_sizes(oversize)]


def about_diff(data: TaskData, real: Decision | None, oversize: Sequence[Violation], *, pushes: bool) -> list[str]:
    """`real` is None for what git made alone. What is pushed nowhere is read by a person before it is used anyway."""
    if real is None or not pushes:
        return _sizes(oversize)
    governance, terms = data.governance, data.terms
    always = OUTSIDERS if terms.outsider else "This repository has every diff approved."
    unplanned = terms.approval == "plan" and governance.cleared is None
    surprising = terms.approval != "never" and escalates(real, governance.cleared)
    why = {
        "You turned down the last one.": terms.show_diff,
        "This repository has every plan approved, and this change had none.": unplanned,
        always: terms.outsider or terms.approval == "diff",
        f"It is riskier than what was planned. {_risk(real)}": surprising,
    }
    return [*(cause for cause, holds in why.items() if holds), *_sizes(oversize)]


def _listed(why: Sequence[str]) -> str:
    return "\n".join(f"- {cause}" for cause in why)


def _unseen(data: TaskData) -> list[str]:
    return [COLLAPSED] if data.request.collapsed else []


def approve_plan(data: TaskData, why: Sequence[str]) -> str:
    return (
        f"The plan needs a writer's approval.\n\n{_listed([*why, *_unseen(data)])}\n\n"
        "`/autodev approve` has it carried out, and `/autodev reject REASON` has it planned anew."
    )


def approve_diff(data: TaskData, why: Sequence[str], reached: Sequence[Exposure], *, whole: bool) -> str:
    in_ci = f"Model-written code must be read before it runs in this CI:\n\n{_listed(exposure.causes(reached))}"
    accepting = exposure.how_to_accept(reached, data.config.ci_secrets, releases=data.governance.held_for_ci)
    paragraphs = [
        "The change needs a writer's approval. It is not pushed, so no CI has run it.",
        _listed([*why, *_unseen(data)]),
        in_ci if reached else "",
        "`/autodev approve` pushes it, and `/autodev reject REASON` sends it back." + f" {WHOLE}" * whole,
        accepting if reached else "",
    ]
    return "\n\n".join(filter(None, paragraphs))


def in_full(change: Diff, rules: Rules, only: Collection[str] = ()) -> str:
    """Lock files and generated files come last, so that they cannot push anything else out of sight."""
    pieces = re.split(r"(?m)^(?=diff --git )", change.text)
    counted = counted_lines(change, rules)

    def about(piece: str, paths: Collection[str]) -> bool:
        heading = piece.partition("\n")[0]
        return heading.endswith('"') or any(heading.endswith(f" b/{path}") for path in paths)  # git quotes odd names.

    binary = [_binary(file) for file in change.files if file.binary and file.status != "deleted"]
    wanted = [piece for piece in pieces if not only or about(piece, only)]
    whole = "".join([*binary, *sorted(wanted, key=lambda piece: not about(piece, counted))])
    legible = _UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", whole)
    return legible if len(legible) <= MAX_KEPT else f"{legible[:MAX_KEPT]}\n[The rest is left out.]\n"


def _binary(file: FileChange) -> str:
    """One NUL is enough for git to show nothing of a file that still runs as code."""
    content, name = file.binary_content.decode(errors="replace"), file.path.replace("\n", "?")
    if not content or content.count("\ufffd") > len(content) / 10:
        return f"{NOT_SHOWN} {name}\n"
    lines = content.removesuffix("\n").split("\n")
    heading = f"diff --git a/{name} b/{name}\n--- /dev/null\n+++ b/{name}\n@@ -0,0 +1,{len(lines)} @@ the whole file\n"
    return heading + "".join(f"+{line}\n" for line in lines)


def diff(pause: Pause) -> str:
    shown = text.cut(pause.shown, max(MAX_DIFF_BYTES - len(pause.text.encode()), 1000))
    warnings = {CUT: shown != pause.shown, BINARY: f"\n{NOT_SHOWN} " in f"\n{pause.shown}"}
    return "\n\n".join([*(warning for warning, holds in warnings.items() if holds), text.fenced(shown, "diff")])
