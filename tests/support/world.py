"""A small repository, replies for each agent, and a maintainer's view of the running bot."""

import re

from autodev.app.store import jobs, schema
from autodev.app.testing.model import call, finish
from autodev.handlers.task.data import TaskData

PLANNER, CODER, FIXER, REVIEWER = (f"You are AutoDev's {role}" for role in ("planner", "coder", "fixer", "reviewer"))
SPLITTER = "You are AutoDev's splitter"

CONFIG = "test_command: sh tests/check.sh\n"
FILES = {
    "greeting.txt": "helo\n",
    "other.txt": "one\ntwo\nthree\n",
    "tests/check.sh": "if grep broken greeting.txt; then echo 'error: the greeting is broken'; exit 1; fi\n",
}


REMARK = {"path": "greeting.txt", "line": 1, "severity": "suggestion", "text": "A full stop would do no harm."}


def lint(files):
    """Stricter than the repository's tests, as CI often is."""
    return "!" not in files["greeting.txt"], "greeting.txt:1: error: no shouting"


def plan(**changes):
    fields = {"summary": "Correct the greeting.", "kind": "docs", "done": ["It says hello"], "complexity": "XS"}
    return finish(**fields | {"steps": [{"title": "Edit it"}], "files": ["greeting.txt"]} | changes)


def write(content, path="greeting.txt"):
    return call("write_file", path=path, content=content)


def done(message="fix: correct the greeting", **fields):
    return finish(message=message, **fields)


def answered(request):
    """Finish a revision, answering each piece of feedback."""
    ids = re.findall(r"# Feedback with id (\S+)", request.opening)
    return done("fix: revise", replies=[{"id": piece, "text": f"Done, answer {n}."} for n, piece in enumerate(ids)])


def approve(*findings):
    return finish(verdict="APPROVE", summary="It does what was asked.", findings=list(findings))


def send_back(text, line=1):
    finding = {"path": "greeting.txt", "line": line, "severity": "major", "text": text}
    return finish(verdict="REQUEST_CHANGES", summary="Not yet.", findings=[finding])


def script_defaults(model):
    """Used wherever a test scripts nothing of its own."""
    model.script(PLANNER, plan(), repeat=True)
    model.script(CODER, write("hello\n"), done(), repeat=True)
    model.script(REVIEWER, approve(), repeat=True)


def create_repository(github, name="project", files=None, config="", ci=True, tested=True, **options):
    """Unless it is `tested`, it names no test command, which spares each commit two runs in the sandbox."""
    settings = {".github/autodev.yml": CONFIG + config if tested else config}
    repo = github.create_repository(name, {**FILES, **settings, **(files or {})}, **options)
    if ci:
        repo.add_workflow("CI", {"lint": lint})
    return repo


class World:
    def __init__(self, harness, tested=True):
        self.harness, self._tested = harness, tested
        self.github, self.model, self.clock = harness.github, harness.model, harness.clock
        self.settle, self.wait, self.restart = harness.settle, harness.wait, harness.start

    def repository(self, *arguments, **options):
        return create_repository(self.github, *arguments, **{"tested": self._tested} | options)

    def labelled(self, repo=None, body="It says helo.", title="Fix the greeting", **options):
        issue = (repo or self.repository(**options)).open_issue(title, body)
        issue.label("auto-dev")
        return issue

    async def task(self, issue):
        tasks = await self.harness.tasks(issue.repo.id, issue.number)
        return tasks[0] if tasks else None

    async def data(self, issue):
        return TaskData.of(await self.task(issue))

    async def spent(self, issue):
        return await self.harness.service.storage((await self.task(issue)).id).spent()

    async def state(self, issue):
        await self.settle()
        task = await self.task(issue)
        return task and task.state

    async def until(self, issue, state):
        """Let time pass until the issue's task is in this state, and fail at once if it ends in another."""

        async def reached():
            task = await self.task(issue)
            assert task, f"no task was started: {self.said(issue)}"
            assert task.state == state or task.state.live, f"{task.state}: {task.reason}"
            pause = TaskData.of(task).pause if task.state == "PAUSED" != state else None
            assert not (pause and pause.kind in ("plan", "diff")), f"only a person can end this wait: {pause.text}"
            return task.state == state

        await self.harness.until(reached)

    async def drafted(self, repo=None, **options):
        issue = self.labelled(repo, **options)
        await self.until(issue, "WAITING_TESTS")
        return issue, issue.repo.pulls[-1]

    async def handed_over(self, repo=None, **options):
        issue = self.labelled(repo, **options)
        await self.until(issue, "WAITING_HUMAN_REVIEW")
        return issue, issue.repo.pulls[-1]

    async def published(self, issue):
        """Until GitHub shows the hand-over, and no job is left to be tried again."""

        async def shown():
            return any("waiting for your review" in said for said in self.said(issue)) and not await self.retrying()

        await self.harness.until(shown)

    async def delivered_once(self, issue):
        """The pull request, once it is handed over with the default change, which was paid for once."""
        await self.until(issue, "WAITING_HUMAN_REVIEW")
        [pull] = issue.repo.pulls
        assert (issue.repo.read(pull.head, "greeting.txt"), len(pull.commits)) == ("hello\n", 1)
        assert (len(self.asked(PLANNER)), len(self.asked(CODER))) == (1, 2)
        return pull

    def assert_one_of_each(self, issue, reviews=0):
        [pull] = issue.repo.pulls
        checks = [run for run in issue.repo.check_runs if run.name == "AutoDev review"]
        assert (len(pull.commits), len(self.reviews(pull)), len(checks), len(self.said(issue))) == (1, reviews, 1, 1)
        assert (pull.draft, issue.labels, len(issue.repo.branches)) == (False, ["auto-dev", "autodev:review"], 2)

    async def command(self, where, text, **options):
        """Comment, and return what the bot says in answer, if anything."""
        before = len(self.said(where))
        where.comment(text, **options)
        await self.settle()
        return "\n".join(self.said(where)[before:])

    def said(self, where):
        return [comment.body for comment in where.comments if comment.author == self.github.bot]

    def status(self, issue):
        [comment] = [body for body in self.said(issue) if "**AutoDev · " in body]
        return comment

    def asked(self, role):
        return [request for request in self.model.requests if role in request.system]

    def conversations(self, role):
        return [request for request in self.asked(role) if request.turn == 0]

    def reviews(self, pull):
        return [review for review in pull.reviews if review.author == self.github.bot and review.body]

    def commit_status(self, pull, context="autodev"):
        statuses = [status for status in pull.repo.statuses if (status.sha, status.context) == (pull.head_sha, context)]
        return statuses[-1].state if statuses else None

    async def heard(self):
        """Until every webhook so far is handled, while a step may still be held."""
        await self.github.idle()
        waiting = (schema.jobs.c.kind == "handle") & (schema.jobs.c.status == "waiting")
        while await self.harness.service.database.read(jobs.describe, waiting):
            pass

    async def caught_up(self):
        """Until GitHub shows every task. Writes are paced, so one jump of the clock lets out a minute's worth."""

        async def published():
            return not await self.harness.service.database.read(jobs.describe, schema.jobs.c.kind == "publish")

        await self.harness.until(published)

    async def retrying(self):
        """The jobs whose last run raised."""
        return await self.harness.service.database.read(jobs.describe, schema.jobs.c.error.is_not(None))

    def checkouts(self):
        return list(self.harness.service.settings.data_dir.glob("checkouts/*"))
