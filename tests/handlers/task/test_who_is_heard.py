"""Every place, every form of address and every kind of author, through the pure decisions."""

import itertools
import json
from dataclasses import replace

import pytest

from autodev.agents.roles.guidance import governs, nested_files
from autodev.app.core.errors import Declined
from autodev.app.framework.command_text import command_in, mentions
from autodev.app.framework.commands import ALREADY_READ, rule_on
from autodev.app.framework.invocation import Command
from autodev.app.framework.posts import may_address, post_in
from autodev.app.github.models import ROLES, Identity, Place, Post, RepositoryInfo, ReviewComment, Thread
from autodev.app.sources.github import parse
from autodev.handlers.pipeline.links import links_in, stays_as_private
from autodev.handlers.pipeline.plain_words import Intent, command_for
from autodev.handlers.task.hearing import Response, Setting, Voice, as_feedback, respond, respond_to_review

APP = Identity(id=1, slug="acme-dev", owner={})
COMMANDS = {name: Command(name, "write", None) for name in ("ask", "fix", "run", "review", "approve", "help")}
COMMANDS["deploy"] = Command("deploy ENV", "write", None, queued=True)
ELSEWHERE = Setting(APP, COMMANDS)
OWN_PULL = replace(ELSEWHERE, live=True, own_pull=True, replies_to_app=[7])

FORMS = {
    "slash": "/autodev review",
    "mistyped": "/autodev reveiw",
    "short": "@acme-dev review, please.",
    "words": "Could @Acme-Dev look at this?",
    "quoted": "> /autodev review\n> @acme-dev look\n\n`@acme-dev`",
    "plain": "This is wrong.",
}
# The event, what its payload's part holds, and what a writer's words there call for on AutoDev's pull request: those
# that name the App, and those that do not.
PLACES = {
    "issue": ("issues.opened", {}, "interpret", "nothing"),
    "pull request": ("pull_request.opened", {}, "interpret", "nothing"),
    "comment": ("issue_comment.created", {}, "interpret", "note"),
    "review that comments": ("pull_request_review.submitted", {"state": "commented"}, "interpret", "note"),
    "review that approves": ("pull_request_review.submitted", {"state": "approved"}, "interpret", "note"),
    "review that objects": ("pull_request_review.submitted", {"state": "changes_requested"}, "revise", "revise"),
    "line": (None, {"verdict": "COMMENTED"}, "revise", "revise"),
    "line of an approval": (None, {"verdict": "APPROVED"}, "interpret", "offer_fix"),
    "reply to a person": (None, {"verdict": "COMMENTED", "in_reply_to_id": 2}, "interpret", "note"),
    "reply to the App": (None, {"verdict": "COMMENTED", "in_reply_to_id": 2, "id": 7}, "interpret", "interpret"),
    "edited issue": ("issues.edited", {}, "interpret", "nothing"),
    "edited pull request": ("pull_request.edited", {}, "interpret", "nothing"),
    "edited comment": ("issue_comment.edited", {}, "interpret", "nothing"),
    "edited review": ("pull_request_review.edited", {"state": "changes_requested"}, "interpret", "nothing"),
    "edited line": ("pull_request_review_comment.edited", {}, "interpret", "nothing"),
}


def written(place, body, *, before="Hello", sender="author"):
    event, fields, *_ = PLACES[place]
    part = {"id": 3, "body": body, "user": {"login": "author"}} | fields
    if event is None:
        return Post(place=Place.LINE, **part)
    payload = dict.fromkeys(("issue", "pull_request", "comment", "review"), part)
    return post_in(event, payload | {"sender": {"login": sender}, "changes": {"body": {"from": before}}})


def outcome(post, voice, setting):
    """What the bot and the framework make of it between them."""
    response = respond(post, voice, setting)
    if response != Response.COMMAND:
        return response
    roles = ROLES[:3] if voice == Voice.WRITER else ROLES[:1]
    ruled = rule_on(command_in(post.body, APP.slug, COMMANDS)[0], None, COMMANDS, roles, private=setting.private)
    return "run" if isinstance(ruled, Command) else "reply" if ruled else "nothing"


@pytest.mark.parametrize("place", PLACES)
def test_a_writer_is_heard_in_every_place_and_form(place):
    *_, named, unnamed = PLACES[place]
    there = [outcome(written(place, body), Voice.WRITER, ELSEWHERE) for body in FORMS.values()]
    assert there == ["run", "reply", "run", "interpret", "nothing", "nothing"]
    # A request for changes is one, whatever else it says. The framework runs its command as well.
    commands = ["revise"] * 3 if place == "review that objects" else ["run", "reply", "run"]
    own = [outcome(written(place, body), Voice.WRITER, OWN_PULL) for body in FORMS.values()]
    assert own == [*commands, named, unnamed, unnamed]


