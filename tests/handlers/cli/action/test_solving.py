"""The Action's two jobs for a labelled issue, between the stand-ins."""

import json
import shutil
from itertools import count

import pytest
import yaml

from autodev.agents.evidence import Evidence
from autodev.agents.roles.planner import Plan
from autodev.app.core.errors import Failure, SetupError
from autodev.app.testing.github import FakeGitHub
from autodev.app.testing.github.host import Token
from autodev.app.testing.model import ScriptedModel, call
from autodev.handlers.cli.action import issue as first_step
from autodev.handlers.cli.action import proposal
from autodev.handlers.cli.action.deliver import deliver
from autodev.handlers.cli.action.runner import Runner
from autodev.handlers.task.change import Commit, Proof
from support import openapi
from support.actions import Job, documented, without_bubblewrap
from support.programs import need
from support.world import CODER, PLANNER, create_repository, done, script_defaults, write

JOBS = yaml.safe_load(documented("without-a-server.md", "yaml")[0])["jobs"]
KEY = "sk-ant-the-key-of-the-workflow"


def adding(path):
    return (
        f"diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n".encode()
    )


class Workflow:
    """One run of the manual's workflow. Each job's token has the permissions that the manual gives it."""

    def __init__(self, github, folder, config="approval: never\n", by="maintainer", label="auto-dev"):
        self.github, self.folder, self.numbers = github, folder, count()
        self.repo = create_repository(github, config=config, ci=False, private=False)
        self.issue = self.repo.open_issue("Fix the greeting", "It says helo.<!-- hidden -->", by="reporter")
        self.issue.comment("It should say hello.", by="reporter")
        self.issue.label(label, by=by)
        self.event = github.webhooks.named("issues.labeled")[-1].payload

    def job(self, name, **variables):
        granted = {scope.replace("-", "_"): level for scope, level in JOBS[name]["permissions"].items()}
        token = Token(self.repo.installation, granted | {"metadata": "read"}, {self.repo.id}, float("inf"))
        self.github.tokens[f"ghs_{name}"] = token
        urls = {"GITHUB_SERVER_URL": self.github.url, "GITHUB_API_URL": self.github.api_url}
        folder = self.folder / f"job{next(self.numbers)}"
        return Job(folder, "issues", self.event, token=f"ghs_{name}", **urls, **variables)

    def runner(self, name):
        """For calling a step in this process, which is quicker."""
        files = dict.fromkeys(("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"), str(self.folder / "written"))
        inputs = {"INPUT_TOKEN": f"ghs_{name}", "INPUT_RESULT": str(self.folder / "result")}
        return Runner(self.job(name, AUTODEV_WRITE_SPACING_SECONDS="0").environ | files | inputs)

    async def deliver(self, patch, **fields):
        plan = Plan(
            summary="@everyone fixes #9", kind="docs", done=["x"], complexity="XS", steps=[{"title": "x"}], files=["x"]
        )
        commits = [Commit(purpose="code", id="", patch="", message="docs: add [skip ci]")]
        proof = Proof(evidence=Evidence(ran=True), suites=[])
        fields = {"base": self.repo.branches["main"], "plan": plan, "commits": commits, "proof": proof} | fields
        proposal.write(self.folder / "result", proposal.Proposal(**fields), patch)
        await deliver(self.runner("deliver"))

    @property
    def said(self):
        return [comment.body for comment in self.issue.comments if comment.author == self.github.bot]


@pytest.fixture
async def workflow(tmp_path):
    async with FakeGitHub(tmp_path / "github", slug="github-actions") as github:
        yield lambda **options: Workflow(github, tmp_path, **options)
        assert openapi.problems(github.requests) == []


