"""What the challenger or browser QA found, for a comment and a check run."""

from autodev.agents.evidence.reproduction import RUNS
from autodev.agents.roles.challenger import Claim
from autodev.app.github import text
from autodev.app.github.checks import Report
from autodev.handlers.features.roles.data import Examination, Fault
from autodev.handlers.features.roles.views.wording import NAMES, headline
from autodev.handlers.views.markdown import counted, joined, listed

CHECKS = {"challenge": "AutoDev challenge", "qa": "AutoDev browser QA"}
UNFILED = {"limit": "the day's limit of issues is reached", "refused": "GitHub refused it"}


def report(examination: Examination, *, private: bool) -> Report:
    """The check run. It never fails: that a test fails was measured, but what it expects is a model's opinion."""
    shown = [fault for fault in examination.faults if not fault.is_withheld(private=private)]
    withheld = len(examination.faults) - len(shown)
    cause, _, output = examination.not_run.partition("\n")
    summary = joined(
        f"**{NAMES[examination.examiner]} on {examination.commit[:7]}: {headline(examination).lower()}**",
        text.line(cause),
        output and text.fenced(output[-3000:]),
        None if withheld else text.block(examination.tried),
        *(_fault(examination, fault) for fault in shown),
        f"Left out of this public page: {counted(withheld, 'finding')}. See {_page(examination)}."
        if withheld
        else None,
        f"Passed: {counted(examination.passed, 'test')}." if examination.passed else None,
        listed("Tests that do not count", examination.dismissed),
    )
    return Report(
        "neutral" if examination.not_run or examination.open_faults else "success", headline(examination), summary
    )


def _page(examination: Examination) -> str:
    return f"task `{examination.task}` in the dashboard"


def _fault(examination: Examination, fault: Fault) -> str:
    heading = f"### {text.line(fault.claim.title)}\n{_status_line(examination, fault)}"
    return heading if fault.issue else joined(heading, bug_report(examination, fault))


def _status_line(examination: Examination, fault: Fault) -> str:
    if fault.gone_in:
        return f"It no longer reproduces on {fault.gone_in[:7]}."
    if fault.is_from_change:
        still = (
            f"Its test still does not pass on {examination.checked[:7]}. "
            if examination.checked != examination.commit
            else ""
        )
        sent = examination.sent == examination.checked
        return f"This change causes it. {still}{'The coder was asked to mend it.' if sent else 'It needs a person.'}"
    if not fault.predates_change:
        return "It fails only at times, so nobody was asked to mend it."
    why = f" No issue was opened: {UNFILED[fault.unfiled]}." if fault.unfiled else ""
    if not examination.of_change:
        return f"See #{fault.issue}." if fault.issue else why.strip()
    if fault.issue:
        return f"The base fails in the same way, so this change is not the cause: see #{fault.issue}."
    return f"The base fails in the same way, so this change is not the cause.{why}"


def bug_report(examination: Examination, fault: Fault) -> str:
    claim = fault.claim
    place = text.code(f"{claim.path}:{claim.line}" if claim.line else claim.path)
    facts = (
        f"**Severity:** {claim.severity} · **Reproducibility:** {fault.failures} of {RUNS} runs · **Suspect:** {place}"
    )
    results = [f"**Expected:** {text.line(claim.expected)}", f"**Observed:**\n{text.fenced(fault.observed)}"]
    if isinstance(claim, Claim):
        return joined(
            facts,
            f"{text.code(claim.docs.path)} says: “{text.line(claim.docs.quote)}”" if claim.docs else None,
            *results,
            f"To reproduce it, save the test as {text.code(claim.test_file)} and run:\n{text.fenced(claim.command)}",
            _folded("The test", text.fenced(fault.test)),
        )
    return joined(
        facts,
        listed("Steps", claim.steps, bullet="1."),
        *results,
        fault.screenshot and f"**Screenshot:** see {_page(examination)}.",
        _folded("Console log", text.fenced("\n".join(fault.console)[-2000:] or "(empty)")),
        _folded("The Playwright test", text.fenced(fault.test, "python")),
    )


def _folded(title: str, body: str) -> str:
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
