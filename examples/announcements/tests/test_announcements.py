import json
import re
from datetime import timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from announcements import grade, lessons

DRAFTS = {"post": "Exports are here.", "newsletter": "## Exports\n\nAsk @support.", "landing": "Export everything"}


class Outlets:
    """A stand-in for Mastodon and for a newsletter's webhook."""

    def __init__(self):
        self.posts, self.letters, self.trouble = [], [], None

    async def status(self, request):
        body = await request.json()
        if request.headers.get("Authorization") != "Bearer mastodon token":
            raise web.HTTPUnauthorized
        if not 0 < len(body["status"]) <= 500:
            raise web.HTTPUnprocessableEntity
        self.posts.append(body["status"])
        if self.trouble == "hangs up":
            request.transport.abort()
        return web.json_response({"id": "1"}, status=502 if self.trouble else 200)

    async def letter(self, request):
        self.letters.append(await request.json())
        return web.Response(status=204)


@pytest.fixture
async def outlets(autodev):
    fake, app = Outlets(), web.Application()
    app.add_routes([web.post("/api/v1/statuses", fake.status), web.post("/hooks/letter", fake.letter)])
    async with TestServer(app) as server:
        await autodev.start(
            "announcements",
            AUTODEV_ANNOUNCE_REPOSITORIES="Acme/Project",
            AUTODEV_ANNOUNCE_MASTODON_URL=str(server.make_url("")),
            AUTODEV_ANNOUNCE_MASTODON_TOKEN="mastodon token",
            AUTODEV_ANNOUNCE_NEWSLETTER_URL=str(server.make_url("/hooks/letter")),
        )
        yield fake


@pytest.fixture
def repo(autodev, outlets):
    return autodev.github.create_repository()


@pytest.fixture
async def issue(autodev, repo):
    """With the drafts about a merged pull request."""
    autodev.answer(DRAFTS, about="Add exports")
    pull(repo, "exports", "Add exports").merge()
    await autodev.settle()
    return repo.issues[0]


@pytest.fixture
def say(autodev, issue):
    async def say(command, **who):
        before = len(issue.comments)
        issue.comment(f"/autodev {command}", **who)
        await autodev.settle()
        return "\n".join(comment.body for comment in issue.comments[before + 1 :])

    return say


def pull(repo, branch, title="A change"):
    repo.push(branch, {f"{branch}.txt": title})
    return repo.open_pull(branch, title)


def release(autodev, repo, number, **fields):
    usual = {"id": number, "name": None, "tag_name": f"v{number}", "body": None, "prerelease": False}
    autodev.emit(repo, "release.published", {"release": usual | {"html_url": "https://example.com/v"} | fields})


def code(issue, channel):
    """Of the latest request for approval."""
    asked = [comment.body for comment in issue.comments if f"Approval needed: `{channel}`" in comment.body]
    return re.search(r"/autodev approve (\w+)", asked[-1])[1]


async def test_each_draft_waits_for_a_writer_and_goes_out_once(autodev, repo, issue, outlets, say):
    assert issue.title == "Announce: Add exports"
    repo.set_role("visitor", "read")
    await say(f"approve {code(issue, 'post')}", by="visitor")
    await autodev.wait(timedelta(days=3))
    assert (outlets.posts, outlets.letters) == ([], [])

    assert "The post is published" in await say(f"approve {code(issue, 'post')}")
    await say(f"approve {code(issue, 'post')}")
    assert "already published" in await say("redraft post same")
    assert (outlets.posts, outlets.letters) == ([DRAFTS["post"]], [])

    await say(f"approve {code(issue, 'newsletter')}")
    [letter] = outlets.letters
    assert (letter["channel"], letter["title"], letter["text"]) == ("newsletter", "Add exports", DRAFTS["newsletter"])
    assert "publish it by hand" in await say(f"approve {code(issue, 'landing')}")


async def test_an_approval_is_of_one_text(autodev, issue, outlets, say):
    old = code(issue, "post")
    autodev.answer(DRAFTS | {"post": "Exports!"}, about="much shorter")
    await say("redraft Post much shorter")
    assert "not the latest version" in await say(f"approve {old}")
    await say(f"reject {code(issue, 'newsletter')}")
    assert (outlets.posts, outlets.letters) == ([], [])

    await say(f"approve {code(issue, 'post')}")
    assert outlets.posts == ["Exports!"]


@pytest.mark.parametrize(("trouble", "cause"), [("fails", "answered 502"), ("hangs up", "did not answer")])
async def test_only_a_person_repeats_a_failed_publication(autodev, issue, outlets, say, trouble, cause):
    outlets.trouble = trouble
    assert cause in await say(f"approve {code(issue, 'post')}")
    outlets.trouble = None
    await autodev.start()
    await autodev.wait(timedelta(days=1))
    await say("redraft post same")
    assert len(outlets.posts) == 1

    await say(f"approve {code(issue, 'post')}")
    assert outlets.posts == [DRAFTS["post"]] * 2


async def test_a_retry_of_the_handler_does_not_publish_again(autodev, issue, outlets):
    outlets.trouble = "fails"
    issue.comment(f"/autodev approve {code(issue, 'post')}")
    autodev.github.fail("POST", "/comments$", times=4)
    await autodev.wait(timedelta(hours=6))
    assert len(outlets.posts) == 1
    assert sum("the attempt was interrupted" in comment.body for comment in issue.comments) == 1


async def test_engagement_informs_the_next_draft(autodev, repo, issue, say):
    assert "Only published text" in await say("engagement post 90")
    for channel in DRAFTS:
        await say(f"approve {code(issue, channel)}")
    for wrong in ("101", "-1", "nan", ""):
        assert "from 0 to 100" in await say(f"engagement post {wrong}")
    assert "strong" in await say("engagement post 70")
    assert "weak" in await say("engagement newsletter 29.5")
    assert "middling" in await say("engagement landing 30")

    autodev.answer(DRAFTS, about="v2")
    release(autodev, repo, 2)
    await autodev.settle()
    assert json.loads(autodev.prompts[-1])["earlier"] == [
        {"channel": "post", "grade": "strong", "text": DRAFTS["post"]},
        {"channel": "newsletter", "grade": "weak", "text": DRAFTS["newsletter"]},
    ]


async def test_what_is_announced(autodev, repo):
    repo.push("main", {".github/announcements.yml": "\ufefflabel: News\r\nvoice: Cheerful.\r\n"})
    pull(repo, "unlabelled").merge()
    for branch, end in (("abandoned", "close"), ("labelled", "merge")):
        (labelled := pull(repo, branch, branch)).label("news")
        autodev.answer(DRAFTS)
        getattr(labelled, end)()
    release(autodev, autodev.github.create_repository("unlisted"), 1)
    release(autodev, repo, 2, prerelease=True)
    release(autodev, repo, 3)
    release(autodev, repo, 3)
    await autodev.settle()
    assert sorted(issue.title for issue in repo.issues) == ["Announce: labelled", "Announce: v3"]
    assert [json.loads(prompt)["voice"] for prompt in autodev.prompts] == ["Cheerful."] * 2


def test_grades_and_the_latest_lessons():
    assert [grade(score) for score in (0, 29.9, 30, 69.9, 70)] == ["weak", "weak", "middling", "middling", "strong"]
    published = [{"channel": "post", "grade": "strong", "text": str(at), "at": at} for at in (2, 5, 1, 4)]
    assert [lesson["text"] for lesson in lessons(published)] == ["5", "4", "2"]