@pytest.mark.parametrize("place", PLACES)
def test_nobody_else_starts_work_but_a_reporter_who_was_asked_and_a_trusted_bot_that_reviews(place):
    for (form, body), private, question in itertools.product(FORMS.items(), (False, True), (False, True)):
        post, setting = written(place, body), replace(OWN_PULL, private=private, question=question)
        is_command, is_new = form in ("slash", "mistyped", "short"), not place.startswith("edited")
        refusal = "reply" if is_command else "needs_write" if form == "words" and is_new else "nothing"
        stranger = refusal if private else "nothing"
        assert {voice: outcome(post, voice, setting) for voice in Voice if voice != Voice.WRITER} == {
            Voice.STRANGER: stranger,
            Voice.REPORTER: "answer" if question and place == "comment" and not is_command else stranger,
            Voice.BOT: "nothing",
            Voice.TRUSTED_BOT: "revise" if place in ("line", "review that objects") else "nothing",
        }, (form, private, question)
        assert respond(post, Voice.TRUSTED_BOT, replace(setting, live=False)) == "nothing"


@pytest.mark.parametrize(
    ("event", "sender", "body", "wanted"),
    [
        ("issue_comment.created", "User", "English.", True),
        ("issue_comment.edited", "Bot", "/autodev retry", False),
        ("issues.opened", "User", None, False),
        ("issues.edited", "User", "/AutoDev run", True),
    ],
)
def test_events_that_cannot_address_the_app_get_no_job(event, sender, body, wanted):
    kind, _, action = event.partition(".")
    parts = {key: {"body": body} for key in ("issue", "comment")} | {"sender": {"login": "someone", "type": sender}}
    assert may_address(parse("1", kind, json.dumps(parts | {"action": action}).encode())) == wanted


@pytest.mark.parametrize(
    ("voice", "body", "response"),
    [
        (Voice.WRITER, "@reporter Which is it?", "note"),
        (Voice.WRITER, "@reporter means English, @acme-dev.", "answer"),
        (Voice.REPORTER, "@maintainer English.", "answer"),
    ],
)
def test_passing_the_question_on_is_no_answer(voice, body, response):
    assert respond(written("comment", body), voice, replace(ELSEWHERE, live=True, question=True)) == response


def test_an_edit_is_not_paid_for_twice_and_counts_only_from_its_author():
    again = written("edited comment", "@acme-dev mend the tests", before="@acme-dev mend the tets")
    assert respond(again, Voice.WRITER, OWN_PULL) == Response.ALREADY_READ
    assert rule_on("fix", "fix", COMMANDS, ROLES, private=False) == ALREADY_READ
    assert rule_on("fix", "fxi", COMMANDS, ROLES, private=False) == COMMANDS["fix"]
    assert [written(place, "/autodev run", sender="other") for place in ("edited comment", "issue")] == [None, None]


@pytest.mark.parametrize(
    ("body", "notes", "responses"),
    [
        ("", ["One.", "Two."], ["revise"]),
        ("@acme-dev why?", ["One."], ["revise"]),
        ("/autodev fix these", ["One."], ["command"]),
        ("", ["@colleague Is it?"], ["note"]),
    ],
)
def test_a_review_is_one_revision_at_most(body, notes, responses):
    posts = [written("review that comments", body), *(written("line", note) for note in notes)]
    assert [response for _, response in respond_to_review(posts, Voice.WRITER, OWN_PULL)] == responses


@pytest.mark.parametrize(
    ("text", "named", "command"),
    [
        ("\ufeff@acme-dev\r\n", True, ("help", "")),
        ("Please @acme-dev[bot] approve 3fa2b1", True, ("approve", "3fa2b1")),
        ("@acme-dev help me with this", True, None),
        ("@acme-dev thanks", True, None),
        ("- **@acme-dev** look", True, None),
        ("@acme-dev-two review", False, None),
        ("@acme-dev/team, me@acme-dev, @autodev", False, None),
        ("    @acme-dev review", False, None),
        ("<!-- @acme-dev review -->", False, None),
        ("<blockquote>\n\n@acme-dev review\n\n</blockquote>", False, None),
        ("[@acme-dev](https://h.example) <code>@acme-dev</code>", False, None),
    ],
)
def test_the_apps_name(text, named, command):
    assert (mentions(text, APP.slug), command_in(text, APP.slug, COMMANDS)) == (named, command)


