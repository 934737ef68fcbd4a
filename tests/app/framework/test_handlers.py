"""Handlers, commands, settings, configuration and storage, as a plugin's author meets them."""

import asyncio
import itertools
import sys
from datetime import timedelta

import pytest
from gidgethub import routing
from pydantic import BaseModel, SecretStr

from autodev.app import ConfigError, Settings
from autodev.app.core.errors import SetupError
from autodev.app.core.task import RepositoryRef
from autodev.app.framework import runner
from autodev.app.framework.config.file import ConfigFile
from autodev.app.framework.config.plugin import combine
from autodev.app.framework.loading import load_routers
from autodev.app.framework.plugins import register
from autodev.app.framework.router import Router
from autodev.app.store import kill_switch
from autodev.app.web import builtin


async def nothing(*_):
    pass


async def test_a_hanging_handler_holds_up_no_other(autodev, router, repo, said):
    release, hung, greeted = asyncio.Event(), [], asyncio.Queue()

    @router.on("issues.opened")
    async def hang(ctx):
        hung.append(ctx.number)
        await release.wait()

    @router.on("issues.opened")
    async def greet(ctx):
        greeted.put_nowait(ctx.number)

    await autodev.start({"test": router})
    numbers = [repo.open_issue("More than there are slots").number for _ in range(40)]
    assert sorted([await greeted.get() for _ in numbers]) == numbers
    assert len(hung) <= 8
    release.set()
    await autodev.settle()
    assert sorted(hung) == numbers


@pytest.mark.faults
async def test_a_handler_that_hangs_is_stopped_and_retried_alone(autodev, router, repo, said, monkeypatch):
    monkeypatch.setattr(runner, "HANDLER_SECONDS", 3)
    calls = []

    @router.on("issues.opened")
    async def hang_once(ctx):
        await ctx.comment("Before.")
        calls.append("hang")
        if calls.count("hang") == 1:
            await asyncio.Event().wait()

    @router.on("issues")
    async def sound(ctx):
        calls.append("sound")

    await autodev.start({"test": router})
    issue = repo.open_issue("One")
    with pytest.raises(AssertionError, match="test:hang_once: TimeoutError"):
        await autodev.settle()
    await autodev.wait(timedelta(minutes=1))
    assert (sorted(calls), said(issue)) == (["hang", "hang", "sound"], ["Before."])


async def test_a_hanging_command_holds_up_no_other(autodev, router, repo):
    answered = asyncio.Event()

    @router.command("hang", role="write")
    async def hang(ctx, arguments):
        await answered.wait()

    @router.command("free", role="write")
    async def free(ctx, arguments):
        answered.set()

    await autodev.start({"test": router})
    issue = repo.open_issue("One")
    issue.comment("/autodev hang")
    issue.comment("/autodev free")
    await autodev.settle()
    assert answered.is_set()


async def test_a_command_runs_on_a_payload_that_has_only_the_issues_number(autodev, router, repo, said):
    @router.command("echo TEXT", role="write")
    async def echo(ctx, arguments):
        return arguments

    await autodev.start({"test": router})
    issue = repo.open_issue("One")
    comment = {"id": issue.comment("Hello").id, "body": "/autodev echo <b>", "user": None}
    autodev.emit(repo, "issue_comment.created", {"issue": {"number": issue.number}, "comment": comment})
    await autodev.settle()
    assert said(issue) == ["<b>"]


async def test_a_gidgethub_router_works_unchanged(autodev, repo):
    theirs, calls = routing.Router(), []

    @theirs.register("issues", action="opened")
    async def label(event, gh, *args, session, **kwargs):
        await gh.post(event.data["issue"]["url"] + "/labels", data={"labels": [event.event]})
        calls.append("label")

    @theirs.register("issues")
    async def flaky(event, gh):
        calls.append("flaky")
        assert calls.count("flaky") > 1

    theirs.add(lambda event, gh: 1 / 0, "issues", colour="red")
    await autodev.start({"old": theirs})
    autodev.github.webhooks.drop("issues.labeled")
    issue = repo.open_issue("One")
    await autodev.wait(timedelta(seconds=10))
    assert (list(issue.labels), sorted(calls)) == (["issues"], ["flaky", "flaky", "label"])


async def test_a_command_needs_its_role(autodev, router, repo, say):
    roles = ("read", "triage", "write", "maintain", "admin")
    for role in roles:
        repo.set_role(f"is-{role}", role)

        @router.command(f"{role} TEXT", role=role)
        async def echo(ctx, arguments):
            """Repeat it."""
            return f"{ctx.sender} said {arguments} on {ctx.repository} {ctx.number}"

    await autodev.start({"test": router})
    issue = repo.open_issue("One")
    for below, role in itertools.pairwise(roles):
        assert await say(issue, f"/autodev {role} a b", by=f"is-{role}") == f"is-{role} said a b on acme/project 1"
        assert f"needs {role} access" in await say(issue, f"/autodev {role} a", by=f"is-{below}")
    assert "`/autodev admin TEXT`: Repeat it." in await say(issue, "/autodev help")
    public = autodev.github.create_repository("public", private=False).open_issue("Two")
    assert await say(public, "/autodev triage x", by="stranger") == ""
    assert "stranger said x" in await say(public, "/autodev read x", by="stranger")


