"""What these roles say: replies, reports, the issues that they open, and faults for the coder."""

from autodev.agents.evidence.reproduction import RUNS, Reproduction
from autodev.agents.roles.challenger import Claim
from autodev.agents.roles.issue_writer import Draft
from autodev.agents.roles.researcher import Option
from autodev.app.core.task import Task
from autodev.app.github import text
from autodev.app.github.checks import Report
from autodev.handlers.features.roles.data import Examination, Fault, ResearchReport, TriageResult
from autodev.handlers.views.markdown import counted, folded, joined, listed

NAMES = {"challenge": "AutoDev's challenger", "qa": "AutoDev's browser QA"}

RESEARCH_NEEDS_TEXT = "Say what to look into, as in `/autodev research how could exports be made faster?`."
ISSUE_NEEDS_TEXT = "Say what the issue is about, as in `/autodev issue the export drops rows with a comma`."
NO_APP = "Browser QA needs to know how to start the app. Set `app_command` and `app_port` in `.github/autodev.yml`."
NO_ISSUES = "This repository has issues turned off. Turn them on in its settings, then ask again."
NO_RESEARCH = "The researcher came to no result, so the plan was made without a report."
NOTHING_RUNS = "No code is run here: the sandbox mode is `none`, or `local_tests` is off."
ANSWERED = "The question is answered."
RESEARCHED = "The report is written."
TRIAGED = "The issue was triaged."
TRIAGE_SPENT = "A spending cap was reached, so the issue was not triaged."
NO_WORK = {"question": "No: it asks for an answer, not a change.", "decision": "Not yet: people must decide first."}
TOO_LARGE = ("max_complexity", "max_files")
CHECKS = {"challenge": "AutoDev challenge", "qa": "AutoDev browser QA"}
UNFILED = {"limit": "the day's limit of issues is reached", "refused": "GitHub refused it"}


def needs_text(usage: str) -> str:
    return f"Say what you want to know, as in `/autodev {usage}`."


def opened(number: int) -> str:
    return f"Opened #{number}."


def dependencies_changed(path: str) -> str:
    return f"The pull request changes `{path}`, and dependencies are installed only from the base or once approved."


def setup_failed(problem: str) -> str:
    return f"The dependencies could not be installed. {problem}"


def dismissed(ran: Reproduction) -> str:
    first = ran.on_head[0]
    if first.outcome in ("void", "moot"):
        return " ".join(first.output.split())[:300]
    return f"It failed in only {ran.failures} of {RUNS} runs." if ran.failures else "It passes on a clean checkout."


def headline(examination: Examination) -> str:
    if examination.not_run:
        return "No result"
    if not examination.of_change:
        return f"{counted(len(examination.faults), 'fault')} found"
    if open_faults := examination.open_faults:
        return f"{counted(len(open_faults), 'fault')} in this change"
    if gone := [fault for fault in examination.faults if fault.gone_in]:
        return f"{counted(len(gone), 'fault')} found, and now gone"
    return "No fault reproduced in this change"


def for_coder(fault: Fault) -> str:
    claim = fault.claim
    if not isinstance(claim, Claim):
        steps = "; ".join(claim.steps)[:600]
        how = f"It shows in a browser: {steps}. This Playwright test is run again on your revision; do not commit it:"
    elif claim.docs:
        how = (
            f'{claim.docs.path} says: "{claim.docs.quote}". Correct whichever is wrong, those words or the code. Proof:'
        )
    else:
        how = f"Mend the code, and add this case to the tests. As {claim.test_file}, it fails with `{claim.command}`:"
    console = "\n".join(fault.console)[-500:]
    return joined(
        f"{claim.title}. Expected: {claim.expected}",
        f"{how}\n{fault.test}",
        f"It fails with:\n{fault.observed[-800:]}",
        console and f"The browser's console:\n{console}",
    )


def research_report(report: ResearchReport) -> str:
    found = report.research
    return joined(
        f"**AutoDev's research recommends: {text.line(found.recommended)}**",
        text.block(found.reason),
        listed("Risks", found.risks),
        listed("What the code shows", found.facts),
        listed("Not known", found.unknowns),
        *map(_option, found.options),
        f"_From reading {report.commit[:7]}; nothing was run. The planner uses this for seven days, "
        "unless the text above is edited._",
    )


def _option(option: Option) -> str:
    return joined(
        f"### {text.line(option.name)}",
        text.block(option.approach),
        listed("For", option.pros),
        listed("Against", option.cons),
    )