@pytest.mark.needs_tools
async def test_both_jobs_take_a_label_to_one_pull_request(workflow, tmp_path):
    need("bwrap", "bubblewrap")
    run = workflow()
    async with ScriptedModel() as model:
        script_defaults(model)
        model.script(CODER, call("shell", command="env; cat /proc/*/environ; echo looked"), write("hello\n"), done())
        keys = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": model.url}
        refused = await run.job("solve", **keys, PATH=without_bubblewrap(tmp_path / "bin")).run(job="solve")
        assert (refused.code, model.requests) == (2, []), refused.log

        solved = await run.job("solve", **keys).run(job="solve")
        assert solved.code == 0, solved.log
        told = json.dumps([request.body for request in model.requests])
        assert "looked\\n" in told and KEY not in told and "ghs_" not in told
        opening = next(request.opening for request in model.requests if PLANNER in request.system)
        assert "It should say hello." in opening and "hidden" not in opening
        assert {request.method for request in run.github.requests if "/repos/" in request.path} == {"GET"}

        for _ in range(2):
            second = run.job("deliver")
            shutil.copytree(solved.outputs["result"], second.temp / "autodev-result")
            delivered = await second.run(job="deliver")
            assert (delivered.code, delivered.outputs["pull-request"]) == (0, "2"), delivered.log
        [pull] = run.repo.pulls
        assert (pull.draft, len(pull.commits), run.repo.read(pull.head, "greeting.txt")) == (True, 1, "hello\n")
        assert "Closes #1." in pull.body and f"head {pull.head_sha[:7]}" in pull.body

        asked = len(model.requests)
        again = await run.job("solve", **keys).run(job="solve")
        assert (again.code, again.outputs["result"], len(model.requests)) == (0, "", asked)


@pytest.mark.parametrize("options", [{"by": "stranger"}, {"by": "other[bot]"}, {"label": "bug"}])
async def test_only_a_writers_label_counts_in_either_job(workflow, options):
    run = workflow(**options)
    await first_step.read_issue(runner := run.runner("solve"))
    await run.deliver(adding("new.txt"))
    assert not (runner.folder / first_step.TASK).exists()
    assert (list(run.repo.branches), run.said) == (["main"], [])


async def test_a_configuration_that_asks_for_approval_is_not_passed_over(workflow):
    with pytest.raises(SetupError, match=r"`approval: diff` .* needs the App"):
        await first_step.read_issue(workflow(config="approval: diff\n").runner("solve"))


async def test_an_outsiders_issue_is_not_worked_on_unread(workflow):
    with pytest.raises(SetupError, match="author is not a writer"):
        await first_step.read_issue(workflow(config="").runner("solve"))


async def test_nothing_is_pushed_unread_to_another_ci_service_and_a_workflows_patch_is_still_offered(workflow):
    run = workflow()
    run.repo.push("main", {".circleci/config.yml": ""})
    with pytest.raises(Failure, match=r"ci_secrets: \[service/circleci\]"):
        await run.deliver(adding("new.txt"), workflow_patches=["+on: push\n"])
    assert (list(run.repo.branches), run.said[0].endswith("```diff\n+on: push\n```")) == (["main"], True)


@pytest.mark.faults
async def test_delivery_trusts_nothing_of_the_first_job_and_happens_once(workflow):
    run = workflow(config="approval: never\nblocked_paths: [secret/]\n")
    unmerged = run.repo.push("other", {"unread.txt": "x\n"}).sha
    for patch, fields, expected in [
        (adding(".github/workflows/ci.yml"), {}, "breaks the repository's rules"),
        (adding("secret/a"), {}, "breaks the repository's rules"),
        (adding(".git/hooks/a"), {}, "does not apply"),
        (adding("new.txt"), {"base": unmerged}, "does not start from"),
        (b"", {}, "no change"),
        (adding("new.txt"), {"problem": "Which greeting?"}, "Which greeting"),
    ]:
        with pytest.raises(Failure, match=expected):
            await run.deliver(patch, **fields)
        assert (len(run.repo.branches), len(run.said), expected in run.said[0]) == (2, 1, True)

    run.repo.push("autodev/issue-1-run-77", {"new.txt": "x\n"})  # As an attempt that then failed left it.
    with pytest.raises(Failure, match="holds another change"):
        await run.deliver(adding("else.txt"))
    for _ in range(2):
        await run.deliver(adding("new.txt"))
    [pull] = run.repo.pulls
    assert "@everyone" not in pull.body and "fixes #9" not in pull.body and len(pull.commits) == 1
