"""Jobs from request to patch."""

import asyncio
import shutil
import subprocess

import aiohttp
import pytest

from autodev.app.ops.housekeeping.retention import expire
from autodev.app.testing.model import Gate, call
from autodev.app.web.bodies import UPLOADS_AT_ONCE
from autodev.handlers.features.jobs import packs
from autodev.handlers.features.jobs.archive import BadArchive
from autodev.handlers.features.jobs.status import APPLY_TO_FOLDER
from support.api import Answer, Api, Link, Script, zipped
from support.programs import need
from support.world import CODER, FILES, FIXER, PLANNER, REVIEWER, done, plan, send_back, write

CIFIX = "/api/cifix/jobs"
ASK = {"repository": "acme/project", "task": "Fix the greeting\nIt says helo."}


@pytest.fixture
def api(world):
    return Api(world.harness)


def applied(folder, files, patch):
    """The files after each of the two tools has applied the patch, which must agree."""
    need("patch", "patch")
    results = []
    for command in (APPLY_TO_FOLDER.split(), ["patch", "-p1"]):
        root = folder / f"by-{command[0]}"
        for path, content in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
        subprocess.run(command, input=patch, cwd=root, check=True, capture_output=True)
        results.append({str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()})
    assert results[0] == results[1]
    return results[0]


async def test_an_upload_ends_with_a_patch_that_applies(world, api, tmp_path):
    files = {f"project-main/{path}": text for path, text in FILES.items()}
    files |= {"project-main/run": Script("sh tests/check.sh\n"), "project-main/go": Link("run")}
    files |= {"project-main/.git/config": "[core]\nbare = nonsense\n", "project-main/.github/autodev.yml": "nonsense"}
    job = await api.stopped(await api.upload(zipped(files), test_command="./go"))

    assert (job["status"], job["directory"], job["pull_request"]) == ("completed", "project-main", None)
    assert [(file["path"], file["added"]) for file in job["changed_files"]] == [("greeting.txt", 1)]
    assert (job["summary"], job["review"]["verdict"]) == ("fix: correct the greeting", "APPROVE")
    assert job["evidence"]["head_passed"]  # So the link and the executable bit arrived.
    assert len(job["notes"]) == 2
    assert await api.get(job["patch_url"]) == job["patch"].encode()
    assert applied(tmp_path, FILES, job["patch"].encode())["greeting.txt"] == b"hello\n"
    assert world.checkouts() == []


@pytest.mark.settings(AUTODEV_MAX_FILES="8")
async def test_attributes_change_no_byte(world, api, tmp_path):
    attributes = {"none": "", "auto": "* text=auto\n", "lf": "* text eol=lf\n", "crlf": "*.txt text eol=crlf ident\n"}
    ends = {f"{folder}/my docs/café{len(end)}.txt": end for folder in attributes for end in ("\r\n", "\n")}
    files = {path: f"$Id: x ${end}helo{end}" for path, end in ends.items()}
    files |= {f"{folder}/.gitattributes": text for folder, text in attributes.items()}
    world.model.script(PLANNER, plan(files=list(ends)))
    world.model.script(CODER, call("shell", command="sed -i s/helo/hello/ */*/*.txt"), done())
    names = {name.replace("/", "\\").encode("cp437"): text for name, text in files.items()}
    job = await api.stopped(await api.upload(zipped(names, windows=True)))
    assert job["status"] == "completed", job["reason"]
    expected = {path: text.replace("helo", "hello").encode() for path, text in files.items()}
    assert applied(tmp_path, files, job["patch"].encode()) == expected


async def test_a_decomposed_name_and_a_file_that_is_not_utf8(world, api, tmp_path):
    files = {"cafe\u0301.txt": b"caf\xe9\nhelo\n"}
    world.model.script(PLANNER, plan(files=list(files)))
    world.model.script(CODER, call("shell", command="LC_ALL=C sed -i s/helo/hello/ caf*"), done())
    job = await api.stopped(await api.upload(zipped({name.encode(): text for name, text in files.items()})))
    assert (job["status"], job["patch"]) == ("completed", None)
    assert applied(tmp_path, files, await api.get(job["patch_url"])) == {"cafe\u0301.txt": b"caf\xe9\nhello\n"}


