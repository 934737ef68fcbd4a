"""What reaches /webhooks/linear and /webhooks/jira, and the settings that turn them on."""

import json
import subprocess

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from autodev.app.core.delivery import Rejected
from autodev.app.core.errors import Refused, SetupError
from autodev.app.core.http import open_session
from autodev.app.framework.webhooks import Request
from autodev.app.github import text
from autodev.handlers.features.trackers import interface, jira, linear
from autodev.handlers.features.trackers.session import CUT, shortened
from autodev.handlers.views.spans import Block, Span, blocks_of
from support.downloads import linear_verifier
from support.programs import need

from .fake_jira import read_document
from .fake_linear import FakeLinear
from .fake_tracker import SECRET

ASK_THE_SDK = """
const [source, secret, requests] = JSON.parse((await import("node:fs")).readFileSync(0));
const sdk = await import("data:text/javascript;base64," + Buffer.from(source).toString("base64"));
const client = new (Object.values(sdk).find((each) => each.name === "LinearWebhookClient"))(secret);
console.log(JSON.stringify(requests.map(([body, signature, now]) => {
  Date.now = () => now;
  try { return client.verify(Buffer.from(body), signature); } catch { return false; }
})));
"""


def requests(tracker, ticket):
    """Each with the status that it must get. The stranger's label costs one comment and no task."""
    hook = tracker.labelling(ticket, "auto-dev", by=tracker.stranger)
    body, headers = tracker.signed(hook)
    timeless = {name: value for name, value in hook.items() if "timestamp" not in name.lower()}
    return [
        (401, *tracker.signed(hook, "another secret")),
        (401, body.replace(b"helo", b"rm -rf"), headers),
        (401, body, {}),
        (401, *tracker.signed(tracker.aged(hook))),
        (400, *tracker.signed(timeless)),
        (400, *tracker.signed(b"{")),
        (400, *tracker.signed(b"[]")),
        (200, body, headers),
        (200, body, headers),
        (200, *tracker.signed(hook)),  # Under another delivery id, which is not signed.
    ]


async def test_valid_forged_stale_repeated_and_malformed_requests(tracker, world):
    ticket = tracker.ticket()
    for status, body, headers in requests(tracker, ticket):
        assert await tracker.post(body, headers) == status
        await world.settle()
        assert len(ticket.comments) == (status == 200)
    for wrong in (None, [], "x", {"id": "../myself", "key": "ENG-1", "fields": {}}):
        assert await tracker.post(*tracker.signed(tracker.closing(ticket) | {"data": wrong, "issue": wrong})) == 400
    unwanted = tracker.closing(ticket) | {"type": "Cycle", "webhookEvent": "sprint_started"}
    assert await tracker.post(*tracker.signed(unwanted)) == 200


@pytest.mark.needs_tools
@pytest.mark.parametrize("tracker", [FakeLinear], indirect=True)
async def test_linears_own_sdk_accepts_the_same_requests(tracker, world):
    source, node, cases, accepted = linear_verifier(), need("node", "Node.js"), [], []
    for _, body, headers in requests(tracker, tracker.ticket()):
        cases.append([body.decode(), headers.get("Linear-Signature", ""), tracker.now_ms()])
        accepted.append(await tracker.post(body, headers) == 200)
    command = [node, "--input-type=module", "-e", ASK_THE_SDK]
    ran = subprocess.run(command, input=json.dumps([source, SECRET, cases]).encode(), capture_output=True, check=True)
    assert json.loads(ran.stdout) == accepted == [False] * 7 + [True] * 3


def test_atlassians_published_signature_is_accepted():
    names = {"URL": "https://acme.example", "EMAIL": "a@acme.example", "API_TOKEN": "x", "REPOS": "A=a/b"}
    tracker = jira.Jira(
        jira.JiraSettings.load({f"AUTODEV_JIRA_{name}": value for name, value in names.items()}), "a", None
    )
    digest = "a4771c39fbe90f317c7824e83ddef3caae9cb3d976c214ace1f2937e133263c9"
    # Its body is no JSON, so 400 is as far as it can get.
    for signature, status in ((f"sha256={digest}", 400), (f"sha1={digest}", 401), (digest, 401)):
        headers, secret = {"X-Hub-Signature": signature}, "It's a Secret to Everybody"
        with pytest.raises(Rejected) as rejected:
            tracker.receive(Request(method="POST", headers=headers, query={}, body=b"Hello World!", secret=secret), 0)
        assert rejected.value.status == status


