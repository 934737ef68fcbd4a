"""The sections of a task's summary."""

from autodev.agents.evidence import Evidence
from autodev.app.framework.page import Block, Bullets, Code, Diff, Facts, Fold, Section, Table, Text, Tone
from autodev.handlers.task.change import Setup
from autodev.handlers.task.data import TaskData
from autodev.handlers.task.verdict import CheckResult
from autodev.handlers.views import evidence, governance, recipe, verdict
from autodev.handlers.views.evidence import check_result
from autodev.handlers.views.review import where
from autodev.handlers.views.verdict import ALL_PASS, FAILS, NOW_FAILS, PASSES

CHECK_TONES: dict[CheckResult, Tone] = {
    CheckResult.PASSED: "good",
    CheckResult.FAILED: "bad",
    CheckResult.RUNNING: "busy",
}
RESULT_TONES: dict[str, Tone] = {PASSES: "good", ALL_PASS: "good", FAILS: "bad", NOW_FAILS: "bad"}
PROOF_TONES: dict[str, Tone] = {"success": "good", "neutral": "stopped", "failure": "bad"}
_AS_CODE = "`{}`".format


def sections(data: TaskData, of_features: dict[str, list[Block]]) -> list[Section]:
    decided = governance.rows(data)
    parts: dict[str, list[Block]] = {
        "To approve": _to_approve(data.pause.shown) if data.pause and data.pause.shown else [],
        "Evidence": _evidence(data),
        "How the tests are run": _setup(data.setup),
        "Request": [Text(text) for text in (data.request.body, data.request.instruction) if text],
        "Plan": _plan(data),
        "Checks": _checks(data),
        "Review": _review(data),
        **of_features,
        "Governance": [Facts(decided)] if decided else [],
        "Notes": [Text(note) for note in data.notes],
    }
    return [Section(title, blocks) for title, blocks in parts.items() if blocks]


def _plan(data: TaskData) -> list[Block]:
    if (plan := data.plan) is None:
        return []
    return [
        Text(plan.summary),
        Bullets("Done when", plan.done),
        Bullets("Steps", [f"{step.title}: {step.detail}" if step.detail else step.title for step in plan.steps]),
        Bullets("Files", [f"`{path}`" for path in plan.files]),
        Bullets("Risks", plan.risks),
    ]


def _tests(shown: Evidence) -> Table:
    rows = [
        [Text(row.test), Text(row.base_in_full, _tone(row.base)), Text(row.head, _tone(row.head))]
        for row in verdict.result_rows(shown, _AS_CODE, most=None)
    ]
    return Table(["Test", f"Base {shown.base[:7]}", f"Head {shown.head[:7]}"], rows)


def _tone(result: str) -> Tone:
    return RESULT_TONES.get(result, "idle")


def _findings(shown: Evidence) -> list[Block]:
    return [
        Fold(kind.heading, "", [Bullets("", lines)]) if kind.folded else Bullets(kind.heading, lines)
        for kind, lines in verdict.finding_lists(shown, _AS_CODE)
    ]


def _to_approve(shown: str) -> list[Block]:
    """The diff, also as plain text: the coloured one shortens long lines and files, and an approval covers all."""
    return [Diff(shown), Fold("Unshortened", "as plain text", [Code(shown)])]


def _evidence(data: TaskData) -> list[Block]:
    """The evidence for the change under way if it has been verified, or else for the last one."""
    if (proof := (data.cursor and data.cursor.proof) or data.proof) is None:
        return []
    shown, said = proof.evidence, evidence.conclusion(data, proof)
    notes = (verdict.extent(shown), verdict.part_run(shown, _AS_CODE), verdict.INTACT if shown.tests_intact else "")
    return [
        Text(f"**{said.headline}.** {said.sentence}", PROOF_TONES[said.outcome]),
        _tests(shown),
        *(Text(note) for note in notes if note),
        *_findings(shown),
        Bullets("Still failing", [f"`{command}`" for command in proof.failed_checks]),
        Bullets("Run in the sandbox", [f"`{command}`" for command in proof.suites] if shown.ran else []),
        *([Code(shown.excerpt, "Output")] if shown.excerpt and not shown.head_passed else []),
    ]


def _setup(setup: Setup) -> list[Block]:
    blocks: list[Block] = [Text(setup.problem, "bad")] if setup.problem else []
    blocks += [Code(setup.log, "Output on the base")] if setup.log else []
    if repair := setup.repair:
        blocks.append(Text(recipe.repair_summary(repair)))
        blocks += [Code(recipe.as_config(repair), "autodev.yml")] if repair.recipe else []
    return blocks


def _checks(data: TaskData) -> list[Block]:
    checks = data.ci.verdict.checks if data.ci.verdict else []
    rows = [
        [Text(check.name), Text(check_result(check.result), CHECK_TONES.get(check.result, "stopped"))]
        for check in checks
    ]
    return [Table(["Check", "Result"], rows)] if rows else []


def _review(data: TaskData) -> list[Block]:
    if not data.review.history:
        return []
    last = data.review.history[-1]
    rows = [[Text(found.severity), Text(f"`{where(found)}`"), Text(found.text)] for found in last.review.findings]
    verdict = last.review.verdict.replace("_", " ").capitalize()
    return [
        Text(f"**{verdict}**, at `{last.commit[:7]}`. {last.review.summary}"),
        Table(["Severity", "Where", "Finding"], rows),
    ]
