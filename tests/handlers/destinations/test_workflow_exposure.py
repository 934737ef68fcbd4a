"""What a push can reach, read from workflow files."""

import random

import pytest

from autodev.agents.declared.expressions import may_hold, secrets_in
from autodev.agents.declared.workflows import parse
from autodev.app.core.errors import ConfigError
from autodev.app.framework.config.file import ConfigFile
from autodev.handlers.destinations.exposure import services
from autodev.handlers.destinations.exposure.survey import Trees, reach
from autodev.handlers.destinations.exposure.triggers import Push, known_in, started_by
from autodev.handlers.task.config.file import read_layer
from autodev.handlers.task.exposure import names_of, unaccepted
from autodev.handlers.views import exposure

CI, CALLED = ".github/workflows/ci.yml", ".github/workflows/called.yaml"
REMOTE = "acme/tools/.github/workflows/test.yml@v1"
PUSH = Push("autodev/12-fix-abc123", "main")
KEY = "env: {A: '${{ secrets.KEY }}'}"


def workflow(on="push", job=KEY, top="permissions: {}", runs_on="ubuntu-latest"):
    runner = "" if "uses: " in job else f"runs-on: {runs_on}, "
    return f"on: {on}\n{top}\njobs:\n  test: {{{runner}{job}}}\n".encode()


def found(files, **trees):
    files = files if isinstance(files, dict) else {CI: files}
    return reach(Trees(**dict.fromkeys(("branch", "fork", "base", "default"), files) | trees), PUSH)


def names(files, **trees):
    return names_of(found(files, **trees))


@pytest.mark.parametrize(
    "on",
    [
        *("push", "create", "pull_request", "pull_request_target", "pull_request_review", "merge_group"),
        *("pull_request_review_comment", "check_suite", "check_run", "status", "deployment_status", "PUSH"),
        "[workflow_dispatch, push]",
        "{push: , schedule: [{cron: '0 0 * * *'}]}",
        "{push: null}",
        "{push: {branches: '**'}}",
        "{push: {branches: ['autodev/*']}}",
        "{push: {branches: ['*/[0-9]+-*']}}",
        "{push: {branches: ['**', '!autodev/**', '**/12-*']}}",
        "{push: {branches: ['**'], tags: ['v*']}}",
        "{push: {branches-ignore: [main, '*', AUTODEV/**]}}",
        "{push: {branches: ['+']}}",
        "{push: {paths: [docs/**]}}",
        "{pull_request: {branches: [main], types: [labeled]}}",
        "{pull_request: {branches-ignore: [autodev/**]}}",
    ],
)
def test_what_a_branch_or_its_pull_request_starts(on):
    assert names(workflow(on)) == ["KEY"]


@pytest.mark.parametrize(
    "on",
    [
        "[release, workflow_dispatch, workflow_call, issues, issue_comment, delete]",
        "{schedule: [{cron: '0 0 * * *'}]}",
        "{push: {branches: [main, release/**]}}",
        "{push: {branches: ['*']}}",
        "{push: {branches: ['**', '!autodev/**']}}",
        "{push: {branches-ignore: [autodev/**]}}",
        "{push: {tags: ['**']}}",
        "{push: {tags-ignore: [v1]}}",
        "{pull_request: {branches: [stable]}}",
        "{pull_request_target: {branches-ignore: [main]}}",
        "{workflow_run: {workflows: [Release]}}",
    ],
)
def test_what_it_does_not_start(on):
    assert names(workflow(on)) == []


def test_a_comments_workflow_counts_if_it_fetches_the_pull_request():
    assert names(workflow("issue_comment", KEY + ", steps: [{run: gh pr checkout 1}]")) == ["KEY"]


def test_one_workflows_end_starts_the_next():
    def after(name, more=""):
        return f"{{workflow_run: {{workflows: ['{name}']{more}}}}}"

    files = {
        ".github/workflows/a.yml": workflow(after("second")),
        ".github/workflows/b.yml": workflow(after("Tests (c++)"), "", "name: Second\npermissions: {}"),
        CI: workflow("pull_request", "", "name: Tests (c++)\npermissions: {}"),
    }
    assert names(files) == ["KEY"]
    assert names(files | {".github/workflows/a.yml": workflow(after("Second", ", branches: [main]"))}) == []
    assert names(files | {CI: workflow("release", "", "name: Tests (c++)")}) == []


