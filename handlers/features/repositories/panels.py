"""A repository's report, as the panels of its page."""

import json
from collections.abc import Sequence
from typing import Any

from autodev.agents.recipes import TrialResult
from autodev.app.core.task import State
from autodev.app.framework.page import Block, Bullets, Code, Facts, Fold, Text, Tone
from autodev.app.framework.repositories import Form, Item, Panel
from autodev.handlers.features.repositories.report import (
    DEFAULT,
    MOST_ISSUES,
    OPERATOR,
    Inspection,
    OpenIssue,
    RepositoryReport,
    Setting,
    TrialReport,
)
from autodev.handlers.features.repositories.starting import NOT_RUN
from autodev.handlers.views.governance import when
from autodev.handlers.views.markdown import counted
from autodev.handlers.views.recipe import RecipePart

CI: dict[str, Text] = {
    "no_ci": Text("**No CI was found**, by a file or a check. One that has neither cannot be seen.", "idle"),
    "safe": Text(
        "**No secret is exposed.** Nor does CI give AutoDev a token that can write, or a runner of yours.", "good"
    ),
    "accepted": Text("**CI runs unread changes with what `ci_secrets` accepts.**", "stopped"),
    "exposed": Text("**CI could expose secrets**, so every push waits for a writer's approval.", "waiting"),
}
SOURCES = {OPERATOR: "From the operator", DEFAULT: "By default"}
# How an issue's task stands. In any other state, AutoDev is at work.
STANDINGS: dict[State, tuple[Tone, str]] = {
    State.PAUSED: ("waiting", "Its task waits for a person"),
    State.WAITING_HUMAN_REVIEW: ("waiting", "Its pull request waits for a review"),
    State.COMPLETED: ("good", "Its last task is completed"),
    State.FAILED: ("bad", "Its last task failed"),
    State.CANCELLED: ("stopped", "Its last task was cancelled"),
}


def _shown(value: Any) -> str:
    if value in (None, "", [], {}):
        return "not set" if value is None else "none"
    items = value if isinstance(value, list) else [value]
    said = (item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in items)
    return " ".join(each if {"`", "\n"} & set(each) or len(each) > 500 else f"`{each}`" for each in said)


def _by_source(settings: Sequence[Setting]) -> list[Block]:
    blocks: list[Block] = []
    for source in dict.fromkeys(each.source for each in settings):
        rows = [(each.key, _shown(each.value)) for each in settings if each.source == source]
        blocks += [Text(f"**{SOURCES.get(source, f'From {source}')}**"), Facts(rows)]
    return blocks


def _settings(found: Inspection) -> Panel:
    own = [each for each in found.settings if each.source not in (DEFAULT, OPERATOR)]
    others = sorted((each for each in found.settings if each not in own), key=lambda each: each.source == DEFAULT)
    blocks: list[Block] = [Text(note, "waiting") for note in found.notes]
    blocks += [] if found.has_own_file else [Text("There is no `.github/autodev.yml`. AutoDev works without one.")]
    blocks += [*_by_source(own), Fold("Limits and defaults", counted(len(others), "key"), _by_source(others))]
    if found.has_own_file or found.is_empty:
        return Panel("Settings", blocks)
    if starter := found.starter:
        said = f"Pull request #{starter.number}, with a starting configuration, is {starter.state}"
        return Panel("Settings", [*blocks, Text(said, link=starter.url)])
    note = "It shows the settings that hold now, and changes nothing until you edit it."
    return Panel(
        "Settings", blocks, form=Form("configuration", "Open a pull request with a starting configuration", note)
    )


def _recipe(parts: Sequence[RecipePart]) -> Facts:
    def label(part: RecipePart) -> str:
        return part.kind.replace("_", " ").capitalize() + (f" in {part.folder}/" if part.folder else "")

    return Facts([(label(part), f"{_shown(part.value)} from {part.source}") for part in parts])


