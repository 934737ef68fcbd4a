"""Replies, reasons and other short texts."""

from autodev.agents.evidence.reproduction import RUNS, Reproduction
from autodev.agents.roles.challenger import Claim
from autodev.handlers.features.roles.data import Examination, Fault
from autodev.handlers.views.markdown import counted, joined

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


def needs_text(usage: str) -> str:
    return f"Say what you want to know, as in `/autodev {usage}`."


def too_long(most: int) -> str:
    return f"That is over {most:,} characters. Shorten it and ask again."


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