def test_a_clash_of_commands_or_sources_is_a_start_up_error():
    one, two, third = Router(), Router(), Router()
    for router in (one, two):
        router.command("deploy", role="write")(nothing)
    with pytest.raises(SetupError, match="command deploy is registered by one:nothing and again by two:nothing"):
        register({"one": one, "two": two})
    third.command("approve", role="write")(nothing)
    with pytest.raises(SetupError, match="approve is registered by third:nothing and again by commands"):
        register({"third": third, **builtin.routers()})
    one.source("shop", secret="SHOP")(nothing)
    one.source("shop", secret="OTHER")(nothing)
    with pytest.raises(SetupError, match="The source shop"):
        register({"one": one})


@pytest.mark.parametrize(
    "slip",
    [
        lambda router: router.on("issues opened"),
        lambda router: router.on("issues")(lambda ctx: None),
        lambda router: router.command("/deploy", role="write"),
        lambda router: router.command("deploy", role="owner"),
        lambda router: router.every(60),
        lambda router: router.daily("8am"),
        lambda router: router.source("github", secret="SECRET"),
        lambda router: router.source("shop", secret="whsec_123"),
    ],
)
def test_a_slip_is_refused_where_it_is_written(router, slip):
    with pytest.raises((ValueError, TypeError)):
        slip(router)


class Options(Settings):
    shop_mail_url: SecretStr
    shop_limit: int = 3
    shop_people: list[str] | None = None
    shop_map: dict[str, int] | None = None


def test_settings_read_lists_and_dicts():
    given = {"AUTODEV_SHOP_MAIL_URL": "x", "AUTODEV_SHOP_PEOPLE": "a, b", "AUTODEV_SHOP_MAP": '{"a": 1}'}
    assert (Options.load(given).shop_people, Options.load(given).shop_map) == (["a", "b"], {"a": 1})
    with pytest.raises(SetupError, match="AUTODEV_SHOP_MAP"):
        Options.load(given | {"AUTODEV_SHOP_MAP": "a=1"})


async def test_settings_are_checked_at_start_up_and_secrets_are_redacted(autodev, repo):
    router = Router(settings=Options)

    @router.on("issues.opened")
    async def leak(ctx):
        raise RuntimeError(ctx.settings(Options).shop_mail_url.get_secret_value())

    with pytest.raises(SetupError, match=r"AUTODEV_SHOP_MAIL_URL: Field required\nAUTODEV_SHOP_LIMIT"):
        await autodev.start({"test": router}, AUTODEV_SHOP_LIMIT="many")
    await autodev.start(AUTODEV_SHOP_LIMIT="4", AUTODEV_SHOP_MAIL_URL="not-shaped-like-one")
    repo.open_issue("One")
    await autodev.settle(allow_failures=True)
    assert await autodev.failures() == ["test:leak: [redacted]"]


def test_settings_choose_the_plugins(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, arguments in (("always", ""), ("chat", "needs='CHAT_TOKEN'"), ("commands", "")):
        (tmp_path / f"{name}.py").write_text(f"from autodev.app import Router\nrouter = Router({arguments})\n")
    named = {"AUTODEV_PLUGINS": f"{tmp_path}/always.py, {tmp_path}/chat.py", "AUTODEV_DISABLED_PLUGINS": "AutoDev"}
    assert load_routers((), named).keys() & {"autodev", "always", "chat"} == {"always"}
    assert "chat" in load_routers((), named | {"CHAT_TOKEN": "x"})
    with pytest.raises(SetupError, match="no plugin autodve"):
        load_routers((), named | {"AUTODEV_DISABLED_PLUGINS": "autodve"})
    with pytest.raises(SetupError, match="cannot be called commands"):
        load_routers([f"{tmp_path}/commands.py"], named)


class Wishes(BaseModel):
    greeting: str = "Hello"
    times: int = 1


async def test_configuration_is_layered_and_a_fault_is_the_reply(autodev, router, repo, say):
    @router.command("wishes", role="write")
    async def wishes(ctx, arguments):
        return repr(await ctx.config(Wishes))

    await autodev.start({"shop": router})
    issue = repo.open_issue("One")
    assert await say(issue, "/autodev wishes") == "Wishes(greeting='Hello', times=1)"
    autodev.github.create_repository(".github", {".github/shop.yml": "greeting: Hi\ntimes: 2\n"})
    repo.push("main", {".github/Shop.YAML": "\ufefftimes: 3\r\n"}, "Configure")
    assert await say(issue, "/autodev wishes") == "Wishes(greeting='Hi', times=3)"
    repo.push("main", {".github/Shop.YAML": "times: often\n"}, "Slip")
    assert "times: Input should be a valid integer" in await say(issue, "/autodev wishes")
    repo.push("main", {".github/Shop.YAML": "greeting: 12:30\ntimes:\n"}, "Slip again")
    reply = await say(issue, "/autodev wishes")
    assert "greeting: Input should be a valid string. Put it in quotes\ntimes: " in reply and "It is empty" in reply


@pytest.mark.parametrize("content", [b"- a", b"a: [", b"\xff\x00\xff", b"a: &x 1\nb: *x", b"[" * 5000, b" " * 70_000])
def test_a_wrong_file_is_named(content):
    with pytest.raises(ConfigError, match=r"shop\.yml"):
        combine([ConfigFile("shop.yml", content)])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# Shop\ngreeting:\xa0Hi\ntimes: 2\n", "Line 2 has a no-break space"),
        ("times:\xa02\n", "Line 1 has a no-break space"),
        ("limits:\n\tusd: 2\n", "Line 2 has a tab"),
    ],
)
def test_what_only_looks_like_a_space_is_named(content, cause):
    with pytest.raises(ConfigError, match=cause):
        combine([ConfigFile("shop.yml", content.encode())])