@pytest.mark.parametrize(
    ("on", "trees", "reached"),
    [
        ("push", ["branch", "fork"], True),
        ("push", ["base", "default"], False),
        ("pull_request", ["base"], True),
        ("pull_request", ["branch"], True),
        ("pull_request", ["branch", "fork"], False),
        ("pull_request", ["default"], False),
        ("pull_request_target", ["default"], True),
        ("pull_request_target", ["base"], True),
        ("status", ["default"], True),
        ("status", ["branch"], False),
    ],
)
def test_each_event_runs_its_own_version(on, trees, reached):
    assert names(workflow(on, ""), **{tree: {CI: workflow(on)} for tree in trees}) == ["KEY"] * reached


@pytest.mark.parametrize(
    ("text", "secrets"),
    [
        ("${{secrets.key}} ${{ SECRETS . Other }}", ["KEY", "OTHER"]),
        ("${{ secrets['KEY'] || secrets[ 'b' ] }}", ["KEY", "B"]),
        ("${{ format('}} {0}', secrets.KEY) }}", ["KEY"]),
        ("${{ a &&\n secrets.KEY", ["KEY"]),
        ("${{ toJSON(secrets) }}", [None]),
        ("${{ secrets[matrix.name] }} ${{ secrets[format('A_{0}', b)] }}", [None, None]),
        ("${{ join(secrets.*) }}", [None]),
        ("cat secrets.txt ${{ steps.secrets.outputs.a }} ${{ 'secrets.KEY' }} ${{ fromJSON(a).secrets }}", []),
    ],
)
def test_secrets_in_expressions(text, secrets):
    assert list(secrets_in(text)) == secrets


@pytest.mark.parametrize(
    ("condition", "on_push", "on_pull"),
    [
        ("github.ref == 'refs/heads/main'", False, False),
        ("${{ github.event_name == 'PUSH' }}", True, False),
        ("github.event_name != 'pull_request' && needs.a.outputs.b", True, False),
        ("always() && (startsWith(github.ref, 'refs/tags/') || github.ref_name == 'main')", False, False),
        ("!startsWith(github.ref, 'refs/heads/autodev/')", False, True),
        ("github.ref == 'refs/heads/main' || vars.ALWAYS", True, True),
        ("github.event.pull_request.merged == true", True, False),
        ("github.event.pull_request.merged == 0", True, True),
        ("!contains(fromJSON(vars.A), github.ref)", True, True),
        ("github.ref == 'refs/heads/main' || a[0] > 1", True, True),
        ("false", False, False),
        # Text around the braces makes a string of it.
        ("${{ false }} && ${{ false }}", True, True),
        ("${{ false }}\n", True, True),
        ("(" * 5000, True, True),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_job_is_left_out_only_if_it_cannot_run(condition, on_push, on_pull):
    assert [may_hold(condition, known_in(event, PUSH)) for event in ("push", "pull_request")] == [on_push, on_pull]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ({"job": "env: {A: '${{ secrets.github_token }}'}"}, []),
        ({"job": "", "top": f"permissions: read-all\n{KEY} # ${{{{ secrets.OLD }}}}"}, ["KEY"]),
        ({"job": f"environment: production, {KEY}"}, ["KEY"]),
        ({"job": f"steps: [{{if: 'false', {KEY}}}]"}, ["KEY"]),
        ({"job": f"if: \"github.ref == 'refs/heads/main'\", permissions: write-all, {KEY}"}, []),
        ({"job": r'env: {A: "${{ \x73ecrets.KEY }}"}'}, ["KEY"]),
        (
            {"job": "env: *shared", "top": "permissions: {}\nenv: &shared {A: '${{ toJSON(secrets) }}'}"},
            ["secrets/all"],
        ),
        ({"job": "", "top": ""}, ["token/default"]),
        ({"job": "", "top": "permissions:"}, ["token/default"]),
        ({"job": "", "top": "permissions: write-all"}, ["token/all"]),
        ({"job": "permissions: {contents: read}", "top": "permissions: write-all"}, []),
        ({"job": "permissions: {id-token: write, issues: none}"}, ["token/id-token"]),
        ({"job": "", "top": "permissions: {Contents: Write}"}, ["token/contents"]),
    ],
)
def test_secrets_and_tokens(parts, expected):
    assert names(workflow(**parts)) == expected


