"""More tasks for the demo's dashboard, each stopped at a different point."""

from autodev.app.testing.github import Repository
from autodev.app.testing.harness import Harness
from autodev.app.testing.model import ScriptedModel, call, finish, say

SCRIPTED = "This demo's model is scripted, and knows only the demo's own issues. `--live` uses a real one."
QUESTION = "Should underscores replace hyphens everywhere, which changes existing URLs, or be an option?"

LONG, EMPTY, USAGE, UNDERSCORES = (
    "Long titles give slugs that break the URL column",
    "A title of only punctuation gives an empty slug",
    "Show how to use slugify in the README",
    "Use underscores between words",
)
_RETURN = '.strip("-")\n'
_LAST_TEST = '"creme-brulee")\n'
# For each bug: what is reported, the new end of `slugify`, and the name and claim of its test.
BUGS = {
    LONG: (
        "A slug may have at most 60 characters, and must not end in a hyphen.",
        '.strip("-")[:60].rstrip("-")\n',
        ("is_at_most_60_long", 'slugify("word " * 40), "-".join(["word"] * 12)'),
    ),
    EMPTY: (
        '`slugify("?!")` gives an empty text. It should give `untitled`.',
        '.strip("-") or "untitled"\n',
        ("is_never_empty", 'slugify("?!"), "untitled"'),
    ),
}


def _plan(model: ScriptedModel, title: str, kind: str, done: str, files: list[str]) -> None:
    plan = {"summary": done, "kind": kind, "done": [done], "steps": [{"title": title}], "files": files}
    replies = call("read_file", path="slug.py"), finish(**plan, complexity="XS")
    model.script("AutoDev's planner", *replies, about=title, repeat=True)


def _script(model: ScriptedModel) -> None:
    # This one gives up once, so that there is something to retry.
    model.script("AutoDev's coder", finish(message="fix: nothing", notes="I found nothing to change."), about=EMPTY)
    for title, (report, ending, (name, claim)) in BUGS.items():
        _plan(model, title, "bug", report, ["slug.py", "test_slug.py"])
        test = f"{_LAST_TEST}\n    def test_{name}(self):\n        self.assertEqual({claim})\n"
        model.script(
            "AutoDev's coder",
            say("First a test that shows the fault.")
            + call("edit_file", path="test_slug.py", old=_LAST_TEST, new=test),
            say("Now the fix.") + call("edit_file", path="slug.py", old=_RETURN, new=ending),
            finish(message=f"fix(slug): a slug {name.replace('_', ' ')}"),
            about=title,
            repeat=True,
        )
    _plan(model, USAGE, "docs", "The README has an example of `slugify`.", ["README.md"])
    example = call("edit_file", path="README.md", old="slugs.\n", new='slugs.\n\n    slugify("A title")  # a-title\n')
    model.script("AutoDev's coder", example, finish(message="docs: show an example"), about=USAGE, repeat=True)
    model.script("AutoDev's planner", finish(question=QUESTION), about=UNDERSCORES)
    model.script("AutoDev's planner", finish(question=SCRIPTED), repeat=True)
    model.script("AutoDev's reviewer", finish(verdict="APPROVE", summary="It does what was asked."), repeat=True)


async def add_tasks(harness: Harness, repo: Repository) -> None:
    _script(harness.model)
    for title, (report, _, _) in BUGS.items():
        repo.open_issue(title, report).label("auto-dev")
    repo.open_issue(UNDERSCORES, "Our other tools write `like_this`.").label("auto-dev")
    repo.open_issue(USAGE, "There is no example.").comment("/autodev plan")

    async def all_wait() -> bool:
        return all(task.state in ("PAUSED", "WAITING_HUMAN_REVIEW") for task in await harness.service.tasks.live())

    await harness.until(all_wait)