@pytest.mark.faults
@pytest.mark.parametrize("kind", ["upload", "cifix"])
async def test_a_node_with_an_empty_disk_carries_on(world, api, tmp_path, kind):
    gate = Gate()
    world.model.script(REVIEWER, gate, send_back("Say who is greeted."))
    world.model.script(CODER, write("hello\n"), done())
    world.repository()
    started = await (api.upload(zipped(FILES)) if kind == "upload" else api.post(CIFIX, **ASK))
    await gate.reached.wait()
    first = (await api.get(f"/api/tasks/{started.body['id']}"))["data"]["branch"]["head"]
    data = world.harness.service.settings.data_dir
    await world.harness.stop()
    for cache in ("mirrors", "checkouts"):
        shutil.rmtree(data / cache)
    gate.release()
    world.model.script(CODER, write("hello, world\n"), done("fix: greet the world"))
    await world.restart()
    job = await api.stopped(started)

    assert job["status"] == "completed", job["reason"]
    commits = (await api.get(f"/api/tasks/{job['id']}"))["data"]["branch"]["commits"]
    assert (len(commits), commits[0]["id"]) == (2, first)
    assert applied(tmp_path, FILES, job["patch"].encode())["greeting.txt"] == b"hello, world\n"


async def test_a_cifix_job_writes_nothing_to_github(world, api):
    repo = world.repository()
    old = repo.push("topic", {"greeting.txt": "hullo\n"}).sha
    repo.push("topic", {"greeting.txt": "howdy\n"})
    job = await api.stopped(await api.post(CIFIX, **ASK, commit=old[:8], test_command="grep hello greeting.txt"))
    assert (job["status"], job["base_commit"], job["evidence"]["proven"]) == ("completed", old, True)
    assert "-hullo\n+hello\n" in job["patch"]
    assert (sorted(repo.branches), repo.pulls) == (["main", "topic"], [])
    assert [sent.path for sent in world.github.requests if sent.method != "GET" and "/repos/" in sent.path] == []


async def test_the_guards_come_from_the_default_branch(world, api):
    repo = world.repository(config="blocked_paths: [greeting.txt]\n")
    repo.push("topic", {".github/autodev.yml": "max_files: 9\n"})
    world.model.script(PLANNER, plan(), plan())
    job = await api.stopped(await api.post(CIFIX, **ASK, branch="topic", test_command="grep hello greeting.txt"))
    assert (job["status"], job["patch"]) == ("failed", None)
    assert "greeting.txt" in job["reason"]
    assert (await api.request("GET", f"/api/jobs/{job['id']}/patch")).status == 404

    repo.push("main", {".github/autodev.yml": ""})
    assert (await api.post(f"/api/tasks/{job['id']}/retry")).status == 200
    job = await api.stopped(Answer(202, job))
    assert (job["status"], job["branch"]) == ("completed", "topic")
    assert job["evidence"]["proven"]  # By the job's own test command.


@pytest.mark.no_test_command
async def test_a_pull_request_if_asked_for_and_the_bases_failure_is_no_excuse(world, api):
    repo = world.repository()
    repo.push("topic", {"greeting.txt": "helo!\n"})
    world.model.script(CODER, write("hello!\n"), done())
    world.model.script(FIXER, write("hello\n"), done("style: do not shout"))
    job = await api.stopped(await api.post(CIFIX, **ASK, branch="topic", pull_request=True))
    [pull] = repo.pulls
    assert (job["status"], job["pull_request"]["number"], pull.base) == ("in_review", pull.number, "topic")
    assert "-helo!\n+hello\n" in job["patch"]
    assert "#None" not in pull.body and "@the" not in pull.body

    pull.merge()
    await world.settle()
    assert (await api.get(f"{CIFIX}/{job['id']}"))["status"] == "completed"
    assert sorted(repo.branches) == ["main", "topic"]