@pytest.mark.parametrize(
    ("kind", "name", "has_change", "result"),
    [
        ("question", "", True, "ask"),
        ("change", "deploy", True, "fix"),
        ("change", "", False, "run"),
        ("command", "Review", True, "review"),
        ("command", "approve", True, "not run on a guess"),
        ("command", "deploy", True, "`/autodev deploy ENV`"),
        ("command", "merge", True, "not sure"),
        ("unsure", "review", False, "`/autodev run …`"),
    ],
)
def test_a_guess_grants_nothing(kind, name, has_change, result):
    intent = Intent(kind=kind, command=name)
    if result in COMMANDS:
        assert command_for(intent, COMMANDS, has_change=has_change) == COMMANDS[result]
    else:
        with pytest.raises(Declined, match=result):
            command_for(intent, COMMANDS, has_change=has_change)


def thread(*authors, resolved=False, **place):
    """An author with a star has edited their comment after all the others were written."""
    logins = {"app": APP.login}
    comments = [
        ReviewComment(
            id=n,
            body=f"Point {n}",
            user={"login": logins.get(author, author.rstrip("*"))},
            updated_at="9" if author.endswith("*") else str(n),
            **{"path": "a.py", "line": 2} | place,
        )
        for n, author in enumerate(authors, 1)
    ]
    return Thread(resolved=resolved, comments=comments)


@pytest.mark.parametrize(
    ("given", "asked", "expected"),
    [
        (thread("writer", "stranger"), 0, ("thread-1", [])),
        (thread("stranger", "app", "writer"), 0, ("thread-3", [True, False])),
        (thread("stranger*", "writer"), 0, ("thread-2", [])),
        (thread("stranger"), 0, None),
        (thread("app"), 0, None),
        (thread("writer", "app"), 0, None),
        (thread("writer", resolved=True), 0, None),
        (thread("writer", resolved=True), 1, ("thread-1", [])),
    ],
)
def test_a_thread_counts_as_far_as_a_writer_has_read_it(given, asked, expected):
    piece = as_feedback(given, ["writer"], APP, asked=asked)
    assert (piece and (piece.id, [said.untrusted for said in piece.earlier])) == expected


@pytest.mark.parametrize(("body", "waits"), [("/autodev ask Why?", False), ("/autodev fix Rename it", True)])
def test_the_coder_does_not_answer_what_another_command_does(body, waits):
    given = Thread(resolved=False, comments=[ReviewComment(id=1, body=body, user={"login": "writer"}, path="a.py")])
    assert bool(as_feedback(given, ["writer"], APP)) == waits


def test_an_outdated_thread_keeps_its_range():
    piece = as_feedback(thread("writer", line=None, original_start_line=4, original_line=6), ["writer"], APP)
    assert (piece.start_line, piece.line, piece.outdated) == (4, 6, True)


def test_links_are_found_in_prose_only():
    texts = [
        "See #2, (Other/Lib#3) and https://github.com/a/b/pull/4#issuecomment-9, #2 again.",
        "`#5` &#54; a#7 a/..#8 https://h.example/a/b/issues/9 #10px\n```\n#11 0x00 in main\n```",
    ]
    assert list(map(str, links_in(texts, "acme/shop", "github.com"))) == ["acme/shop#2", "other/lib#3", "a/b#4"]


@pytest.mark.parametrize(
    ("source", "target", "owner", "allowed"),
    [
        ("private", "private", "acme", True),
        ("internal", "private", "acme", True),
        ("private", "internal", "acme", False),
        ("internal", "public", "acme", False),
        ("private", "private", "globex", False),
    ],
)
def test_private_text_goes_nowhere_more_public(source, target, owner, allowed):
    def info(name, visibility):
        fields = {"id": 1, "default_branch": "main", "clone_url": ""}
        return RepositoryInfo(full_name=name, private=visibility != "public", visibility=visibility, **fields)

    assert stays_as_private(info("acme/a", source), info(f"{owner}/b", target)) == allowed


def test_a_folders_instructions_govern_what_is_below_it():
    paths = ["AGENTS.md", "web/ui/CLAUDE.md", "web/CLAUDE.md", "web/AGENTS.md", "webby/AGENTS.md"]
    found = [file for file in nested_files(paths) if governs(file, ["./web/ui/page.txt"])]
    assert found == ["web/AGENTS.md", "web/ui/CLAUDE.md"]