def triage_comment(triaged: TriageResult, label: str) -> str:
    """The triage comment. Names are set as code, so that nobody is notified."""
    found = triaged.assessment
    why = f" ({text.line(found.assignee_reason)})" if found.assignee_reason else ""
    suggestions = [
        f"- **Labels:** {', '.join(map(text.code, found.labels))}" if found.labels else None,
        f"- **Assignee:** {text.code(found.assignee)}{why}" if found.assignee else None,
        f"- **Perhaps the same as** #{found.duplicate_of}" if found.duplicate_of else None,
        f"- **Could AutoDev take it?** {_could_take(triaged, label)}",
    ]
    return joined(
        "**AutoDev's triage.** These are a model's suggestions for the maintainers; nothing was applied.",
        text.line(found.summary),
        "\n".join(filter(None, suggestions)),
        listed("It would help to know", found.missing),
    )


def _could_take(triaged: TriageResult, label: str) -> str:
    found = triaged.assessment
    if found.nature in NO_WORK:
        return NO_WORK[found.nature]
    if set(triaged.obstacles).difference(TOO_LARGE):
        return "No: it seems to need files that AutoDev may not change."
    if found.missing:
        return "Not yet: see the questions below."
    if triaged.obstacles:
        return f"Not unaided: at size {found.complexity} it is over the limits here, so it needs approval or a split."
    return f"Probably (size {found.complexity}). A maintainer can add the label {text.code(label)}."


def examination_report(examination: Examination, *, private: bool) -> Report:
    """The check run. It never fails: that a test fails was measured, but what it expects is a model's opinion."""
    shown = [fault for fault in examination.faults if not fault.is_withheld(private=private)]
    withheld = len(examination.faults) - len(shown)
    cause, _, output = examination.not_run.partition("\n")
    summary = joined(
        f"**{NAMES[examination.examiner]} on {examination.commit[:7]}: {headline(examination).lower()}**",
        text.line(cause),
        output and text.fenced(output[-3000:]),
        None if withheld else text.block(examination.tried),
        *(_fault_section(examination, fault) for fault in shown),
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


def _fault_section(examination: Examination, fault: Fault) -> str:
    heading = f"### {text.line(fault.claim.title)}\n{_status_line(examination, fault)}"
    return heading if fault.issue else joined(heading, bug_report(examination, fault))


def _status_line(examination: Examination, fault: Fault) -> str:
    if fault.gone_in:
        return f"It no longer reproduces on {fault.gone_in[:7]}."
    if fault.is_from_change:
        moved = examination.checked != examination.commit
        still = f"Its test still does not pass on {examination.checked[:7]}. " if moved else ""
        sent = examination.sent == examination.checked
        return f"This change causes it. {still}{'The coder was asked to mend it.' if sent else 'It needs a person.'}"
    if not fault.predates_change:
        return "It fails only at times, so nobody was asked to mend it."
    why = f" No issue was opened: {UNFILED[fault.unfiled]}." if fault.unfiled else ""
    if not examination.of_change:
        return f"See #{fault.issue}." if fault.issue else why.strip()
    ending = f": see #{fault.issue}." if fault.issue else f".{why}"
    return f"The base fails in the same way, so this change is not the cause{ending}"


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
            folded("The test", text.fenced(fault.test)),
        )
    return joined(
        facts,
        listed("Steps", claim.steps, bullet="1."),
        *results,
        fault.screenshot and f"**Screenshot:** see {_page(examination)}.",
        folded("Console log", text.fenced("\n".join(fault.console)[-2000:] or "(empty)")),
        folded("The Playwright test", text.fenced(fault.test, "python")),
    )


def written_issue(draft: Draft, task: Task) -> str:
    place = f" in #{task.subject.number}" if task.subject.number else ""
    return joined(
        text.block(draft.problem),
        listed("Steps to reproduce", draft.steps, bullet="1."),
        draft.expected and f"**Expected**\n{text.block(draft.expected)}",
        draft.observed and f"**Observed**\n{text.block(draft.observed)}",
        listed("Done when", draft.done, bullet="- [ ]"),
        listed("Where to look", draft.pointers),
        listed("Open questions", draft.questions),
        f"Related: {', '.join(f'#{number}' for number in draft.related)}" if draft.related else None,
        f"_Written by AutoDev from a request by {text.line(task.authorised_by)}{place}. Nothing in it was run._",
    )


def finding_issue(examination: Examination, fault: Fault, pull: int) -> str:
    occasion = f"while testing #{pull}. That change is not the cause: its base fails in the same way."
    return joined(
        f"{NAMES[examination.examiner]} found this {occasion if examination.of_change else f'for #{pull}.'}",
        bug_report(examination, fault),
        "_The failure was measured; what is expected is a model's reading. "
        "If that is right, `/autodev run` has AutoDev mend it._",
    )