@pytest.mark.no_test_command
async def test_a_dry_run_repository_gets_no_pull_request(world, api):
    repo = world.repository(config="dry_run: true\n")
    job = await api.stopped(await api.post(CIFIX, **ASK, pull_request=True))
    assert (job["status"], repo.pulls, "+hello" in job["patch"]) == ("completed", [], True)
    assert "dry_run" in job["notes"][0]


async def test_a_question_is_answered_and_weakened_tests_are_approved(world, api):
    files = {"test_it.py": "def test_a():\n    assert 1 + 1 == 2\n\n\ndef test_b():\n    assert len('a') == 1\n"}
    world.model.script(PLANNER, plan(question="Which test?"))
    world.model.script(PLANNER, plan(files=["test_it.py"]))
    world.model.script(CODER, write("def test_a():\n    assert 1 + 1 == 2\n", "test_it.py"), done(), done())
    started = await api.upload(zipped(files), "Drop a test", test_command="true")
    job, task = await api.stopped(started), f"/api/tasks/{started.body['id']}"
    assert (job["status"], job["pause"]["kind"]) == ("paused", "question")
    assert (await api.post(f"{task}/answer", text="The second.")).status == 200

    job = await api.stopped(started)
    assert "The second." in world.conversations(PLANNER)[-1].opening
    assert (job["status"], job["pause"]["kind"]) == ("paused", "weakened")
    assert (await api.post(f"{task}/approve", version="0000000000")).status == 409
    assert (await api.post(f"{task}/approve", version=job["pause"]["version"])).status == 200
    assert (await api.stopped(started))["status"] == "completed"


@pytest.mark.settings(AUTODEV_MAX_COST_USD="0.001")
async def test_a_job_pauses_at_its_budget(world, api):
    started = await api.upload(zipped(FILES))
    job = await api.stopped(started)
    assert (job["status"], job["pause"]["kind"], world.model.requests) == ("paused", "budget", [])
    assert (await api.post(f"/api/tasks/{job['id']}/budget", usd=5)).status == 200
    assert (await api.stopped(started))["status"] == "completed"


@pytest.mark.parametrize(
    "setting",
    [
        {"AUTODEV_SETUP_CREDENTIALS": '{"NPM_TOKEN": "a-long-enough-secret"}'},
        {"AUTODEV_SETUP_ENV": '{"INDEX": "https://me:a-long-enough-secret@mirror.test/"}'},
    ],
)
async def test_an_upload_gets_no_registry_credentials(world, api, setting):
    await world.restart(**setting)
    job = await api.stopped(await api.upload(zipped(FILES), test_command="true"))
    assert (job["status"], job["evidence"]["ran"]) == ("completed", False)
    assert "AUTODEV_UPLOAD_SETUP_CREDENTIALS" in job["notes"][0]


@pytest.mark.no_test_command
@pytest.mark.faults
async def test_a_repeated_request_starts_one_job(world, api):
    world.repository()
    for send, other in (
        (lambda: api.post(CIFIX, "k", **ASK), lambda: api.post(CIFIX, "k", **ASK | {"task": "Else"})),
        (lambda: api.upload(zipped(FILES), key="k"), lambda: api.upload(zipped({"a": ""}), key="k")),
    ):
        answers = await asyncio.gather(*(send() for _ in range(3)))
        assert {(status, body["id"]) for status, body in answers} == {(202, (await api.stopped(answers[0]))["id"])}
        assert (await send()).body["status"] == "completed"
        assert (await other()).status == 422
    assert len(await api.get("/api/tasks")) == len(world.conversations(PLANNER)) == 2


