"""The researcher's report, and triage's comment."""

from autodev.agents.roles.researcher import Option
from autodev.app.github import text
from autodev.handlers.features.roles.data import ResearchReport, TriageResult
from autodev.handlers.views.markdown import joined, listed

NO_WORK = {"question": "No: it asks for an answer, not a change.", "decision": "Not yet: people must decide first."}
TOO_LARGE = ("max_complexity", "max_files")


def research(report: ResearchReport) -> str:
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


def triage(triaged: TriageResult, label: str) -> str:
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