async def test_a_tracker_is_off_without_its_secret_and_half_a_set_up_stops_the_start(world):
    assert await FakeLinear(world.harness).post(b"{}", {}) == 404
    with pytest.raises(SetupError, match="also set AUTODEV_LINEAR_API_KEY, AUTODEV_LINEAR_REPOS"):
        await world.restart(AUTODEV_LINEAR_WEBHOOK_SECRET=SECRET)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("AUTODEV_JIRA_REPOS", "acme/shop", "LEFT=RIGHT"),
        ("AUTODEV_JIRA_REPOS", "ENG=shop", "OWNER/NAME"),
        ("AUTODEV_LINEAR_REPOS", "ENG=a/b,eng=a/c", "given twice"),
        ("AUTODEV_LINEAR_USERS", "1=the operator", "a GitHub login"),
    ],
)
def test_a_wrong_mapping_names_its_cause(name, value, cause):
    with pytest.raises(SetupError, match=f"{name}.*{cause}"):
        (jira.JiraSettings if "JIRA" in name else linear.LinearSettings).load({name: value})


@pytest.mark.parametrize(
    ("comment", "command"),
    [
        ("/autodev", ("help", "")),
        (" /AutoDev\u00a0Fix  use `x`\r\nplease", ("fix", "use `x`\r\nplease")),
        ("`/autodev approve 0123456789`", ("approve", "0123456789")),
        ("{{/autodev reject 0123456789}} no", ("reject", "0123456789 no")),
        ("> /autodev cancel", None),
        ("{quote}\n/autodev cancel\n{quote}", None),
        ("```\n/autodev cancel\n```", None),
        ("/autodevs cancel", None),
        ("", None),
    ],
)
def test_only_a_comment_that_begins_with_a_command_is_one(comment, command):
    found = [
        (event.payload["name"], event.payload["arguments"])
        for event in interface.command_events("1", "2", "3", comment)
    ]
    assert found == ([command] if command else [])


PIECES = [
    *"`*_[]()<>&!#-+=|~\\ \nxé",
    "```",
    "1. ",
    "@ann",
    "[~accountid:1]",
    "![a](http://x)",
    "<b>",
    "http://x",
    "+++ ",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(TEXTS)
def test_a_models_text_gets_no_link_image_or_mention_in_either_format(said):
    blocks = blocks_of(text.block(said))
    read_document(document := jira.document(blocks))
    assert '"link"' not in json.dumps(document)
    page = MarkdownIt().render(linear.markdown(blocks))
    assert not any(tag in page for tag in ("<a ", "<img", "<b>", "<h1", "<blockquote"))


def test_plain_text_comes_out_of_linears_markdown_as_it_went_in():
    said = "# 1. a_b_c *d* [e](f) <g> &amp; `h` \\ +++"
    [inline] = [token for token in MarkdownIt().parse(linear.markdown([Block((Span(said),))])) if token.children]
    assert [(child.type, child.content) for child in inline.children] == [("text", said)]


@pytest.mark.parametrize("long", [text.fenced("é\n" * 40_000), "`a` b " * 2000, "x\n\n" * 1000], ids=len)
def test_a_long_comment_fits_and_says_that_it_is_cut(long):
    assert read_document(jira.document(shortened(blocks_of(long)))).endswith(f"{CUT}\n")


def test_tables_lists_and_folds_become_lines():
    said = "<details><summary>More</summary>\n\n| | |\n| --- | --- |\n| Tier | `light` |\n\n1. One\n\n</details>"
    assert read_document(jira.document(blocks_of(said))) == "More\nTier · light\n1. One\n"


async def test_an_error_in_linears_answer_is_cut_only_once_the_key_is_out_of_it():
    async def echo(request):
        return web.json_response({"errors": [request.headers["Authorization"] * 20]})

    app = web.Application()
    app.router.add_post("/", echo)
    async with TestServer(app, host="127.0.0.1") as server, open_session() as http:
        given = {"URL": str(server.make_url("/")), "API_KEY": "Zq9" * 15, "REPOS": "ENG=acme/project"}
        own = linear.LinearSettings.load({f"AUTODEV_LINEAR_{name}": value for name, value in given.items()})
        with pytest.raises(Refused, match="redacted") as raised:
            await linear.Linear(own, "auto-dev", http).fetch_state("1")
    assert "Zq" not in str(raised.value)