@pytest.mark.settings(AUTODEV_UPLOAD_MAX_MB="0.1")
async def test_bad_requests_name_their_cause_and_start_nothing(world, api):
    aside = world.repository().push("topic", {"other.txt": ""}).sha
    world.repository("broken", config="max_files: many\n")

    async def chunks():
        yield b'--x\r\nContent-Disposition: form-data; name="file"\r\n\r\n'
        yield bytes(200_000)
        yield b"\r\n--x--\r\n"

    form = {"Content-Type": "multipart/form-data; boundary=x"}
    no_file = aiohttp.FormData({"task": "x"}, default_to_multipart=True)
    for sent, status, cause in [
        (api.post(CIFIX, repository="acme/project"), 400, "`task` is required."),
        (api.post(CIFIX, **ASK | {"task": " "}), 400, "task"),
        (api.post(CIFIX, **ASK | {"task": "a\0"}), 400, "NUL"),
        (api.post(CIFIX, **ASK | {"task": "\ud800"}), 400, "task"),
        (api.post(CIFIX, **ASK, pullrequest=True), 400, "There is no field `pullrequest`."),
        (api.post(CIFIX, **ASK | {"repository": "project"}), 400, "OWNER/NAME"),
        (api.post(CIFIX, **ASK | {"repository": "acme/absent"}), 404, "acme/absent"),
        (api.post(CIFIX, **ASK | {"repository": "acme/broken"}), 422, "line 2"),
        (api.post(CIFIX, **ASK, branch="../x"), 400, "not the name of a branch"),
        (api.post(CIFIX, **ASK, branch="absent"), 422, "no branch absent"),
        (api.post(CIFIX, **ASK, commit="f" * 40), 422, "no commit"),
        (api.post(CIFIX, **ASK, commit=aside, pull_request=True), 422, "is not on main"),
        (api.request("POST", CIFIX, data="{"), 400, "not JSON"),
        (api.request("POST", CIFIX, data="[" * 100_000), 400, "not JSON"),
        (api.request("POST", CIFIX, data="[]"), 400, "object"),
        (api.request("POST", CIFIX, data=" " * 600_000), 413, "512 KB"),
        (api.post("/api/upload-jobs", task="x"), 415, "multipart"),
        (api.request("POST", "/api/upload-jobs", data=no_file), 400, "file is required"),
        (api.request("POST", "/api/upload-jobs", data=b"junk", headers=form), 400, "well-formed"),
        (api.request("POST", "/api/upload-jobs", data=chunks(), headers=form), 413, "0.1 MB"),
        (api.upload(bytes(900_000)), 413, "0.1 MB"),
        (api.upload(zipped(FILES), task=""), 400, "task"),
        (api.upload(zipped({"../x": ""})), 422, "'../x' escapes"),
        (Api(world.harness, {}).upload(zipped(FILES)), 401, "token"),
    ]:
        answer = await sent
        assert (answer.status, cause in answer.body["error"]) == (status, True), answer
    assert await api.get("/api/tasks") == []


async def test_only_so_many_uploads_are_taken_at_once(api, monkeypatch):
    unpacked, go_on = asyncio.Queue(), asyncio.Event()

    async def slow(*_):
        unpacked.put_nowait(None)
        await go_on.wait()
        raise BadArchive("git does not allow the path.")

    monkeypatch.setattr(packs, "first_commit", slow)
    sending = [asyncio.create_task(api.upload(zipped(FILES))) for _ in range(UPLOADS_AT_ONCE)]
    for _ in sending:
        await unpacked.get()
    one_more = await api.upload(b"junk")
    go_on.set()
    assert (one_more.status, "Try again" in one_more.body["error"]) == (429, True)
    assert {answer.status for answer in await asyncio.gather(*sending)} == {422}
    assert "not a ZIP" in (await api.upload(b"junk")).body["error"]


@pytest.mark.settings(AUTODEV_KEEP_TRANSCRIPTS_DAYS="0")
async def test_a_retry_says_that_the_upload_has_expired(world, api):
    world.model.script(PLANNER, plan(question="Which one?"))
    started, service = await api.upload(zipped(FILES)), world.harness.service
    task = f"/api/tasks/{(await api.stopped(started))['id']}"
    await api.post(f"{task}/cancel")
    await world.harness.wait(1)
    assert "uploads" in [expired.what for expired in await expire(service)]
    shutil.rmtree(service.settings.data_dir / "mirrors")

    assert (await api.post(f"{task}/retry")).status == 200
    job = await api.stopped(started)
    assert (job["status"], job["reason"]) == ("failed", "The job's files are no longer stored. Start a new job.")