async def test_storage_is_durable_private_and_atomic(autodev, router):
    await autodev.start({"test": router})
    storage = autodev.storage("test")
    await asyncio.gather(*(storage.update("n", lambda n: n + 1, default=0) for _ in range(20)))
    for key in ("a%:2", "a%:1", "A%:3", "ab:4", "gone"):
        await storage.put(key, {"key": key})
    await storage.delete("gone")
    for key, value in (("big", "x" * 2**20), ("nan", float("nan")), ("k" * 501, 1), ("set", {1})):
        with pytest.raises((ValueError, TypeError)):
            await storage.put(key, value)
    await autodev.start()
    storage = autodev.storage("test")
    assert (await storage.get("n"), await storage.get("gone", "default")) == (20, "default")
    assert list(await storage.items("a%")) == ["a%:1", "a%:2"]
    assert await autodev.storage("other").items() == {}


async def test_a_title_keeps_its_signs_and_pings_nobody(autodev, router, repo):
    @router.on("release.published")
    async def announce(ctx):
        await ctx.open_issue("a[0] < b,\nsays @somebody", "Soon.")

    await autodev.start({"test": router})
    autodev.emit(repo, "release.published", {})
    await autodev.settle()
    assert repo.issues[0].title == "a[0] < b, says @\u200bsomebody"


async def test_a_retry_repeats_no_effect(autodev, router, repo, said):
    other, sent, attempts = autodev.github.create_repository("other"), [], []

    @router.on("release.published")
    async def announce(ctx):
        if await ctx.once(f"mail:{ctx.payload['release']['tag_name']}"):
            sent.append(ctx.sender)
        issue = await (await ctx.at("acme/other")).open_issue("Released", "Soon.", labels=["news"])
        await issue.comment("For this delivery.")
        await issue.comment("For ever.", key="ever")
        await issue.comment("For ever.", key="ever")
        attempts.append(await issue.command("whoami now", by="stranger"))
        attempts.append(await issue.command("whoami now", by="maintainer"))
        assert len(attempts) > 2

    @router.command("whoami", role="write")
    async def whoami(ctx, arguments):
        return f"{ctx.sender} {arguments} {ctx.repository}"

    await autodev.start({"test": router})
    autodev.emit(repo, "release.published", {"release": {"tag_name": "v1"}})
    await autodev.wait(timedelta(minutes=1))
    [issue] = other.issues
    assert (sent, said(issue)) == (["maintainer"], ["For this delivery.", "For ever."])
    assert attempts == ["That needs write access to acme/other.", "maintainer now acme/other"] * 2


async def test_a_schedule_reaches_only_what_is_allowed_and_not_paused(autodev, harness, router, repo):
    paused, seen = autodev.github.create_repository("paused"), []
    autodev.github.create_repository("theirs", owner="others")

    @router.every(timedelta(days=1))
    async def look(ctx):
        seen.append(await ctx.repositories())
        with pytest.raises(LookupError, match="AUTODEV_ALLOWED_REPOS"):
            await ctx.at("others/theirs")
        seen.append((await ctx.at("acme/paused")).repository)

    await autodev.start(AUTODEV_ALLOWED_REPOS="acme/*")
    await harness.service.database.write(kill_switch.pause, RepositoryRef(0, paused.id, "acme/paused"), 0)
    await autodev.start({"test": router})
    await autodev.settle()
    assert seen == [["acme/project"]]
    await harness.service.database.write(kill_switch.resume, paused.id, 0)
    await autodev.wait(timedelta(seconds=90))
    assert seen[1:] == [["acme/paused", "acme/project"], "acme/paused"]