@pytest.mark.parametrize(
    ("runs_on", "matrix", "expected"),
    [
        ("[macos-15-intel]", "{}", []),
        ("{labels: Ubuntu-24.04-arm}", "{}", []),
        ("[Self-Hosted, linux]", "{}", ["self-hosted"]),
        ("ubuntu-gpu", "{}", ["ubuntu-gpu"]),
        ("{group: Big Machines, labels: ubuntu-latest}", "{}", ["big-machines"]),
        ("'${{ vars.RUNNER }}'", "{}", ["unknown"]),
        ("''", "{}", ["unknown"]),
        ("'${{ matrix.os }}-latest'", "{os: [ubuntu, windows]}", []),
        ("'${{ matrix.os }}'", "{os: [ubuntu-latest], include: [{OS: lab}]}", ["lab"]),
        ("'${{ matrix.os }}'", "{os: [ubuntu-latest, [self-hosted, arm]]}", ["unknown"]),
        ("'${{ matrix.on.os }}'", "{on: [{os: macos-14}, {os: lab}]}", ["lab"]),
        ("\"${{ matrix.os || 'lab' }}\"", "{include: [{os: macos-14}, {python: 3}]}", ["lab"]),
        ("\"${{ matrix.big && 'macos-14' || 'lab' }}\"", "{big: [false]}", ["lab"]),
        ("\"${{ vars.A == 'b' && 'macos-14' || 'ubuntu-latest' }}\"", "{}", []),
        ("'${{ matrix.os }}'", "'${{ fromJSON(needs.a.outputs.b) }}'", ["unknown"]),
        ("'${{ matrix.os }}'", "{os: [macos-14], include: '${{ fromJSON(vars.A) }}'}", ["unknown"]),
        ("'${{ matrix.os }}'", "{os: '${{ fromJSON(vars.A) }}', include: [{os: macos-14}]}", ["unknown"]),
        ("'${{ matrix.os }}'", "{os: [macos-14], python: '${{ fromJSON(vars.A) }}'}", []),
    ],
)
def test_runners(runs_on, matrix, expected):
    content = workflow(job=f"strategy: {{matrix: {matrix}}}", runs_on=runs_on)
    assert names(content) == [f"runner/{label}" for label in expected]


def test_where_github_has_no_runners_every_one_is_self_hosted():
    files = {CI: workflow(job="")}
    assert names_of(reach(Trees(files, files, files, files), PUSH, hosted=False)) == ["runner/self-hosted"]


@pytest.mark.parametrize("target", [f"./{CALLED}", REMOTE])
@pytest.mark.parametrize(
    ("passed", "called", "expected"),
    [
        ("", {}, []),
        ("secrets: inherit", {}, ["KEY"]),
        ("secrets: inherit", {"job": ""}, []),
        ("secrets: {key: '${{ secrets.REAL }}'}", {}, ["REAL"]),
        ("", {"job": f"environment: staging, {KEY}"}, ["KEY"]),
        ("permissions: {contents: write}", {"top": ""}, ["token/contents"]),
        ("permissions: {contents: write}", {}, []),
        ("", {"runs_on": "self-hosted"}, ["runner/self-hosted"]),
        ("", {"runs_on": "'${{ inputs.os }}'"}, []),
        ("with: {os: lab}", {"runs_on": "'${{ inputs.os }}'"}, ["runner/lab"]),
    ],
)
def test_reusable_workflows(target, passed, called, expected):
    content = workflow("{workflow_call: {inputs: {os: {default: macos-14}}}}", **called)
    files = {CI: workflow(job=f"uses: {target}, {passed}"), CALLED: content}
    assert names(files, remote={REMOTE: content}) == expected


def test_a_called_workflow_that_cannot_be_read_has_all_that_it_is_offered():
    caller = workflow(job=f"uses: {REMOTE}, secrets: inherit", top="")
    assert names(caller) == ["secrets/all", "token/default", f"unreadable/{REMOTE}"]
    nested = {REMOTE: workflow("workflow_call", f"uses: ./{CALLED}")}
    assert names(caller, remote=nested) == [f"unreadable/acme/tools/{CALLED}@v1"]
    assert names(workflow(job=f"uses: ./{CI}")) == [f"unreadable/{CI}"]


BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    "content",
    [
        *(b"on: [push", b"\xff\x00", b"../elsewhere.yml", b"- push", b"on: push\njobs: [a]", b"on: push\njobs: {a: b}"),
        *(workflow("true"), workflow("''"), workflow("[[push]]"), workflow().replace(b"on:", b"true:", 1)),
        *(workflow("release") + b"on: push\n", workflow("release") + b"---\n" + workflow(), workflow(job="<<: {}")),
        *(b"on: push\njob: {a: {}}", b"on: &a [*a]", b"- " * 2000, BOMB.encode()),
    ],
    ids=lambda content: repr(content[:30]),
)
def test_what_does_not_parse_is_named(content):
    assert names(content) == [f"unreadable/{CI}"]


def test_what_runs_nothing_reaches_nothing():
    assert names({CI: b"# on: push\n", CALLED: b"on: push\n", ".github/workflows/old/a.yml": workflow()}) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encodings_line_ends_and_names_make_no_difference(encoding):
    content = workflow().decode().replace("on:", '"on":', 1).replace("\n", "\r\n").encode(encoding)
    assert names({".github/workflows/CI.YAML": content}) == ["KEY"]


def test_other_services():
    paths = (".circleci/config.yml", "ci/Jenkinsfile", ".travis.yml", "vendor/a/.gitlab-ci.yml", "README.md")
    assert names(dict.fromkeys(paths, b"")) == ["service/circleci", "service/jenkins", "service/travis"]
    reporters = ("buildkite/shop", "Vercel", "other-ci", "ci/own: a", "ci/own: b", "codecov/patch", "dco", "specific")
    expected = ["service/buildkite", "service/ci/own", "service/other-ci", "service/vercel"]
    assert names_of(services.reporting(reporters)) == expected


def test_whatever_a_file_holds_the_line_that_is_shown_accepts_it():
    chance, seen = random.Random(1), set()
    sound = workflow("[push]", f"strategy: {{matrix: {{os: [a]}}}}, {KEY}", "permissions: {a: b}", "'${{ matrix.os }}'")
    for _ in range(300):
        content = bytearray(sound)
        for _ in range(chance.randrange(3)):
            content[chance.randrange(len(content))] = chance.choice(b" ,:'[]{}*&!#$.|\n\xc3a")
        reached = sorted(found({".github/workflows/a, [b]: `é`.yml": bytes(content)}))
        accepted = read_layer(ConfigFile("file", exposure.line(reached, ["old"]).encode())).values["ci_secrets"]
        assert (accepted[0], unaccepted(reached, map(str.lower, accepted))) == ("old", [])
        assert bool(exposure.causes(reached)) == bool(reached)
        seen |= {each.kind for each in reached}
    assert seen >= {"secret", "token", "runner", "unreadable"}


@pytest.mark.parametrize("typed", ["'*'", "[secrets.KEY]", "['${{ secrets.KEY }}']", "[A B]", "[tokens/contents]"])
def test_a_name_that_would_accept_nothing_is_refused(typed):
    with pytest.raises(ConfigError, match="name of one secret"):
        read_layer(ConfigFile("file", f"ci_secrets: {typed}".encode()))


@pytest.mark.parametrize(
    "job",
    [
        "uses: ./.github/workflows/called.yml",
        "uses: acme/shared/.github/workflows/called.yml@main",
        "steps: [{uses: actions/checkout@v4, with: {ref: '${{ steps.pull.outputs.result }}'}}]",
        "steps: [{uses: ./.github/actions/get-pull}]",
        "steps: [{run: 'gh pr diff $NUMBER | git apply'}]",
        "steps: [{run: 'git fetch origin $BRANCH'}]",
    ],
)
def test_a_comments_workflow_that_may_fetch_the_pull_request_counts(job):
    workflow = parse(f"on: issue_comment\njobs:\n  test:\n    {job}\n".encode())
    assert list(started_by(workflow, ["issue_comment"], Push("autodev/1", "main"), [])) == ["issue_comment"]