def _trial(last: TrialReport, present: Sequence[RecipePart] | None) -> list[Block]:
    works = last.result in (TrialResult.WORKS, TrialResult.STATUS_ONLY)
    said = f"**{last.summary}** That was at `{last.commit[:7]}`, as of {when(last.at)}. {last.cure}".strip()
    blocks: list[Block] = [
        Text(said, "good" if works else "bad"),
        Bullets("Failing", [f"`{each}`" for each in last.failing]),
    ]
    blocks += [Fold("Output", "", [Code(last.log)])] if last.log else []
    if last.recipe != present:
        title = "The recipe that was tried" if present is None else "That was with another recipe"
        blocks.append(Fold(title, "", [_recipe(last.recipe) if last.recipe else Text("It was empty.")]))
    return blocks


def _tests(report: RepositoryReport) -> Panel:
    found, blocks = report.inspection, list[Block]()
    if found and all(part.kind != "test_command" for part in found.recipe):
        blocks.append(Text("**No test command was found.** Set `test_command`, or only CI will test.", "waiting"))
    if found and not found.runs_tests:
        return Panel("Tests", [*blocks, Text(NOT_RUN, "stopped"), _recipe(found.recipe)])
    if report.last_trial:
        blocks += _trial(report.last_trial, found.recipe if found else None)
    else:
        blocks.append(Text("There has been no trial of the tests yet.", "idle"))
    blocks += [_recipe(found.recipe)] if found else []
    if report.trial_task_id:
        return Panel("Tests", [*blocks, Text("A trial is under way", "busy", f"/tasks/{report.trial_task_id}")])
    form = Form("trials", "Try the tests now", "In the sandbox. It calls no model, so it costs nothing.")
    return Panel("Tests", blocks, form=form if found and not found.is_empty else None)


def _ci(found: Inspection) -> Panel:
    blocks: list[Block] = [CI[found.ci.verdict], Bullets("", found.ci.causes)]
    blocks += (
        [Code(found.ci.to_accept, "To accept that for good, put this in autodev.yml")] if found.ci.to_accept else []
    )
    blocks += [
        Text(f"Merging and pushing: {rule.text}. {rule.cure}", "bad" if rule.cure else None) for rule in found.rules
    ]
    return Panel("CI and secrets", blocks, aside=True)


def _issue(issue: OpenIssue, *, may_start: bool) -> Item:
    blocks: list[Block] = [Code(issue.body)] if issue.body else []
    blocks.append(Text(f"Opened by {issue.author} on GitHub", link=issue.url))
    tone: Tone = "idle"
    if state := issue.task_state:
        tone, said = STANDINGS.get(state, ("busy", "AutoDev is on it"))
        blocks.append(Text(said, link=f"/tasks/{issue.task_id}"))
    fixed = (("number", str(issue.number)), ("version", issue.version))
    form = Form("issues", f"Start #{issue.number}", "As the label does. It spends from the budget.", fixed=fixed)
    offered = form if may_start and not (state and state.live) else None
    return Item(f"issue-{issue.number}-{issue.version}", f"#{issue.number} {issue.title}", blocks, tone, offered)


def _issues(issues: Sequence[OpenIssue], *, may_start: bool) -> Panel:
    notes = [] if issues else [Text("No issue is open. Open one on GitHub, and start it from here.")]
    notes += [Text("These are the newest. Start an older one with its label.")] * (len(issues) == MOST_ISSUES)
    return Panel("Open issues", notes, [_issue(issue, may_start=may_start) for issue in issues])


def panels_of(report: RepositoryReport) -> list[Panel]:
    found, panels = report.inspection, list[Panel]()
    if report.config_error:
        fault = Text("**The configuration is wrong, so no task can start.** Mend it on the default branch.", "bad")
        panels.append(Panel("Settings", [fault, Code(report.config_error)]))
    if report.issues is not None:
        panels.append(_issues(report.issues, may_start=found is not None))
    panels.append(_tests(report))
    return [*panels, _settings(found), _ci(found)] if found else panels
